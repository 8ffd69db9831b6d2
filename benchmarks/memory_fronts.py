"""What the memory benchmark needs of each front. Making one imports it, and runs no op."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

Function = Callable[[Any], Any]


class Front:
    """NumPy's. The others have gradients too."""

    framework, module = "numpy", "pyronn_layers.numpy"

    def __init__(self) -> None:
        self.pl, self.xp = map(importlib.import_module, (self.module, self.framework))

    def ones(self, shape: tuple[int, ...]) -> Any:
        """Made in place: a copy would leave its source in an allocator's pool."""
        return self.xp.ones(shape, dtype=self.xp.float32)

    def compiled(self, function: Function) -> Function:
        return function

    def with_gradient(self, function: Function, data: Any) -> tuple[Any, Any]:
        """The value, and the gradient of half its squared norm."""
        raise NotImplementedError

    def start_counting(self) -> Callable[[], float]:
        """Gives what reads the allocator's own count of the peak from here on, in bytes."""
        return lambda: math.nan


class Eager(Front):
    framework, module = "tensorflow", "pyronn_layers"

    def with_gradient(self, function: Function, data: Any) -> tuple[Any, Any]:
        with self.xp.GradientTape() as tape:
            tape.watch(data)
            value = function(data)
        return value, tape.gradient(value, data, value)

    def start_counting(self) -> Callable[[], float]:
        config = self.xp.config.experimental
        try:
            config.reset_memory_stats("CPU:0")
        except ValueError:  # only oneDNN brings a pool, and a count
            return super().start_counting()
        before = config.get_memory_info("CPU:0")["current"]
        return lambda: config.get_memory_info("CPU:0")["peak"] - before


class Graph(Eager):
    def compiled(self, function: Function) -> Function:
        return self.xp.function(function, autograph=False)


class Torch(Front):
    framework, module = "torch", "pyronn_layers.torch"

    def with_gradient(self, function: Function, data: Any) -> tuple[Any, Any]:
        value = function(data.requires_grad_())
        return value, self.xp.autograd.grad(value, data, value.detach())[0]


class Jax(Front):
    framework, module = "jax", "pyronn_layers.jax"

    def ones(self, shape: tuple[int, ...]) -> Any:
        return self.xp.block_until_ready(self.xp.numpy.ones(shape, np.float32))

    def compiled(self, function: Function) -> Function:
        return lambda data: self.xp.block_until_ready(self.xp.jit(function)(data))

    def with_gradient(self, function: Function, data: Any) -> tuple[Any, Any]:
        value, back = self.xp.vjp(function, data)
        return value, back(value)[0]


FRONTS = {"NumPy": Front, "eager": Eager, "graph": Graph, "PyTorch": Torch, "JAX": Jax}
