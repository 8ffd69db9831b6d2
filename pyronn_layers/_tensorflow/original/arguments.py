"""This module checks the six functions' arguments, and finds those that all items share."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from ..._core import checks, tensors
from ..._core.arrays import Array
from ..._core.geometry import pyronn
from ..._core.shapes import ends_with, show
from ..backend import NATIVE


def data(name: str, value: Any, ndim: int) -> tf.Tensor:
    """Check a batch of volumes or sinograms, and drop its channel axis of size 1 if it has one."""
    tensor = NATIVE.data(name, value)
    shape = tensors.static_shape(name, tensor)
    if len(shape) == ndim + 2 and shape[-1] in (1, None):
        tensor = tf.squeeze(tensor, -1)
    if tensor.shape.rank != ndim + 1 or None in shape[1 : ndim + 1]:
        raise ValueError(
            f"{name} must have a batch axis, {ndim} axes of known size and at most a last axis "
            f"of 1, got shape {show(shape)}"
        )
    return tensor


def sizes(name: str, value: Any, ndim: int) -> tuple[int, ...]:
    """Check `projection_shape` or `volume_shape`, and return it as integers."""
    if isinstance(value, tf.TensorShape):
        value = value.as_list()
    elif tensors.holds_tensor(value):
        if (known := tensors.current_value(value)) is not None:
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
    return checks.sizes(name, list(value), (ndim,))


def scan_arguments(given: dict[str, Any], ndim: int, views: int) -> dict[str, Array]:
    """Check the arguments that have one entry for each item."""
    checked = {
        name: _per_item(name, value, pyronn.item_shape(name, ndim, views))
        for name, value in given.items()
    }
    batches = {name: x.shape[0] for name, x in checked.items() if x.shape[0] not in (1, None)}
    if len(set(batches.values())) > 1:
        raise ValueError(f"arguments must have one batch size, got {batches}")
    return checked


def _per_item(name: str, value: Any, item: tuple[int, ...]) -> Array:
    """Return float64 `[batch or 1, *item]`, as a tensor only if the values are unknown."""
    positive = name.endswith(("spacing", "distance"))
    value = checks.numbers(name, value, positive=positive)
    if tensors.holds_tensor(value):
        value = _resolved(value)
    shape = tensors.static_shape(name, value)
    options = pyronn.shapes_taken(name, item)
    if not any(len(shape) == len(o) + 1 and ends_with(shape, o) for o in options):
        raise ValueError(f"{name} must have shape {show(['batch', *item])}, got {show(shape)}")
    if shape[1:] == (2,) and item == (1,):
        value = value[:, :1]
    if tf.is_tensor(value):
        value = tf.reshape(value, [-1, *item]) if len(options) > 1 else value
        return tf.stop_gradient(NATIVE.float64(tf.ensure_shape(value, (None, *item))))
    value = checks.numbers(name, value, positive=positive).reshape(len(value), *item)
    return value[:1] if (value == value[:1]).all() else value


def _resolved(value: Any) -> Any:
    """Return a tensor's values if they are constant, or one item if the graph only repeats that."""
    tensor = NATIVE.float64(value) if isinstance(value, tuple) else tf.convert_to_tensor(value)
    if (known := tf.get_static_value(tensor)) is not None:
        return np.asarray(known)
    if tensor.op.type in ("BroadcastTo", "Tile") and tensor.shape[1:].is_fully_defined():
        source = tensor.op.inputs[0]
        one = (1, *tensor.shape[1:])
        if source.shape.rank is not None and tuple(source.shape) in (one, one[1:]):
            known = tf.get_static_value(source)
            return tf.reshape(source, one) if known is None else np.reshape(known, one)
    return tensor
