"""From measured views to the filtered ones that the voxel-driven kernel back projects."""

from __future__ import annotations

import copy
import functools
from typing import Any

from .. import blocks, tensors
from ..arrays import Array
from ..backend import Backend, Vjp
from ..kernels import Settings
from . import shear
from .convolution import Convolution
from .extrapolation import extrapolate
from .filters import kernel_of
from .plan import Plan, Views
from .rays import Shear


class Filtering:
    """A plan with a filter, for the length of one call."""

    def __init__(
        self, backend: Backend, plan: Plan, filter: Any, cutoff: float, rows_at_once: int = 0
    ) -> None:
        self._backend, self._plan, self._is_sparing = backend, plan, False
        self.learnable = plan.settings.learnable or tensors.holds_tensor(filter)
        self._rows, columns = plan.settings.detector_shape
        self.width, self._columns = columns + 2 * plan.margin, columns + 2 * plan.extension
        margin, lags = max(plan.margin - plan.extension, 0), columns + plan.margin
        self._surplus = plan.extension + margin - plan.margin  # of filtered columns, on each side
        kernel = kernel_of(backend, filter, lags, plan.arc, cutoff, self._columns + margin - lags)
        self.convolution = Convolution(backend, kernel, self._columns, margin, rows_at_once)

    def tensors(self) -> tuple[Array, Array | None]:
        """All that it holds which may have a gradient."""
        return self.convolution.factor, self._plan.kept

    def in_blocks(self) -> Filtering:
        """The same filtering, whose gradient works out fixed weights again, and keeps none."""
        other = copy.copy(self)
        other._is_sparing = not self._plan.settings.learnable
        return other

    def using(self, tensors: tuple[Array, ...]) -> Filtering:
        """The same filtering, on other copies of its `tensors`."""
        other = copy.copy(self)
        other.convolution = self.convolution.using(tensors[0])
        other._plan = self._plan._replace(kept=tensors[1])
        return other

    def settings(self, rows: int) -> Settings:
        """The kernels', for filtered views of so many rows."""
        return self._plan.settings._replace(detector_shape=(rows, self.width))

    def row_bytes(self) -> int:
        """The working memory for one row: as cut out and as weighted, its weights, the filter."""
        copies = 3 if self._plan.measured.shear is None else 16
        copies += 3 if self._plan.extension else 0
        copies += 0 if self._plan.measured.weights.shares is None else 6
        return copies * 4 * self._columns + self.convolution.row_bytes()

    def __call__(self, data: Array, views: Views, rows: slice = blocks.EVERYTHING) -> Array:
        """From some rows of `[batch, view, v, u]` to the same, with the margin on both sides."""
        return self._finish(self.convolution(self._weigh(data, views, rows)), views)

    def pull_back(self, vjp: Vjp, upstream: Array, data: Array, views: Views) -> Array:
        """The gradient by the data alone, for which the convolution need not run again."""
        xp = self._backend
        # `_finish` is linear, so any array of the right shape serves as its input.
        convolved = by_geometry(xp, upstream, views.vectors)
        convolved = xp.pad(convolved, self._surplus, self._surplus) if self._surplus else convolved
        (by_convolved,) = vjp(lambda rows: self._finish(rows, views), convolved)[1](upstream)
        by_weighed = self.convolution.transposed(by_convolved)
        del convolved, by_convolved
        return vjp(lambda rows: self._weigh(rows, views), data)[1](by_weighed)[0]

    def _weigh(self, data: Array, views: Views, rows: slice = blocks.EVERYTHING) -> Array:
        xp, plan = self._backend, self._plan
        data = by_geometry(xp, data, views.vectors)
        if views.shear is not None:
            data = self._shear(data, views.shear, 1.0)
        if plan.extension:
            data = extrapolate(xp, data)

        def weigh(array: Array) -> Array:
            return array * views.weights.at(xp, (self._rows, self._columns), rows)[:, None]

        return xp.linear(weigh, data, transpose=weigh) if self._is_sparing else weigh(data)

    def _shear(self, data: Array, shift: Shear, sign: float) -> Array:
        xp = self._backend
        move = functools.partial(
            shear.resample, xp, shear=blocks.map_arrays(xp.float32, shift), sign=sign
        )
        return xp.linear(move, data) if self._is_sparing else move(data)

    def _finish(self, data: Array, views: Views) -> Array:
        xp, plan = self._backend, self._plan
        if self._surplus:
            data = data[..., self._surplus : -self._surplus]
        # No vectors describe a sheared cylinder.
        if views.shear is not None and plan.arc is not None:
            data = self._shear(data, views.shear, -1.0)
        if plan.kept is not None:
            data = data * xp.float32(plan.kept)[:, None, None, None]
        geometries, items, *sizes = xp.sizes(data)
        return xp.reshape(data, [geometries * items, *sizes])


def by_geometry(xp: Backend, data: Array, vectors: Array) -> Array:
    """Splits the batch axis into the geometries, and the items that each serves."""
    batch, *sizes = xp.sizes(data)
    geometries = vectors.shape[0]
    if geometries is not None:
        return xp.reshape(data, [geometries, batch // max(geometries, 1), *sizes])
    geometries = xp.sizes(vectors)[0]
    return xp.reshape(data, [geometries, batch // xp.maximum(geometries, 1), *sizes])
