"""A backend gives the core the arrays, the loops and the four operators of one framework."""

from __future__ import annotations

import abc
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from . import checks, tensors
from .arrays import Array, Arrays, StaticShape, may_hold
from .kernels import Operator, Settings

P = ParamSpec("P")
R = TypeVar("R")
State = TypeVar("State")
Run = Any  # A run selects some views, by a slice or by an array of their indices.
Step = Callable[[Run, list[Array]], list[Array]]
# `vjp(function, operands, upstream)` returns the gradients with respect to the operands.
Vjp = Callable[[Callable[..., Array], Sequence[Array], Array], Sequence[Array]]


class Backend(Arrays, abc.ABC):
    """This base class has defaults for a framework that runs each call at once, on the CPU."""

    front: str  # the module that users import
    converts_tensors = False  # whether data may be another framework's, if NumPy can read it
    skips_unused_work = False  # whether a block's gradient leaves out the work for its value

    @abc.abstractmethod
    def apply(self, operator: Operator, data: Array, vectors: Array, settings: Settings) -> Array:
        """Run an operator on float32 `[batch, z, y, x]` or `[batch, view, v, u]`.

        `vectors` are `[geometries, view, 5, 3]`, as `Scan.op_vectors` gives them: a NumPy array,
        or one of this framework's tensors.
        """

    def for_call(self, arguments: Sequence[Any]) -> Backend:
        """Return the backend for one call of a public function, given the call's arguments."""
        return self

    def call(self, function: Callable[..., R], /, *arguments: Any, **options: Any) -> R:
        """Run a core function with this backend as its first argument. A front may compile it."""
        with np.errstate(all="ignore"):  # data that is not finite gets a warning of its own
            return function(self, *arguments, **options)

    def data(self, name: str, value: Any) -> Array:
        """Convert a volume, sinogram or filter to float32. Raise unless it holds real numbers."""
        front, cause = tensors.front_for(value), None
        if front is not None and self.converts_tensors:
            try:
                value, front = np.asarray(value), None
            except (RuntimeError, TypeError) as error:  # it is traced, on a GPU, or has a gradient
                cause = error
        if front is not None:
            raise TypeError(
                f"{name} must be an array, or a tensor that {self.front} takes, got a "
                f"{type(value).__name__}; use {front}"
            ) from cause
        return self.float32(checks.real_array(name, value))

    def accepts(self, tensor: Any) -> bool:
        """Return whether a geometry may hold this foreign tensor, whose value is then read."""
        return False

    def to_numpy(self, array: Array) -> np.ndarray:
        """Convert an array to NumPy, without a copy where possible."""
        return np.asarray(array)

    def zeros(self, shape: Sequence[Any]) -> Array:
        return self.float32(np.zeros(shape, np.float32))

    def ensure_shape(self, array: Array, shape: StaticShape) -> Array:
        """Give a graph the sizes that it left unknown, and make it check them when it runs."""
        return array

    def is_eager(self) -> bool:
        """Return False while a graph is being traced."""
        return True

    def loop(
        self,
        step: Callable[[State], State],
        state: State,
        count: int,
        goes_on: Callable[[State], Array] | None = None,
    ) -> State:
        """Repeat `state = step(state)`. A graph gets a single loop, whatever the count.

        Once the scalar `goes_on(state)` is false, it may leave out the remaining steps.
        """
        for _ in range(count):
            state = step(state)
            if goes_on is not None and not may_hold(self, goes_on(state)):
                break
        return state

    def checkpoint(self, function: Callable[..., R], *operands: Any) -> R:
        """Return `function(*operands)`. The gradient recomputes it instead of storing arrays.

        Operands and results are arrays or None, in tuples and lists. Every array that has a
        gradient must come as an operand.
        """
        return function(*operands)

    def with_gradient(
        self, value: Array, sources: Any, pull_back: Callable[[Array, Any], Any], constants: Any
    ) -> Array:
        """Return `value` with a custom gradient with respect to the arrays in `sources`.

        `pull_back(upstream, constants)` has the structure of `sources`. Neither the value nor the
        constants have a gradient of their own. Further derivatives raise.
        """
        return value

    def with_pull_back(
        self,
        function: Callable[..., Any],
        pull_back: Callable[..., Any],
        operands: list[Any],
        is_linear: bool,
    ) -> Array:
        """Return `function(*operands)`, whose plain gradient would keep too many arrays.

        The gradient may call `pull_back(vjp, upstream, wanted, *operands)` instead, and may then be
        differentiated again. That returns each wanted operand's gradient, and None for the others.
        If the function is linear, it may be given zeros for the operands.
        """
        return function(*operands)

    def over_blocks(self, step: Step, sums: list[Array], first: int, size: int, count: int) -> Any:
        """Repeat `sums = step(run, sums)` for equal runs of views. A graph gets a single loop."""
        for start in range(first, first + count * size, size):
            sums = step(slice(start, start + size), sums)
        return sums

    def unrolls_loops(self) -> bool:
        """Return whether a graph is being traced that holds every step of `over_blocks`."""
        return False

    def add_views(self, total: Array, views: Run, part: Array, length: int) -> Array:
        """Add `part` to some views of `total` in place. None means `length` views of zeros."""
        if total is None:
            total = np.zeros((len(part), length, *part.shape[2:]), np.float32)
        total[:, views] += part
        return total

    def take_vectors(self, vectors: Array, run: Run) -> Array:
        """Return the kernels' vectors for a run of `over_blocks`."""
        return vectors[:, run]

    def is_on_gpu(self) -> bool:
        return False

    def count_non_finite(self, array: Array) -> int:
        """Count the NaN and infinite entries. Return 0 if that would wait for a device."""
        values = self.to_numpy(array)
        with np.errstate(all="ignore"):
            if np.isfinite(values.sum()):  # quick, and needs no memory
                return 0
        return int(values.size - np.count_nonzero(np.isfinite(values)))

    def free_device_bytes(self) -> int | None:
        """Return the free memory of the accelerator that would do the work, or None on a CPU."""
        return None

    def filter_method(self) -> str:
        """Choose how to filter: `"product"` on a CPU, `"fft"` on a GPU, or `"portable"`."""
        return "product"


def bind(function: Callable[Concatenate[Backend, P], R], backend: Backend) -> Callable[P, R]:
    """Make a front's public function by binding a core function's first argument to a backend."""

    @functools.wraps(function)
    def bound(*arguments: P.args, **options: P.kwargs) -> R:
        chosen = backend.for_call([*arguments, *options.values()])
        return chosen.call(function, *arguments, **options)

    signature = inspect.signature(function)
    shown = signature.replace(parameters=list(signature.parameters.values())[1:])
    del bound.__wrapped__
    bound.__dict__["__signature__"], bound.__module__ = shown, backend.front
    return bound
