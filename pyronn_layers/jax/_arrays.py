"""This module implements the core's array functions in JAX."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec

from .._core import checks
from .._core.arrays import Arrays
from ._tracing import is_eager


def _reshape(array: jax.Array, shape: Sequence[int]) -> jax.Array:
    """On a mesh with explicit axes JAX must be told where the batch stays cut."""
    sharding = jax.typeof(array).sharding
    if not any(sharding.spec):
        return jnp.reshape(array, shape)
    shape = jax.eval_shape(lambda: jnp.empty(array.shape).reshape(shape)).shape
    old, new = (next((k for k, n in enumerate(s) if n > 1), 0) for s in (array.shape, shape))
    parts = array.shape[old] // sharding.shard_shape(array.shape)[old]
    spec = [] if shape[new] % parts else [*[None] * new, sharding.spec[old]]
    return jnp.reshape(array, shape, out_sharding=sharding.update(spec=PartitionSpec(*spec)))


def _take(array: jax.Array, indices: jax.Array, axis: int) -> jax.Array:
    return jnp.take(array, indices, axis, mode="clip")


def _where(*operands: Any) -> jax.Array:
    """On a mesh with explicit axes, the condition and both choices must be cut alike."""
    for array in operands:
        if isinstance(array, jax.Array) and any(jax.typeof(array).sharding.spec):
            return jnp.where(*(jnp.zeros_like(array, bool) + each for each in operands))
    return jnp.where(*operands)


class JaxArrays(Arrays):
    def __init__(self) -> None:
        matmul = functools.partial(jnp.matmul, precision="highest")
        super().__init__(jnp, matmul=matmul, reshape=_reshape, take=_take, where=_where)

    def float64(self, value: Any) -> jax.Array:
        """Outside a public function, and so outside 64-bit mode, this is float32."""
        return self._convert(value, jax.dtypes.canonicalize_dtype(np.float64))

    def float32(self, value: Any) -> jax.Array:
        return self._convert(value, np.float32)

    def indices(self, value: Any) -> jax.Array:
        return self._convert(value, np.int32)

    def _convert(self, value: Any, dtype: Any) -> jax.Array:
        if isinstance(value, (list, tuple)) and self._arrays_in(value):
            return jnp.stack([self._convert(entry, dtype) for entry in value])
        if isinstance(value := _array_of(value), jax.Array):
            return value if value.dtype == dtype and not value.weak_type else value.astype(dtype)
        return jnp.asarray(np.asarray(value, dtype))

    def _arrays_in(self, value: Any) -> list[Any]:
        if isinstance(value, (list, tuple)):
            return [array for entry in value for array in self._arrays_in(entry)]
        return [value] if isinstance(value, jax.Array) or self.owns(value) else []

    def stop_gradient(self, array: jax.Array) -> jax.Array:
        return jax.lax.stop_gradient(array)

    def owns(self, value: Any) -> bool:
        """Tracers, and variables such as Keras's. Any other array is a constant, like NumPy's."""
        return isinstance(value, jax.core.Tracer) or _is_variable(value)

    def known(self, array: Any) -> np.ndarray | None:
        if isinstance(array := _array_of(array), jax.core.Tracer):
            array = array.to_concrete_value()  # which it has under `grad` without `jit`
        return None if array is None else np.asarray(array)

    def check(self, condition: Any, message: str) -> None:
        if self.known(condition) is not None:
            return super().check(condition, message)

        def refuse(holds: Any) -> None:
            if not holds:
                raise ValueError(message)

        @jax.custom_batching.custom_vmap
        def require(holds: jax.Array) -> None:
            jax.debug.callback(refuse, holds)

        require.def_vmap(lambda size, mapped, holds: (require(holds.all()), None))
        require(condition.all())

    def broadcast(self, *arrays: jax.Array) -> Sequence[jax.Array]:
        return jnp.broadcast_arrays(*arrays)

    def pad(self, array: jax.Array, before: int, after: int) -> jax.Array:
        return jnp.pad(array, [(0, 0)] * (array.ndim - 1) + [(before, after)])

    def pick(self, array: jax.Array, indices: jax.Array) -> jax.Array:
        further = (1,) * (array.ndim - indices.ndim)
        shaped = indices.reshape(indices.shape + further)
        return jnp.take_along_axis(array, shaped, indices.ndim - 1, "clip")

    def count_below(self, ordered: jax.Array, values: jax.Array) -> jax.Array:
        return jax.vmap(jnp.searchsorted)(ordered, values)

    def draw(self, mean: jax.Array, seed: Any) -> tuple[jax.Array, ...]:
        if seed is None:
            if not is_eager():  # Every run of the graph would repeat the same noise.
                raise ValueError("seed must be a key under JAX's transformations, got None")
            seed = np.random.default_rng().integers(2**31)
        if not isinstance(seed, jax.Array):
            seed = jax.random.key(checks.integer("seed", seed, 0))
        first, second = jax.random.split(seed)
        counts = self.float32(jax.random.poisson(first, mean))
        return counts, *jax.random.normal(second, (2, *mean.shape), np.float32)

    def rfft(self, array: jax.Array) -> jax.Array:
        return jnp.fft.rfft(array)

    def irfft(self, spectrum: jax.Array) -> jax.Array:
        return jnp.fft.irfft(spectrum)


def _is_variable(value: Any) -> bool:
    return getattr(value, "__jax_array__", None) is not None


def _array_of(value: Any) -> Any:
    return value.__jax_array__() if _is_variable(value) else value
