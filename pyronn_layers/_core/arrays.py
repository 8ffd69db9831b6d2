"""The core is written against these array functions, which this module implements in NumPy.

Code takes them as `xp`. Each framework overrides them for its tensors, so that one piece of code
computes a fixed geometry in NumPy and differentiates a learnable one in its framework.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Array = Any  # a NumPy array, or a framework's tensor
StaticShape = tuple[Any, ...]  # sizes, or None where one is known only when a graph runs
Function = Callable[..., Array]


class Arrays:
    """These functions mean what they do in NumPy. Only their last arguments may be scalars.

    A NumPy array never meets a tensor in an operator: `float64` or `float32` converts it first.
    """

    arctan2: Function
    argsort: Function
    broadcast_to: Function
    ceil: Function
    concatenate: Function
    cos: Function
    cumsum: Function
    exp: Function
    floor: Function
    isfinite: Function
    matmul: Function
    max: Function
    maximum: Function
    mean: Function
    min: Function
    minimum: Function
    ones_like: Function
    reshape: Function
    sign: Function
    sin: Function
    sort: Function
    sqrt: Function
    stack: Function
    sum: Function
    take: Function
    tile: Function
    transpose: Function
    where: Function
    zeros_like: Function

    def __init__(self, module: Any = np, **renamed: Function) -> None:
        """Take the functions above from `renamed`, or else from the module."""
        for name in Arrays.__annotations__:
            setattr(self, name, renamed.get(name) or getattr(module, name))

    # These convert. The first two take numbers, NumPy arrays, tensors and sequences of those.

    def float64(self, value: Any) -> Array:
        return np.asarray(value, np.float64)

    def float32(self, value: Any) -> Array:
        return np.asarray(value, np.float32)

    def indices(self, value: Any) -> Array:
        """Convert whole numbers to the type that `take` needs."""
        return np.asarray(value, np.intp)

    def stop_gradient(self, array: Array) -> Array:
        return array

    # These say what is known before a graph runs.

    def owns(self, value: Any) -> bool:
        """Return whether a value is one of this framework's tensors or variables."""
        return False

    def is_reading_bytecode(self) -> bool:
        """Return whether a compiler, such as Dynamo, is reading this code instead of running it."""
        return False

    def dtype_name(self, array: Array) -> str:
        return str(array.dtype)

    def static_shape(self, array: Array) -> StaticShape | None:
        """Return an array's static shape, or None if even its rank is unknown."""
        return tuple(array.shape)

    def known(self, array: Array) -> np.ndarray | None:
        """Return the current value of a tensor or a variable, or None if it is symbolic."""
        return np.asarray(array)

    def constant_value(self, array: Array) -> np.ndarray | None:
        """Return a value like `known`, but also for the constants of a graph."""
        return self.known(array)

    def check(self, condition: Array, message: str) -> None:
        """Raise ValueError unless the condition holds everywhere. A graph raises when it runs."""
        known = self.known(condition)
        if known is not None and not known.all():
            raise ValueError(message)

    def unless_zero(self, weight: Array, like: Array, compute: Function) -> Array:
        """Return `compute()`, which a graph may skip if `weight`, a factor of it, is all zero."""
        return compute()

    # The frameworks spell these functions too differently for the table above.

    def sizes(self, array: Array) -> list[Any]:
        """Return an array's sizes: integers where they are static, and scalar tensors elsewhere."""
        return list(array.shape)

    def broadcast(self, *arrays: Array) -> Sequence[Array]:
        return np.broadcast_arrays(*arrays)

    def pad(self, array: Array, before: int, after: int) -> Array:
        """Pad the last axis with zeros."""
        *leading, length = array.shape  # `np.pad` takes ten times as long on small arrays.
        padded = np.zeros((*leading, before + length + after), array.dtype)
        padded[..., before : before + length] = array
        return padded

    def flip(self, array: Array) -> Array:
        """Reverse the last axis."""
        return array[..., ::-1]

    def pick(self, array: Array, indices: Array) -> Array:
        """Gather along the axis that is the last of `indices`. The axes before it must match."""
        further = (1,) * (array.ndim - indices.ndim)
        return np.take_along_axis(array, indices.reshape(indices.shape + further), indices.ndim - 1)

    def weighted_take(self, array: Array, terms: Sequence[tuple[Array, Array]]) -> Array:
        """Sum `array[:, indices] * weights` over pairs of vectors, with weights along axis 1."""
        along = (slice(None), *[None] * (len(array.shape) - 2))
        products = (self.take(array, at, axis=1) * weights[along] for at, weights in terms)
        return functools.reduce(operator.add, products)

    def count_below(self, ordered: Array, values: Array) -> Array:
        """Apply `searchsorted` to each pair of rows of two matrices."""
        rows = [np.searchsorted(*pair) for pair in zip(ordered, values, strict=True)]
        return np.array(rows, np.intp).reshape(values.shape)

    def draw(self, mean: Array, seed: Any) -> tuple[Array, ...]:
        """Return float32 Poisson numbers of this mean, and two arrays of standard normal ones."""
        random = np.random.default_rng(seed)
        counts = self.float32(random.poisson(mean))
        return counts, *random.standard_normal((2, *counts.shape), np.float32)

    def rfft(self, array: Array) -> Array:
        """Return the real FFT along the last axis, whose size must be even."""
        return np.fft.rfft(array)

    def as_complex(self, array: Array) -> Array:
        """Convert a real array to a type that can multiply a spectrum."""
        return array

    def irfft(self, spectrum: Array) -> Array:
        """Invert `rfft`, and return float32. The spectrum may be real."""
        return self.float32(np.fft.irfft(spectrum))


NUMPY = Arrays()


def may_hold(xp: Arrays, condition: Array) -> bool:
    """Return False only if a condition is known to hold nowhere, so that work can be skipped."""
    known = xp.known(condition)
    return known is None or bool(known.any())
