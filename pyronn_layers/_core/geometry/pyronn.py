"""This module builds scans from the arguments of PYRO-NN's ops and from its client's objects."""

from __future__ import annotations

import types
from typing import Any

import numpy as np

from .. import checks, tensors
from ..arrays import Array
from ..shapes import ends_with, show
from .scan import Scan

RAYS = ("ray_vectors", "central_ray_vectors")
DISTANCES = ("source_2_isocenter_distance", "source_2_detector_distance")
EXPECTED = (
    "geometry must be a Geometry, GeometryParallel2D, GeometryParallel3D, GeometryFan2D or "
    "GeometryCone3D from pyronn"
)


def item_shape(name: str, ndim: int, views: int) -> tuple[int, ...]:
    """Return the shape of one of the ops' arguments, without its batch axis."""
    if name in RAYS:
        return (views, 2)
    if name == "projection_matrices":
        return (views, 3, 4)
    if name.startswith("volume_"):
        return (ndim,)
    return (ndim - 1,) if name.startswith("detector_") else ()


def shapes_taken(name: str, item: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Return the shapes accepted for `item`. PYRO-NN ignores a 2D detector's second entry."""
    if item not in ((), (1,)):
        return [item]
    return [(), (1,), (2,)] if name.startswith("detector_") else [(), (1,)]


def scan_from(
    volume_shape: tuple[int, ...], detector_shape: tuple[int, ...], given: dict[str, Array]
) -> Scan:
    """Build a scan from the ops' named arguments. Either all have a batch axis, or none has."""
    built = {"volume_shape": volume_shape, "detector_shape": detector_shape}
    built |= _grid("volume", volume_shape, given)
    if "projection_matrices" in given:
        return Scan.of("ConeBeam", **built, matrices=given["projection_matrices"])
    built |= _grid("detector", detector_shape, given)
    name = next(name for name in RAYS if name in given)
    xp, x, y = tensors.arrays_for(given[name]), given[name][..., 0], given[name][..., 1]
    xp.check(abs(x) + abs(y) > 0, f"{name} must be non-zero, got a zero vector")
    built |= {name.replace("_2", ""): given[name] for name in DISTANCES if name in given}
    kind = "FanBeam" if DISTANCES[0] in given else "ParallelBeam"
    return Scan.of(kind, **built, angles=xp.arctan2(y, x))


def _grid(name: str, shape: tuple[int, ...], given: dict[str, Array]) -> dict[str, Array]:
    """Convert an origin, the centre of cell 0, into an offset, the centre of the whole grid."""
    spacing = given[f"{name}_spacing"]
    offset = spacing * ((np.array(shape) - 1) / 2) + given[f"{name}_origin"]
    return {f"{name}_spacing": spacing, f"{name}_offset": offset}


def read(source: Any) -> Scan:
    """Read a geometry object of `pyronn` 0.1.0 or 1.1."""
    if members := getattr(source, "parameter_dict", None):  # the PyTorch client's older `Geometry`
        source = types.SimpleNamespace(**members)
    if not all(hasattr(source, name) for name in ("volume_shape", "sinogram_shape")):
        raise TypeError(f"{EXPECTED}, got {type(source).__name__}")
    volume_shape = checks.sizes("volume_shape", source.volume_shape, (2, 3))
    views, *detector_shape = source.sinogram_shape
    role, trajectory = _trajectory(source)
    names = ["volume_origin", "volume_spacing"]
    names += ["detector_origin", "detector_spacing"] if role in RAYS else []
    names += DISTANCES if role == "central_ray_vectors" else ()
    values = {role: trajectory, **{n: getattr(source, n.replace("_2", "")) for n in names}}

    given = {}
    for name, value in values.items():
        array, item = checks.numbers(name, value), item_shape(name, len(volume_shape), views)
        if not any(
            array.ndim == len(s) and ends_with(array.shape, s) for s in shapes_taken(name, item)
        ):
            raise ValueError(f"{name} must have shape {show(item)}, got {show(array.shape)}")
        given[name] = np.resize(array, item)
    scan = scan_from(volume_shape, tuple(detector_shape), given)
    return scan.replace(angles=np.unwrap(scan.parameters["angles"])) if role in RAYS else scan


def _trajectory(source: Any) -> tuple[str, Any]:
    """Return the name that the views have among the ops' arguments, and the views."""
    for name in (*RAYS, "projection_matrices"):
        if hasattr(source, name):
            return name, getattr(source, name)
    views = getattr(source, "trajectory", None)  # 1.1 keeps every kind there
    if views is None:
        raise ValueError("geometry must have a trajectory, got none; call its set_trajectory first")
    if np.ndim(views) == 3:
        return "projection_matrices", views
    has_source = bool(np.any(getattr(source, "source_isocenter_distance", None)))
    return RAYS[has_source], views
