"""This is the voxel-driven pair for a helix's rebinned views. src/core/wedge.h has the formula."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..._core.arrays import Array, Arrays
from ..._core.kernels import Settings
from .gathers import Window, fold, gather, line

_FIELD, _FADE, _LEAST_CONFIDENCE = 0.9, 0.3, 0.01


class Wedge(NamedTuple):
    """These `[views, 1, 1, 1]` coefficients follow src/core/wedge.h, but count from the middle."""

    across_x: tf.Tensor
    across_y: tf.Tensor
    across: tf.Tensor
    along_x: tf.Tensor
    along_y: tf.Tensor
    along: tf.Tensor
    columns: tf.Tensor
    axis_column: tf.Tensor
    rows: tf.Tensor
    level_row: tf.Tensor
    height: tf.Tensor
    rise: tf.Tensor
    before: tf.Tensor
    after: tf.Tensor

    @classmethod
    def of(cls, table: tf.Tensor) -> Wedge:
        return cls(*tf.unstack(tf.reshape(table, [-1, len(cls._fields), 1, 1, 1]), axis=1))


class Reach(NamedTuple):
    """These bounds hold for all views."""

    turns: Array  # half-turns between two views that see one voxel
    cells: Array  # in the plane, from a ray to a voxel within a pixel of it
    slices: Array  # the same along z


def set_up(xp: Arrays, vectors: Array, settings: Settings) -> tuple[Array, Reach]:
    """Convert `[geometries, views, 5, 3]` vectors to `[geometries, views, coefficients]`."""
    (x, y, height), (angle, radius, rise), (du, column, turn), (dv, row, turns), (dx, dy, dz) = (
        [vectors[..., i, j] for j in range(3)] for i in range(5)
    )
    c, s = xp.cos(angle + np.pi * turn) / radius, xp.sin(angle + np.pi * turn) / radius
    table = [-s * dx, c * dy, s * x - c * y, c * dx, s * dy, -c * x - s * y, radius / du, column]
    table += [dz / dv, row, (height + np.pi * turn * rise) / dz, rise / dz, turn, turns - 1 - turn]
    rows = settings.detector_shape[0]
    extent = (1 + _FIELD) * xp.maximum(rows / 2 + abs(row), float(rows)) * abs(dv)
    apart = (extent / xp.maximum(abs(rise), 1e-30) + 2 * float(np.arcsin(_FIELD))) / np.pi
    reach = Reach(
        xp.floor(xp.max(xp.minimum(apart, turns - 1))),
        xp.max(abs(du / radius) / xp.maximum(abs(s * dx), abs(c * dy))),
        xp.max((1 + _FIELD) * abs(dv / dz)),
    )
    return xp.stack(table, -1), reach


def _hat(distance: tf.Tensor) -> tf.Tensor:
    return tf.maximum(1 - abs(distance), 0.0)


class _Shadow:
    """This finds where columns of voxels fall on the detector. Half-turns count from the view."""

    def __init__(self, wedge: Wedge, settings: Settings, x: Array, y: Array) -> None:
        self._wedge, self._settings = wedge, settings
        across = wedge.across_x * x + wedge.across_y * y + wedge.across
        along = wedge.along_x * x + wedge.along_y * y + wedge.along
        self._inside = tf.cast(across * across + along * along < _FIELD**2, tf.float32)
        sine, self._ahead = across * self._inside, along * self._inside
        self._cosine = tf.sqrt(1 - sine * sine)
        self._lag = tf.atan2(sine, self._cosine)
        self.column = wedge.axis_column + wedge.columns * sine

    def rows(self, turn: Any = 0.0) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the detector row of the middle slice, and the step from slice to slice."""
        wedge, side = self._wedge, 1 - 2 * (turn - 2 * tf.floor(turn / 2))
        step = wedge.rows / (self._cosine + side * self._ahead)
        step = step / self._cosine if self._settings.detector == "flat" else step
        source = wedge.height + wedge.rise * (np.pi * turn - side * self._lag)
        return wedge.level_row - source * step, step

    def shares(self, z: tf.Tensor, reach: Reach) -> tf.Tensor:
        """Return the redundancy weight: the view's row weight over the sum for all half-turns."""
        wedge, middle = self._wedge, (self._settings.detector_shape[0] - 1) / 2

        def confidence(turn: Any) -> tf.Tensor:
            start, step = self.rows(turn)
            x = tf.clip_by_value((1 - abs(start + step * z) / middle) / _FADE, 0.0, 1.0)
            exists = (turn >= -wedge.before) & (turn <= wedge.after)
            return x * x * (3 - 2 * x) * tf.cast(exists, tf.float32)

        def add(k: Any, total: tf.Tensor) -> tf.Tensor:
            turn = tf.cast(k + 1, tf.float32)
            return total + confidence(turn) + confidence(-turn)

        own = confidence(0.0)
        count = tf.cast(reach.turns, tf.int32) if tf.is_tensor(reach.turns) else int(reach.turns)
        return own * self._inside / tf.maximum(fold(count, add, own), _LEAST_CONFIDENCE)


