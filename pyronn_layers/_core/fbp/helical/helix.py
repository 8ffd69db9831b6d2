"""The regular helix that a scan follows, if it follows one."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...algebra import centred
from ...arrays import NUMPY
from ...geometry import Scan, views
from ..orbit import USE_SOLVERS

_TOLERANCE = 0.05  # pixels, by which a ray may miss its place


class Helix(NamedTuple):
    """The source is at `axis - radius * (cos, sin)` of its angle, from the volume's centre."""

    angles: np.ndarray  # ascending
    order: np.ndarray  # the view at each of them
    axis: np.ndarray  # x, y
    radius: float
    height: float  # of the source at angle 0
    rise: float  # per radian
    fan_angles: np.ndarray  # of the columns, and of `extension` more on each side
    row_step: float  # as it appears at the axis; negative if the rows run down
    level_row: float  # the one level with the source, from the middle


def find_helices(scan: Scan, extension: int) -> list[Helix] | None:
    """One for each geometry of a constant scan. None if that is a circle, or a free orbit."""
    fits = (_fit(scan, vectors[:, :4], extension) for vectors in scan.op_vectors())
    if scan.states("pitch"):
        return list(fits) or None
    if not np.ptp(scan.op_vectors()[:, :, 0, 2], axis=1).any():
        return None
    try:
        helices = list(fits)
    except ValueError:
        return None
    # A source that rises by under two rows in all passes for a circle.
    rises = [abs(each.rise * np.ptp(each.angles) / each.row_step) for each in helices]
    return helices if max(rises) > 2 else None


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
    order = np.argsort(heights, kind="stable")
    source, centre, u, v = views.split(vectors[order])

    circle = np.column_stack([2 * source[:, :2], np.ones(len(source))])
    axis = np.linalg.lstsq(circle, (source[:, :2] ** 2).sum(1), rcond=None)[0][:2]
    inward = (axis - source[:, :2]) @ [1, 1j]  # as complex numbers
    angles, radius = np.unwrap(np.angle(inward)), float(abs(inward).mean())
    line = np.column_stack([angles, np.ones(len(source))])
    rise, height = np.linalg.lstsq(line, source[:, 2], rcond=None)[0].tolist()

    # The detector along (inward, side, z), moved to the axis.
    detector = np.stack([centre - source, u, v], 1)
    in_plane = detector[..., :2] @ [1, 1j] * np.exp(-1j * angles)[:, None]
    detector = np.stack([in_plane.real, in_plane.imag, detector[..., 2]], -1)
    depth = abs(in_plane[:, 0]) if scan.is_curved else in_plane[:, 0].real
    _require(depth > 0, "its detector facing the axis", "one that faces away")
    detector *= (radius / depth)[:, None, None]
    middle, along, up = mean = detector.mean(0)
    leeway = _TOLERANCE * min(np.linalg.norm(along), np.linalg.norm(up))
    reach = np.array([[1], [columns / 2], [rows / 2]])
    misses = (abs(inward) - radius, source[:, 2] - line @ [rise, height], (detector - mean) * reach)
    _require(
        max(abs(miss).max() for miss in misses) < leeway,
        "views that differ only by a steady turn about z and rise along it",
        "others",
    )
    slant = max(abs(along[2]), 0 if scan.is_curved else abs(along[0])) * columns / 2
    _require(
        max(slant, abs(up[:2]).max() * rows / 2) < leeway,
        "a detector that faces the axis, with v along z",
        "a rolled or tilted one",
    )

    places = centred(columns + 2 * extension)
    if scan.is_curved:
        arc = views.cylinder(NUMPY, np.vstack([np.zeros(3), mean]))[2] * np.sign(along[1])
        fan_angles = np.arctan2(middle[1], middle[0]) + arc * places
    else:
        fan_angles = np.arctan2(middle[1] + along[1] * places, radius)
    if rise < 0:
        angles, order = angles[::-1], order[::-1]
    _check_sampling(angles, fan_angles[extension : extension + columns])
    return Helix(angles, order, axis, radius, height, rise, fan_angles, up[2], -middle[2] / up[2])


def _check_sampling(angles: np.ndarray, fan_angles: np.ndarray) -> None:
    steps = np.diff(angles)
    widest = min(4.5 * steps.mean(), np.radians(30.001))
    _require(
        steps.max() <= widest and steps.min() > -1e-6,
        f"views at most {np.degrees(widest):.3g} degrees apart",
        f"a gap of {np.degrees(abs(steps).max()):.3g}",
    )
    edges = fan_angles[[0, -1]]
    offset = abs(edges.mean()) / np.ptp(edges) * (len(fan_angles) - 1)
    most = max(2.5, 0.02 * len(fan_angles))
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
