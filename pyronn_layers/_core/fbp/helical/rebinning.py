"""From measured views to the filtered wedges that the kernels back project."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from ...algebra import centred
from ...arrays import Array
from ...backend import Backend
from ..convolution import Convolution
from ..extrapolation import extrapolate
from ..filters import kernel_of
from .wedges import Wedges


class Rebinning:
    """Wedges with a filter, for the length of one call.

    Each column is interpolated between views, and then each wedge between columns. Rows keep their
    numbers, so with v as the last axis both steps move whole runs of memory.
    """

    def __init__(
        self, backend: Backend, wedges: Wedges, filter: Any, cutoff: float, rows_at_once: int = 0
    ) -> None:
        self._backend, self._wedges, helix = backend, wedges, wedges.helix
        columns, kept = len(wedges.fan_angles), wedges.kept
        lags = kept.stop - kept.start
        kernel = kernel_of(backend, filter, lags, None, cutoff, columns - lags)
        self.convolution = Convolution(backend, kernel, columns, 0, rows_at_once)

        sign = np.sign(wedges.column_step)
        column, fraction = _between(sign * wedges.fan_angles, sign * helix.fan_angles)
        slopes = (centred(wedges.rows) - helix.level_row) * helix.row_step / helix.radius
        cosines = 1 / np.hypot(1, np.outer(wedges.foreshortening(wedges.fan_angles), slopes))
        weights = cosines * np.pi / wedges.per_half_turn / abs(wedges.column_step)
        shares = np.stack([1 - fraction, fraction])[..., None]
        self._between_columns = self._taps(np.stack([column, column + 1]), shares * weights)

    def using(self, factor: Array) -> Rebinning:
        """The same rebinning, on another copy of its convolution's factor."""
        other = copy.copy(self)
        other.convolution = self.convolution.using(factor)
        return other

    def places(self, run: range) -> range:
        """Those of the views that some wedges are made of, in the helix's order."""
        helix = self._wedges.helix
        ends = self._wedges.angles(np.array([run[0], run[-1]]))
        ends = ends - [helix.fan_angles.max(), helix.fan_angles.min()]
        first, last = _between(ends, helix.angles)[0].tolist()
        return range(first, last + 2)

    def __call__(self, data: Array, held: range, run: range) -> Array:
        """From `[batch, view, v, u]`, for the places `held`. All other views count as zero."""
        xp, wedges = self._backend, self._wedges
        data = extrapolate(xp, data) if wedges.extension else data
        batch, _, rows, columns = xp.sizes(data)
        data = xp.reshape(xp.transpose(data, (0, 1, 3, 2)), [batch, len(held) * columns, rows])

        angles = wedges.angles(np.array(run))[:, None] - wedges.helix.fan_angles
        place, fraction = _between(angles, wedges.helix.angles)
        views = np.stack([place, place + 1]) - held.start
        inside = np.clip(views, 0, len(held) - 1)
        shares = np.stack([1 - fraction, fraction]) * (views == inside)
        between_views = self._taps(inside * columns + np.arange(columns), shares[..., None])
        data = self._blend(data, between_views, 1)
        data = xp.transpose(self._blend(data, self._between_columns, 2), (0, 1, 3, 2))
        data = self.convolution(data[None])[0]
        data = data[..., wedges.kept] if wedges.extension else data
        if not wedges.padding:
            return data
        copies = np.clip(
            np.arange(-wedges.padding, wedges.rows + wedges.padding), 0, wedges.rows - 1
        )
        return xp.take(data, xp.indices(copies), axis=2)

    def _taps(self, indices: np.ndarray, weights: np.ndarray) -> list[tuple[Array, Array]]:
        xp = self._backend
        return [(xp.indices(i), xp.float32(w)) for i, w in zip(indices, weights, strict=True)]

    def _blend(self, data: Array, taps: list[tuple[Array, Array]], axis: int) -> Array:
        first, second = (self._backend.take(data, at, axis=axis) * weights for at, weights in taps)
        return first + second

    def view_bytes(self) -> int:
        """Of one item's view, with its extension."""
        return 4 * self._wedges.rows * len(self._wedges.helix.fan_angles)


def _between(values: np.ndarray, ascending: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The entry before each value, and how far it is towards the next. Ends go on unchanged."""
    position = np.interp(values, ascending, np.arange(len(ascending)))
    before = np.minimum(position.astype(np.intp), len(ascending) - 2)
    return before, position - before
