"""This module fits a circular orbit to a scan's views, and checks that they lie near it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..algebra import cross, dot, norm, solve, unit, without
from ..arrays import NUMPY, Array, Arrays
from ..geometry import Scan, views

USE_SOLVERS = "; reconstruct with sirt, cgls or tv_reconstruct instead"


class Orbit(NamedTuple):
    """Orbit arrays are `[geometries, views or 1, ...]`. Angles grow from `inward` to `side`."""

    axis: Array  # the unit vector along the rotation axis
    centre: Array  # a point on it
    inward: Array  # the unit vector from the source to the axis, or along parallel rays
    side: Array  # the unit vector across both
    radius: Array | None  # of the source


def find_orbit(scan: Scan, vectors: Array) -> Orbit:
    """Fit a circle to the scan's world vectors, whether or not they lie near one."""
    xp = scan.xp
    first, _, _, _ = views.split(vectors)
    if scan.is_regular:
        axis, centre = xp.float64([[[0.0, 0.0, 1.0]]]), xp.float64([[[0.0, 0.0, 0.0]]])
        first = first[:, 0, None]  # a slice of an unknown number of views has no known length
    elif scan.is_cone:
        axis, centre = _fit_circle(xp, first, scan.volume_centre(), _guess_axis(xp, vectors))
    else:
        axis = _fit_cone_of_rays(xp, unit(xp, first), _guess_axis(xp, vectors))
    towards = without(xp, centre - first if scan.is_cone else first, axis)
    inward = unit(xp, towards)
    side = cross(xp, axis, inward)
    if not (scan.is_regular or scan.is_cone):
        centre = _fit_pivot(xp, vectors, scan.volume_centre(), side, axis)
    return Orbit(axis, centre, inward, side, norm(xp, towards) if scan.is_cone else None)


def _guess_axis(xp: Arrays, vectors: Array) -> Array:
    """Guess the axis: the detector axis that turns least, or the normal of a level detector."""
    _, _, u, v = views.split(vectors)
    u, v, normal = (
        xp.mean(unit(xp, step), axis=1, keepdims=True) for step in (u, v, cross(xp, u, v))
    )
    return xp.where(dot(xp, u, u) > dot(xp, v, v) + 2e-6, u, v) + 1e-5 * normal + 1e-9


def _moments(xp: Arrays, points: Array, floor: float) -> list[Array]:
    """Return the rows of the points' second moments, plus `floor` on the diagonal."""
    return [
        xp.mean(points * points[..., k : k + 1], axis=1, keepdims=True)
        + xp.float64(floor * np.eye(3)[k])
        for k in range(3)
    ]


def _plus_outer(rows: list[Array], vector: Array) -> list[Array]:
    return [row + vector * vector[..., k : k + 1] for k, row in enumerate(rows)]


def _least_direction(xp: Arrays, moments: list[Array], guess: Array) -> Array:
    """Return the eigenvector of the smallest eigenvalue, by inverse iteration.

    If too few views make it ambiguous, the result is the one nearest to the guess.
    """
    return unit(xp, solve(xp, moments, unit(xp, solve(xp, moments, guess))))


def _fit_cone_of_rays(xp: Arrays, rays: Array, guess: Array) -> Array:
    """Fit the axis that makes one angle with all parallel rays. If in doubt, take a right angle."""
    mean = xp.mean(rays, axis=1, keepdims=True)
    moments = _moments(xp, rays - mean, 1e-12)
    return _least_direction(xp, _plus_outer(moments, 1e-4 * mean), guess)


def _fit_circle(xp: Arrays, sources: Array, volume: Array, guess: Array) -> tuple[Array, Array]:
    """Fit a circle's axis and centre by least squares. With few views the axis meets the origin."""
    scale = xp.mean(norm(xp, sources - volume), axis=1, keepdims=True)
    mean = xp.mean(sources, axis=1, keepdims=True) / scale
    axis = _least_direction(xp, _moments(xp, sources / scale - mean, 1e-7), guess)
    points, floor = without(xp, sources / scale - mean, axis), 1e-9
    rows = _plus_outer(_moments(xp, points, floor), axis)
    right = xp.mean(points * dot(xp, points, points), axis=1, keepdims=True) / 2
    return axis, (mean + solve(xp, rows, right - floor * without(xp, mean, axis))) * scale


