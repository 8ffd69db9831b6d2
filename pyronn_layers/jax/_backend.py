"""This backend runs the native kernels on JAX's arrays."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from .._core import advice, operators, tensors
from .._core.backend import Backend, Run, Step
from .._core.fbp import fbp, filter_sinogram, weighted_backproject
from .._core.fbp.ramp import ramp_filter
from .._core.fbp.reconstruction import advise
from .._core.geometry import Geometry, scan_of
from .._core.kernels import Operator, Settings
from .._core.slabs import fbp_in_slabs
from ..numpy._backend import BACKEND as HOST
from . import _gradients, _primitives
from ._arrays import JaxArrays
from ._float64 import in_float64
from ._kernels import bits_of
from ._tracing import is_eager

R = TypeVar("R")
State = TypeVar("State")

_FILTERED = fbp, filter_sinogram, weighted_backproject, ramp_filter
# With a fixed geometry these do all their float64 work in NumPy.
_LINEAR: dict[Any, inspect.Signature] = {
    function: inspect.signature(functools.partial(function, None))  # type: ignore[arg-type]
    for function in (operators.project, operators.backproject, *_FILTERED)
}


class JaxBackend(JaxArrays, Backend):
    front = "pyronn_layers.jax"
    skips_unused_work = True

    def apply(self, operator: Operator, data: Any, vectors: Any, settings: Settings) -> jax.Array:
        return _primitives.apply(operator, data, vectors, settings)

    def call(self, function: Callable[..., R], /, *arguments: Any, **options: Any) -> R:
        """Compile a linear function of a fixed geometry: step by step, each reshape would copy."""
        if function is fbp_in_slabs and is_eager() and jax.default_backend() == "cpu":
            return HOST.call(function, *arguments, **options)  # JAX would compile for each block
        if function in _LINEAR:
            given = _LINEAR[function].bind(*arguments, **options).arguments
            names = [name for name in given if _is_data(name, given[name])]
            constants = {name: value for name, value in given.items() if name not in names}
            if all(map(_is_constant, constants.values())):
                arrays = {name: self.data(name, given[name]) for name in names}
                result = _compiled(function, **constants)(**arrays)
                if function in (fbp, filter_sinogram) and is_eager():
                    advise(self, scan_of(given["geometry"]), arrays["sinogram"])
                if function in (operators.backproject, fbp, filter_sinogram):
                    advice.on_sinogram(self, arrays["sinogram"], result)
                return result
        return in_float64(lambda: function(self, *arguments, **options))

    def data(self, name: str, value: Any) -> jax.Array:
        if not (held := self._arrays_in(value)):
            return super().data(name, value)
        for leaf in held:
            if not (leaf.dtype == "float32" or jnp.can_cast(leaf.dtype, float, "same_kind")):
                raise TypeError(f"{name} must hold real numbers, got {leaf.dtype}")
        return self.float32(value)

    def zeros(self, shape: Sequence[int]) -> jax.Array:
        return jnp.zeros(shape, jnp.float32)

    def is_eager(self) -> bool:
        return is_eager()

    def loop(
        self,
        step: Callable[[State], State],
        state: State,
        count: int,
        goes_on: Callable[[State], jax.Array] | None = None,
    ) -> State:
        if is_eager():
            return super().loop(step, state, count, goes_on)
        if jax.device_count() > 1 or jax.sharding.get_abstract_mesh().manual_axes:
            # A state must lie on the devices in the same way before and after a step.
            stepped = step(state)
            state = jax.tree.map(lambda x, like: x + jnp.zeros_like(like), state, stepped)
            leaves = jax.tree.leaves(stepped)
            state = jax.tree.map(lambda x: _primitives.varying_like(x, *leaves), state)

        def body(before: State, _: None) -> tuple[State, None]:
            if goes_on is None:
                return step(before), None
            return jax.lax.cond(goes_on(before), step, lambda same: same, before), None

        return jax.lax.scan(body, state, length=count)[0]  # a while loop would have no gradient

    def checkpoint(self, function: Callable[..., R], *operands: Any) -> R:
        if is_eager():
            return function(*operands)
        return jax.checkpoint(lambda: function(*operands), prevent_cse=False)()  # inside `loop`

    def with_gradient(
        self, value: Any, sources: Any, pull_back: Callable[..., Any], constants: Any
    ) -> jax.Array:
        return value if is_eager() else _gradients.attached(value, sources, pull_back, constants)

    def over_blocks(self, step: Step, sums: list[Any], first: int, size: int, count: int) -> Any:
        if is_eager():
            return super().over_blocks(step, sums, first, size, count)

        def body(state: tuple[Any, list[Any]]) -> tuple[Any, list[Any]]:
            run = state[0] + jnp.arange(size, dtype=jnp.int32)
            return state[0] + size, self.checkpoint(step, run, state[1])

        return self.loop(body, (jnp.int32(first), sums), count)[1]

    def add_views(self, total: Any, views: Run, part: jax.Array, length: int) -> jax.Array:
        if total is None:
            shape = part.shape[0], length, *part.shape[2:]
            total = jnp.broadcast_to(jnp.zeros_like(part[:, :1]), shape)
        sharding = jax.typeof(total).sharding  # A mesh with explicit axes must be told it.
        placed = {"out_sharding": sharding} if any(sharding.spec) else {}
        return total.at[:, views].add(part, mode="promise_in_bounds", unique_indices=True, **placed)

    def take_vectors(self, vectors: Any, run: Run) -> Any:
        """Fixed vectors go as their bits, which 32-bit mode leaves whole."""
        if isinstance(run, slice):
            return vectors[:, run]
        return self.take(bits_of(vectors) if isinstance(vectors, np.ndarray) else vectors, run, 1)

    def is_on_gpu(self) -> bool:
        return bool(jax.default_backend() != "cpu")

    def count_non_finite(self, array: jax.Array) -> int:
        on_host = all(device.platform == "cpu" for device in array.devices())
        return super().count_non_finite(array) if on_host and array.is_fully_addressable else 0

    def free_device_bytes(self) -> int | None:
        (device,) = jnp.zeros(()).devices()
        used = device.memory_stats() or {}
        return used["bytes_limit"] - used["bytes_in_use"] if "bytes_limit" in used else None

    def filter_method(self) -> str:
        return "fft" if self.is_on_gpu() else "product"


BACKEND = JaxBackend()
tensors.register(BACKEND)


def _is_data(name: str, value: Any) -> bool:
    return name in ("volume", "sinogram", "filtered") or (
        name == "filter" and not isinstance(value, str)
    )


def _is_constant(value: Any) -> bool:
    if isinstance(value, Geometry):
        return scan_of(value).is_constant
    return isinstance(value, (str, int, float))


@functools.lru_cache(64, typed=True)
def _compiled(function: Callable[..., Any], **constants: Any) -> Callable[..., Any]:
    return jax.jit(functools.partial(function, BACKEND, **constants))
