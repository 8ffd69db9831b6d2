"""This module defines the public projector and its transpose."""

from __future__ import annotations

from typing import Any

from . import advice, sampling
from .arrays import Array
from .backend import Backend
from .batching import scan_for
from .geometry import Geometry
from .projector import Projector


def project(backend: Backend, volume: Any, geometry: Geometry) -> Array:
    """Compute the line integrals of a volume along the rays of a scan, by Joseph's method.

    A detector pixel that is wider than the voxels gets the mean over its area.

    Args:
        volume: `[..., y, x]` or `[..., z, y, x]`. Leading axes are the batch.
        geometry: The scan.

    Returns:
        float32 `[..., view, u]` or `[..., view, v, u]`, in value x length.

    >>> import numpy as np, pyronn_layers.numpy as pl
    >>> geometry = pl.ParallelBeam(volume_shape=(3, 5), detector_shape=3, angles=[0.0])
    >>> pl.project(np.ones((3, 5)), geometry).tolist()
    [[5.0, 5.0, 5.0]]
    """
    return projector_for(backend, geometry).project(volume)


def backproject(backend: Backend, sinogram: Any, geometry: Geometry) -> Array:
    """Apply the exact transpose of `project`, which spreads each pixel's value along its rays.

    The result is a blurred image and not a reconstruction. For a reconstruction, see `fbp`.

    Args:
        sinogram: `[..., view, u]` or `[..., view, v, u]`. Leading axes are the batch.
        geometry: The scan.

    Returns:
        float32 `[..., y, x]` or `[..., z, y, x]`, in the sinogram's unit x length.

    >>> import pyronn_layers.numpy as pl
    >>> geometry = pl.ParallelBeam(volume_shape=(2, 3), detector_shape=2, angles=[0.0])
    >>> pl.backproject([[1.0, 2.0]], geometry).tolist()
    [[1.0, 1.0, 1.0], [2.0, 2.0, 2.0]]
    """
    projector = projector_for(backend, geometry)
    sinogram = backend.data("sinogram", sinogram)
    volume = projector.backproject(sinogram)
    advice.on_sinogram(backend, sinogram, volume)
    return volume


def projector_for(backend: Backend, geometry: Geometry) -> Projector:
    scan = scan_for(backend, geometry)
    advice.on_scan(scan)
    return Projector(backend, scan, sampling.sampling_of(scan))
