"""A scan's projector and its transpose, for pixels of any area and detectors of any width."""

from __future__ import annotations

from typing import Any

from . import binning, blocks, tensors
from .algebra import stack
from .arrays import Array
from .backend import Backend
from .batching import Batch
from .geometry import Scan, views
from .joining import Joiner
from .kernels import Operator, Settings
from .sampling import Sampling
from .shapes import MAX_AXIS, middle_of, runs


class Projector:
    """The operators of a scan for one call of a public function.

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
        batch, backend = self.batch("volume", volume), self.backend
        parts, earlier = self._blocks(batch), None
        sinogram = Joiner(backend) if len(parts) == 1 else backend.joiner(parts[-1].stop)
        for block in parts:
            data = batch.data if earlier is None else backend.after(batch.data, earlier)
            run = self._run(Operator.PROJECT, data, block)
            run = binning.rays_to_pixels(backend, run, self.sampling, self._pixels)
            earlier = sinogram.add(block, run)
        return self._restore(batch, "sinogram", sinogram.result())

    def backproject(self, sinogram: Any) -> Array:
        batch, backend, total = self.batch("sinogram", sinogram), self.backend, None
        parts = self._blocks(batch)
        pieces = blocks.split(backend, batch.data, parts)
        for block in parts:
            with backend.following(total):
                data = next(pieces) if total is None else backend.after(next(pieces), total)
            data = binning.pixels_to_rays(backend, data, self.sampling, self._pixels)
            term = self._run(Operator.BACKPROJECT, data, block)
            total = term if total is None else total + term
            del term, data
        return self._restore(batch, "volume", total)

    def _run(self, operator: Operator, data: Array, block: slice) -> Array:
        vectors = blocks.cut(self._fine_vectors, block)
        return apply(self.backend, operator, data, vectors, self._fine_settings)

    def _blocks(self, batch: Batch) -> list[slice]:
        if self.sampling.shape == self._pixels:
            return [blocks.EVERYTHING]
        items, settings = tensors.static_shape("data", batch.data)[0], self.scan.settings
        room = blocks.room_for_kernel(
            blocks.float_bytes(items, *settings.volume_shape),
            blocks.float_bytes(items, self.views, *settings.detector_shape),
        )
        view_bytes = blocks.float_bytes(items, *self._fine_settings.detector_shape)
        return blocks.of_views(self.views, view_bytes, room)

    def _restore(self, batch: Batch, name: str, result: Array) -> Array:
        if self.sampling.validity is not None:
            result = result * self.backend.float32(self.sampling.validity)
        return batch.restore(name, result)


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
