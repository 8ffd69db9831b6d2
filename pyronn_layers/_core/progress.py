"""This module shows progress on stderr, as tqdm's bar if that is installed or else as a line."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

from . import checks


@contextlib.contextmanager
def counting(label: str, total: int, progress: Any) -> Iterator[Callable[[], Any]]:
    """Yield a function to call after each of `total` steps."""
    if not checks.flag("progress", progress):
        yield lambda: None
        return
    try:
        from tqdm.auto import tqdm as bar
    except ImportError:
        bar = _Line
    with contextlib.closing(bar(desc=label, total=total)) as shown:
        yield shown.update


class _Line:
    def __init__(self, desc: str, total: int) -> None:
        self._label, self._total, self._done = desc, total, 0

    def update(self) -> None:
        self._done += 1
        if 100 * self._done // self._total > 100 * (self._done - 1) // self._total:
            print(
                f"\r{self._label}: {self._done}/{self._total}", end="", file=sys.stderr, flush=True
            )

    def close(self) -> None:
        print(file=sys.stderr)
