"""Truncation correction continues the rows of an object that is wider than the detector.

The squared projection of a uniform cylinder is a parabola. A row goes on as the one that has the
edge's value and slope, and the curvature of the whole row. A row that ends in air adds nothing.
"""

from __future__ import annotations

import numpy as np

from ..arrays import Array, Arrays


def extension(columns: int) -> int:
    """Return how many columns a row gains at each edge. Under four columns show no shape."""
    return columns // 2 if columns >= 4 else 0


def extrapolate(xp: Arrays, rows: Array) -> Array:
    """Return `[..., u]` rows with `extension` more columns on each side."""
    columns = rows.shape[-1]
    if not extension(columns):
        return rows
    squares = xp.maximum(rows, 0.0) ** 2
    curvature = -xp.sum(squares * xp.float32(_fit(columns, 2)), axis=-1, keepdims=True)
    near = max(columns // 16, 3)
    ends = xp.maximum(rows[..., :1], 0.0), xp.maximum(rows[..., -1:], 0.0)
    left = ends[0] * _beyond(xp, xp.flip(squares[..., :near]), curvature, extension(columns))
    right = ends[1] * _beyond(xp, squares[..., -near:], curvature, extension(columns))
    return xp.concatenate([xp.flip(left), rows, right], -1)


def _fit(count: int, degree: int) -> np.ndarray:
    """Return the weights that give the leading coefficient of a least-squares polynomial."""
    return (
        np.linalg.pinv(np.vander(np.linspace(-1, 1, count), degree + 1))[0]
        / ((count - 1) / 2) ** degree
    )


def _beyond(xp: Arrays, squares: Array, curvature: Array, count: int) -> Array:
    """Continue a row from its last few squared values, in units of its last value."""
    near, edge = squares.shape[-1], squares[..., -1:]
    curvature = xp.maximum(curvature, 0.0)
    # A line through some values has the slope at their middle, which the curvature carries on.
    fitted = xp.sum(squares * xp.float32(_fit(near, 1)), axis=-1, keepdims=True)
    steps = squares[..., -2:] - squares[..., -3:-1] - curvature * xp.float32([3.0, 1.0])
    slopes = xp.concatenate([fitted - curvature * (near - 1), steps], -1)
    # Any steep change, up or down, shows a shell such as the skull, beyond which little is left.
    slope = -xp.max(abs(slopes), axis=-1, keepdims=True)
    curvature = xp.maximum(curvature, (edge + slope * count) / count**2)  # so that it ends in time
    x = xp.float32(np.arange(1, count + 1))
    parabola = edge + (slope - curvature * x) * x
    # The root is infinitely steep at zero, so its last few percent are rounded off.
    left = xp.maximum(parabola, 0.0) / xp.where(edge > 1e-18, edge, xp.ones_like(edge))
    return left / (left**2 + 1e-3) ** 0.25
