"""This module defines the linear operator and its transpose as the solvers see them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Protocol

from .. import advice, tensors
from ..arrays import Array
from ..backend import Backend
from ..batching import scan_for
from ..geometry import Scan
from ..projector import Projector
from ..sampling import sampling_of

Sinogram = Any  # an array, or whatever else a system keeps its sinograms in


class System(Protocol):
    """A system projects and back projects, on one device or on several.

    Volumes are plain arrays. A sinogram may be split into parts, so the solvers compute with it
    only through `map` and `total`.
    """

    backend: Backend
    scan: Scan

    def project(self, volume: Array) -> Sinogram: ...

    def backproject(self, sinogram: Sinogram) -> Array: ...

    def sinogram(self, name: str, value: Any) -> Sinogram:
        """Check and convert a user's argument that has the shape of a sinogram."""

    def parts(self, sinogram: Sinogram) -> list[Array]:
        """Return the parts of a sinogram that this process holds."""

    def map(self, function: Callable[..., Array], *operands: Any) -> Sinogram:
        """Apply an elementwise function to sinograms and arrays that broadcast against them."""

    def total(self, function: Callable[..., Array], *operands: Any) -> Array:
        """Apply a reduction to each part, and return the sum over all parts."""

    def subset(self, first: int, step: int) -> tuple[System, Callable[[Sinogram], Sinogram]]:
        """Return the system of the views `first::step`, and a function that selects those views."""

    def with_volume(self, scan: Scan) -> System:
        """Return the system with the same rays, for a scan that differs in `volume_shape`."""

    def fewest_views(self) -> int | None:
        """Return the number of views in the smallest part."""

    def tensors(self) -> Any:
        """Return the arrays through which gradients reach the geometry. None if it is constant."""

    def using(self, tensors: Any) -> System:
        """Return the same system with other copies of its `tensors`."""


class WholeScan(Projector):
    """This is the system of a geometry, whose sinogram is a single array."""

    def sinogram(self, name: str, value: Any) -> Array:
        return self.batch(name, value).as_given

    def parts(self, sinogram: Array) -> list[Array]:
        return [sinogram]

    def map(self, function: Callable[..., Array], *operands: Any) -> Array:
        return function(*operands)

    total = map

    def subset(self, first: int, step: int) -> tuple[WholeScan, Callable[[Array], Array]]:
        views = (..., slice(first, None, step), *[slice(None)] * (self.scan.ndim - 1))
        subset = WholeScan(self.backend, self.scan, self.sampling, self.vectors[:, first::step])
        return subset, lambda sinogram: sinogram[views]

    def with_volume(self, scan: Scan) -> WholeScan:
        return WholeScan(self.backend, scan, self.sampling, self.vectors)

    def fewest_views(self) -> int | None:
        return self.views

    def tensors(self) -> tuple[Array, Array | None] | None:
        if self.scan.is_constant:
            return None
        rays = self.sampling.rays
        return self.vectors, rays if tensors.holds_tensor(rays) else None

    def using(self, tensors: tuple[Array, Array | None] | None) -> WholeScan:
        if tensors is None:
            return self
        vectors, rays = tensors
        sampling = self.sampling if rays is None else self.sampling._replace(rays=rays)
        return WholeScan(self.backend, self.scan, sampling, vectors)


@functools.singledispatch
def system_for(geometry: Any, backend: Backend) -> System:
    """Return a geometry's system. A front registers other types here, such as `ViewSplit`."""
    scan = scan_for(backend, geometry)
    advice.on_scan(scan)
    return WholeScan(backend, scan, sampling_of(scan))
