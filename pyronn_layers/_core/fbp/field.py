"""This module measures how far the detector reaches on either side of the rotation axis.

Reaches are fan angles, or for a parallel beam distances from the axis.
"""

from __future__ import annotations

from typing import NamedTuple

from ..algebra import clip, linear_step
from ..arrays import Array, Arrays
from .rays import Rays, axis_column, fan_angles

TIE = 1e-6  # pixels, so that rounding decides nothing


class Field(NamedTuple):
    """Arrays are `[geometries, views or 1]`, and a reach towards negative angles is positive."""

    low: Array  # How far the middle row reaches on the two sides.
    high: Array
    inner_low: Array  # How far all rows reach.
    inner_high: Array
    surplus: Array  # How many more columns lie after the axis than before it.
    lean: Array  # By how many columns the axis moves from the first row to the last.
    pixel: Array  # `[geometries, 1]`

    def short_reach(self, xp: Arrays) -> Array:
        """Return how far every ray's view reaches on both sides of the axis."""
        return xp.min(xp.minimum(self.inner_low, self.inner_high), axis=1, keepdims=True)

    def half_fan(self, xp: Arrays, columns: int) -> Array:
        """Return 1 if the detector is 2% off centre, which widens the field markedly, or else 0."""
        excess = xp.mean(abs(self.high - self.low), axis=1, keepdims=True)
        return linear_step(xp, excess / self.pixel / max(2.5, 0.04 * columns), 0.98, 1.0)


def measure_field(xp: Arrays, rays: Rays, rows: int, columns: int) -> Field:
    top, edge = (rows - 1) / 2, (columns - 1) / 2
    corners = fan_angles(xp, rays, xp.float64([0.0, -top, top]), xp.float64([-edge, edge]))
    lows, highs = -xp.min(corners, axis=3), xp.max(corners, axis=3)
    low, high = lows[..., 0], highs[..., 0]
    pixel = xp.mean(high + low, axis=1, keepdims=True) / max(columns - 1, 1) + 1e-30

    axis = xp.stop_gradient(axis_column(xp, rays))[..., 0] + edge
    before, after = xp.ceil(axis - TIE), columns - 1.0 - xp.floor(axis + TIE)
    surplus = clip(xp, after, 0.0, float(columns)) - clip(xp, before, 0.0, float(columns))
    lean = xp.zeros_like(low)
    if rays.lean is not None:
        lean = xp.stop_gradient(2 * top * abs(rays.lean[..., 0] / rays.along[..., 0]))
    return Field(low, high, xp.min(lows, axis=2), xp.min(highs, axis=2), surplus, lean, pixel)
