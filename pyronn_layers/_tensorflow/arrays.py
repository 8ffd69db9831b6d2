"""This module implements the core's array functions in TensorFlow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from .._core import checks
from .._core.arrays import Arrays, StaticShape


def size_of(tensor: tf.Tensor, axis: int) -> Any:
    """Return the size of an axis: an integer if it is static, and else a scalar tensor."""
    size = tensor.shape[axis] if tensor.shape.rank else None
    return tf.shape(tensor)[axis] if size is None else size


def _take(array: tf.Tensor, indices: tf.Tensor, axis: int) -> tf.Tensor:
    """Gather along an axis. On the first, a product with 1 makes a variable's gradient dense."""
    return tf.gather(array if axis else array * 1, indices, axis=axis)


def _reshape(array: Any, shape: Any) -> tf.Tensor:
    """Reshape a tensor. An eager call skips the wrappers on which `tf.reshape` spends its time."""
    is_plain = isinstance(shape, list) and all(type(size) is int for size in shape)
    if not (is_plain and isinstance(array, tf.Tensor) and tf.executing_eagerly()):
        return tf.reshape(array, shape)
    return tf.raw_ops.Reshape(tensor=array, shape=np.array(shape, np.int64))


class TensorFlowArrays(Arrays):
    def __init__(self) -> None:
        super().__init__(
            tf,
            arctan2=tf.atan2,
            ceil=tf.math.ceil,
            concatenate=tf.concat,
            isfinite=tf.math.is_finite,
            max=tf.reduce_max,
            mean=tf.reduce_mean,
            min=tf.reduce_min,
            reshape=_reshape,
            sum=tf.reduce_sum,
            take=_take,
        )

    def float64(self, value: Any) -> tf.Tensor:
        return self._convert(value, tf.float64)

    def float32(self, value: Any) -> tf.Tensor:
        return self._convert(value, tf.float32)

    def indices(self, value: Any) -> tf.Tensor:
        return self._convert(value, tf.int32)

    def _convert(self, value: Any, dtype: tf.DType) -> tf.Tensor:
        if isinstance(value, (list, tuple)) and any(map(self.owns, tf.nest.flatten(value))):
            return tf.stack([self._convert(entry, dtype) for entry in value])
        if self.owns(value):
            return tf.cast(tf.convert_to_tensor(value), dtype)
        return tf.convert_to_tensor(np.asarray(value, dtype.as_numpy_dtype))

    def stop_gradient(self, array: tf.Tensor) -> tf.Tensor:
        return tf.stop_gradient(array)

    def owns(self, value: Any) -> bool:
        if isinstance(value, np.ndarray):  # `is_tensor` is slow to rule these out.
            return False
        return tf.is_tensor(value) or hasattr(value, "__tf_tensor__")

    def dtype_name(self, array: Any) -> str:
        return str(tf.as_dtype(array.dtype).name)

    def static_shape(self, array: Any) -> StaticShape | None:
        shape = tf.TensorShape(array.shape)
        return None if shape.rank is None else tuple(shape.as_list())

    def known(self, array: Any) -> np.ndarray | None:
        if not self.owns(array):
            return np.asarray(array)
        if not hasattr(array, "numpy"):
            return None
        if tf.executing_eagerly():
            return np.asarray(array.numpy())
        with tf.init_scope():
            try:
                return np.asarray(array.numpy()) if tf.executing_eagerly() else None
            except (NotImplementedError, tf.errors.FailedPreconditionError):
                return None  # A variable that is made while tracing has no value yet.

    def constant_value(self, array: Any) -> np.ndarray | None:
        return tf.get_static_value(array)

    def check(self, condition: Any, message: str) -> None:
        if tf.executing_eagerly():
            super().check(condition, message)
        else:
            tf.debugging.Assert(tf.reduce_all(condition), [message])

    def sizes(self, array: Any) -> list[Any]:
        return [size_of(array, k) if size is None else size for k, size in enumerate(array.shape)]

    def broadcast(self, *arrays: tf.Tensor) -> Sequence[tf.Tensor]:
        if all(array.shape == arrays[0].shape for array in arrays) and None not in arrays[0].shape:
            return arrays
        zero = sum(tf.zeros_like(array) for array in arrays)
        return [array + zero for array in arrays]

    def pad(self, array: tf.Tensor, before: int, after: int) -> tf.Tensor:
        return tf.pad(array, [[0, 0]] * (array.shape.rank - 1) + [[before, after]])

    def pick(self, array: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
        axis = indices.shape.rank - 1
        return tf.gather(array, indices, axis=axis, batch_dims=axis)

    def weighted_take(self, array: tf.Tensor, terms: Sequence[tuple[Any, Any]]) -> tf.Tensor:
        if array.shape.rank == 2:  # TensorFlow gathers whole rows much faster than single numbers.
            rows = self.weighted_take(tf.transpose(array)[None], terms)
            return tf.transpose(tf.squeeze(rows, 0))
        return tf.add_n([tf.gather(array, at, axis=1) * weights[:, None] for at, weights in terms])

    def count_below(self, ordered: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
        return tf.searchsorted(ordered, values)

    def draw(self, mean: tf.Tensor, seed: Any) -> tuple[tf.Tensor, ...]:
        if seed is None:
            seed = tf.random.uniform([2], maxval=2**62, dtype=tf.int64)
        elif isinstance(seed, tf.random.Generator):
            seed = seed.make_seeds(1)[:, 0]
        elif not tf.is_tensor(seed):
            seed = tf.constant([checks.integer("seed", seed, 0), 0], tf.int64)
        first, second = tf.unstack(tf.random.experimental.stateless_split(seed))
        counts = tf.random.stateless_poisson(tf.shape(mean), first, mean, tf.float32)
        normal = tf.random.stateless_normal([2, *self.sizes(mean)], second)
        return counts, normal[0], normal[1]

    def rfft(self, array: tf.Tensor) -> tf.Tensor:
        return tf.signal.rfft(array)

    def irfft(self, spectrum: tf.Tensor) -> tf.Tensor:
        return tf.signal.irfft(self.as_complex(spectrum))

    def as_complex(self, array: tf.Tensor) -> tf.Tensor:
        return array if array.dtype.is_complex else tf.complex(array, tf.zeros_like(array))


TENSORFLOW = TensorFlowArrays()
