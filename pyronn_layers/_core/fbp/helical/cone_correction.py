"""This module removes the shading that a slow helix's outer rows leave in flat objects.

A slow table measures each line several times. The repeats lower the noise, but they come at large
cone angles, and their error lies at low frequencies in the plane. Those frequencies therefore come
from the middle rows alone, which just hold the Tam-Danielsson window. The correction is the
difference between two back projections of smoothed wedges onto a coarse grid, with those rows and
with all rows.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from ...algebra import centred
from ...arrays import Array, Arrays
from .wedges import Wedges


@functools.lru_cache(maxsize=16)
def correction_of(wedges: Wedges) -> ConeCorrection | None:
    """Return the correction, or None if the table is so fast that every row is needed."""
    spare = wedges.spare_rows(wedges.detector_field)
    return ConeCorrection(wedges, spare) if spare > 0 else None


class ConeCorrection:
    """`spare` is the number of rows at each end of the detector that lie outside the window."""

    def __init__(self, wedges: Wedges, spare: int) -> None:
        helix, size, shape = wedges.helix, wedges.voxel_size[1::-1], wedges.volume_shape[1:]
        # The error's shortest waves are as long as the path on which an end row's ray climbs a few
        # rows. The other bounds keep the grid much cheaper than the volume.
        step = max(helix.radius / wedges.rows, 4 * abs(wedges.column_step), *size)
        counts = [math.ceil((n - 1) * d / step) + 1 for n, d in zip(shape, size, strict=True)]
        nodes = [centred(count) * step for count in counts]
        self._to_voxels = [
            np.maximum(1 - abs(node[:, None] - centred(n) * d) / step, 0)
            for node, n, d in zip(nodes, shape, size, strict=True)
        ]
        field = wedges.detector_field * helix.radius
        self.in_field = (
            np.hypot(nodes[0][:, None] - helix.axis[1], nodes[1] - helix.axis[0]) < field
        )

        self.columns = 2 * math.ceil(2 * field / step) + 1
        apart = wedges.distances()[:, None] - centred(self.columns) * step / 2
        bell = np.exp(-0.5 * (apart / (0.6 * step)) ** 2)
        self._smoothing = np.where(bell > 1e-6, bell, 0) / bell.sum(0)
        self._rows = slice(spare, wedges.rows - spare)
        self._all, self._middle = (
            wedges.coarsened(step, counts, self.columns, wedges.rows - 2 * k) for k in (0, spare)
        )
        # Near the ends of a short scan, only the outer rows see some slices from all directions.
        self._is_covered = np.isin(np.arange(wedges.volume_shape[0]), self._middle.covered())

    def smoothed(self, xp: Arrays, filtered: Array) -> Array:
        """Return the low frequencies of filtered wedges, on fewer columns."""
        return _along_rows(xp, filtered, self._smoothing)

    def on_grid(
        self, xp: Arrays, backproject: Callable[[Wedges, Array], Array], low: Array, slices: slice
    ) -> Array:
        """Return the correction on the coarse grid, for wedges that were `smoothed`."""
        change = backproject(self._middle, low[:, :, self._rows]) - backproject(self._all, low)
        return change * xp.float32(self.in_field) * xp.float32(self._is_covered[slices, None, None])

    def enlarged(self, xp: Arrays, coarse: Array) -> Array:
        """Interpolate `[batch, z, y, x]` from the coarse grid to the voxels."""
        for matrix in self._to_voxels:
            coarse = _along_rows(xp, xp.transpose(coarse, (0, 1, 3, 2)), matrix)
        return coarse


def _along_rows(xp: Arrays, data: Array, matrix: np.ndarray) -> Array:
    product = xp.matmul(xp.reshape(data, [-1, len(matrix)]), xp.float32(matrix))
    return xp.reshape(product, [*xp.sizes(data)[:-1], matrix.shape[1]])
