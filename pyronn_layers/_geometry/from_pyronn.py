"""Geometries from the geometry objects of the `pyronn` client."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _checks
from .._original.scans import DISTANCES, RAYS, Scan
from .base import Geometry

_TRAJECTORIES = (*RAYS, "projection_matrices")
_SHAPES = ("volume_shape", "sinogram_shape")


def from_pyronn(source: Any) -> Geometry:
    if isinstance(source, Geometry) or not all(hasattr(source, name) for name in _SHAPES):
        raise TypeError(
            "geometry must be a GeometryParallel2D, GeometryParallel3D, GeometryFan2D or "
            f"GeometryCone3D from pyronn, got {type(source).__name__}"
        )
    trajectory = next((name for name in _TRAJECTORIES if hasattr(source, name)), None)
    if trajectory is None:
        raise ValueError("geometry must have a trajectory, got none; call its set_trajectory first")

    names = [trajectory, "volume_origin", "volume_spacing"]
    if trajectory in RAYS:
        names += ["detector_origin", "detector_spacing"]
    if trajectory == "central_ray_vectors":
        names += DISTANCES
    given = {
        name: _checks.real_array(name, getattr(source, name.replace("_2", "")))[None]
        for name in names
    }
    volume_shape = _checks.sizes("volume_shape", source.volume_shape, (2, 3))
    scan = Scan.of(volume_shape, tuple(source.sinogram_shape), given)
    unbatched = {name: value[0] for name, value in scan.arguments().items()}
    if "angles" in unbatched:
        unbatched["angles"] = np.unwrap(unbatched["angles"])
    return scan.geometry(unbatched)
