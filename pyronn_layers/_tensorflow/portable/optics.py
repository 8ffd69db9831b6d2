"""This module finds a pixel's ray and a point's pixel in float32, like src/core/optics.h."""

from __future__ import annotations

from typing import NamedTuple

import tensorflow as tf

from ..._core.arrays import Array
from ..._core.kernels import Settings
from .views import View

# These constants match src/core/view.h.
_AXIS_BIAS = 2.0**-16
_SOURCE_GAP = 2.0**-10
_MIN_DEPTH = 1e-6


class Spot(NamedTuple):
    """A spot is a position between the cells of a plane, with the weight of the value there."""

    p: tf.Tensor
    q: tf.Tensor
    weight: Array

    def share(self, p: Array, q: Array) -> tf.Tensor:
        """Return the weight of one cell."""
        return self.weight * _hat(self.p - p) * _hat(self.q - q)


def _hat(offset: tf.Tensor) -> tf.Tensor:
    # This is linear interpolation's weight. A tie sends the gradient to the first argument, so each
    # of the three corners has the slope to its right, and two neighbours' slopes cancel.
    return tf.minimum(tf.maximum(0.0, 1.0 - offset), tf.maximum(1.0 + offset, 0.0))


def other_axes(axis: int) -> list[int]:
    return [other for other in range(3) if other != axis]


class Rays:
    """This holds the rays to some pixels."""

    def __init__(self, view: View, settings: Settings, u: Array, v: Array) -> None:
        c, s = 1.0, u
        if settings.detector == "curved":
            c, s, v = tf.cos(u * view.arc), tf.sin(u * view.arc), v - view.lift

        def combine(form: list[tf.Tensor]) -> list[tf.Tensor]:
            return [form[k] * c + form[3 + k] * s + form[6 + k] * v for k in range(3)]

        self._view, self._cone = view, settings.beam == "cone"
        self._direction = combine(view.direction) if self._cone else view.direction[:3]
        self._moment = combine(view.moment)
        x, y, z = (abs(d) * (1 + (2 - k) * _AXIS_BIAS) for k, d in enumerate(self._direction))
        self.steps_along = [(x >= y) & (x >= z), (y > x) & (y >= z), (z > x) & (z > y)]
        x, y, z = (d * size for d, size in zip(self._direction, view.size, strict=True))
        self._length = tf.sqrt(x * x + y * y + z * z) * view.unit

    def cross(self, axis: int, t: Array) -> Spot:
        """Return where the rays cross slice `t`, with Joseph's weight, the step length."""
        p, q = other_axes(axis)
        chosen, direction, moment = self.steps_along[axis], self._direction, self._moment
        inverse = 1.0 / tf.where(chosen, direction[axis], 1.0)
        signed = inverse if axis == 1 else -inverse
        weight = self._length * abs(inverse) * tf.cast(chosen, tf.float32)
        if self._cone:
            ahead = (t - self._view.source[axis]) * tf.sign(inverse) >= _SOURCE_GAP
            weight = weight * tf.cast(ahead, tf.float32)
        return Spot(
            moment[q] * signed + direction[p] * inverse * t,
            direction[q] * inverse * t - moment[p] * signed,
            weight,
        )


def shadow(view: View, settings: Settings, point: list[Array]) -> Spot:
    """Return a point's (u, v) on the detector, with the voxel-driven weight there."""

    def evaluate(form: list[tf.Tensor]) -> tf.Tensor:
        return form[3] + form[2] * point[2] + form[1] * point[1] + form[0] * point[0]

    across, up = evaluate(view.across), evaluate(view.up)
    if settings.beam == "parallel":
        return Spot(across, up, 1.0)
    depth = evaluate(view.depth)
    seen = depth > _MIN_DEPTH
    depth, seen = tf.where(seen, depth, 1.0), tf.cast(seen, tf.float32)
    if settings.detector == "curved":
        zoom = tf.math.rsqrt(across * across + depth * depth)
        return Spot(tf.atan2(across, depth) / view.arc, up * zoom + view.lift, seen * zoom * zoom)
    u, weight = across / depth, seen / (depth * depth)
    if settings.weighting == "distance":
        weight = weight / (1.0 + tf.square(view.lean[0] + view.lean[1] * u))
    return Spot(u, up / depth, weight)
