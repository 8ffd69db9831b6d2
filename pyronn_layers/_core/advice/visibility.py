"""This module detects a scan whose rays miss the volume."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import memo
from ..geometry import Scan, parameters
from ..geometry.shadows import pixels_between, shadow
from ..sampling import pixel_widths

_FIRST_LOOK = 16  # views; nearly every scan meets its volume in one of them


def why_blind(scan: Scan) -> str | None:
    """Return a warning with the likely cause if no ray of a constant scan meets the volume.

    The test uses the rectangle around the volume's shadow. It can therefore overlook a near miss,
    but it never warns of a scan that sees something.
    """
    if scan.scanner and not scan.is_moved and _sees_at_any_angle(scan.scanner):
        return None
    vectors = scan.op_vectors()
    if _sees(scan, vectors[:, :: max(vectors.shape[1] // _FIRST_LOOK, 1)]).all():
        return None
    # The rays of a pixel with an area lie up to this many pixels from its centre.
    widths, stated = pixel_widths(scan).max(0), scan.parameters["rays_per_pixel"]
    has_area = (widths > 1) & (widths <= parameters.MOST_RAYS) if stated == "auto" else stated != 1
    for item in np.flatnonzero(~_sees(scan, vectors, 1.25 * has_area)):
        which = f"item {item} of this" if len(vectors) > 1 else "this"
        return (
            f"no ray of {which} {scan.kind} meets the volume, so its projections are zero: "
            f"{_cause(scan, vectors[item])}. geometry.plot() draws the scan."
        )
    return None


@memo.once
def _sees_at_any_angle(scanner: Scan) -> bool:
    """Return whether a circular orbit has its volume on the axis, and sees it at angle 0."""
    is_centred = not (scanner.states("pitch") or scanner.volume_centre()[..., :2].any())
    return is_centred and bool(_sees(scanner, scanner.op_vectors()).all())


def _shadow(scan: Scan, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # Interpolation reaches one voxel beyond the outermost centres.
    half = (np.array(scan.settings.volume_shape[::-1]) + 1) / 2
    return shadow(vectors, half, scan.settings)


def _sees(scan: Scan, vectors: np.ndarray, reach: Any = 0.0) -> np.ndarray:
    """Return for each item whether a pixel's centre is within `reach` of the shadow in any view."""
    sizes, (low, high) = np.array(scan.settings.detector_shape), _shadow(scan, vectors)
    start, stop = pixels_between(low - reach, high + reach, sizes)
    return np.asarray((start < stop).all(-1).any(-1))


def _cause(scan: Scan, vectors: np.ndarray) -> str:
    low, high = _shadow(scan, vectors)
    ahead = (low <= high).all(-1)
    if not ahead.any():
        order = "a view's first row must be the source and its second the detector's centre"
        advice = order if scan.form == "vectors" else "check volume_offset"
        return f"the volume is behind the source; {advice}"

    gaps = np.maximum(low - (np.array(scan.settings.detector_shape) - 0.5), -0.5 - high)[ahead]
    nearest = gaps[np.argmin(gaps.max(-1))]
    if nearest.max() <= 0:
        width = (high - low)[ahead].min(-1).max()
        return (
            f"the volume's shadow is only {width:.2g} pixels wide and falls between the rays; give "
            "volume_spacing in the same unit as the other lengths"
        )

    axis = "vu"[np.argmax(nearest)]
    place = f"the volume's shadow misses the detector by {nearest.max():.3g} pixels along {axis}"
    if _sees(scan, _about_origin(scan)).all():
        return f"{place}; volume_offset is the position of the volume's centre, as a length"
    if scan.form == "matrices":
        return f"{place}; matrices must map lengths (x, y, z, 1) to pixel indices w * (u, v, 1)"
    if scan.form == "vectors":
        return f"{place}; a view's second row must be the position of the detector's centre"
    if axis == "v" and scan.states("pitch"):
        return f"{place}; the source is at z = pitch * angle / (2 pi), with angles in radians"
    return f"{place}; detector_offset is a length, counted from the detector's centre"


def _about_origin(scan: Scan) -> np.ndarray:
    """Return the kernels' vectors as they would be without a volume offset."""
    return np.concatenate([scan.world_vectors(), scan.op_vectors()[..., 4:, :]], -2)
