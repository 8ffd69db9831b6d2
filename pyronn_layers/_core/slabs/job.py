"""This module computes what a block of views adds to a slab, and how much memory that takes."""

from __future__ import annotations

import hashlib
import zlib
from typing import Any, NamedTuple

import numpy as np

from .. import advice, blocks, projector
from ..arrays import NUMPY
from ..backend import Backend
from ..fbp.filtering import Filtering
from ..fbp.plan import Views, plan_for
from ..fbp.shear import heights
from ..fbp.unmeasured import lacks, on_unmeasured_lines
from ..geometry import Scan, views
from ..geometry.config import write_config
from ..geometry.shadows import pixels_between, shadow
from ..kernels import Operator
from ..shapes import middle_of
from . import stores

ROWS_AT_ONCE = 256  # The filter's matrix product takes this many rows at a time.


class Block(NamedTuple):
    views: Any  # These are the measured views, the virtual ones, or a helix's rebinned ones.
    run: slice  # The block holds this run of them.
    rows: slice  # The run needs these detector rows.


class Job:
    """A job is one reconstruction. Its constructor checks the input before `out` is written to."""

    def __init__(
        self,
        backend: Backend,
        sinogram: Any,
        scan: Scan,
        filter: Any,
        weighting: str,
        cutoff: float,
        *flags: bool,
    ) -> None:
        """The `flags` are `extrapolate` and `antialias`."""
        self._backend, self._sinogram = backend, sinogram
        self._prepare(scan, filter, weighting, cutoff, *flags)
        stores.read(sinogram, *(slice(0, min(size, 2)) for size in scan.sinogram_shape))
        if not isinstance(filter, str):
            filter = backend.to_numpy(backend.data("filter", filter)).tolist()
        arguments = write_config(scan), filter, weighting, float(cutoff), *flags
        self.digest = hashlib.sha256(repr(arguments).encode()).hexdigest()  # It omits the data.

    def _prepare(
        self, scan: Scan, filter: Any, weighting: str, cutoff: float, *flags: bool
    ) -> None:
        self._plan = plan = plan_for(scan, weighting, *flags)
        self.volume_shape, (self._rows, self.columns) = plan.settings[:2]
        self.view_sets: list[Any] = plan.view_sets
        advice.on_scan(scan)
        if lacks(scan):
            count, *detector = scan.sinogram_shape
            for view in range(0, count, -(-count // 8)):
                whole = slice(view, view + 1), *(slice(0, size) for size in detector)
                on_unmeasured_lines(scan, stores.read(self._sinogram, *whole))
        self._filtering = Filtering(self._backend, plan, filter, cutoff, ROWS_AT_ONCE)

    def shape_of(self, slices: slice) -> tuple[int, ...]:
        return (slices.stop - slices.start, *self.volume_shape[1:])

    def contribution(self, slices: slice, block: Block, data: np.ndarray) -> np.ndarray:
        """Filter a block's `data`, which comes from `read`, and back project it into the slices."""
        backend, some = self._backend, block.views.of_views(block.run)
        factor = self._filtering.convolution.factor
        filtered = self._filtering(backend.float32(data[None]), some, factor, block.rows)
        vectors = self._vectors(some, slices)
        vectors[:, :, 1] += middle_of(block.rows, self._rows) * vectors[:, :, 3]
        settings = self._filtering.settings._replace(
            volume_shape=self.shape_of(slices), detector_shape=tuple(filtered.shape[2:])
        )
        volume = projector.apply(backend, Operator.VOXEL_BACKPROJECT, filtered, vectors, settings)
        return backend.to_numpy(volume)[0]

    def checksum(self, slices: slice, block: Block, data: np.ndarray, checksum: int) -> int:
        """Extend a checksum by the rows that the slices need, independently of the block's size."""
        needed = self.rows_needed(block.views.of_views(block.run), slices)
        starts, stops = np.maximum(np.subtract(needed, block.rows.start), 0).tolist()
        for view, start, stop in zip(data, starts, stops, strict=True):
            checksum = zlib.crc32(view[start:stop].tobytes(), checksum)
        return checksum

    def read(self, block: Block) -> np.ndarray:
        def band(run: slice) -> np.ndarray:
            if self._plan.swapped:
                return stores.read(self._sinogram, run, everything, block.rows).swapaxes(1, 2)
            return stores.read(self._sinogram, run, block.rows, everything)

        everything, some = slice(0, self.columns), block.views.of_views(block.run)
        if some.source is None:
            return band(block.run)
        return np.concatenate([band(slice(view, view + 1)) for view in some.source[0].tolist()])

    def _vectors(self, some: Views, slices: slice) -> np.ndarray:
        """Return the kernels' `[1, views, 5, 3]` vectors, relative to the centre of the slices."""
        vectors = some.vectors.copy()
        rise = vectors[0, 0, 4] * [0, 0, middle_of(slices, self.volume_shape[0])]
        is_cone = self._plan.settings.beam == "cone"
        vectors[:, :, :4] = views.shifted(NUMPY, vectors[:, :, :4], -rise, is_cone)
        return vectors

    def rows_needed(self, some: Views, slices: slice) -> tuple[np.ndarray, np.ndarray]:
        """Return for each view the start and the stop of the detector rows that the slices need."""
        half = (np.array(self.shape_of(slices)[::-1]) - 1) / 2
        low, high = shadow(self._vectors(some, slices)[0], half, self._plan.settings)
        spare = 1.0 if some.shadow.height is None else 1.5 + some.shadow.height.max() / 2
        if some.shear is not None:  # a curved detector is sheared there and back
            columns = np.linspace(-0.5, 0.5, 9) * self._filtering.width
            moves = abs(heights(NUMPY, some.shear, columns)[0]).max(-1)
            spare += (1.05 * moves + 2) * (1 if self._plan.arc is None else 2)
        return pixels_between(low[:, 0] - spare, high[:, 0] + spare, self._rows)

    def fixed_bytes(self) -> int:
        arrays: list[np.ndarray] = []
        for each in self.view_sets:
            blocks.map_arrays(arrays.append, each)
        return sum(array.nbytes for array in arrays) + self._filtering.convolution.fixed_bytes()

    def slab_bytes(self, thickness: int) -> int:
        """Return the memory for a slab's running sum and one block's contribution."""
        return 2 * blocks.float_bytes(thickness, *self.volume_shape[1:])

    def view_bytes(self, rows: Any) -> Any:
        """Return the memory to filter one view's rows. Four more rows allow for the weights."""
        return (rows + 4) * self._filtering.row_bytes()
