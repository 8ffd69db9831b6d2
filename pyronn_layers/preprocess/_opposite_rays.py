"""This module compares each ray of a circular scan with the opposite one on its line.

A ray at the angle g to the central ray, in the view at b - g, runs in the direction b. Its opposite
is the ray at -g in the view at b + pi + g. The two are equal for parallel beams and fans, and
nearly so for a cone, but only if the detector is where the geometry says. What is compared is the
slope along u, which ignores a drift of the source and does not need the whole object in the field.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._core.algebra import centred
from .._core.arrays import NUMPY
from .._core.geometry import Scan, views
from ._resampling import Turn, sample, smoothed

# The distance between the compared rays, in pixels. Interpolation lowers the noise most halfway
# between pixels, so a whole number would bias the fit towards such offsets.
_SPACING = 1.382
_ROW_BLUR = 1.5
_FEWEST_ROWS = 9  # Fewer rows cannot show a roll.


class Sums(NamedTuple):
    """These are weighted sums over the slopes a and b of opposite rays.

    They are `[groups of directions, rows, groups of columns]`, whose errors are about independent.
    """

    difference: np.ndarray  # of (a - b)^2
    energy: np.ndarray  # of a^2 + b^2
    rays: np.ndarray  # their number, without weights

    @property
    def mismatch(self) -> float:
        """The mismatch is 0 if opposite rays are equal, and 1 if they are unrelated."""
        total = self.energy.sum()
        return float(self.difference.sum() / total) if total else 1.0


class Rays(NamedTuple):
    """This grid places rays by where they would meet a detector with no offset and no roll."""

    directions: np.ndarray
    v: np.ndarray  # from where the axis meets the middle row, so that all poses see the same data
    u: np.ndarray  # symmetric about 0


def given_pose(scan: Scan) -> np.ndarray:
    """Return the scan's pose: the detector's offset along u, in pixels, and its roll."""
    given = scan.parameters
    offset = np.ravel(given["detector_offset"])[-1] / np.ravel(given["detector_spacing"])[-1]
    return np.array([offset, given.get("detector_roll", 0.0)])


def placement(scan: Scan, pose: np.ndarray) -> dict[str, Any]:
    """Return the geometry's arguments that put the detector in a pose."""
    offset = np.resize(scan.parameters["detector_offset"], scan.ndim - 1)
    offset[-1] = pose[0] * np.ravel(scan.parameters["detector_spacing"])[-1]
    if scan.ndim == 2:
        return {"detector_offset": offset[0]}
    return {"detector_offset": offset, "detector_roll": pose[1]}


