"""These functions check users' arguments. Each error names what was expected and what came."""

from __future__ import annotations

import operator
import reprlib
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from . import tensors
from .shapes import MAX_AXIS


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
    if masked := _count_masked(value):
        raise ValueError(
            f"{name} must have no masked entries, got {masked}; give them values with "
            f"{name}.filled(...), or leave pixels out with the solvers' weights"
        )
    return array


def _count_masked(value: Any) -> int:
    if isinstance(value, (list, tuple)):
        return sum(_count_masked(entry) for entry in value if not isinstance(entry, (int, float)))
    is_subclass = isinstance(value, np.ndarray) and type(value) is not np.ndarray
    return int(np.count_nonzero(np.ma.getmask(value))) if is_subclass else 0


def numbers(name: str, value: Any, *, positive: bool = False) -> Any:
    """Return numbers as a read-only float64 array, and tensors and variables unchanged."""
    if leaves := tensors.leaves(value):
        for leaf in leaves:
            dtype = tensors.arrays_for(leaf).dtype_name(leaf)
            if not (dtype.startswith(("int", "uint")) or dtype in ("float32", "float64")):
                raise TypeError(f"{name} must be float32, float64 or integer, got {dtype}")
        tensors.static_shape(name, value)
        value = tuple(value) if isinstance(value, list) else value
    else:
        value = real_array(name, value).astype(np.float64)
        value.flags.writeable = False
    now = tensors.current_value(value)
    if now is not None:
        valid = np.isfinite(now) & (now > 0 if positive else True)
        if not valid.all():
            expected = "positive and finite" if positive else "finite"
            raise ValueError(f"{name} must be {expected}, got {now[~valid].flat[0]}")
    return value


def is_integer(value: Any) -> bool:
    return hasattr(value, "__index__") and not isinstance(value, bool)


def integer(name: str, value: Any, least: int) -> int:
    if not is_integer(value):
        raise TypeError(f"{name} must be an integer, got {reprlib.repr(value)}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, got {value}")
    return operator.index(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise TypeError(f"{name} must be True or False, got {reprlib.repr(value)}")
    return value


def sizes(name: str, value: Any, ranks: Sequence[int]) -> tuple[int, ...]:
    """Return a shape with one of the `ranks`. With only one rank, a single size serves all axes."""
    expected = f"{name} must be {' or '.join(map(str, ranks))} integers from 1 to {MAX_AXIS}"
    if hasattr(value, "as_list"):  # a tf.TensorShape
        value = value.as_list()
    elif tensors.holds_tensor(value) and not isinstance(value, (list, tuple)):
        value = tensors.arrays_for(value).constant_value(value)
    entries = np.array(value, object)
    if entries.ndim == 0 and len(ranks) == 1:
        entries = np.repeat(entries, ranks[0])
    if not all(map(is_integer, entries.flat)):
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
