"""These are PYRO-NN's scale factors. Each broadcasts against `[batch, view, v, u]` sinograms."""

from __future__ import annotations

import numpy as np

from ..._core import memo
from ..._core.algebra import centred
from ..._core.arrays import Array
from ..._core.geometry import Scan


@memo.once_if_constant
def of_projection(scan: Scan) -> Array | None:
    """Return a projection's factor, which in 2D is `norm(unit_ray * volume_spacing)`."""
    if scan.ndim == 3:
        return None
    xp, spacing = scan.xp, scan.parameters["volume_spacing"]
    if isinstance(spacing, np.ndarray) and np.all(spacing[:, 0] == spacing[:, 1]):
        return spacing[:, :1, None, None]
    angle, spacing = scan.read("angles")[..., None], scan.read("volume_spacing")
    if scan.is_cone:
        u = scan.read("detector_spacing") * centred(scan.detector_shape[0])
        distance = scan.read("source_detector_distance")[..., None]
        # TensorFlow 2.10's gradient of atan2 does not broadcast.
        angle = angle + xp.arctan2(*xp.broadcast(u + scan.read("detector_offset"), distance))
    x, y = xp.cos(angle) * spacing[..., 1:], xp.sin(angle) * spacing[..., :1]
    return xp.sqrt(x * x + y * y)[:, :, None]


def of_backprojection(scan: Scan, multiplier: Array | None) -> Array:
    """Return the factor from our voxel-driven weight, the squared magnification, to PYRO-NN's."""
    xp, share = scan.xp, np.pi / scan.sinogram_shape[0]
    if not scan.is_cone:
        return np.full((1, 1, 1, 1), share)
    if multiplier is None:
        near, far = map(scan.read, ("source_isocenter_distance", "source_detector_distance"))
        return (share * near / far)[..., None, None]
    # A geometry from matrices has magnification 1 at the volume's centre.
    row = scan.read("matrices")[..., 2, :]
    w = xp.sum(row[..., :3] * scan.volume_centre(), axis=-1) + row[..., 3]
    return (multiplier[:, None] / w**2)[..., None, None]
