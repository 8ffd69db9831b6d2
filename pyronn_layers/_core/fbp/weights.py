"""This module weights a sinogram before it is filtered, from a few numbers for each view."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .. import blocks
from ..algebra import centred
from ..arrays import NUMPY, Array, Arrays
from ..blocks import EVERYTHING
from .rays import Rays, cosine_weights, fan_angles
from .redundancy import General, Shares

_LARGEST_TABLE = 2**21  # entries. Larger factors are computed anew for each block of views.
_MOST_FACTORS = 6
_LARGEST_PRODUCT = 2**14  # A call this small is bound by its number of operations.


class Weights(NamedTuple):
    """A constant scan keeps its factors as `tables`, if they are small."""

    rays: Rays | None
    shares: Shares | None
    tables: tuple[Array, ...] = ()

    def apply(self, xp: Arrays, data: Array, shape: tuple[int, ...], rows: slice) -> Array:
        """Weight `[geometries, items, view, v, u]`, which holds some rows of a detector."""
        share, *others = (each[:, None] for each in self._factors(xp, shape, rows))
        if len(others) < 2:
            return data * (share * others[0] if others else share)
        cosine, level, slope, by_level, by_slope = others
        level, slope = (xp.sum(data * each, axis=-1, keepdims=True) for each in (level, slope))
        return (data * share + level * by_level + slope * by_slope) * cosine

    def _factors(self, xp: Arrays, shape: tuple[int, ...], rows: slice) -> list[Array]:
        """Return float32 arrays of shape `[geometries, views or 1, v or 1, u or 1]`."""
        if self.rays is None or self.shares is None:
            return [xp.float32(x[:, :, rows] if x.shape[2] > 1 else x) for x in self.tables]
        rays, shares = blocks.map_arrays(xp.float32, (self.rays, self.shares))
        v, u = xp.float32(centred(shape[0])[rows]), xp.float32(centred(shape[1]))
        fan = fan_angles(xp, rays, v, u) if any(shares[1:]) else None
        factors = [shares.at(xp, fan), cosine_weights(xp, rays, v, u)]
        if shares.general is not None and shares.general.widening:
            factors += _wider_fade(xp, shares.general, fan)
        return factors

    def tabulated(self, shape: tuple[int, ...], geometries: int, views: int) -> Weights:
        is_small = geometries * views * math.prod(shape) <= _LARGEST_TABLE // _MOST_FACTORS
        if not is_small:  # Two views and two rows show along which axes each factor varies.
            first = blocks.map_arrays(lambda array: blocks.cut(array, slice(0, 2)), self)
            sizes = np.array([
                np.where(np.array(sample.shape) > 1, [len(sample), views, *shape], 1)
                for sample in first._factors(NUMPY, shape, slice(0, 2))
            ])  # fmt: skip
            if sizes.prod(1).sum() > _LARGEST_TABLE:
                return self
        tables = self._factors(NUMPY, shape, EVERYTHING)
        if len(tables) == 2 and np.broadcast(*tables).size <= _LARGEST_PRODUCT:
            tables = [tables[0] * tables[1]]
        return Weights(None, None, tuple(tables))


def _wider_fade(xp: Arrays, rule: General, fan: Array) -> list[Array]:
    """Return the factors that fit a line to each row's overlap, and give that line a wider fade.

    A fade over a narrow overlap aliases if the views are few. Opposite views agree on the line, so
    its fade can reach beyond the short edge, and only the small rest of the row fades steeply.
    """
    place = fan / (xp.maximum(rule.overlap, 0.0) + 0.99 * rule.pixel)
    level = xp.maximum(1.0 - place**2, 0.0)
    level = level / (xp.sum(level, axis=-1, keepdims=True) + 1e-6)
    place = place - xp.sum(level * place, axis=-1, keepdims=True)
    slope = level * place / (xp.sum(level * place**2, axis=-1, keepdims=True) + 1e-4)
    change = rule.widened(xp, fan)
    return [level, slope, change, change * place]
