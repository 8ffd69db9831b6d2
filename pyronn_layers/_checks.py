"""Turns users' arguments into checked values. An error names what was expected and what came."""

from __future__ import annotations

import operator
import reprlib
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

# As in src/core/scan.h.
MAX_AXIS = 65_000
MAX_VIEWS = 2**24
MAX_ELEMENTS = 2**40

F = TypeVar("F", bound=Callable[..., Any])
StaticShape = tuple[Any, ...]  # sizes, or None where one is known only at run time


def entry_point(function: F) -> F:
    """Keeps AutoGraph out of a public function: none branches on a tensor, and it is slow."""
    return tf.autograph.experimental.do_not_convert(function)


def is_live(value: Any) -> bool:
    """Whether a value is a tensor or a variable, or a sequence with one in it."""
    if isinstance(value, (list, tuple)):
        return any(is_live(entry) for entry in value)
    return tf.is_tensor(value) or hasattr(value, "__tf_tensor__")


def current_value(value: Any) -> np.ndarray | None:
    """What a value holds right now, as float64; None for a symbolic tensor."""
    if not is_live(value):
        return np.asarray(value, np.float64)
    if isinstance(value, (list, tuple)):
        entries = [current_value(entry) for entry in value]
        return None if any(entry is None for entry in entries) else np.array(entries)
    with tf.init_scope():
        if not (tf.executing_eagerly() and hasattr(value, "numpy")):
            return None
        try:
            return np.asarray(value.numpy(), np.float64)
        except (NotImplementedError, tf.errors.FailedPreconditionError):
            return None  # a variable that is made while tracing


def static_shape(name: str, value: Any) -> StaticShape:
    if not is_live(value):
        return np.shape(value)
    if isinstance(value, (list, tuple)):
        shapes = {static_shape(name, entry) for entry in value}
        if len(shapes) > 1:
            raise ValueError(
                f"{name} must have entries of one shape, got {sorted(shapes, key=str)}"
            )
        return (len(value), *shapes.pop())
    shape = tf.TensorShape(value.shape)
    if shape.rank is None:
        raise ValueError(f"{name} must have a known rank, got an unknown one; use tf.ensure_shape")
    return tuple(shape.as_list())


def real_array(name: str, value: Any) -> np.ndarray:
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(
            f"{name} must be a rectangular array, got {reprlib.repr(value)}"
        ) from error
    if not np.can_cast(array.dtype, np.longdouble):
        came = array.dtype if array.dtype.kind == "c" else reprlib.repr(value)
        raise TypeError(f"{name} must hold real numbers, got {came}")
    return array


def numbers(name: str, value: Any, *, positive: bool = False) -> Any:
    """A geometry's parameter: a read-only float64 array, or tensors and variables as given."""
    if is_live(value):
        for entry in filter(is_live, tf.nest.flatten(value)):
            dtype = tf.as_dtype(entry.dtype)
            if not (dtype.is_integer or dtype in (tf.float32, tf.float64)):
                raise TypeError(f"{name} must be float32, float64 or integer, got {dtype.name}")
        static_shape(name, value)
        value = tuple(value) if isinstance(value, list) else value
    else:
        value = real_array(name, value).astype(np.float64)
        value.flags.writeable = False
    now = current_value(value)
    if now is not None:
        valid = np.isfinite(now) & (now > 0 if positive else True)
        if not valid.all():
            expected = "positive and finite" if positive else "finite"
            raise ValueError(f"{name} must be {expected}, got {now[~valid].flat[0]}")
    return value


def integer(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, got {reprlib.repr(value)}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, got {value}")
    return operator.index(value)


def sizes(name: str, value: Any, ranks: Sequence[int]) -> tuple[int, ...]:
    """A shape of one of the ranks. Where there is only one, a single size stands for every axis."""
    expected = f"{name} must be {' or '.join(map(str, ranks))} integers from 1 to {MAX_AXIS}"
    if isinstance(value, tf.TensorShape):
        value = value.as_list()
    elif tf.is_tensor(value):
        value = tf.get_static_value(value)
    entries = np.array(value, object)
    if entries.ndim == 0 and len(ranks) == 1:
        entries = np.repeat(entries, ranks[0])
    if any(isinstance(size, bool) or not hasattr(size, "__index__") for size in entries.flat):
        raise TypeError(f"{expected}, got {reprlib.repr(value)}")
    if (
        entries.ndim != 1
        or entries.size not in ranks
        or not all(1 <= n <= MAX_AXIS for n in entries)
    ):
        raise ValueError(f"{expected}, got {reprlib.repr(value)}")
    return tuple(map(operator.index, entries))


def choice(name: str, value: Any, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(
            f"{name} must be one of {', '.join(map(repr, options))}, got {reprlib.repr(value)}"
        )
    return value


def float32(name: str, value: Any) -> tf.Tensor:
    """Real data of any type as a float32 tensor."""
    if not is_live(value):
        return tf.convert_to_tensor(real_array(name, value).astype(np.float32, copy=False))
    if isinstance(value, (tf.RaggedTensor, tf.SparseTensor)):
        raise TypeError(f"{name} must be a dense tensor, got a {type(value).__name__}")
    tensor = tf.convert_to_tensor(value)
    if tensor.dtype == tf.float32:
        return tensor
    if not (tensor.dtype.is_floating or tensor.dtype.is_integer or tensor.dtype.is_bool):
        raise TypeError(f"{name} must hold real numbers, got {tensor.dtype.name}")
    return tf.cast(tensor, tf.float32)


def ends_with(shape: StaticShape, item: StaticShape) -> bool:
    """Whether a shape may be some batch axes followed by `item`."""
    return len(shape) >= len(item) and all(
        a is None or b is None or a == b for a, b in zip(shape[::-1], item[::-1], strict=False)
    )


def show(shape: Sequence[Any]) -> str:
    return f"[{', '.join(map(str, shape))}]"