def to_voxels(
    sinogram: tf.Tensor, start: tf.Tensor, wedge: Wedge, settings: Settings, reach: Reach
) -> tf.Tensor:
    """Compute `voxel_backproject` of each view, as `[views, voxels, items]`."""
    rows, columns = settings.detector_shape
    x, y, z = (line(size, axis) for axis, size in enumerate(settings.volume_shape[::-1]))
    shadow = _Shadow(wedge, settings, x, y)
    middle, step = shadow.rows()
    row, shares = middle + step * z, shadow.shares(z, reach)
    return gather(
        sinogram,
        start,
        settings.volume_shape,
        Window.around(shadow.column, 1, columns, 1),
        Window.around(row, 1, rows, columns),
        lambda u, v: shares * _hat(shadow.column - u) * _hat(row - v),
    )


def to_pixels(
    volume: tf.Tensor, start: tf.Tensor, wedge: Wedge, settings: Settings, reach: Reach
) -> tf.Tensor:
    """Compute `voxel_project`, as `[views, pixels, items]`."""
    (rows, columns), sizes = settings.detector_shape, settings.volume_shape[::-1]
    strides, voxels = (1, sizes[0], sizes[0] * sizes[1]), int(np.prod(sizes))
    x, y, z = (line(size, axis) for axis, size in enumerate(sizes))
    shares = tf.reshape(_Shadow(wedge, settings, x, y).shares(z, reach), [-1, 1])
    weighted = shares * tf.gather(volume, tf.reshape(start + tf.range(voxels), [-1]))
    start = tf.reshape(tf.range(tf.shape(start)[0]) * voxels, [-1, 1, 1, 1])
    u, v = line(columns, 0), line(rows, 1)
    along_x = tf.cast(abs(wedge.across_y) >= abs(wedge.across_x), tf.float32)

    def along(axis: int, chosen: tf.Tensor) -> tf.Tensor:
        t, grid = line(sizes[axis], 2), (sizes[axis], rows, columns)
        per_step, per_cell = (wedge.across_x, wedge.across_y)[:: -1 if axis else 1]
        across = (u - wedge.axis_column) / wedge.columns - wedge.across - per_step * t
        cell = across / (per_cell * chosen + (1 - chosen))
        cells = Window.around(cell, reach.cells, sizes[1 - axis], strides[1 - axis])
        steps = start + np.arange(sizes[axis], dtype=np.int32)[:, None, None] * strides[axis]

        def term(k: Any) -> tf.Tensor:
            one = Window(
                cells.first + k, cells.coordinate + tf.cast(k, tf.float32), 1, cells.stride
            )
            shadow = _Shadow(wedge, settings, *(t, one.coordinate)[:: -1 if axis else 1])
            (middle, step), share = shadow.rows(), _hat(shadow.column - u) * chosen
            slices = Window.around((v - middle) / step, reach.slices, sizes[2], strides[2])
            return gather(
                weighted, steps, grid, one, slices, lambda _, z: share * _hat(middle + step * z - v)
            )

        terms = fold(cells.width - 1, lambda k, total: total + term(k + 1), term(0))
        shape = tf.shape(terms)
        return tf.reduce_sum(tf.reshape(terms, [shape[0], grid[0], rows * columns, shape[2]]), 1)

    return along(0, along_x) + along(1, 1 - along_x)
