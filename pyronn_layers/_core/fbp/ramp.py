"""This module applies the ramp filter without the other weights of filtered back projection."""

from __future__ import annotations

from typing import Any

from .. import memo
from ..algebra import norm
from ..arrays import Array
from ..backend import Backend
from ..batching import Batch, scan_for
from ..geometry import Geometry, Scan, views
from .convolution import Convolution
from .filtering import by_geometry
from .filters import kernel_of


def ramp_filter(
    backend: Backend, sinogram: Any, geometry: Geometry, filter: Any, cutoff: float = 1.0
) -> Array:
    """Convolve along u, so that a wave of f cycles per length comes out about f times as large."""
    scan = scan_for(backend, geometry)
    batch, columns = Batch(backend, "sinogram", sinogram, scan), scan.detector_shape[-1]
    per_length, arc = _pixels_per_length(scan)
    convolve = Convolution(backend, kernel_of(backend, filter, columns, cutoff, arc=arc), columns)
    data = by_geometry(backend, batch.data, per_length)
    filtered = convolve(data * backend.float32(per_length)[:, None, :, None], convolve.factor)
    return backend.reshape(filtered, backend.sizes(batch.as_given))


@memo.once_if_constant
def _pixels_per_length(scan: Scan) -> tuple[Array, Array | None]:
    """Return `[geometries, views, 1]` pixels per length, and a curved detector's angular step."""
    xp, vectors = scan.xp, scan.world_vectors()
    if not scan.is_curved:
        return 1.0 / norm(xp, views.split(vectors)[2]), None
    _, step, arcs = views.cylinder(xp, vectors)
    return 1.0 / norm(xp, step), xp.mean(arcs, axis=1)
