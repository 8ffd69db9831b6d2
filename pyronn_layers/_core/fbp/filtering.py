"""This module weights and filters measured views for the voxel-driven back projection."""

from __future__ import annotations

from typing import Any

from .. import blocks, tensors
from ..arrays import Array
from ..backend import Backend, Run
from . import shear
from .antialiasing import average_rows
from .convolution import Convolution
from .filters import kernel_of
from .plan import Plan, Views
from .truncation import extrapolate


class Filtering:
    """This applies a plan and a filter to views, for the length of one call."""

    def __init__(
        self, backend: Backend, plan: Plan, filter: Any, cutoff: float, rows_at_once: int = 0
    ) -> None:
        self._backend, self._plan, shadow = backend, plan, plan.view_sets[0].shadow
        self.learnable = plan.settings.learnable or tensors.holds_tensor(filter)
        self.is_linear = not plan.extrapolate
        self._rows, columns = plan.settings.detector_shape
        self.width, self._columns = columns + 2 * plan.margin, columns + 2 * plan.padding
        self.settings = plan.settings._replace(detector_shape=(self._rows, self.width))
        length, added = columns + plan.margin + plan.padding, plan.margin - plan.padding
        kernel = kernel_of(backend, filter, columns, cutoff, length, plan.arc, shadow)
        self.convolution = Convolution(backend, kernel, self._columns, added, shadow, rows_at_once)

    def row_bytes(self) -> int:
        """Return the working memory for one row: its copies, its weights and the convolution's."""
        views = self._plan.view_sets[0]
        copies = 3 if views.shear is None else 16
        copies += 4 * bool(self._plan.padding) + 3 * (views.shadow.height is not None)
        copies += 6 * (views.weights.shares is not None)
        return copies * 4 * self._columns + self.convolution.row_bytes()

    def __call__(
        self, data: Array, views: Views, factor: Array, rows: slice = blocks.EVERYTHING
    ) -> Array:
        """Filter some rows of `[batch, view, v, u]`. `factor` is the convolution's."""
        xp, plan = self._backend, self._plan
        data = by_geometry(xp, data, views.vectors)
        if views.shear is not None:
            data = shear.resample(xp, data, views.shear, 1.0)
        if plan.padding:
            data = extrapolate(xp, data) if plan.extrapolate else xp.pad(data, *[plan.padding] * 2)
        data = views.weights.apply(xp, data, (self._rows, self._columns), rows)
        if views.shadow.height is not None:
            data = average_rows(xp, data, views.shadow.height)
        data = self.convolution(data, factor, views.shadow)
        if views.shear is not None and plan.arc is not None:  # No vectors describe it sheared.
            data = shear.resample(xp, data, views.shear, -1.0)
        return _as_one_batch(xp, self._kept(data, views))

    def _kept(self, data: Array, views: Views) -> Array:
        return (
            data if views.kept is None else data * self._backend.float32(views.kept)[:, None, None]
        )

    def _transposed(self, data: Array, run: Run, shared: tuple[Views, Array]) -> Array:
        xp, views = self._backend, shared[0].of_views(run, self._backend)
        data = self._kept(by_geometry(xp, data, views.vectors), views)
        data = self.convolution.transposed(data, shared[1], views.shadow)
        if views.shadow.height is not None:  # With mirrored ends, it is its own transpose.
            data = average_rows(xp, data, views.shadow.height)
        shape = self._rows, self._columns
        return _as_one_batch(xp, views.weights.apply(xp, data, shape, blocks.EVERYTHING))

    def in_blocks(self, data: Array, views: Views, factor: Array) -> Array:
        """Filter whole views, a block at a time. They come with u and v as they were measured."""
        xp, plan, (items, count) = self._backend, self._plan, data.shape[:2]

        def of_block(piece: Array, run: Run, shared: tuple[Views, Array]) -> Array:
            piece = xp.transpose(piece, (0, 1, 3, 2)) if plan.swapped else piece
            return self(piece, shared[0].of_views(run, xp), shared[1])

        room = blocks.room_to_filter(blocks.float_bytes(items, *plan.settings.volume_shape))
        view_bytes = blocks.float_bytes(items, self._rows) * self.row_bytes() // 4
        is_plain = not (plan.swapped or plan.padding or views.shear)
        size = blocks.views_per_filtered_block(xp, count, view_bytes, room)
        size = size and -(-size // 2)  # A loop also holds its result, and a graph two blocks.
        transposed = self._transposed if is_plain else None
        loop = blocks.Loop(of_block, count, size, transposed=transposed, is_linear=self.is_linear)
        return loop(xp, data, (views, factor), self.learnable)


def by_geometry(xp: Backend, data: Array, vectors: Array) -> Array:
    """Split the batch axis into the geometries, and the items that each of them serves."""
    batch, *sizes = xp.sizes(data)
    geometries = vectors.shape[0]
    if geometries is not None:
        return xp.reshape(data, [geometries, batch // max(geometries, 1), *sizes])
    geometries = xp.sizes(vectors)[0]
    return xp.reshape(data, [geometries, batch // xp.maximum(geometries, 1), *sizes])


def _as_one_batch(xp: Backend, data: Array) -> Array:
    geometries, items, *sizes = xp.sizes(data)
    return xp.reshape(data, [geometries * items, *sizes])
