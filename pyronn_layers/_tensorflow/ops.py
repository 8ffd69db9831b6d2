"""This module calls the native operators as TensorFlow ops, and registers their gradients."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from .._core.kernels import FIRST_ORDER_ONLY, Operator, Settings
from . import library
from .arrays import size_of

_OPERATORS = {
    "PyronnProject": Operator.PROJECT,
    "PyronnBackproject": Operator.BACKPROJECT,
    "PyronnVoxelBackproject": Operator.VOXEL_BACKPROJECT,
    "PyronnVoxelProject": Operator.VOXEL_PROJECT,
}


def apply(operator: Operator, data: tf.Tensor, vectors: Any, settings: Settings) -> tf.Tensor:
    """Implement `Backend.apply`. The settings become the op's attributes."""
    library.follow_thread_setting()
    if isinstance(vectors, np.ndarray):
        with tf.device("/CPU:0"):  # The kernels read the vectors on the host.
            vectors = tf.constant(vectors, tf.float64)
    function = getattr(library.ops, f"pyronn_{operator.value}")
    output = function(data, vectors, **settings._asdict())
    if tf.executing_eagerly():
        return output
    # This tells the graph the shape. Unlike `ensure_shape`, a reshape has a forward mode.
    item = operator.output_item(size_of(vectors, 1), settings)
    return tf.reshape(output, (size_of(data, 0), *item))


def _settings_of(op: tf.Operation) -> Settings:
    values = (op.get_attr(name) for name in Settings._fields)
    return Settings._make(value.decode() if isinstance(value, bytes) else value for value in values)


def _gradient(op: tf.Operation, upstream: tf.Tensor) -> tuple[tf.Tensor | None, tf.Tensor | None]:
    # y = A x is linear in x, so the gradient is the transpose, whose gradient is A again.
    operator, settings = _OPERATORS[op.type], _settings_of(op)
    data, vectors = op.inputs
    upstream = tf.convert_to_tensor(upstream)
    unasked = getattr(op, "skip_input_indices", None) or ()
    by_data = None if 0 in unasked else apply(operator.transpose, upstream, vectors, settings)
    if by_data is not None:  # A graph would otherwise lose the size of the batch.
        by_data.set_shape(data.shape)
    if not settings.learnable or 1 in unasked:
        return by_data, None
    # Both operators of a pair need the gradient of <sinogram, A volume> with respect to the
    # vectors.
    volume, sinogram = (data, upstream) if operator.makes_sinogram else (upstream, data)
    by_vectors = library.ops.pyronn_geometry_gradient(
        volume, sinogram, vectors, pair=operator.pair, **settings._asdict()
    )
    return by_data, tf.ensure_shape(by_vectors, vectors.shape)


@tf.RegisterGradient("PyronnGeometryGradient")
def _no_second_order(op: tf.Operation, upstream: tf.Tensor) -> None:
    raise NotImplementedError(FIRST_ORDER_ONLY)


for _op_type in _OPERATORS:
    tf.RegisterGradient(_op_type)(_gradient)