def _fit_pivot(xp: Arrays, vectors: Array, volume: Array, side: Array, axis: Array) -> Array:
    """Fit the point that a parallel beam's detector turns about, which its rays do not show.

    It solves `centre . side = pivot . side + offset` by least squares, with one offset for all
    views. Too few views put it at the origin. A detector that jumps between offsets misleads that
    fit; then the volume's centre serves, if the detector stays nearer to it.
    """
    _, centre, u, _ = views.split(vectors)

    def deviation(values: Array) -> Array:
        return values - xp.mean(values, axis=1, keepdims=True)

    def largest(values: Array) -> Array:
        return xp.max(abs(values), axis=1, keepdims=True)

    rows = _plus_outer(_moments(xp, deviation(side), 1e-11), axis)
    right = xp.mean(deviation(side) * deviation(dot(xp, centre, side)), axis=1, keepdims=True)
    pivot = solve(xp, rows, right)
    from_pivot, from_volume = (dot(xp, centre - point, side) for point in (pivot, volume))
    jumps = largest(deviation(from_pivot)) > largest(from_pivot) / 2 + 4 * largest(norm(xp, u))
    return xp.where(jumps & (largest(from_volume) < largest(from_pivot)), volume, pivot)


def check_orbit(scan: Scan, vectors: Array, orbit: Orbit) -> None:
    """Raise ValueError unless the views lie near one circle, with u along it."""
    xp = scan.xp
    if scan.states("pitch"):
        xp.check(
            abs(scan.read("pitch")) <= 0.0,
            "geometry must have its values when fbp of a helical scan is traced, got a pitch with "
            "tensors that had none, or another; give it numbers, or call fbp eagerly",
        )
    if is_upright(scan):
        return
    first, centre, _, v = views.split(vectors)
    ray = centre - first if scan.is_cone else first
    xp.check(
        dot(xp, unit(xp, ray), orbit.axis) ** 2 < np.sin(np.radians(85)) ** 2,
        "geometry must have rays at least 5 degrees off the rotation axis for fbp, got rays along "
        f"it{USE_SOLVERS}",
    )
    if scan.is_regular:
        v = v[:, 0, None]
    else:
        xp.check(
            _is_near(scan, vectors, orbit),
            "geometry must be near a circle for fbp, or a helix about z with known values, got "
            f"another helical or free orbit{USE_SOLVERS}",
        )
    xp.check(
        abs(dot(xp, unit(xp, v), orbit.side)) < np.sin(np.radians(50)),
        "geometry must have its detector's rows within 50 degrees of the orbit's direction in "
        f"every view for fbp, got steeper ones{USE_SOLVERS}",
    )


def is_near_circle(scan: Scan) -> bool:
    """Return whether a constant scan's views lie near enough to one circle for FDK."""
    vectors = scan.world_vectors()
    return bool(np.all(_is_near(scan, vectors, find_orbit(scan, vectors))))


def _is_near(scan: Scan, vectors: Array, orbit: Orbit) -> Array:
    xp = scan.xp
    first, centre, _, v = views.split(vectors)
    if orbit.radius is None:
        tilt = dot(xp, unit(xp, first), orbit.axis)
        return abs(tilt - xp.mean(tilt, axis=1, keepdims=True)) < np.sin(np.radians(5))
    radius = xp.mean(orbit.radius, axis=1, keepdims=True)
    row = norm(xp, v) * radius / norm(xp, centre - first)  # as high as it is at the axis
    # A typical source may lie off the plane as far as its view still sees all of the volume's
    # slices. Single views, as of a moving object, may stray by a quarter of the detector.
    rows, shape = scan.settings.detector_shape[0], xp.float64(scan.settings.volume_shape[::-1])
    top = dot(xp, abs(orbit.axis), scan.voxel_size() * (shape - 1) / 2)
    top = top + abs(dot(xp, scan.volume_centre() - orbit.centre, orbit.axis))
    leeway = xp.maximum(row * rows / 2 - top, row * max(rows / 16, 2))
    height = dot(xp, first - orbit.centre, orbit.axis)
    in_plane = abs(height) < xp.minimum(row * max(rows / 4, 2), radius / 10)
    in_plane = in_plane & (xp.mean(height**2, axis=1, keepdims=True) < leeway**2)
    return in_plane & (abs(orbit.radius - radius) < radius / 5)


def is_upright(scan: Scan) -> bool:
    """Return whether the arguments alone show that v runs along the axis, and u across it."""
    tilted = scan.states("detector_roll") or scan.states("axis_tilt")
    return scan.is_regular and not tilted


def is_on_its_side(scan: Scan) -> bool:
    """Return whether a flat detector's columns now follow the orbit more closely than its rows."""
    if scan.ndim == 2 or scan.is_curved or is_upright(scan):
        return False
    now = scan.snapshot_if_known()
    if now is None:
        return False
    vectors = now.world_vectors()
    side = find_orbit(now, vectors).side
    _, _, u, v = views.split(vectors[:, : side.shape[1]])
    along_u, along_v = (abs(dot(NUMPY, unit(NUMPY, step), side)).mean(1) for step in (u, v))
    return bool(np.all(along_v > along_u + 1e-6))
