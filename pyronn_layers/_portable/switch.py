"""The switch between the native ops and the portable ones."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator

_active = contextvars.ContextVar("pyronn_portable", default=False)


def is_active() -> bool:
    return _active.get()


@contextlib.contextmanager
def portable() -> Iterator[None]:
    token = _active.set(True)
    try:
        yield
    finally:
        _active.reset(token)
