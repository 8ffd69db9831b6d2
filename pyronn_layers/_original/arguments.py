"""Checks the six functions' arguments, and finds those that are the same for every item."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from .. import _checks
from .._arrays import TENSORFLOW, Array


def data(name: str, value: Any, ndim: int) -> tf.Tensor:
    """A batch of volumes or sinograms, without the channel axis of 1 that it may come with."""
    tensor = _checks.float32(name, value)
    shape = _checks.static_shape(name, tensor)
    if len(shape) == ndim + 2 and shape[-1] in (1, None):
        tensor = tf.squeeze(tensor, -1)
    if tensor.shape.rank != ndim + 1 or None in shape[1 : ndim + 1]:
        raise ValueError(
            f"{name} must have a batch axis, {ndim} axes of known size and at most a last axis "
            f"of 1, got shape {_checks.show(shape)}"
        )
    return tensor


def sizes(name: str, value: Any, ndim: int) -> tuple[int, ...]:
    """`projection_shape` or `volume_shape`."""
    if isinstance(value, tf.TensorShape):
        value = value.as_list()
    elif _checks.is_live(value):
        if (known := _checks.current_value(value)) is not None:
            value = [int(size) if size.is_integer() else size for size in known.flat]
        # Shape inference also sees through slices of a tf.shape() with an unknown batch size.
        elif (inferred := tf.fill(value, 0.0).shape).is_fully_defined():
            value = inferred.as_list()
        else:
            raise ValueError(
                f"{name} must be known when the function is traced, got a symbolic tensor; "
                "pass it as a tuple, an array or a constant"
            )
    if np.ndim(value) == 0:
        raise ValueError(f"{name} must be {ndim} integers, got {value!r}")
    return _checks.sizes(name, list(value), (ndim,))


def per_item(name: str, value: Any, item: tuple[int, ...], positive: bool = False) -> Array:
    """Float64 `[batch or 1, *item]`: a NumPy array if its values are known, and else a tensor."""
    value = _checks.numbers(name, value, positive=positive)
    if _checks.is_live(value):
        value = _resolved(value)
    shape = _checks.static_shape(name, value)
    options = [(), (1,)] if item in ((), (1,)) else [item]
    if not any(len(shape) == len(o) + 1 and _checks.ends_with(shape, o) for o in options):
        raise ValueError(
            f"{name} must have shape {_checks.show(['batch', *item])}, got {_checks.show(shape)}"
        )
    if tf.is_tensor(value):
        value = tf.reshape(value, [-1, *item]) if len(options) > 1 else value
        return tf.stop_gradient(TENSORFLOW.array(tf.ensure_shape(value, (None, *item))))
    value = _checks.numbers(name, value, positive=positive).reshape(len(value), *item)
    return value[:1] if (value == value[:1]).all() else value


def _resolved(value: Any) -> Any:
    """A tensor's values if they are final. One item of it, if the graph only repeats that item."""
    tensor = TENSORFLOW.array(value) if isinstance(value, tuple) else tf.convert_to_tensor(value)
    if (known := tf.get_static_value(tensor)) is not None:
        return np.asarray(known)
    if tensor.op.type in ("BroadcastTo", "Tile") and tensor.shape[1:].is_fully_defined():
        source = tensor.op.inputs[0]
        one = (1, *tensor.shape[1:])
        if source.shape.rank is not None and tuple(source.shape) in (one, one[1:]):
            known = tf.get_static_value(source)
            return tf.reshape(source, one) if known is None else np.reshape(known, one)
    return tensor
