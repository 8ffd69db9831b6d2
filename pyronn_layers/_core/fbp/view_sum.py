"""The summation for a scan whose views are filtered as they were measured: all but a helix."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .. import blocks, projector, tensors
from ..arrays import Array
from ..backend import Backend, Vjp
from ..kernels import Operator
from .filtering import Filtering
from .plan import Plan, Views
from .summation import Factors, Summation

# A filter's FFT of 2^31 elements or more is not normalised on a GPU. This keeps it far below that.
_MOST_FILTER_BYTES = 2**32


def sum_of_views(
    backend: Backend,
    plan: Plan,
    filtering: Filtering,
    data: Array,
    views: Views,
    total: Array = None,
) -> Array:
    """Adds the views' back projections to `total`."""
    groups = _groups(plan, filtering, tensors.static_shape("sinogram", data))
    if groups != [[blocks.EVERYTHING]]:
        weights, shear = (backend.at_run_time(each, data) for each in (views.weights, views.shear))
        views, filtering = views._replace(weights=weights, shear=shear), filtering.in_blocks()
    summation = _ViewSum(backend, plan, filtering, groups)
    return summation.add_to(total, data, views, filtering.tensors())


def _groups(plan: Plan, filtering: Filtering, shape: tuple[Any, ...]) -> list[list[slice]]:
    """Runs of views to back project at once, each cut into the blocks to filter at once."""
    items, views = shape[:2]
    rows, sinogram = plan.settings.detector_shape[0], blocks.float_bytes(*shape)
    volume = blocks.float_bytes(items, *plan.settings.volume_shape)
    filtered_view = blocks.float_bytes(items, rows, filtering.width)
    room = blocks.room_for_kernel(volume, sinogram, filtered_view * (views or 0))
    room_to_filter = min(max(2 * blocks.LEAST_BYTES, sinogram // 4), _MOST_FILTER_BYTES)
    view_bytes = (items or 1) * rows * filtering.row_bytes()
    groups = blocks.of_views(views, filtered_view, room)
    if len(groups) == 1:
        return [blocks.of_views(views, view_bytes, room_to_filter)]
    return [blocks.within(group, view_bytes, room_to_filter) for group in groups]


class _ViewSum(Summation[slice]):
    def __init__(
        self, backend: Backend, plan: Plan, filtering: Filtering, groups: list[list[slice]]
    ) -> None:
        self._filtering, self._swapped = filtering, plan.swapped
        settings = filtering.settings(plan.settings.detector_shape[0])
        super().__init__(backend, groups, settings, filtering.learnable)

    def _span(self, block: slice) -> slice:
        return block

    def _filter(self, block: slice, piece: Array, views: Views, factors: Factors) -> Array:
        return self._filtering.using(factors)(self._swap(piece), views.of_views(block))

    def _pull_back_to_piece(
        self, vjp: Vjp, block: slice, upstream: Array, piece: Array, views: Views, factors: Factors
    ) -> Array:
        pull_back = self._filtering.using(factors).pull_back
        return self._swap(pull_back(vjp, upstream, self._swap(piece), views.of_views(block)))

    def _swap(self, piece: Array) -> Array:
        return self._xp.transpose(piece, (0, 1, 3, 2)) if self._swapped else piece

    def _join(self, filtered: list[Array]) -> Array:
        return filtered[0] if len(filtered) == 1 else self._xp.concatenate(filtered, 1)

    def _split(self, rays: Array, group: list[slice]) -> Iterator[Array]:
        first = group[0].start
        return blocks.split(self._xp, rays, [slice(b.start - first, b.stop - first) for b in group])

    def _apply(self, operator: Operator, group: list[slice], data: Array, views: Views) -> Array:
        vectors = blocks.cut(views.vectors, slice(group[0].start, group[-1].stop))
        return projector.apply(self._xp, operator, data, vectors, self._settings)
