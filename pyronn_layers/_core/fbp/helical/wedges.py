"""This module plans the wedges that a helical scan is rebinned to, and what they cover.

A wedge holds the rays of one direction in the plane. The ray at distance t from the axis has the
fan angle asin(t / radius), and comes from the source at the wedge's angle less that fan angle.
"""

from __future__ import annotations

import copy
import math
from typing import Any

import numpy as np

from ...algebra import centred
from ...arrays import NUMPY
from ...geometry import Scan
from ...kernels import Settings
from ...shapes import middle_of
from ..antialiasing import Shadow, find_shadow
from ..orbit import USE_SOLVERS
from .helix import Helix

# Within this share of the field's radius, the detector must measure half a turn for every voxel.
# Further out a steep feed may leave gaps, which copies of the end rows fill.
_MEASURED_FIELD = 0.8
# A voxel counts as seen up to this share of the rows' half height, less a quarter of a row. There
# its confidence is still above the least that the kernels divide by.
_TRUSTED = 0.97


class Wedges:
    """The wedges are evenly spaced in angle, and numbered in that order. A steep feed raises."""

    def __init__(self, scan: Scan, helix: Helix, voxel_size: np.ndarray, extension: int) -> None:
        self.helix, self.extension, self.voxel_size = helix, extension, voxel_size
        self._settings, self.rows = scan.settings, scan.detector_shape[0]
        self.volume_shape = scan.volume_shape
        measured = helix.fan_angles[extension : len(helix.fan_angles) - extension]
        self._choose_columns(measured)

        span = np.ptp(helix.angles)
        self.per_half_turn = round(np.pi * (len(helix.angles) - 1) / span)
        self._step, self._first = np.pi / self.per_half_turn, helix.angles[0] + measured.max()
        self.count = math.floor((span - np.ptp(measured)) / self._step + 1e-6) + 1
        if self.count < self.per_half_turn:
            raise ValueError(
                f"geometry must span {180 + np.degrees(np.ptp(measured)):.4g} degrees for fbp of a "
                f"helical scan, half a turn and the fan, got {np.degrees(span):.4g}{USE_SOLVERS}"
            )

        half = (np.array(scan.volume_shape[:0:-1]) - 1) / 2 * voxel_size[:2]
        corner = np.hypot(*(half + abs(helix.axis))) / helix.radius
        self.detector_field = float(np.sin(abs(measured[[0, -1]]).min()))  # over the radius
        self._field = min(self.detector_field, float(corner))
        self._check_feed()
        self.padding = max(-self.spare_rows(self._field), 0)  # copies of each end row

    def spare_rows(self, field: float) -> int:
        """Return how many rows at each end are not needed to see a field for half a turn."""
        return math.floor((self.rows - 1) / 2 - self._rows_needed(field) / _TRUSTED - 0.25)

    def coarsened(self, step: float, shape: list[int], columns: int, rows: int) -> Wedges:
        """Return the middle rows of the wedges, with two columns to each step of a coarse grid."""
        other = copy.copy(self)
        other.volume_shape = (self.volume_shape[0], *shape)
        other.voxel_size = np.array([step, step, self.voxel_size[2]])
        other.rows, other.kept = rows, slice(0, columns)
        other.column_step, other._axis_column = step / 2, 0.0
        return other

    def distances(self) -> np.ndarray:
        """Return the signed distance of each kept column from the axis."""
        return (centred(self.kept.stop - self.kept.start) - self._axis_column) * self.column_step

    def _choose_columns(self, measured: np.ndarray) -> None:
        """Space the columns like the detector's at the axis, and keep its quarter offset."""
        helix, sign = self.helix, np.sign(measured[-1] - measured[0])
        step = abs(np.diff(measured)).max()
        phase = np.interp(0, sign * measured, np.arange(len(measured))) % 1

        def within(fan_angles: np.ndarray) -> range:
            ends = np.sin(np.clip(sign * fan_angles[[0, -1]], -1.4, 1.4)) / step + phase
            return range(math.ceil(ends[0] - 1e-6), math.floor(ends[1] + 1e-6) + 1)

        kept, filtered = within(measured), within(helix.fan_angles)
        self.kept = slice(kept.start - filtered.start, kept.stop - filtered.start)
        self.fan_angles = sign * np.arcsin((np.array(filtered) - phase) * step)
        self.column_step = float(sign * step * helix.radius)
        self._axis_column = float(phase) - (kept.start + kept.stop - 1) / 2

    def foreshortening(self, fan_angles: np.ndarray) -> np.ndarray:
        """Return a row's slope at these fan angles, over its slope in the central ray."""
        return np.cos(fan_angles * (self._settings.detector == "flat"))

    def _rows_needed(self, field: float) -> float:
        """Return the number of rows from the middle one to the Tam-Danielsson window's edge."""
        helix, fan = self.helix, np.arcsin(field)
        height = helix.steepest_rise() * (np.pi / 2 + fan) / np.cos(fan) / self.foreshortening(fan)
        return float(abs(height / helix.row_step) + abs(helix.level_row))

    def _check_feed(self) -> None:
        helix, collimation = self.helix, self.rows * abs(self.helix.row_step)
        feed, offset = 2 * np.pi * abs(helix.steepest_rise()), abs(helix.level_row)
        needed = self._rows_needed(_MEASURED_FIELD * self._field)
        if needed > self.rows / 2:
            most = feed * max(self.rows / 2 - offset, 0) / (needed - offset)
            raise ValueError(
                f"geometry must have a pitch of at most {most:.4g} per turn for fbp, a pitch "
                f"factor of {most / collimation:.2f}, got {feed:.4g}, a pitch factor of "
                f"{feed / collimation:.2f}, which is too steep{USE_SOLVERS}"
            )

    def angles(self, indices: np.ndarray | int) -> np.ndarray:
        return self._first + self._step * np.asarray(indices)

    def _heights(self) -> np.ndarray:
        """Return the heights of the volume's slices."""
        return centred(self.volume_shape[0]) * self.voxel_size[2]

    def covered(self) -> range:
        """Return the slices in whose field every voxel is seen from all directions."""
        helix, around = self.helix, np.linspace(0, 2 * np.pi, 64, endpoint=False)
        fan = np.arcsin(self._field * np.sin(around))
        slope = (np.cos(fan) + self._field * np.cos(around)) * self.foreshortening(fan)
        half = ((self.rows - 1) / 2 + self.padding - 0.25) * _TRUSTED * abs(helix.row_step)
        rise = helix.steepest_rise()
        middle = -rise * fan - helix.level_row * helix.row_step * slope
        # A slice is covered if the half-turn at its end of the scan sees it to the last.
        ends = self.angles(np.array([self.per_half_turn - 1, self.count - self.per_half_turn]))
        low, high = helix.source_at(ends[:: 1 if rise > 0 else -1])[0]
        heights = self._heights()
        start = np.searchsorted(heights, low + (middle - half * slope).max())
        stop = np.searchsorted(heights, high + (middle + half * slope).min(), "right")
        return range(int(start), int(stop))

    def seeing(self, slices: slice) -> range:
        """Return the wedges that may see some slices."""
        helix, heights = self.helix, self._heights()[slices]
        rows = self.rows / 2 + self.padding + abs(helix.level_row)
        half = np.array(self.volume_shape[:0:-1]) / 2 * self.voxel_size[:2]
        corner = min(np.hypot(*(half + abs(helix.axis))) / helix.radius, 1)
        sources, rises = helix.source_at(self.angles(np.arange(self.count)))
        reach = rows * abs(helix.row_step) * (1 + corner) + abs(rises) * np.arcsin(corner)
        (near,) = np.nonzero((sources > heights[0] - reach) & (sources < heights[-1] + reach))
        return range(near[0], near[-1] + 1) if len(near) else range(0)

    def needed(self, places: np.ndarray) -> range:
        """Return the wedges that see the volume and take from some views, or else the first."""
        helix = self.helix
        angles = np.concatenate([[-np.inf], helix.angles, [np.inf]])
        ends = angles[[places[0], places[-1] + 2]] + np.sort(helix.fan_angles[[0, -1]])
        start, stop = np.searchsorted(self.angles(np.arange(self.count)), ends).tolist()
        seeing = self.seeing(slice(0, self.volume_shape[0]))
        return range(max(start, seeing.start), min(stop, seeing.stop)) or range(1)

    def places(self, first: Any, last: Any) -> tuple[Any, Any]:
        """Return the start and stop, along the helix, of the views that runs of wedges take."""
        angles, fan = self.helix.angles, self.helix.fan_angles
        ends = self.angles(first) - fan.max(), self.angles(last) - fan.min()
        start, stop = (np.searchsorted(angles[1:-1], end) for end in ends)
        return start, stop + 2

    def shadow(self) -> Shadow:
        sizes = abs(np.array([self.column_step, self.helix.row_step, 0.0])).reshape(3, 1, 1, 1)
        return find_shadow(NUMPY, self.voxel_size[None, None], np.eye(3)[2], *sizes)

    def settings(self, slices: slice) -> Settings:
        """Return the kernels' settings for filtered wedges and some slices."""
        return self._settings._replace(
            volume_shape=(slices.stop - slices.start, *self.volume_shape[1:]),
            detector_shape=(self.rows + 2 * self.padding, self.kept.stop - self.kept.start),
            beam="wedge",
        )

    def vectors(self, indices: np.ndarray, slices: slice) -> np.ndarray:
        """Return the kernels' `[1, wedges, 5, 3]` vectors, which src/core/wedge.h describes."""
        helix, (turn, line) = self.helix, np.divmod(indices, self.per_half_turn)
        angle, turns = self.angles(line), -((line - self.count) // self.per_half_turn)
        centre = middle_of(slices, self.volume_shape[0]) * self.voxel_size[2]
        # The kernels share work among half-turns whose numbers are equal to the last bit.
        steps = turn if np.ptp(helix.path[2]) else 0
        height, rise = helix.source_at(angle + np.pi * steps)
        numbers = np.broadcast_arrays(
            *(*helix.axis, height - np.pi * steps * rise - centre),
            *(angle, helix.radius, rise),
            *(self.column_step, self._axis_column, turn),
            *(helix.row_step, helix.level_row, turns),
            *self.voxel_size,
        )
        return np.stack(numbers, -1).reshape(1, -1, 5, 3)
