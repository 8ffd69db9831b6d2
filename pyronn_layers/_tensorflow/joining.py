"""Fills a sinogram with runs of views in place. A concatenation would hold it twice."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from .._core.joining import FillingJoiner
from .arrays import zero_after


def rows_of(batch: Any, views: int, run: slice) -> tf.Tensor:
    """`[batch, run]`: where some views lie, once the batch and the views are one axis."""
    return tf.range(batch)[:, None] * views + np.arange(run.start, run.stop, dtype=np.int32)


class TensorJoiner(FillingJoiner):
    def _zeros(self, shape: list[Any], like: tf.Tensor) -> tf.Tensor:
        """A graph would share constant zeros between calls, and make them early."""
        return tf.fill(shape, zero_after(like))

    def _add(self, whole: tf.Tensor, views: slice, run: tf.Tensor) -> tf.Tensor:
        @tf.custom_gradient
        def add(whole: tf.Tensor, run: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
            write = _add_eagerly if tf.executing_eagerly() else _add_in_graph
            return write(whole, views, run), lambda upstream: (upstream, upstream[:, views])

        return add(whole, run)


def _add_in_graph(whole: tf.Tensor, views: slice, run: tf.Tensor) -> tf.Tensor:
    """This op takes over an input that nothing else reads. On a CPU, the scatter ops do not."""
    place = {"begin": [0, views.start], "end": [0, views.stop], "strides": [1, 1]}
    return tf.raw_ops.TensorStridedSliceUpdate(
        input=whole, value=whole[:, views] + run, begin_mask=1, end_mask=1, **place
    )


def _add_eagerly(whole: tf.Tensor, views: slice, run: tf.Tensor) -> tf.Tensor:
    """The graph's op would copy, since Python holds on to `whole`."""
    batch, count, *view = whole.shape
    rows = tf.reshape(rows_of(batch, count, views), [-1])
    flat, values = (tf.reshape(tf.stop_gradient(x), [-1, *view]) for x in (whole, run))
    return tf.reshape(tf.raw_ops.InplaceAdd(x=flat, i=rows, v=values), whole.shape)
