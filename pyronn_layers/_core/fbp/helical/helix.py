"""This module fits a smooth helix to a scan, and finds how far each view lies from it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...algebra import centred
from ...arrays import NUMPY
from ...geometry import Scan, views
from ..orbit import USE_SOLVERS, is_near_circle

_TOLERANCE = 0.05  # pixels, by which a ray may miss its place
_MOST_ROWS = 3.0  # by which a view may lie above or below the smooth helix
_MOST_RADIUS = 0.02  # the share of the mean radius by which a source may stray
# The kernels place a wedge's other half-turns by its own table feed. Their weights add up to
# within 1% while the smooth helix's feed changes by at most this share in a turn.
_MOST_CHANGE = 0.01


class Helix(NamedTuple):
    """The source is at `axis - radius * (cos, sin)` of its angle, from the volume's centre."""

    angles: np.ndarray  # ascending
    order: np.ndarray  # the view at each of them
    axis: np.ndarray  # x, y
    radius: float
    path: np.ndarray  # Its rows are some angles, and the source's height and rise per radian there.
    fan_angles: np.ndarray  # of the columns, and of `extension` more on each side
    row_step: float  # as it appears at the axis; negative if the rows run down
    level_row: float  # the one level with the source, from the middle
    # With a flying focal spot, these say how many rows and columns from each of the helix's pixels
    # a view measured its ray. They are `[view, 4]` factors of `powers`, or None for no shift.
    shifts: tuple[np.ndarray | None, np.ndarray | None]

    def source_at(self, angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the source's heights and its rises per radian."""
        knots, heights, rises = self.path
        return np.interp(angles, knots, heights), np.interp(angles, knots, rises)

    def steepest_rise(self) -> float:
        return float(max(self.path[2], key=abs))

    def is_regular(self) -> bool:
        return all(shift is None for shift in self.shifts) and not np.ptp(self.path[2])


def powers(places: np.ndarray, count: int) -> np.ndarray:
    """Return the `[4, places]` terms of a cubic, for places from the middle of `count` pixels."""
    return np.vander(places / count, 4, increasing=True).T


def find_helices(scan: Scan, extension: int) -> list[Helix] | None:
    """Return a helix for each geometry of a constant scan, or None if the scan is a circle."""
    fits = (_fit(scan, vectors[:, :4], extension) for vectors in scan.op_vectors())
    if scan.states("pitch"):
        return list(fits) or None
    if not np.ptp(scan.op_vectors()[:, :, 0, 2], axis=1).any():
        return None
    try:
        helices = list(fits)
    except ValueError:
        if is_near_circle(scan):
            return None
        raise
    if not all(each.is_regular() for each in helices) and is_near_circle(scan):
        return None
    # A source that rises by under two rows in all passes for a circle.
    return helices if max(np.ptp(x.path[1]) / abs(x.row_step) for x in helices) > 2 else None


def _require(condition: np.ndarray | np.bool_ | bool, expected: str, came: str) -> None:
    if not np.all(condition):
        raise ValueError(
            f"geometry must have {expected} for fbp of a helical scan, got {came}{USE_SOLVERS}"
        )


def _fit(scan: Scan, vectors: np.ndarray, extension: int) -> Helix:
    rows, columns = scan.detector_shape
    _require(len(vectors) > 2 and columns > 3, "over 2 views and 3 columns", "fewer")
    heights = vectors[:, 0, 2]
    _require(np.ptp(heights) > 0, "a pitch in every item", "one without")
    circle = np.column_stack([2 * vectors[:, 0, :2], np.ones(len(vectors))])
    axis = np.linalg.lstsq(circle, (vectors[:, 0, :2] ** 2).sum(1), rcond=None)[0][:2]
    inward = (axis - vectors[:, 0, :2]) @ [1, 1j]  # as complex numbers
    # A view's height tells which turn it is in, but a flying spot mixes up their order within it.
    order, angles = np.argsort(heights, kind="stable"), np.empty(len(vectors))
    angles[order] = np.unwrap(np.angle(inward[order]))
    order = np.argsort(angles, kind="stable")
    angles, radii, heights = angles[order], abs(inward[order]), heights[order]
    source, centre, u, v = views.split(vectors[order])
    radius, stray = float(radii.mean()), abs(radii / radii.mean() - 1).max()
    if not (np.ptp(angles) > 0 and abs(np.corrcoef(angles, heights)[0, 1]) > 0.98):
        raise ValueError(
            "geometry must be near a circle for fbp, or helical about z, got a free orbit whose "
            f"source does not rise steadily as it turns{USE_SOLVERS}"
        )
    _require(
        stray <= _MOST_RADIUS,
        f"a source within {_MOST_RADIUS:.0%} of its mean distance from an axis along z",
        f"one that strays by {stray:.1%}",
    )

    # The detector along (inward, side, z), moved to the axis.
    detector = np.stack([centre - source, u, v], 1)
    in_plane = detector[..., :2] @ [1, 1j] * np.exp(-1j * angles)[:, None]
    detector = np.stack([in_plane.real, in_plane.imag, detector[..., 2]], -1)
    depth = abs(in_plane[:, 0]) if scan.is_curved else in_plane[:, 0].real
    _require(depth > 0, "its detector facing the axis", "one that faces away")
    detector *= (radii / depth)[:, None, None]
    middle, along, up = mean = detector.mean(0)
    leeway = _TOLERANCE * min(np.linalg.norm(along), np.linalg.norm(up))
    slant = max(abs(detector[:, 1, 2]).max(), 0 if scan.is_curved else abs(along[0])) * columns / 2
    _require(
        max(slant, abs(detector[:, 2, :2]).max() * rows / 2) < leeway,
        "a detector that faces the axis, with v along z",
        "a rolled or tilted one",
    )

    places = centred(columns + 2 * extension)
    if scan.is_curved:
        arc = views.cylinder(NUMPY, np.vstack([np.zeros(3), mean]))[2] * np.sign(along[1])
        fan_angles = np.arctan2(middle[1], middle[0]) + arc * places
    else:
        fan_angles = np.arctan2(middle[1] + along[1] * places, radius)
    measured = fan_angles[extension : extension + columns]
    _check_sampling(angles, measured)
    path = _smooth_path(angles, heights, abs(up[2]))

    # Each ray is matched with the one that passes the axis at the same height and distance.
    above = heights - np.interp(angles, *path[:2])
    row_shifts = np.zeros((len(angles), 4))
    row_shifts[:, 0] = (middle[2] - detector[:, 0, 2] - above) / detector[:, 2, 2]
    row_shifts[:, 1] = (up[2] / detector[:, 2, 2] - 1) * rows
    some = np.linspace(0, columns - 1, 4).round().astype(int)
    rays = views.column_centres(NUMPY, vectors[order], centred(columns)[some], scan.is_curved)
    rays = (rays - source[:, None])[..., :2] @ [1, 1j] * np.exp(-1j * angles)[:, None]
    distances = radius * np.sin(measured)
    misses = distances[some] - radii[:, None] * rays.imag / abs(rays)
    misses /= np.gradient(distances)[some]
    column_shifts = misses @ np.linalg.inv(powers(centred(columns)[some], columns))
    row_miss = (abs(row_shifts) @ [1, 0.5, 0, 0]).max()
    smooth = f"a helix whose table feed changes by at most {_MOST_CHANGE:.0%} in a turn"
    for miss, most, expected in (
        (abs(above / up[2]).max(), _MOST_ROWS, f"a source within {{}} rows of {smooth}"),
        (row_miss, _MOST_ROWS, "a detector within {} rows of its mean place"),
        (abs(misses).max(), _most_columns(columns), "rays within {} columns of their mean places"),
    ):
        _require(miss <= most, expected.format(f"{most:.3g}"), f"{miss:.3g}")
    shifts = (
        row_shifts if row_miss > _TOLERANCE else None,
        column_shifts if abs(misses).max() > _TOLERANCE else None,
    )
    return Helix(angles, order, axis, radius, path, fan_angles, up[2], -middle[2] / up[2], shifts)


def _smooth_path(angles: np.ndarray, heights: np.ndarray, row: float) -> np.ndarray:
    """Return the straightest `Helix.path` that follows the table's drift to within a row."""
    line = np.polyfit(angles, heights, 1)
    knots, step = np.linspace(angles[0], angles[-1], int(np.ptp(angles) / np.pi) + 3, retstep=True)
    off_line, drift = heights - np.polyval(line, angles), np.zeros_like(knots)
    if abs(off_line).max() > row:
        runs = map(slice, *np.searchsorted(angles, [knots - np.pi, knots + np.pi]))
        means = [
            np.polyfit(angles[run] - knot, off_line[run], 1)[1]
            for run, knot in zip(runs, knots, strict=True)
        ]
        bend = np.diff(np.eye(len(knots)), 2, axis=0)
        costs, modes = np.linalg.eigh(bend.T @ bend)
        for stiffness in np.geomspace(len(knots) ** 4, 0.1, 100):
            closer = modes @ (means @ modes / (1 + stiffness * abs(costs)))
            change = 2 * np.pi * abs(bend @ closer / line[0]).max() / step**2
            if abs(drift - means).max() <= row or change > _MOST_CHANGE:
                break
            drift = closer
    return np.stack([knots, np.polyval(line, knots) + drift, line[0] + np.gradient(drift, step)])


def _most_columns(columns: int) -> float:
    return max(2.5, 0.02 * columns)


def _check_sampling(angles: np.ndarray, fan_angles: np.ndarray) -> None:
    steps = np.diff(angles)
    widest = min(4.5 * steps.mean(), np.radians(30.001))
    _require(
        steps.max() <= widest,
        f"views at most {np.degrees(widest):.3g} degrees apart",
        f"a gap of {np.degrees(steps.max()):.3g}",
    )
    edges = fan_angles[[0, -1]]
    offset = abs(edges.mean()) / np.ptp(edges) * (len(fan_angles) - 1)
    most = _most_columns(len(fan_angles))
    _require(
        offset <= most and edges.prod() < 0,
        f"a detector that reaches across the axis, and is within {most:.3g} columns of centred",
        f"one that is displaced by {offset:.3g}",
    )
    _require(
        abs(edges) < np.radians(60),
        "a fan of under 120 degrees",
        f"{np.degrees(np.ptp(edges)):.3g}",
    )
