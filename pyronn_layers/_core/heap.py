"""This module gives memory that the process has freed back to the system."""

from __future__ import annotations

import ctypes
import functools
import sys
from typing import Any


def return_freed_memory() -> None:
    """Trim the heap, where glibc keeps freed buffers that larger or aligned ones cannot reuse."""
    if trim := _malloc_trim():
        trim(0)


@functools.cache
def _malloc_trim() -> Any:
    return getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None
