"""This module loops over blocks of views, so that the working memory stays small."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from . import tensors
from .arrays import Array, Arrays
from .backend import Backend, Run, Vjp

LEAST_BYTES = 32 * 2**20  # Smaller blocks would save little memory, and cost calls.
EVERYTHING = slice(None)
_GPU_BYTES = 3 * 2**29
_MOST_UNROLLED = 16  # blocks, in a graph that cannot hold a loop


def float_bytes(*sizes: Any) -> int:
    """Return the size of a float32 array. A size that only a graph's run knows counts as 1."""
    return 4 * math.prod([size or 1 for size in sizes if isinstance(size, int)])


def views_per_block(backend: Backend, views: Any, view_bytes: float, room: float) -> int | None:
    """Return how many views fit into `room` bytes, or None if all of them do."""
    if not isinstance(views, int) or views * view_bytes <= room:
        return None
    blocks = math.ceil(views / max(room // view_bytes, 1))
    blocks = min(blocks, _MOST_UNROLLED) if backend.unrolls_loops() else blocks
    return math.ceil(views / blocks) if blocks > 1 else None


def views_per_filtered_block(backend: Backend, views: Any, view_bytes: float, room: float) -> Any:
    """Give a GPU more room for `fbp`, whose many operations should each have much to do there."""
    if isinstance(views, int) and views * view_bytes > room and backend.is_on_gpu():
        room = max(room, min(_GPU_BYTES, max(views * view_bytes / 4, 8 * LEAST_BYTES)))
    return views_per_block(backend, views, view_bytes, room)


def room_to_filter(volume_bytes: int) -> int:
    """TensorFlow does not normalise an FFT of 2^31 elements on a GPU. This stays far below."""
    return min(2 * LEAST_BYTES + volume_bytes, 2**32)


def sums_cheaply(backend: Backend, volume_shape: Sequence[int], sinogram: Array) -> bool:
    """Say whether back projecting block by block would cost no time, in a gradient either.

    Each block takes a pass over the volume. A 2D scan needs all its views at once for its symmetry.
    """
    is_small = 8 * float_bytes(*volume_shape) < float_bytes(*sinogram.shape[1:])
    is_compiled_for_cpu = not (backend.is_eager() or backend.is_on_gpu())
    return backend.skips_unused_work and is_compiled_for_cpu and is_small and sinogram.shape[2] > 1


def same_views(run: Run) -> Run:
    return run


class Loop(NamedTuple):
    """A loop applies a function to runs of views in turn, and adds up its results.

    `function(piece, run, shared)` makes a part of the result from a piece of the data. `shared`
    holds, in tuples, all other arrays that may have a gradient. `reads` and `writes` say which
    views of the data and of the result belong to a run. None stands for a whole array, such as a
    volume. A gradient goes through the blocks again, so that nothing but the data is kept for it.
    """

    function: Callable[[Array, Run, Any], Array]
    views: Any
    size: int | None  # The views in a block, as `views_per_block` gives them.
    reads: Callable[[Run], Run] | None = same_views
    writes: Callable[[Run], Run] | None = same_views
    transposed: Callable[[Array, Run, Any], Array] | None = None  # It spares the gradient a pass.
    is_linear: bool = True

    def __call__(self, backend: Backend, data: Array, shared: Any, learnable: bool) -> Array:
        """`learnable` says whether anything in `shared` may have a gradient."""
        if self.size is None:
            return self.function(_read(backend, data, self.reads, EVERYTHING), EVERYTHING, shared)
        sources = _sources(backend, shared) if learnable else []

        def value(data: Array, *sources: Array) -> Array:
            return self._sum(backend, data, _refilled(backend, shared, sources), self.views)

        pull_back = functools.partial(self._pull_back, backend, shared)
        return backend.with_pull_back(
            value, pull_back, [data, *sources], self.is_linear and not sources
        )

    def _repeat(self, backend: Backend, step: Callable[..., list[Array]], sums: int) -> list[Array]:
        """The first block takes the views that are left over, and shows what the sums look like."""
        assert self.size is not None
        count = (self.views - 1) // self.size
        first = self.views - count * self.size
        state = step(slice(0, first), [None] * sums)
        return backend.over_blocks(step, state, first, self.size, count)

    def _sum(self, backend: Backend, data: Array, shared: Any, length: int) -> Array:
        def step(run: Run, state: list[Array]) -> list[Array]:
            part = self.function(_read(backend, data, self.reads, run), run, shared)
            return [_add(backend, state[0], self.writes, run, part, length)]

        return self._repeat(backend, step, 1)[0]

    def _pull_back(
        self,
        backend: Backend,
        shared: Any,
        vjp: Vjp,
        upstream: Array,
        wanted: Sequence[bool],
        data: Array,
        *sources: Array,
    ) -> list[Array | None]:
        """Return the gradients with respect to the data and the sources, where they are wanted."""
        if self.transposed and not any(wanted[1:]):
            back = Loop(self.transposed, self.views, self.size, self.writes, self.reads)
            by_data = back._sum(
                backend, upstream, _refilled(backend, shared, sources), data.shape[1]
            )
            return [by_data, *[None] * len(sources)]
        chosen = [index for index, is_wanted in enumerate(wanted) if is_wanted]

        def step(run: Run, state: list[Array]) -> list[Array]:
            operands = [_read(backend, data, self.reads, run), *sources]

            def of_chosen(*given: Array) -> Array:
                piece, *rest = _placed(operands, chosen, given)
                return self.function(piece, run, _refilled(backend, shared, rest))

            part = _read(backend, upstream, self.writes, run)
            found = vjp(of_chosen, [operands[index] for index in chosen], part)
            return [
                _add(backend, total, None if index else self.reads, run, term, data.shape[1])
                for index, total, term in zip(chosen, state, found, strict=True)
            ]

        return _placed([None] * len(wanted), chosen, self._repeat(backend, step, len(chosen)))


def _placed(values: Sequence[Any], places: Sequence[int], others: Sequence[Any]) -> list[Any]:
    replacements = dict(zip(places, others, strict=True))
    return [replacements.get(index, value) for index, value in enumerate(values)]


def _read(backend: Backend, array: Array, place: Callable[[Run], Run] | None, run: Run) -> Array:
    return array if place is None else cut(array, place(run), backend)


def _add(
    backend: Backend,
    total: Array,
    place: Callable[[Run], Run] | None,
    run: Run,
    part: Array,
    length: int,
) -> Array:
    if place is None:
        return part if total is None else total + part
    return backend.add_views(total, place(run), part, length)


def _is_source(backend: Backend, array: Array) -> bool:
    return backend.owns(array) and "int" not in backend.dtype_name(array)


def _sources(backend: Backend, shared: Any) -> list[Array]:
    found: list[Array] = []
    map_arrays(found.append, shared)
    return [array for array in found if _is_source(backend, array)]


def _refilled(backend: Backend, shared: Any, sources: Sequence[Array]) -> Any:
    if not sources:
        return shared
    others = iter(sources)
    return map_arrays(lambda x: next(others) if _is_source(backend, x) else x, shared)


def cut(array: Array, run: Run, xp: Arrays | None = None) -> Array:
    """Return some views of a `[batch, views or 1, ...]` array. An array of indices needs `xp`."""
    if run is EVERYTHING or array.shape[1] == 1:
        return array
    if isinstance(run, slice):
        return array[:, run]
    assert xp is not None
    array = array if tensors.holds_tensor(array) else xp.float32(array)
    return xp.take(array, xp.indices(run), axis=1)


def map_arrays(function: Callable[[Array], Array], value: Any) -> Any:
    """Apply a function to the arrays in tuples and named tuples, at any depth."""
    if isinstance(value, tuple):
        entries = [map_arrays(function, entry) for entry in value]
        return type(value)(*entries) if hasattr(value, "_fields") else tuple(entries)
    return function(value) if hasattr(value, "shape") else value
