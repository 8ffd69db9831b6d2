"""Convolves views with a voxel's shadow, so that a coarse voxel gets the mean over its cell."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .. import tensors
from ..algebra import clip, dot, ramp, rise
from ..arrays import Array, Arrays, may_hold


class Shadow(NamedTuple):
    """A voxel's size in pixels at the axis. Arrays are `[geometries, 1]`, or None for no effect."""

    width: Array = None  # Its mean over the views.
    height: Array = None
    edges: Array = None  # `[geometries, 1, 3]`, for a voxel so wide that its corners matter.
    direction: Array = None  # `[geometries, views, 3]`, the unit vector along u.
    nearness: Array = None  # For a cone, how far the volume reaches towards the source, up to 1.


def find_shadow(
    xp: Arrays, voxel: Array, axis: Array, pixel: Array, row: Array, tilt: Array
) -> Shadow:
    """`voxel` and the rotation `axis` are vectors. `tilt` is the squared sine of v's lean."""

    def size(unit: Array, along_axis: Array) -> Array:
        shares = along_axis * axis**2 + (1.0 - along_axis) * (1.0 - axis**2) / 2
        return xp.sqrt(dot(xp, shares, xp.maximum(voxel / unit, 1.0) ** 2))[..., 0]

    width, height = size(pixel, 0.0), size(row, 1.0 - tilt)
    return Shadow(
        width if may_hold(xp, width > 1 + 1e-5) else None,
        height if may_hold(xp, height > 1 + 1e-5) else None,
        voxel / pixel if may_hold(xp, width > 2 + 1e-5) else None,
    )


def _sinc(xp: Arrays, x: Array) -> Array:
    x = np.pi * xp.maximum(abs(x), 1e-6)
    return xp.sin(x) / x


def mean_gain(xp: Arrays, width: Array, count: int) -> Array:
    """Returns `count` gains that serve all views. It leaves out what a pixel has already averaged.

    They are those of 17 taps, so the filter is the same however many frequencies are asked for.
    """
    nodes, taps = xp.float32(np.linspace(0, 0.5, 9)), np.fft.irfft(np.eye(9))[:, :9]
    waves = np.cos(2 * np.pi * np.outer(np.arange(9), np.linspace(0, 0.5, count)))
    gain = _sinc(xp, xp.minimum(nodes * xp.float32(width), 1.0)) / _sinc(xp, nodes)
    return xp.sum(gain[..., None] * xp.float32(taps * [1, *[2] * 7, 1] @ waves), axis=-2)


def gains(xp: Arrays, shadow: Shadow, count: int) -> Array:
    """Returns each view's `[geometries, views, count]` gains, up to 0.5 cycles per pixel."""
    width, edges, direction = map(xp.float32, (shadow.width, shadow.edges, shadow.direction))
    frequencies, exact = xp.float32(np.linspace(0, 0.5, count)), 1.0
    for axis in range(3):
        edge, along = edges[..., axis, None], direction[..., axis, None] * frequencies
        exact = exact * _sinc(xp, along * edge) / _sinc(xp, along * xp.minimum(edge, 1.0))
        if shadow.nearness is not None:
            # A voxel near the source casts a wider shadow. The grid's own frequency must not pass
            # there either, or a wire's mass would depend on its place in the voxel.
            near = xp.minimum(xp.float32(shadow.nearness)[..., None], 0.5)
            passed = rise(xp, 1.1 - abs(along) * edge / (1.0 - near), 0.35 + 0 * near)
            exact = exact * (1.0 - ramp(xp, near, 0.05, 0.12) * (1.0 - passed))
    mean, amount = mean_gain(xp, width[..., None], count), ramp(xp, width[..., None], 2, 2.5)
    return mean + amount * (exact - mean)


def average_rows(xp: Arrays, data: Array, height: Array) -> Array:
    """Averages `[geometries, items, view, v, u]` over a box along v, and mirrors it at the ends."""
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
