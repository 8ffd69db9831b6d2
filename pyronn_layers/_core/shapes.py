"""This module has the limits of static shapes, and matches and formats such shapes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .arrays import StaticShape

# These two are the kernels' limits, from src/core/scan.h.
MAX_AXIS = 65_000
MAX_ELEMENTS = 2**40
# The kernels take more views, but at this number fbp's weights already need about a gigabyte.
MAX_VIEWS = 2**20


def ends_with(shape: StaticShape, item: StaticShape) -> bool:
    """Return whether a shape may consist of some batch axes followed by `item`."""
    return len(shape) >= len(item) and all(
        a is None or b is None or a == b for a, b in zip(shape[::-1], item[::-1], strict=False)
    )


def show(shape: Sequence[Any]) -> str:
    return f"[{', '.join(map(str, shape))}]"


def runs(count: int, longest: int) -> list[slice]:
    """Cut `range(count)` into the fewest runs of at most `longest`, all about equally long."""
    parts = max(-(-count // max(longest, 1)), 1)
    return [slice(k * count // parts, (k + 1) * count // parts) for k in range(parts)]


def middle_of(part: slice, size: int) -> float:
    """Return by how many cells the middle of a part lies beyond the middle of the whole."""
    return (part.start + part.stop - size) / 2
