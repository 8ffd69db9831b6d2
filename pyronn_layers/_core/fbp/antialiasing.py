"""Views are convolved with a voxel's shadow, so that a coarse voxel gets its cell's mean."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from .. import tensors
from ..algebra import clip, dot, linear_step, rise, stack
from ..arrays import Array, Arrays, may_hold
from ..backend import Backend


class Shadow(NamedTuple):
    """A shadow is a voxel's size in pixels at the axis. A part that has no effect is None."""

    width: Array = None  # `[geometries, 1, 2]`: its mean width, and `find_shadow`'s `nearness`.
    height: Array = None  # `[geometries, 1]`
    edges: Array = None  # `[geometries, 1, 4]`: an oblong voxel's edges, and how oblong it is.
    direction: Array = None  # `[geometries, views, 3]`: the unit vector along u.


def find_shadow(
    xp: Arrays, voxel: Array, axis: Array, pixel: Array, row: Array, tilt: Array, nearness: Any = 0
) -> Shadow:
    """Take the `voxel` and the rotation `axis` as vectors, and the squared sine of v's lean.

    `nearness` is the volume's radius over the source's.
    """
    across = (1.0 - axis**2) / 2
    edges, heights = (xp.maximum(voxel / unit, 1.0) for unit in (pixel, row))
    width = xp.sqrt(dot(xp, across, edges**2))
    height = xp.sqrt(dot(xp, (1.0 - tilt) * axis**2 + tilt * across, heights**2))[:, 0]
    variance = dot(xp, across, (edges / width - 1.0) ** 2)
    oblong = linear_step(xp, variance, 1e-3, 4e-3) * _is_wide(xp, width)
    return Shadow(
        stack(xp, [width, nearness])[:, 0] if may_hold(xp, width > 1 + 1e-5) else None,
        height if may_hold(xp, height > 1 + 1e-5) else None,
        xp.concatenate([edges + 0 * oblong, oblong], -1) if may_hold(xp, oblong > 0) else None,
    )


def _is_wide(xp: Arrays, width: Array) -> Array:
    return linear_step(xp, width, 2 + 1e-5, 2.5)


def _sinc(xp: Arrays, x: Array) -> Array:
    x = np.pi * xp.maximum(abs(x), 1e-6)
    return xp.sin(x) / x


def _box_gain(xp: Arrays, frequencies: Array, width: Array, nearness: Array) -> Array:
    """Return the gain of a wide box, without what a pixel has already averaged.

    It ends before the grid's own frequency, or a wire's mass would depend on its place in a voxel.
    That must also hold near the source, where a voxel casts a wider shadow.
    """
    cycles = abs(frequencies) * width
    passed = rise(xp, 1.1 - cycles / (1.0 - xp.minimum(nearness, 0.5)), 0.35 + 0 * nearness)
    return _sinc(xp, cycles) / _sinc(xp, frequencies) * passed


def mean_gain(xp: Arrays, size: Array, count: int) -> Array:
    """Return `[geometries, count]` gains up to 0.5 cycles per pixel, which serve all views.

    A narrow voxel's are those of 17 taps, and so the same however many gains are asked for.
    """
    size, frequencies = xp.float32(size), np.linspace(0, 0.5, count)
    width, nodes = size[:, :1], xp.float32(np.linspace(0, 0.5, 9))
    taps = np.fft.irfft(np.eye(9))[:, :9] * [1, *[2] * 7, 1]
    series = xp.float32(taps @ np.cos(2 * np.pi * np.outer(np.arange(9), frequencies)))
    narrow = _sinc(xp, xp.minimum(nodes * width, 1.0)) / _sinc(xp, nodes)
    narrow = xp.sum(narrow[..., None] * series, axis=1)
    wide = _box_gain(xp, xp.float32(frequencies), width, size[:, 1:])
    return narrow + _is_wide(xp, width) * (wide - narrow)


def gains(xp: Arrays, shadow: Shadow, count: int) -> Array:
    """Return the `[geometries, views, count]` gains of an oblong voxel, as each view sees it."""
    size, edges, direction = map(xp.float32, (shadow.width, shadow.edges, shadow.direction))
    frequencies, exact = xp.float32(np.linspace(0, 0.5, count)), 1.0
    for axis in range(3):
        along = direction[..., axis, None] * frequencies
        exact = exact * _box_gain(xp, along, edges[..., axis, None], size[..., 1:])
    mean = mean_gain(xp, size[:, 0], count)[:, None]
    return mean + edges[..., 3:] * (exact - mean)


def average_rows(xp: Backend, data: Array, height: Array) -> Array:
    """Average `[geometries, items, view, v, u]` over a box along v, and mirror it at the ends.

    That is its own transpose, which is much faster than the gradients of its slices.
    """
    average = functools.partial(_average_rows, xp, height)
    if tensors.holds_tensor(height) or not xp.is_eager():
        return average(data)
    return xp.with_pull_back(average, lambda _, upstream, *__: [average(upstream)], [data], True)


def _average_rows(xp: Arrays, height: Array, data: Array) -> Array:
    rows, known = data.shape[3], tensors.current_value(height)
    height = xp.minimum(xp.float32(height), 2.0 * rows)[:, :, None, None, None]

    def tap(distances: np.ndarray) -> Array:
        ends = (clip(xp, xp.float32(distances + x) / height, -0.5, 0.5) for x in (0.5, -0.5))
        return next(ends) - next(ends)

    if known is None:  # A graph cannot know how many rows the box spans.
        into, row = np.ogrid[:rows, :rows]
        matrix = tap(row - into) + tap(row + into + 1) + tap(2 * rows - 1 - row - into)
        return xp.matmul(matrix, data)
    reach = min(int(np.ceil(known.max(initial=1) / 2 - 0.5)), rows)
    longer = xp.take(data, xp.indices(np.pad(np.arange(rows), reach, "symmetric")), axis=3)
    taps = tap(np.arange(-reach, reach + 1))
    total = taps[..., :1] * longer[..., :rows, :]
    for k in range(1, 2 * reach + 1):
        total = total + taps[..., k : k + 1] * longer[..., k : k + rows, :]
    return total
