"""This module computes what a run of a helical scan's wedges adds to a slab, and its memory."""

from __future__ import annotations

import math
import zlib
from typing import Any

import numpy as np

from ..arrays import NUMPY
from ..fbp.helical.cone_correction import correction_of
from ..fbp.helical.rebinning import Rebinning
from ..fbp.helical.reconstruction import wedges_of
from ..fbp.helical.wedges import Wedges
from ..geometry import Scan
from ..kernels import Operator
from . import stores
from .job import ROWS_AT_ONCE, Block, Job


class HelicalJob(Job):
    """A helical job's blocks are runs of wedges, each with all of its rows."""

    def _prepare(
        self, scan: Scan, filter: Any, weighting: str, cutoff: float, *flags: bool
    ) -> None:
        (wedges,) = wedges_of(scan, weighting, flags[0]) or []
        self._wedges, self._correction = wedges, correction_of(wedges) if flags[1] else None
        self.volume_shape, (self._rows, self.columns) = scan.settings[:2]
        self.view_sets = [wedges]
        self._rebinning = Rebinning(self._backend, wedges, filter, cutoff, flags[1], ROWS_AT_ONCE)
        angles, fan = wedges.helix.angles, np.ptp(wedges.helix.fan_angles)
        in_fan = np.searchsorted(angles, angles + fan) - np.arange(len(angles))
        self._most_in_fan = int(in_fan.max()) + 2
        self._views_per_wedge = max(in_fan.max() / (fan / np.pi * wedges.per_half_turn), 1)

    def contribution(self, slices: slice, block: Block, data: np.ndarray) -> np.ndarray:
        backend, wedges, run = self._backend, self._wedges, self._seeing(slices, block)
        if not run:
            return np.zeros(self.shape_of(slices), np.float32)
        start, factor = self._places(block).start, self._rebinning.convolution.factor
        filtered = self._rebinning(backend.float32(data[None]), start, np.array(run), factor)

        def backproject(wedges: Wedges, data: Any) -> np.ndarray:
            vectors, settings = wedges.vectors(np.array(run), slices), wedges.settings(slices)
            data = backend.float32(data)
            return backend.to_numpy(
                backend.apply(Operator.VOXEL_BACKPROJECT, data, vectors, settings)
            )

        if not self._correction:
            return backproject(wedges, filtered)[0]
        low = self._correction.smoothed(NUMPY, backend.to_numpy(filtered))
        coarse = self._correction.on_grid(NUMPY, backproject, low, slices)
        volume = np.require(backproject(wedges, filtered), requirements="W")
        for z in range(volume.shape[1]):
            volume[:, z : z + 1] += self._correction.enlarged(NUMPY, coarse[:, z : z + 1])
        return volume[0]

    def checksum(self, slices: slice, block: Block, data: np.ndarray, checksum: int) -> int:
        """Each wedge adds the views that the next one no longer needs."""
        first, last = self._places(block).start, self._wedges.seeing(slices).stop - 1
        for wedge in self._seeing(slices, block):
            own, following = (range(*self._wedges.places(k, k)) for k in (wedge, wedge + 1))
            for place in own if wedge == last else own[: following.start - own.start]:
                checksum = zlib.crc32(data[place - first].tobytes(), checksum)
        return checksum

    def _seeing(self, slices: slice, block: Block) -> range:
        seeing = self._wedges.seeing(slices)
        return range(max(block.run.start, seeing.start), min(block.run.stop, seeing.stop))

    def _places(self, block: Block) -> range:
        return range(*self._wedges.places(block.run.start, block.run.stop - 1))

    def read(self, block: Block) -> np.ndarray:
        def read(first: int, last: int) -> np.ndarray:
            detector = slice(0, self._rows), slice(0, self.columns)
            return stores.read(self._sinogram, slice(first, last + 1), *detector)

        places = self._places(block)
        views = self._wedges.helix.order[places.start : places.stop].tolist()
        if np.all(abs(np.diff(views)) == 1):
            return read(min(views), max(views))[:: views[1] - views[0]]
        return np.concatenate([read(view, view) for view in views])

    def rows_needed(self, some: Any, slices: slice) -> tuple[np.ndarray, np.ndarray]:
        seeing, stop = self._wedges.seeing(slices), np.zeros(self._wedges.count, int)
        stop[seeing.start : seeing.stop] = self._rows
        return np.zeros_like(stop), stop

    def fixed_bytes(self) -> int:
        return self._most_in_fan * self._read_bytes() + self._rebinning.convolution.fixed_bytes()

    def slab_bytes(self, thickness: int) -> int:
        nodes = self._correction.in_field.size if self._correction else 0
        return super().slab_bytes(thickness) + 3 * 4 * thickness * nodes

    def view_bytes(self, rows: Any) -> Any:
        own = self._rebinning.wedge_bytes()
        return np.sign(rows) * math.ceil(own + self._views_per_wedge * self._read_bytes())

    def _read_bytes(self) -> int:
        """Count a view as it is read, as float32, transposed, and resampled or extrapolated."""
        is_plain = self._wedges.helix.is_regular() and not self._wedges.extension
        return (4 if is_plain else 8) * self._rebinning.view_bytes()
