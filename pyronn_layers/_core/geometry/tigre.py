"""This module reads a geometry of TIGRE's Python interface.

At angle 0 TIGRE's source lies on +x, and its detector's u and v run along +y and +z. Seen from the
source that is the mirror image of our detector, so the scan is built from vectors.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import checks
from ..shapes import show
from .scan import Scan

_REQUIRED = ("nVoxel", "dVoxel", "sVoxel", "nDetector", "dDetector", "sDetector", "DSO", "DSD")


def read(geo: Any, angles: Any) -> Scan:
    if missing := [name for name in _REQUIRED if not hasattr(geo, name)]:
        raise TypeError(
            f"geo must be a TIGRE geometry, got {type(geo).__name__} without {', '.join(missing)}"
        )
    mode = checks.choice("geo.mode", getattr(geo, "mode", None) or "cone", ("cone", "parallel"))
    angles = checks.numbers("angles", checks.real_array("angles", angles))
    if not (angles.ndim and angles.size) or angles.shape[1:] not in ((), (3,)):
        raise ValueError(f"angles must be [views] or [views, 3], got {show(angles.shape)}")
    euler = angles if angles.ndim == 2 else np.outer(angles, [1, 0, 0])

    def per_view(name: str, *item: int) -> np.ndarray:
        value = checks.numbers(f"geo.{name}", getattr(geo, name, 0))
        if name == "offDetector" and value.shape[-1:] == (3,):  # TIGRE ignores a third entry.
            value = value[..., :2]
        shape = (len(euler), *item)
        try:
            return np.broadcast_to(value, shape).reshape(len(euler), -1)
        except ValueError:
            raise ValueError(
                f"geo.{name} must broadcast to {show(shape)}, got {show(value.shape)}"
            ) from None

    volume_shape, voxel = _grid(geo, "Voxel", 3)
    detector_shape, pixel = _grid(geo, "Detector", 2)
    shift, origin = per_view("offDetector", 2), per_view("offOrigin", 3)
    tilt = per_view("rotDetector", 3)
    if mode == "parallel" and shift.any():
        raise ValueError(
            "geo.offDetector must be 0 in parallel mode, where TIGRE's Ax tilts the rays by it, "
            f"got up to {abs(shift).max():g}; shift the detector with geo.COR or geo.offOrigin"
        )
    x, y, z = np.eye(3)
    panel = _rotation(2, tilt[:, 2]) @ _rotation(1, tilt[:, 1]) @ _rotation(0, tilt[:, 0])
    gantry = _rotation(2, euler[:, 0]) @ _rotation(1, euler[:, 1]) @ _rotation(2, euler[:, 2])
    source = per_view("DSO") * x
    centre = source - per_view("DSD") * x + shift[:, 1:] * y + shift[:, :1] * z
    if mode == "parallel":  # The rays' direction takes the source's place.
        source, centre = 0 * source - x, 0 * centre
    vectors = np.stack([source, centre, panel @ y * pixel[1], panel @ z * pixel[0]], 1)
    vectors = vectors @ gantry.swapaxes(1, 2)
    # A volume that moves from view to view, as in a helix, becomes a scanner that moves against it.
    middle = (origin.min(0) + origin.max(0)) / 2
    travel = per_view("COR") * (_rotation(2, euler[:, 0]) @ y) - (origin - middle)[:, ::-1]
    vectors[:, int(mode == "parallel") : 2] += travel[:, None]
    return Scan.of(
        "ConeBeam" if mode == "cone" else "ParallelBeam",
        vectors=vectors,
        volume_shape=volume_shape,
        volume_spacing=voxel,
        volume_offset=middle,
        detector_shape=detector_shape,
    )


def _grid(geo: Any, cell: str, ndim: int) -> tuple[tuple[int, ...], np.ndarray]:
    """Return the shape and the spacing of the "Voxel" or the "Detector" grid."""
    n, d, s = (checks.numbers(f"geo.{k}{cell}", getattr(geo, k + cell)) for k in "nds")
    if not (n.shape == d.shape == s.shape == (ndim,) and np.allclose(n.round() * d, s, 1e-4, 0)):
        raise ValueError(
            f"geo.n{cell} * geo.d{cell} must equal geo.s{cell}, each with {ndim} entries, "
            f"got {n} * {d} and {s}"
        )
    return tuple(round(count) for count in n), d


def _rotation(axis: int, angles: np.ndarray) -> np.ndarray:
    """Return the matrices `[views, 3, 3]` of right-handed rotations about x, y or z."""
    turn = np.cross(np.eye(3), np.eye(3)[axis])
    sin, cos = np.sin(angles)[:, None, None], np.cos(angles)[:, None, None]
    return np.eye(3) + sin * turn + (1 - cos) * turn @ turn