class OppositeRays:
    """This reads rays from `[view, v, u]` images that are binned by `bins`, after a blur."""

    def __init__(self, images: np.ndarray, bins: np.ndarray, scan: Scan, blur: float) -> None:
        _, self._rows, self._columns = images.shape
        self._bins, self._scan, self._blur = bins, scan, blur
        self._images = smoothed(images, min(_ROW_BLUR, (self._rows - 1) / 16), blur)
        self._turn = Turn(scan.parameters["angles"])
        self._pixel = np.resize(scan.parameters["detector_spacing"], 2) * bins
        # Keeps rows of air, and differences of mere rounding, from counting.
        self._floor = 1e-4 * np.mean(np.diff(self._images) ** 2) + 1e-30
        self.resolution = float(bins[1]) * blur  # along u, in the detector's pixels
        self.sees_roll = self._rows >= _FEWEST_ROWS

    def choose(self, pose: np.ndarray, rows: int, count: int) -> Rays:
        """Return about `count` rays whose opposite was measured too. There may be none."""
        row_step = _SPACING + max(self._rows // rows - 1, 0)
        rows = max(int(self._rows / row_step), 1)
        v = centred(rows) * row_step * self._pixel[0]
        slant = abs(v[-1] - v[0]) / 2 * abs(np.sin(pose[1])) / self._pixel[1]
        both_sides = self._columns / 2 - abs(pose[0]) / self._bins[1] + slant
        u = centred(2 * int(both_sides / _SPACING) + 5) * _SPACING * self._pixel[1]

        candidates = np.arange(0, np.pi, min(self._turn.step / 4, 0.01))
        fan = self._fan(np.linspace(u[0], u[-1], 33))
        ours, theirs = (self._turn.locate(candidates[:, None] + x) for x in (-fan, np.pi + fan))
        overlap = np.mean(ours.confidence * theirs.confidence, 1)
        usable = candidates[overlap > overlap.max() / 4]
        wanted = min(max(count // (rows * len(u)), 8), -(-len(usable) // 4))
        return Rays(usable[((np.arange(wanted) + 0.5) * len(usable) / wanted).astype(int)], v, u)

    def compare(self, rays: Rays, pose: np.ndarray, expected: Any = 0.0) -> Sums:
        """Compare opposite slopes in a pose. In the right one they differ by `expected`."""
        row, column = self._pixels(rays, pose)
        seen = np.clip((np.minimum(column, self._columns - 1 - column) / 2 - self._blur) + 1, 0, 1)
        if self.sees_roll:
            seen *= np.clip(np.minimum(row, self._rows - 1 - row) - _ROW_BLUR, 0, 1)
        slopes, weights = [], []
        for turn in (0, np.pi):
            between = self._turn.locate(rays.directions[:, None] + turn - self._fan(rays.u))
            slopes.append(np.diff(sample(self._images, between, row, column)))
            weight = (between.confidence[:, None] * seen).astype(np.float32)
            weights.append(np.minimum(weight[..., 1:], weight[..., :-1]))
        a, b, weight = slopes[0], -slopes[1][..., ::-1], weights[0] * weights[1][..., ::-1]
        terms = ((a - b - expected) ** 2 + self._floor, a**2 + b**2 + self._floor)
        return Sums(*map(self._in_groups, (*(weight * x for x in terms), 1.0 * (weight > 0))))

    def independent(self, sums: Sums) -> float:
        """Estimate how many of the compared slopes have independent noise."""
        return float(sums.rays.sum() * _SPACING / (2.5 * self._blur))

    def cone_difference(self, rays: Rays, pose: np.ndarray) -> Any:
        """Return how far a cone's opposite slopes differ because the rays leave the plane.

        By John's equation, to first order in v, that changes a ray's slope dp/dg by v d2p/(dv db).
        Left in, it would pass for a roll of a few tenths of a degree in short scans and half-fans.
        """
        if not (self._scan.is_cone and self.sees_roll):
            return 0.0
        row, column = self._pixels(rays, pose)
        fan, by_row = self._fan(rays.u), np.gradient(self._images, axis=1)
        step = max(self._turn.step / 2, 4 * self._blur / self._columns)
        changes = []
        for turn in (0, np.pi):
            angles = rays.directions[:, None] + turn - fan
            after, before = (
                sample(by_row, self._turn.locate(angles + x), row, column) for x in (step, -step)
            )
            changes.append((after - before) / (2 * step))
        both = changes[0] + changes[1][..., ::-1]
        height = self._heights(rays, pose) / self._pixel[0]
        return np.float32((both[..., 1:] + both[..., :-1]) / 2 * height * np.diff(fan))

    def _fan(self, u: np.ndarray) -> np.ndarray:
        if not self._scan.is_cone:
            return 0 * u
        ratio = u / self._scan.parameters["source_detector_distance"]
        return ratio if self._scan.is_curved else np.arctan(ratio)

    def _heights(self, rays: Rays, pose: np.ndarray) -> np.ndarray:
        """Return the rays' heights above the central ray, as `[rows, 1]`."""
        *up, aside = np.ravel(placement(self._scan, pose)["detector_offset"])
        return rays.v[:, None] + sum(up) - aside * np.tan(pose[1])

    def _pixels(self, rays: Rays, pose: np.ndarray) -> np.ndarray:
        """Return the binned row and column at which each ray meets the detector in this pose."""
        scan = self._scan.replace(angles=[0.0], **placement(self._scan, pose))
        vectors = scan.world_vectors()[0, 0]
        source, centre, step_u, step_v = views.split(vectors)
        u, v = np.broadcast_arrays(rays.u, self._heights(rays, pose))
        if scan.is_curved:
            radial, tangent, arc = views.cylinder(NUMPY, vectors)
            radius, fan = np.linalg.norm(radial), self._fan(u)
            distance = scan.parameters["source_detector_distance"]
            ray = np.stack([distance * np.cos(fan), distance * np.sin(fan), v], -1)
            ahead, aside = ray @ radial / radius, ray @ tangent / np.linalg.norm(tangent)
            column = np.arctan2(aside, ahead) / arc
            point = source + ray * (radius / np.hypot(ahead, aside))[..., None] - centre
        else:
            point = np.stack([0 * u, u - centre[1], v - centre[2]], -1)
            column = point @ step_u / (step_u @ step_u)
        from_centre = np.stack([point @ step_v / (step_v @ step_v), column], -1)
        from_edge = from_centre + np.array(scan.settings.detector_shape) / 2
        return np.moveaxis(from_edge / self._bins - 0.5, -1, 0)

    def _in_groups(self, terms: np.ndarray) -> np.ndarray:
        terms = np.add.reduceat(terms, np.arange(0, len(terms), max(len(terms) // 8, 3)))
        groups = centred(terms.shape[-1]) * _SPACING // (6 * self._blur) % 16
        return terms.astype(float) @ (groups[:, None] == np.arange(16))
