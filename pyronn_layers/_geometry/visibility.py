"""The warning for a scan that misses its volume."""

from __future__ import annotations

import inspect
import os
import warnings

import numpy as np

from .base import Geometry
from .shadows import pixels_between, shadow

_FIRST_LOOK = 16  # views; nearly every scan meets its volume in one of them


def warn_if_blind(geometry: Geometry) -> None:
    """Warns, with the likely cause, if no ray of a geometry's item meets the volume.

    It goes by the rectangle around the volume's shadow, so it may miss a near miss, but it never
    warns of a scan that sees something. Each geometry is looked at once; a learnable one as it is
    then.
    """
    if "warned" in geometry._cache:
        return
    geometry._cache["warned"] = None
    try:
        geometry = geometry._as_it_is_now()
    except ValueError:  # it has no values yet, or ones that the op will refuse
        return
    vectors = geometry._op_vectors()
    if _sees(geometry, vectors[:, :: max(vectors.shape[1] // _FIRST_LOOK, 1)]).all():
        return
    for item in np.flatnonzero(~_sees(geometry, vectors))[:1]:
        which = f"item {item} of this" if len(vectors) > 1 else "this"
        warnings.warn(
            f"no ray of {which} {type(geometry).__name__} meets the volume, so its projections are "
            f"zero: {_cause(geometry, vectors[item])}. geometry.plot() draws the scan.",
            stacklevel=_levels_to_caller(),
        )


def _shadow(geometry: Geometry, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # Interpolation reaches one voxel beyond the outermost centres.
    half = (np.array(geometry._settings.volume_shape[::-1]) + 1) / 2
    return shadow(vectors, half, geometry._settings)


def _sees(geometry: Geometry, vectors: np.ndarray) -> np.ndarray:
    """For each item, whether a pixel's centre is in the shadow in some view."""
    sizes = np.array(geometry._settings.detector_shape)
    start, stop = pixels_between(*_shadow(geometry, vectors), sizes)
    return np.asarray((start < stop).all(-1).any(-1))


def _cause(geometry: Geometry, vectors: np.ndarray) -> str:
    low, high = _shadow(geometry, vectors)
    ahead = (low <= high).all(-1)
    if not ahead.any():
        order = "a view's first row must be the source and its second the detector's centre"
        advice = order if geometry._form == "vectors" else "check volume_offset"
        return f"the volume is behind the source; {advice}"

    gaps = np.maximum(low - (np.array(geometry._settings.detector_shape) - 0.5), -0.5 - high)[ahead]
    nearest = gaps[np.argmin(gaps.max(-1))]
    if nearest.max() <= 0:
        width = (high - low)[ahead].min(-1).max()
        return (
            f"the volume's shadow is only {width:.2g} pixels wide and falls between the rays; give "
            "volume_spacing in the same unit as the other lengths"
        )

    axis = "vu"[np.argmax(nearest)]
    place = f"the volume's shadow misses the detector by {nearest.max():.3g} pixels along {axis}"
    if _sees(geometry, _about_origin(geometry)).all():
        return f"{place}; volume_offset is the position of the volume's centre, as a length"
    if geometry._form == "matrices":
        return f"{place}; matrices must map lengths (x, y, z, 1) to pixel indices w * (u, v, 1)"
    if geometry._form == "vectors":
        return f"{place}; a view's second row must be the position of the detector's centre"
    if axis == "v" and np.any(geometry._parameters.get("pitch", 0.0)):
        return f"{place}; the source is at z = pitch * angle / (2 pi), with angles in radians"
    return f"{place}; detector_offset is a length, counted from the detector's centre"


def _about_origin(geometry: Geometry) -> np.ndarray:
    """The ops' vectors as they would be without a volume offset."""
    return np.concatenate([geometry._world_vectors(), geometry._op_vectors()[..., 4:, :]], -2)


def _levels_to_caller() -> int:
    """The `stacklevel` of the first frame outside this package and TensorFlow."""
    folders = tuple(f"{os.sep}{name}{os.sep}" for name in ("pyronn_layers", "tensorflow", "keras"))
    level, frame = 0, inspect.currentframe()
    while frame and any(folder in frame.f_code.co_filename for folder in folders):
        level, frame = level + 1, frame.f_back
    return level
