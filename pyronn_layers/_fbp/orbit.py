"""The circle that a scan follows, as filtered back projection needs it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._arrays import Array, Backend, cross, dot, norm, solve, unit, without
from .._geometry import Geometry, views

_USE_SOLVERS = "; reconstruct with sirt, cgls or tv_reconstruct instead"


class Orbit(NamedTuple):
    """Each field is `[geometries, views, ...]`. Angles grow from `inward` towards `side`."""

    angle: Array
    inward: Array  # the unit vector from the source to the axis, or along parallel rays
    side: Array  # the unit vector across it in the orbit's plane
    radius: Array | None  # of the source


def find_orbit(geometry: Geometry, vectors: Array) -> Orbit:
    """Raises ValueError unless the views lie near one circle, with u along it."""
    xp, cone, fitted = geometry._xp, geometry._CONE, not geometry._is_regular
    first, _, _, v = views.split(vectors)
    if "pitch" in geometry._parameters:
        xp.check(
            abs(geometry._read("pitch")) <= 0.0,
            f"geometry must be a circular scan for fbp, got a helical one{_USE_SOLVERS}",
        )
    axis, centre = np.array([0.0, 0.0, 1.0]), np.zeros(3)
    if fitted:
        guess = xp.mean(unit(xp, v), axis=1, keepdims=True) + 1e-9
        axis, centre = (
            _fit_circle(xp, first, guess) if cone else (_normal(xp, unit(xp, first), guess), centre)
        )
    towards = without(xp, centre - first if cone else first, axis)
    inward = unit(xp, towards)
    side = cross(xp, xp.array(axis), inward)
    angle = xp.arctan2(dot(xp, inward, side[:, :1]), dot(xp, inward, inward[:, :1]))[..., 0]
    orbit = Orbit(angle, inward, side, norm(xp, towards) if cone else None)
    if fitted:
        _check_near_circular(geometry, vectors, orbit, axis, centre)
    return orbit


def _moments(xp: Backend, points: Array, floor: Array) -> list[Array]:
    """The rows of the points' second moments, plus `floor` on the diagonal."""
    return [
        xp.mean(points * points[..., k : k + 1], axis=1, keepdims=True) + floor * np.eye(3)[k]
        for k in range(3)
    ]


def _normal(xp: Backend, points: Array, guess: Array) -> Array:
    """The direction in which points of about unit size spread least, by inverse iteration.

    Where too few points leave it open, it is the one nearest to the guess.
    """
    rows = _moments(xp, points, 1e-7)
    return unit(xp, solve(xp, rows, unit(xp, solve(xp, rows, guess))))


def _fit_circle(xp: Backend, sources: Array, guess: Array) -> tuple[Array, Array]:
    """A least-squares circle's axis and centre. Too few views put the axis through the origin."""
    scale = xp.mean(norm(xp, sources), axis=1, keepdims=True)
    mean = xp.mean(sources, axis=1, keepdims=True) / scale
    axis = _normal(xp, sources / scale - mean, guess)
    points, floor = without(xp, sources / scale - mean, axis), 1e-9
    rows = [row + axis * axis[..., k : k + 1] for k, row in enumerate(_moments(xp, points, floor))]
    right = xp.mean(points * dot(xp, points, points), axis=1, keepdims=True) / 2
    return axis, (mean + solve(xp, rows, right - floor * without(xp, mean, axis))) * scale


def _check_near_circular(
    geometry: Geometry, vectors: Array, orbit: Orbit, axis: Array, centre: Array
) -> None:
    xp = geometry._xp
    first, middle, u, v = views.split(vectors)
    if orbit.radius is None:
        near = abs(dot(xp, unit(xp, first), axis)) < np.sin(np.radians(5))
    else:
        radius = xp.mean(orbit.radius, axis=1, keepdims=True)
        row = norm(xp, v) * radius / norm(xp, middle - first)  # as high as it is at the axis
        leeway = xp.minimum(row * max(geometry._settings.detector_shape[0] / 4, 2), radius / 10)
        near = (abs(dot(xp, first - centre, axis)) < leeway) & (
            abs(orbit.radius - radius) < radius / 5
        )
    xp.check(
        near,
        f"geometry must be a near-circular scan for fbp, got a helical or free orbit{_USE_SOLVERS}",
    )
    xp.check(
        abs(dot(xp, unit(xp, u), axis)) < np.sin(np.radians(15)),
        "geometry must have its detector's u axis within 15 degrees of the orbit's "
        f"plane for fbp, got a steeper one{_USE_SOLVERS}",
    )


def turned_upright(geometry: Geometry) -> Geometry | None:
    """If a fixed geometry has its detector on its side: the same with u and v swapped."""
    if geometry.learnable or geometry._is_regular or geometry._ndim == 2 or geometry._curved:
        return None
    xp, vectors = geometry._xp, geometry.vectors
    # The axis that points along the rotation axis is the one that keeps its direction.
    steady_u, steady_v = (norm(xp, unit(xp, vectors[..., k, :]).mean(-2)) for k in (2, 3))
    if not np.all(steady_u > steady_v + 1e-6):
        return None
    return geometry._with_vectors(
        vectors[..., [0, 1, 3, 2], :], detector_shape=geometry.detector_shape[::-1]
    )
