"""This module applies the projector and its transpose, for pixels and detectors of any width."""

from __future__ import annotations

from typing import Any

from . import binning, blocks, tensors
from .algebra import stack
from .arrays import Array
from .backend import Backend, Run
from .batching import Batch
from .geometry import Scan, views
from .kernels import Operator, Settings
from .sampling import Sampling
from .shapes import MAX_AXIS, middle_of, runs


class Projector:
    """A projector holds the operators of a scan for one call of a public function.

    The kernels compute the rays of the virtual detector `sampling`, which are then binned to
    pixels. `vectors` are the scan's `op_vectors`, or those of some of its views. A learnable scan's
    variables are read once.
    """

    def __init__(
        self, backend: Backend, scan: Scan, sampling: Sampling, vectors: Array = None
    ) -> None:
        self.backend, self.scan, self.sampling = backend, scan, sampling
        self.vectors = scan.op_vectors() if vectors is None else vectors
        self.views = tensors.static_shape("vectors", self.vectors)[1]
        self._pixels = scan.settings.detector_shape
        self._fine_settings, self._fine_vectors = scan.settings, self.vectors
        if sampling.shape != self._pixels:
            xp, rays = scan.xp, scan.xp.float64(sampling.rays)
            divisors = stack(xp, [1.0, 1.0, rays[:, 1], rays[:, 0], 1.0])
            self._fine_vectors = self.vectors / divisors[:, None, :, None]
            self._fine_settings = scan.settings._replace(detector_shape=sampling.shape)

    def batch(self, name: str, value: Any) -> Batch:
        return Batch(self.backend, name, value, self.scan, self.vectors)

    def project(self, volume: Any) -> Array:
        batch = self.batch("volume", volume)
        loop = blocks.Loop(self._project, self.views, self._block_size(batch), reads=None)
        return self._restore(batch, "sinogram", self._run(loop, self._backproject, batch))

    def backproject(self, sinogram: Any) -> Array:
        batch = self.batch("sinogram", sinogram)
        loop = blocks.Loop(self._backproject, self.views, self._block_size(batch), writes=None)
        return self._restore(batch, "volume", self._run(loop, self._project, batch))

    def _run(self, loop: blocks.Loop, transposed: Any, batch: Batch) -> Array:
        shared, learnable = (self._fine_vectors, self.sampling), self.scan.learnable
        return loop._replace(transposed=transposed)(self.backend, batch.data, shared, learnable)

    def _project(self, volume: Array, run: Run, shared: tuple[Array, Sampling]) -> Array:
        rays = apply(self.backend, Operator.PROJECT, volume, shared[0], self._fine_settings, run)
        return binning.rays_to_pixels(self.backend, rays, shared[1], self._pixels)

    def _backproject(self, pixels: Array, run: Run, shared: tuple[Array, Sampling]) -> Array:
        rays = binning.pixels_to_rays(self.backend, pixels, shared[1], self._pixels)
        return apply(self.backend, Operator.BACKPROJECT, rays, shared[0], self._fine_settings, run)

    def _block_size(self, batch: Batch) -> int | None:
        """Each block costs a pass over the volume, so a large volume gets large blocks."""
        if self.sampling.shape == self._pixels:
            return None
        items = batch.data.shape[0]
        volume = blocks.float_bytes(items, *self.scan.volume_shape)
        sinogram = blocks.float_bytes(items, self.views, *self._pixels)
        room = max(blocks.LEAST_BYTES, min(sinogram // 2, volume))
        view_bytes = blocks.float_bytes(items, *self._fine_settings.detector_shape)
        return blocks.views_per_block(self.backend, self.views, view_bytes, room)

    def _restore(self, batch: Batch, name: str, result: Array) -> Array:
        if self.sampling.validity is not None:
            result = result * self.backend.float32(self.sampling.validity)
        return batch.restore(name, result)


def apply(
    backend: Backend,
    operator: Operator,
    data: Array,
    vectors: Array,
    settings: Settings,
    run: Run = blocks.EVERYTHING,
) -> Array:
    """Run a kernel on some views, in strips if the detector is too wide for it."""

    def on_run(data: Array, vectors: Array, settings: Settings) -> Array:
        vectors = vectors if run is blocks.EVERYTHING else backend.take_vectors(vectors, run)
        return backend.apply(operator, data, vectors, settings)

    rows, columns = settings.detector_shape
    if columns <= MAX_AXIS:
        return on_run(data, vectors, settings)
    xp, curved = tensors.arrays_for(vectors), settings.detector == "curved"

    def on_strip(strip: slice) -> Array:
        return on_run(
            data if operator.makes_sinogram else data[..., strip],
            views.centred_on(xp, vectors, 0.0, middle_of(strip, columns), curved),
            settings._replace(detector_shape=(rows, strip.stop - strip.start)),
        )

    results = map(on_strip, runs(columns, MAX_AXIS))
    return backend.concatenate(list(results), -1) if operator.makes_sinogram else sum(results)
