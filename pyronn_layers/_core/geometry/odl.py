"""This module converts an ODL ray transform, by asking ODL where its source and detector are.

ODL's arrays are `[x, y]` or `[x, y, z]`. In 2D they keep that order, so ODL's x becomes our y. In
3D the axes keep their names, because the kernels and `fbp` expect the rotation axis along z.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..arrays import NUMPY
from . import views
from .scan import Scan

_CURVED = ("CircularDetector", "CylindricalDetector")
_EXPECTED = "ray_transform must be an ODL RayTransform"


def read(ray_transform: Any) -> Scan:
    try:
        space, geometry = ray_transform.domain, ray_transform.geometry
        is_forward = ray_transform.range.partition == geometry.partition
    except AttributeError:
        is_forward = False
    if not is_forward:
        raise TypeError(f"{_EXPECTED}, got {type(ray_transform).__name__}")
    detector, pixels, ndim = geometry.detector, geometry.det_partition, geometry.ndim
    is_cone, is_curved = hasattr(geometry, "src_position"), type(detector).__name__ in _CURVED
    for name, partition in ("volume", space.partition), ("detector", pixels):
        if not partition.is_uniform:
            raise ValueError(f"{_EXPECTED} with a uniform {name}, got a nonuniform partition")

    angles = geometry.angles if geometry.motion_params.ndim == 1 else tuple(geometry.angles)
    middle, corner = np.squeeze(pixels.grid.mid_pt), np.squeeze(pixels.grid.min_pt)
    first = geometry.src_position(angles) if is_cone else -geometry.det_to_src(angles, middle)
    axes = detector.surface_deriv(middle).reshape(-1, ndim) * pixels.cell_sides[:, None]
    steps = [geometry.rotation_matrix(angles) @ axis for axis in axes]
    rows = [first, _detector_point(geometry, angles, middle), *steps]
    array_order = slice(None, None, -1 if ndim == 3 else 1)
    xyz = slice(None, None, -1 if ndim == 2 else 1)
    scan = Scan.of(
        "ParallelBeam" if not is_cone else "FanBeam" if ndim == 2 else "ConeBeam",
        vectors=np.stack([row.reshape(-1, ndim) for row in rows], 1)[..., xyz],
        volume_shape=space.shape[array_order],
        volume_spacing=space.cell_sides[array_order],
        volume_offset=space.grid.mid_pt[array_order],
        detector_shape=pixels.shape[::-1],
        **({"detector": "curved"} if is_curved else {}),
    )
    row, column = ((1 - size) / 2 for size in scan.settings.detector_shape)
    ours = views.centred_on(NUMPY, scan.world_vectors()[0], row, column, is_curved)
    miss = ours[:, 1, :ndim] - _detector_point(geometry, angles, corner)[:, xyz]
    if abs(miss).max() > 1e-3 * np.linalg.norm(axes[0]):
        raise ValueError(
            f"{_EXPECTED} whose detector is flat, or a cylinder about the source, got a "
            f"{type(detector).__name__} whose corner is {abs(miss).max():.3g} away from that"
        )
    return scan


def _detector_point(geometry: Any, angles: Any, parameter: np.ndarray) -> np.ndarray:
    """Return where one point of the detector is in each view, as `[views, ndim]`."""
    point = geometry.rotation_matrix(angles) @ geometry.detector.surface(parameter)
    return np.reshape(geometry.det_refpoint(angles) + point, (-1, geometry.ndim))
