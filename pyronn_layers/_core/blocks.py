"""Work in blocks of views, so that memory follows the data and not what is made of it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .arrays import Array
from .backend import Backend
from .shapes import runs

LEAST_BYTES = 32 * 2**20  # smaller blocks would save little, and cost calls
EVERYTHING = slice(None)


def float_bytes(*sizes: int | None) -> int:
    """Of a float32 array. A size that only a graph's run knows counts as 1."""
    return 4 * math.prod(size or 1 for size in sizes)


def of_views(views: int | None, view_bytes: float, room: float) -> list[slice]:
    """Runs of views that fit into `room` bytes."""
    if views is None or views * view_bytes <= room:
        return [EVERYTHING]
    return runs(views, int(room // view_bytes))


def within(group: slice, view_bytes: float, room: float) -> list[slice]:
    """`of_views` for a run of views."""
    parts = runs(group.stop - group.start, int(room // view_bytes))
    return [slice(group.start + part.start, group.start + part.stop) for part in parts]


def room_for_kernel(volume_bytes: int, sinogram_bytes: int, all_views_bytes: int = 0) -> int:
    """For the views of one kernel call, each of which costs a pass over the volume.

    A sum of calls also takes two more volumes, which is of no use if all views take less than one.
    """
    if 0 < all_views_bytes <= volume_bytes:
        return all_views_bytes
    return max(LEAST_BYTES, min(sinogram_bytes // 2, volume_bytes))


def split(backend: Backend, sinogram: Array, parts: Sequence[slice]) -> Iterator[Array]:
    if len(parts) == 1:
        return iter([cut(sinogram, parts[0])])
    return backend.split_views(sinogram, parts)


def cut(array: Array, views: slice) -> Array:
    """Some views of a `[geometries, views or 1, ...]` array."""
    return array if views == EVERYTHING or array.shape[1] == 1 else array[:, views]


def map_arrays(function: Callable[[Array], Array], value: Any) -> Any:
    """Applies a function to the arrays in named tuples, at any depth."""
    if isinstance(value, tuple):
        return type(value)(*(map_arrays(function, entry) for entry in value))
    return function(value) if hasattr(value, "shape") else value
