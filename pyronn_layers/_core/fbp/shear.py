"""This module shifts a rolled detector's columns along v, so that its rows follow the orbit."""

from __future__ import annotations

import numpy as np

from .. import blocks
from ..algebra import centred, clip
from ..arrays import Array, Arrays
from ..geometry import views
from .rays import Shear, row_terms


def heights(xp: Arrays, shear: Shear, columns: Array) -> Array:
    """Return by how many rows each column moves, as `[geometries, views, u]`."""
    s, c = row_terms(xp, shear.arc, columns)
    straight = shear.offset + shear.slope * s
    return straight if shear.bend is None else straight + shear.bend * c


def catmull_rom(t: Array) -> tuple[Array, ...]:
    """Return the Catmull-Rom weights of four samples, for a position `t` beyond the second."""
    s = 1.0 - t
    return -t * s * s / 2, s + t * s * (1 - 1.5 * t), t + t * s * (1 - 1.5 * s), -t * t * s / 2


def resample(xp: Arrays, data: Array, shear: Shear, sign: float) -> Array:
    """Sample `[geometries, items, view, v, u]` data at `sign` times `heights` above each pixel.

    Catmull-Rom splines blur less than linear interpolation. The first and the last row are repeated
    outwards, which suits an object that is taller than the beam.
    """
    *leading, rows, columns = xp.sizes(data)
    shear = blocks.map_arrays(xp.float32, shear)
    shift = sign * heights(xp, shear, xp.float32(centred(columns)))[:, None, :, None]
    whole = xp.floor(xp.stop_gradient(shift))
    # A column moves as one, so its four taps are four stretches of the same longer column.
    row = clip(xp, whole + xp.float32(np.arange(-1, rows + 2)[:, None]), 0.0, rows - 1.0)
    cell = xp.indices(row) * columns + xp.indices(np.arange(columns))
    longer = [*leading, rows + 3, columns]
    cells = xp.reshape(xp.broadcast_to(cell, longer), [*leading, (rows + 3) * columns])
    moved = xp.reshape(xp.pick(xp.reshape(data, [*leading, rows * columns]), cells), longer)
    del row, cell, cells

    taps = catmull_rom(shift - whole)
    total = taps[0] * moved[..., :rows, :]
    for k in (1, 2, 3):
        total = total + taps[k] * moved[..., k : rows + k, :]
    return total


def sheared_vectors(xp: Arrays, vectors: Array, shear: Shear) -> Array:
    """Return the vectors of a flat detector whose pixels lie where `resample` reads."""
    _, centre, u, v = views.split(vectors)
    return views.with_detector(xp, vectors, centre + shear.offset * v, u + shear.slope * v, v)
