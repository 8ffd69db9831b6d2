"""This module finds the shadow that a box casts on the detector."""

from __future__ import annotations

import itertools

import numpy as np

from ..algebra import dot, inverse_columns, norm
from ..arrays import NUMPY
from ..kernels import Settings
from . import views

CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))


def shadow(
    vectors: np.ndarray, half: np.ndarray, settings: Settings
) -> tuple[np.ndarray, np.ndarray]:
    """Return the lower and upper (v, u) of a box's shadow, in pixel indices, each as `[..., 2]`.

    `vectors` are the kernels' `[..., 5, 3]`. The box lies about their origin, and reaches `half`
    voxels along (x, y, z). The bounds are infinite if it reaches behind the source, and the lower
    one is above the upper one if all of it is there.
    """
    first, centre, u, v = (row[..., None, :] for row in views.split(vectors))
    corners = CORNERS * half * vectors[..., 4:, :]
    middle = (np.array(settings.detector_shape) - 1) / 2
    if settings.beam == "parallel":
        points = np.stack(_coordinates(corners - centre, [v, u, first])[:2], -1)
        return points.min(-2) + middle, points.max(-2) + middle

    with np.errstate(all="ignore"):  # what is not in front of the source is replaced below
        if settings.detector == "flat":
            up, across, depth = _coordinates(corners - first, [v, u, centre - first])
            points = np.stack([up / depth, across / depth], -1)
        else:
            points, depth = _on_cylinder(vectors[..., None, :, :], corners - first)
    ahead = depth > 0
    low = np.where(ahead.all(-1, keepdims=True), points.min(-2), -np.inf)
    high = np.where(ahead.all(-1, keepdims=True), points.max(-2), np.inf)
    seen = ahead.any(-1, keepdims=True)
    return np.where(seen, low + middle, np.inf), np.where(seen, high + middle, -np.inf)


def _coordinates(points: np.ndarray, basis: list[np.ndarray]) -> list[np.ndarray]:
    return [dot(NUMPY, points, dual)[..., 0] for dual in inverse_columns(NUMPY, basis)]


def _on_cylinder(vectors: np.ndarray, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return points (v, u) around a box's shadow on a curved detector, and its corners' depths."""
    source, centre, _, v = views.split(vectors)
    radial, tangent, arc = views.cylinder(NUMPY, vectors)
    up, across, depth = _coordinates(corners, [v, tangent / arc, radial])
    lift = dot(NUMPY, centre - source, v / norm(NUMPY, v) ** 2)[..., 0]
    # Angles and depths are taken from the ray to the box's centre, wherever the detector is.
    towards = np.arctan2(across.mean(-1, keepdims=True), depth.mean(-1, keepdims=True))
    cos, sin = np.cos(towards), np.sin(towards)
    across, depth = across * cos - depth * sin, depth * cos + across * sin
    # The nearest point need not be a corner, but none is nearer than the least depth.
    distances = depth.min(-1, keepdims=True), np.hypot(across, depth).max(-1, keepdims=True)
    columns = (towards + np.arctan2(across, depth)) / arc[..., 0]
    points = [np.stack([up / distance - lift, columns], -1) for distance in distances]
    return np.concatenate(points, -2), depth


def pixels_between(
    low: np.ndarray, high: np.ndarray, size: int | np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the start and the stop of the pixels whose centres lie strictly between two bounds."""
    start, stop = np.floor(low + 1e-6) + 1, np.ceil(high - 1e-6)
    return np.clip(start, 0, size).astype(int), np.clip(stop, 0, size).astype(int)
