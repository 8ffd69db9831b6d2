"""A scan's projector and its transpose, for pixels of any area and detectors of any width."""

from __future__ import annotations

from operator import mul
from typing import Any

from . import blocks, tensors
from .arrays import Array
from .backend import Backend
from .batching import Batch
from .geometry import Scan, views
from .joining import Joiner
from .kernels import Operator, Settings
from .sampling import ONE_RAY, Counts
from .shapes import MAX_AXIS, middle_of, runs


class Projector:
    """It lasts for one call of a public function, and reads a learnable scan's variables once.

    A pixel's value is the mean of `rays`, which are the pixels of a finer detector. `vectors` are
    the scan's `op_vectors`, or those of some of its views.
    """

    def __init__(self, backend: Backend, scan: Scan, rays: Counts, vectors: Array = None) -> None:
        self.backend, self.scan, self.rays = backend, scan, rays
        self.vectors = scan.op_vectors() if vectors is None else vectors
        self.views = tensors.static_shape("vectors", self.vectors)[1]
        rows, columns = map(mul, scan.settings.detector_shape, rays)
        if rows > MAX_AXIS:
            raise ValueError(
                f"rays_per_pixel must give at most {MAX_AXIS} rays along v, got {rays[0]} for "
                f"each of {scan.detector_shape[0]} rows"
            )
        self._fine_settings, self._fine_vectors = scan.settings, self.vectors
        if rays != ONE_RAY:
            self._fine_settings = scan.settings._replace(detector_shape=(rows, columns))
            steps = [[1.0], [1.0], [1 / rays[1]], [1 / rays[0]], [1.0]]
            self._fine_vectors = self.vectors * scan.xp.float64(steps)

    def batch(self, name: str, value: Any) -> Batch:
        return Batch(self.backend, name, value, self.scan, self.vectors)

    def project(self, volume: Any) -> Array:
        batch, backend = self.batch("volume", volume), self.backend
        parts, earlier = self._blocks(batch), None
        sinogram = Joiner(backend) if len(parts) == 1 else backend.joiner(parts[-1].stop)
        for block in parts:
            data = batch.data if earlier is None else backend.after(batch.data, earlier)
            run = self._mean_of_rays(self._run(Operator.PROJECT, data, block))
            earlier = sinogram.add(block, run)
        return batch.restore("sinogram", sinogram.result())

    def backproject(self, sinogram: Any) -> Array:
        batch, backend, total = self.batch("sinogram", sinogram), self.backend, None
        parts = self._blocks(batch)
        pieces = blocks.split(backend, batch.data, parts)
        for block in parts:
            with backend.following(total):
                data = next(pieces) if total is None else backend.after(next(pieces), total)
            term = self._run(Operator.BACKPROJECT, self._spread_over_rays(data), block)
            total = term if total is None else total + term
            del term
        return batch.restore("volume", total)

    def _run(self, operator: Operator, data: Array, block: slice) -> Array:
        vectors = blocks.cut(self._fine_vectors, block)
        return apply(self.backend, operator, data, vectors, self._fine_settings)

    def _blocks(self, batch: Batch) -> list[slice]:
        if self.rays == ONE_RAY:
            return [blocks.EVERYTHING]
        items, settings = tensors.static_shape("data", batch.data)[0], self.scan.settings
        room = blocks.room_for_kernel(
            blocks.float_bytes(items, *settings.volume_shape),
            blocks.float_bytes(items, self.views, *settings.detector_shape),
        )
        view_bytes = blocks.float_bytes(items, *self._fine_settings.detector_shape)
        return blocks.of_views(self.views, view_bytes, room)

    def _mean_of_rays(self, fine: Array) -> Array:
        if self.rays == ONE_RAY:
            return fine
        xp, (along_v, along_u) = self.backend, self.rays
        rows, columns = self.scan.settings.detector_shape
        leading = xp.sizes(fine)[:2]
        if along_v > 1:
            fine = xp.sum(xp.reshape(fine, [-1, along_v, columns * along_u]), axis=1)
        if along_u > 1:
            fine = xp.sum(xp.reshape(fine, [-1, along_u]), axis=1)
        return xp.reshape(fine, [*leading, rows, columns]) * (1 / (along_v * along_u))

    def _spread_over_rays(self, sinogram: Array) -> Array:
        """The transpose of `_mean_of_rays`."""
        if self.rays == ONE_RAY:
            return sinogram
        xp, (along_v, along_u) = self.backend, self.rays
        fine, shape = sinogram * (1 / (along_v * along_u)), self._fine_settings.detector_shape
        if along_u > 1:
            fine = xp.stack([xp.reshape(fine, [-1])] * along_u, 1)
        if along_v > 1:
            fine = xp.stack([xp.reshape(fine, [-1, shape[1]])] * along_v, 1)
        return xp.reshape(fine, [*xp.sizes(sinogram)[:2], *shape])


def apply(
    backend: Backend, operator: Operator, data: Array, vectors: Array, settings: Settings
) -> Array:
    """`backend.apply`, in strips where margins or fine rays make the detector too wide for it."""
    rows, columns = settings.detector_shape
    if columns <= MAX_AXIS:
        return backend.apply(operator, data, vectors, settings)
    xp, curved = tensors.arrays_for(vectors), settings.detector == "curved"

    def on_strip(strip: slice) -> Array:
        return backend.apply(
            operator,
            data if operator.makes_sinogram else data[..., strip],
            views.centred_on(xp, vectors, 0.0, middle_of(strip, columns), curved),
            settings._replace(detector_shape=(rows, strip.stop - strip.start)),
        )

    results = map(on_strip, runs(columns, MAX_AXIS))
    return backend.concatenate(list(results), -1) if operator.makes_sinogram else sum(results)
