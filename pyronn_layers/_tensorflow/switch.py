"""A switch is a setting that holds while a `with` block is open."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator


class Switch:
    """All threads share a switch, because tf.distribute traces replicas in threads of its own."""

    def __init__(self) -> None:
        self._open_blocks: list[None] = []

    def is_on(self) -> bool:
        return bool(self._open_blocks)

    @contextlib.contextmanager
    def on(self) -> Iterator[None]:
        self._open_blocks.append(None)
        try:
            yield
        finally:
            self._open_blocks.pop()
