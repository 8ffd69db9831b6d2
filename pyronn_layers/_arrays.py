"""The float64 array functions that geometry code needs, in NumPy and in TensorFlow.

Geometry code is written once against `xp`, one of the two. A fixed geometry takes NumPy, so it runs
no op and becomes a constant; a learnable one takes TensorFlow, so it can be differentiated.
"""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np
import tensorflow as tf

Array = Any  # a NumPy array or a tensor
Backend = SimpleNamespace


def _numpy_check(condition: Array, message: str) -> None:
    if not np.all(condition):
        raise ValueError(message)


def _tensorflow_check(condition: Array, message: str) -> None:
    if tf.executing_eagerly():
        _numpy_check(condition.numpy(), message)
    else:
        tf.debugging.Assert(tf.reduce_all(condition), [message])


def _tensorflow_array(value: Any) -> tf.Tensor:
    if isinstance(value, (list, tuple)):
        return tf.stack([_tensorflow_array(entry) for entry in value])
    return tf.cast(tf.convert_to_tensor(value, dtype_hint=tf.float64), tf.float64)


def _tensorflow_broadcast(*arrays: tf.Tensor) -> list[tf.Tensor]:
    zero = sum(tf.zeros_like(array) for array in arrays)
    return [array + zero for array in arrays]


NUMPY = SimpleNamespace(
    array=lambda value: np.asarray(value, np.float64),
    broadcast=np.broadcast_arrays,
    check=_numpy_check,
    concat=np.concatenate,
    sum=np.sum,
    mean=np.mean,
    max=np.max,
    min=np.min,
    arctan2=np.arctan2,
    rank_among=lambda ordered, values: np.array(
        [np.searchsorted(*pair) for pair in zip(ordered, values, strict=True)], np.int64
    ).reshape(values.shape),
    pick=lambda values, indices: np.take_along_axis(values, indices, 1),
)
TENSORFLOW = SimpleNamespace(
    array=_tensorflow_array,
    broadcast=_tensorflow_broadcast,
    check=_tensorflow_check,
    concat=tf.concat,
    sum=tf.reduce_sum,
    mean=tf.reduce_mean,
    max=tf.reduce_max,
    min=tf.reduce_min,
    arctan2=tf.atan2,
    rank_among=tf.searchsorted,
    pick=lambda values, indices: tf.gather(values, indices, batch_dims=1),
)
for _name in "ceil cos cumsum maximum minimum sign sin sort sqrt stack where zeros_like".split():  # noqa: SIM905
    setattr(NUMPY, _name, getattr(np, _name))
    setattr(TENSORFLOW, _name, getattr(tf, _name, None) or getattr(tf.math, _name))


def stack(xp: Backend, parts: list[Array], axis: int = -1) -> Array:
    """Stacks arrays and numbers, after broadcasting them."""
    return xp.stack(xp.broadcast(*(xp.array(part) for part in parts)), axis)


def clip(xp: Backend, values: Array, low: float, high: float) -> Array:
    return xp.minimum(xp.maximum(values, low), high)


# Vectors lie along the last axis. Scalars keep that axis, so that they broadcast against vectors.


def dot(xp: Backend, a: Array, b: Array) -> Array:
    return xp.sum(a * b, axis=-1, keepdims=True)


def norm(xp: Backend, a: Array) -> Array:
    return xp.sqrt(dot(xp, a, a))


def unit(xp: Backend, a: Array) -> Array:
    return a / norm(xp, a)


def without(xp: Backend, a: Array, axis: Array) -> Array:
    """The part of `a` that is perpendicular to a unit vector."""
    return a - axis * dot(xp, a, axis)


def cross(xp: Backend, a: Array, b: Array) -> Array:
    return xp.stack(
        [a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))], -1
    )


def inverse_columns(xp: Backend, rows: list[Array]) -> list[Array]:
    """The columns of the inverse of a 3 x 3 matrix."""
    columns = [cross(xp, rows[(k + 1) % 3], rows[(k + 2) % 3]) for k in range(3)]
    determinant = dot(xp, rows[0], columns[0])
    return [column / determinant for column in columns]


def solve(xp: Backend, rows: list[Array], right: Array) -> Array:
    return sum(column * right[..., k : k + 1] for k, column in enumerate(inverse_columns(xp, rows)))


def centred(count: int) -> np.ndarray:
    """Cell indices, counted from the middle."""
    return np.arange(count) - (count - 1) / 2
