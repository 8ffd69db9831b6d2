"""This module computes the four operators for a few views at a time, by gathers.

Each is a sparse matrix, and each output cell gathers its row of it. A pixel looks at the voxels
around its ray, slice by slice, and a voxel at the pixels around its shadow. `project` and
`voxel_backproject` find all their entries in 2 x 2 cells; their transposes search a wider window.

Data is `[cells, items]`, and `start` is `[views, 1, 1, 1]`: where each view's cells begin in it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..._core.algebra import centred
from ..._core.arrays import Array
from ..._core.kernels import Settings
from .optics import Rays, Spot, other_axes, shadow
from .views import Reach, View

_MOST_UNROLLED = 4


def fold(
    count: Any, step: Callable[[Any, tf.Tensor], tf.Tensor], state: tf.Tensor, unroll: int = 0
) -> tf.Tensor:
    """Run `state = step(k, state)` for k from 0 to `count - 1`, one step at a time.

    A graph gets a loop unless `count` is at most `unroll`. Views are never unrolled: a converter
    would fold their weights into large constants, and LiteRT's loses an unknown batch size where
    such a constant is all zeros.
    """
    if tf.executing_eagerly() or (isinstance(count, int) and count <= unroll):
        for k in range(int(count)):
            state = step(k, state)
        return state
    return tf.while_loop(
        lambda k, _: k < count,
        lambda k, old: (k + 1, tf.ensure_shape(step(k, old), state.shape)),
        (0, state),
        parallel_iterations=1,
    )[1]


class Window(NamedTuple):
    """A window holds the cells along one axis that lie within some distance of a position."""

    first: tf.Tensor
    coordinate: tf.Tensor  # This is the position of the first cell.
    width: Any
    stride: int

    @classmethod
    def around(cls, position: tf.Tensor, reach: Array, size: int, stride: int) -> Window:
        if tf.is_tensor(reach):
            reach = tf.cast(tf.minimum(reach, size), tf.float32)
            width = tf.minimum(tf.cast(tf.math.ceil(2 * reach), tf.int32), size)
        else:
            reach = float(min(reach, size))
            width = min(int(np.ceil(2 * reach)), size)
        middle = (size - 1) / 2
        if size == 1:
            return cls(0, 0.0, 1, stride)
        first = tf.floor(tf.stop_gradient(position + (middle + 1 - reach)))
        first = tf.minimum(tf.maximum(first, 0.0), _real(size - width))
        return cls(tf.cast(first, tf.int32), first - middle, width, stride)


def _real(number: Any) -> Any:
    return tf.cast(number, tf.float32) if tf.is_tensor(number) else float(number)


def _rounded(spot: Spot, settings: Settings) -> Spot:
    """Round positions so that their sums with cell coordinates are exact, and keep the gradient.

    Otherwise, next to a cell's centre, the window and the weights may disagree about the side on
    which a sample lies, and the slopes of its two cells no longer cancel.
    """
    if not settings.learnable:
        return spot
    longest = max(*settings.volume_shape, *settings.detector_shape)
    scale = 2.0 ** (24 - (longest + 2).bit_length())
    p, q = (x + tf.stop_gradient(tf.round(x * scale) / scale - x) for x in spot[:2])
    return Spot(p, q, spot.weight)


def gather(
    data: tf.Tensor,
    start: tf.Tensor,
    grid: tuple[int, ...],
    p: Window,
    q: Window,
    entry: Callable[[Array, Array], tf.Tensor],
) -> tf.Tensor:
    """Sum `entry(p, q) * data[p, q]` over two windows, as `[views, cells of the grid, items]`."""
    corner = start + p.first * p.stride + q.first * q.stride + tf.zeros(grid, tf.int32)
    corner = tf.reshape(corner, [-1, int(np.prod(grid))])

    def term(k: Any) -> tf.Tensor:
        j = k // p.width
        i = k - j * p.width
        weight = entry(p.coordinate + _real(i), q.coordinate + _real(j))
        weight = tf.reshape(weight, [-1, corner.shape[1], 1])
        return weight * tf.gather(data, corner + (i * p.stride + j * q.stride))

    return fold(
        p.width * q.width - 1, lambda k, total: total + term(k + 1), term(0), _MOST_UNROLLED
    )


def line(size: int, axis: int) -> tf.Tensor:
    """Return centred coordinates along one of a grid's three axes, counted from the last."""
    return tf.constant(centred(size).reshape(1, *np.roll([1, 1, size], -axis)), tf.float32)


def to_pixels(
    ray_driven: bool,
    volume: tf.Tensor,
    start: tf.Tensor,
    view: View,
    settings: Settings,
    reach: Reach,
) -> tf.Tensor:
    """Compute `project` or `voxel_project`, as `[views, pixels, items]`."""
    (rows, columns), sizes = settings.detector_shape, settings.volume_shape[::-1]
    strides = (1, sizes[0], sizes[0] * sizes[1])
    u, v = line(columns, 0), line(rows, 1)
    rays = Rays(view, settings, u, v)

    def along(axis: int) -> tf.Tensor:
        t = line(sizes[axis], 2)
        spot = _rounded(rays.cross(axis, t), settings)

        def voxel_entry(p: Array, q: Array) -> tf.Tensor:
            point = [p, q]
            point.insert(axis, t)
            chosen = tf.cast(rays.steps_along[axis], tf.float32)
            return shadow(view, settings, point).share(u, v) * chosen

        p, q = (
            Window.around(at, 1 if ray_driven else reach.voxels[axis, k], sizes[k], strides[k])
            for at, k in zip(spot[:2], other_axes(axis), strict=True)
        )
        slices = start + np.arange(sizes[axis], dtype=np.int32)[:, None, None] * strides[axis]
        grid = (sizes[axis], rows, columns)
        terms = gather(volume, slices, grid, p, q, spot.share if ray_driven else voxel_entry)
        shape = tf.shape(terms)
        return tf.reduce_sum(tf.reshape(terms, [shape[0], grid[0], rows * columns, shape[2]]), 1)

    return sum(along(axis) for axis in reach.axes)


def to_voxels(
    ray_driven: bool,
    sinogram: tf.Tensor,
    start: tf.Tensor,
    view: View,
    settings: Settings,
    reach: Reach,
) -> tf.Tensor:
    """Compute `backproject` or `voxel_backproject` of each view, as `[views, voxels, items]`."""
    rows, columns = settings.detector_shape
    point = [line(size, axis) for axis, size in enumerate(settings.volume_shape[::-1])]
    spot = _rounded(shadow(view, settings, point), settings)

    def ray_entry(u: Array, v: Array) -> tf.Tensor:
        rays = Rays(view, settings, u, v)
        return sum(
            rays.cross(axis, point[axis]).share(*(point[k] for k in other_axes(axis)))
            for axis in reach.axes
        )

    reach_u, reach_v = reach.pixels if ray_driven else (1, 1)
    u, v = (
        Window.around(spot.p, reach_u, columns, 1),
        Window.around(spot.q, reach_v, rows, columns),
    )
    entry = ray_entry if ray_driven else spot.share
    return gather(sinogram, start, settings.volume_shape, u, v, entry)
