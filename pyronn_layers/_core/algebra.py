"""This module has small vector algebra and smooth steps, for any array namespace `xp`.

Vectors lie along the last axis. Scalars keep that axis, so that they broadcast against vectors.
"""

from __future__ import annotations

import numpy as np

from .arrays import Array, Arrays


def stack(xp: Arrays, parts: list[Array], axis: int = -1) -> Array:
    """Broadcast arrays and numbers, and stack them as float64."""
    return xp.stack(xp.broadcast(*map(xp.float64, parts)), axis)


def dot(xp: Arrays, a: Array, b: Array) -> Array:
    return xp.sum(a * b, axis=-1, keepdims=True)


def norm(xp: Arrays, a: Array) -> Array:
    return xp.sqrt(dot(xp, a, a))


def unit(xp: Arrays, a: Array) -> Array:
    return a / norm(xp, a)


def without(xp: Arrays, a: Array, axis: Array) -> Array:
    """Return the part of `a` that is perpendicular to a unit vector."""
    return a - axis * dot(xp, a, axis)


def cross(xp: Arrays, a: Array, b: Array) -> Array:
    return xp.stack(
        [a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))], -1
    )


def inverse_columns(xp: Arrays, rows: list[Array]) -> list[Array]:
    """Return the columns of the inverse of a 3 x 3 matrix."""
    columns = [cross(xp, rows[(k + 1) % 3], rows[(k + 2) % 3]) for k in range(3)]
    determinant = dot(xp, rows[0], columns[0])
    return [column / determinant for column in columns]


def solve(xp: Arrays, rows: list[Array], right: Array) -> Array:
    return sum(column * right[..., k : k + 1] for k, column in enumerate(inverse_columns(xp, rows)))


def centred(count: int) -> np.ndarray:
    """Return cell indices that are counted from the middle."""
    return np.arange(count) - (count - 1) / 2


def clip(xp: Arrays, values: Array, low: float, high: float) -> Array:
    return xp.minimum(xp.maximum(values, low), high)


def wrap(xp: Arrays, values: Array, period: float) -> Array:
    """Return `values % period`, an operator that TensorFlow 2.10 lacks in float64 on a GPU."""
    return values - period * xp.floor(values / period)


def linear_step(xp: Arrays, values: Array, start: float, end: float) -> Array:
    """Return 0 up to `start` and 1 from `end` on, and interpolate linearly between."""
    return clip(xp, (values - start) / (end - start), 0.0, 1.0)


def rise(xp: Arrays, distance: Array, width: Array) -> Array:
    """Rise smoothly from 0 at distance 0 to 1 at `width`. A width of 0 or less gives a step."""
    return xp.sin(np.pi / 2 * clip(xp, distance / xp.maximum(width, 1e-12), 0.0, 1.0)) ** 2
