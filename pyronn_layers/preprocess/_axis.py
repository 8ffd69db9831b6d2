"""This module finds the rotation axis, and reports how precisely the data determines it."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np

from .._core.caution import warn
from .._core.geometry import Geometry, Scan, scan_of
from ._inputs import finite_array
from ._opposite_rays import OppositeRays, given_pose, placement
from ._pose import Candidate, refine, search
from ._resampling import binned

G = TypeVar("G", bound=Geometry)


def find_axis(sinogram: Any, geometry: G) -> G:
    """Return the geometry with the `detector_offset` along u and the `detector_roll` that fit.

    The fit makes opposite rays agree. It searches the whole detector for the axis, and in 3D 6
    degrees to each side of the geometry's roll. The object may be wider than the field of view.

    Args:
        sinogram: One scan, `[view, u]` or `[view, v, u]`, over at least half a turn.
        geometry: A circular scan that was built from angles.

    Raises:
        ValueError: If the data does not decide the offset. There is a warning if it decides the
            offset or the roll only roughly, or if the opposite sense of rotation fits better.

    >>> import numpy as np, pyronn_layers.numpy as pl
    >>> angles = np.linspace(0, 2 * np.pi, 90, endpoint=False)
    >>> nominal = pl.ParallelBeam(volume_shape=(64, 64), detector_shape=96, angles=angles)
    >>> sinogram = pl.phantoms.shepp_logan().sinogram(nominal.replace(detector_offset=3.0))
    >>> round(find_axis(sinogram, nominal).detector_offset, 1)  # a length
    3.0
    """
    scan = _check_geometry(geometry)
    sinogram = finite_array("sinogram", sinogram)
    if sinogram.shape != scan.sinogram_shape:
        raise ValueError(
            f"sinogram must be one scan of the shape {list(scan.sinogram_shape)}, "
            f"got {list(sinogram.shape)}"
        )
    rays, found, is_reversed = _search_both_senses(sinogram, scan)
    if found.objection:
        raise ValueError(f"the sinogram does not decide where the axis is: {found.objection}")
    if is_reversed:
        warn(
            "the opposite sense of rotation fits the sinogram better, and find_axis assumed it; "
            "negate the angles, with geometry.replace(angles=-geometry.angles)"
        )
    pose = _qualified(*refine(rays, scan, found.pose), scan)
    return geometry.replace(**placement(scan, pose))


def _check_geometry(geometry: Any) -> Scan:
    scan = scan_of(geometry).snapshot()
    faults = {
        f"one from {scan.form}": scan.form != "angles",
        "a moved one": scan.is_moved,
        "a helix": scan.states("pitch"),
        "one with axis_tilt": scan.states("axis_tilt"),
        "one for each batch item": bool(scan.batch_shape),
    }
    for fault in (fault for fault, holds in faults.items() if holds):
        raise ValueError(
            f"geometry must be one circular scan from angles for find_axis, got {fault}; "
            "fit other scans with a learnable geometry"
        )
    if scan.detector_shape[-1] < 16:
        raise ValueError(
            f"geometry must have at least 16 columns for find_axis, got {scan.detector_shape[-1]}"
        )
    return scan


def _search_both_senses(sinogram: np.ndarray, scan: Scan) -> tuple[OppositeRays, Candidate, bool]:
    """Search with both senses of rotation, and report whether the reversed one fits better.

    Noisy or sparse scans are blurred more until they fit well. A parallel scan is searched in one
    sense only, since the other gives its mirror image and fits equally well.
    """
    images, bins = binned(sinogram.reshape(len(sinogram), -1, sinogram.shape[-1]), (64, 512))
    senses = [scan, scan.replace(angles=-scan.parameters["angles"])][: 1 + scan.is_cone]
    attempts = []
    for blur in (1.5, 3.0, 6.0):
        rays = [OppositeRays(images, bins, sense, blur) for sense in senses]
        found = [search(each, scan) for each in rays]
        is_reversed = found[-1].mismatch < 0.7 * found[0].mismatch
        attempts.append((rays[is_reversed], found[is_reversed], is_reversed))
        if found[is_reversed].mismatch < 0.2 or images.shape[2] < 48 * blur:
            break
    return min(attempts, key=lambda attempt: attempt[1].mismatch)


def _qualified(pose: np.ndarray, errors: np.ndarray, scan: Scan) -> np.ndarray:
    """Warn of an uncertain pose, and keep the given roll if it fits as well as the fitted one."""
    offset_error, roll_error = 2 * errors
    if offset_error > 0.5:
        warn(f"the sinogram decides the offset only to within {offset_error:.1f} pixels")
    if roll_error < np.radians(0.2) or scan.settings.detector_shape[0] == 1:
        return pose
    given = given_pose(scan)[1]
    if roll_error > min(abs(pose[1] - given), np.radians(1)):
        warn("the sinogram does not decide the detector's roll, so find_axis left that as it was")
        return np.array([pose[0], given])
    warn(f"the sinogram decides the roll only to within {np.degrees(roll_error):.1f} degrees")
    return pose
