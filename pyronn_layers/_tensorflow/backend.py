"""TensorFlow has two backends: one with the native ops, and one with standard ops alone."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from .._core import tensors
from .._core.arrays import StaticShape
from .._core.backend import Backend, Run, Step
from .._core.kernels import Operator, Settings
from . import gradients, ops, portable
from .arrays import TensorFlowArrays
from .library import is_under_xla

R = TypeVar("R")
State = TypeVar("State")


class TensorFlowBackend(TensorFlowArrays, Backend):
    front = "pyronn_layers"
    converts_tensors = True

    def for_call(self, arguments: Sequence[Any]) -> Backend:
        return current()

    def apply(self, operator: Operator, data: tf.Tensor, vectors: Any, settings: Settings) -> Any:
        return ops.apply(operator, data, vectors, settings)

    def data(self, name: str, value: Any) -> tf.Tensor:
        if not any(map(self.owns, tensors.leaves(value))):
            return super().data(name, value)
        if isinstance(value, (tf.RaggedTensor, tf.SparseTensor)):
            raise TypeError(f"{name} must be a dense tensor, got a {type(value).__name__}")
        tensor = tf.convert_to_tensor(value)
        if tensor.dtype == tf.float32:
            return tensor
        if not (tensor.dtype.is_floating or tensor.dtype.is_integer or tensor.dtype.is_bool):
            raise TypeError(f"{name} must hold real numbers, got {tensor.dtype.name}")
        return tf.cast(tensor, tf.float32)

    def zeros(self, shape: Sequence[Any]) -> tf.Tensor:
        return tf.zeros(shape)

    def ensure_shape(self, array: tf.Tensor, shape: StaticShape) -> tf.Tensor:
        return tf.ensure_shape(array, shape)

    def is_eager(self) -> bool:
        return bool(tf.executing_eagerly())

    def loop(
        self,
        step: Callable[[State], State],
        state: State,
        count: int,
        goes_on: Callable[[State], tf.Tensor] | None = None,
    ) -> State:
        if tf.executing_eagerly():
            return super().loop(step, state, count, goes_on)
        if count == 0:
            return state

        def body(*leaves: tf.Tensor) -> list[tf.Tensor]:
            return _shaped(tf.nest.flatten(step(tf.nest.pack_sequence_as(state, leaves))), leaves)

        def condition(*leaves: tf.Tensor) -> Any:
            return True if goes_on is None else goes_on(tf.nest.pack_sequence_as(state, leaves))

        options = {"maximum_iterations": count, "parallel_iterations": 1}
        leaves = tf.while_loop(condition, body, tf.nest.flatten(state), **options)
        return tf.nest.pack_sequence_as(state, tf.nest.flatten(leaves))

    def checkpoint(self, function: Callable[..., R], *operands: Any) -> R:
        return gradients.checkpoint(function, operands)

    def with_gradient(
        self, value: tf.Tensor, sources: Any, pull_back: Callable[..., Any], constants: Any
    ) -> tf.Tensor:
        return gradients.attached(value, sources, lambda upstream: pull_back(upstream, constants))

    def with_pull_back(
        self,
        function: Callable[..., Any],
        pull_back: Callable[..., Any],
        operands: list[Any],
        is_linear: bool,
    ) -> tf.Tensor:
        return gradients.with_pull_back(function, pull_back, operands)

    def over_blocks(self, step: Step, sums: list[Any], first: int, size: int, count: int) -> Any:
        if tf.executing_eagerly() or self.unrolls_loops():
            return super().over_blocks(step, sums, first, size, count)

        def body(run: tf.Tensor, before: list[tf.Tensor]) -> tuple[tf.Tensor, list[tf.Tensor]]:
            return run + size, _shaped(step(run, before), before)

        # Only XLA needs `maximum_iterations`. A GPU would test it, so each block would wait.
        return tf.while_loop(
            lambda run, _: run[0] < first + count * size,
            body,
            (tf.range(first, first + size), sums),
            parallel_iterations=1,
            maximum_iterations=count if is_under_xla() else None,
        )[1]

    def add_views(self, total: Any, views: Run, part: tf.Tensor, length: int) -> tf.Tensor:
        """Add to some views without a copy: by a scatter under XLA, and else by an in-place op."""
        items, _, *view = self.sizes(part)
        views = self.indices(np.arange(length)[views] if isinstance(views, slice) else views)
        rows = tf.reshape(tf.range(items)[:, None] * length + views, [-1])
        part, shape = tf.reshape(part, [-1, *view]), [items * length, *view]
        if self.unrolls_loops() or is_under_xla():
            total = tf.zeros(shape) if total is None else tf.reshape(total, shape)
            total = tf.tensor_scatter_nd_add(total, rows[:, None], part)
        else:
            if total is None:  # Unlike constant zeros, these belong to one call alone.
                with tf.control_dependencies([part]):
                    total = tf.raw_ops.Empty(shape=shape, dtype=tf.float32, init=True)
            total = tf.raw_ops.InplaceAdd(x=tf.reshape(total, shape), i=rows, v=part)
        return tf.reshape(total, [items, length, *view])

    def unless_zero(self, weight: tf.Tensor, like: tf.Tensor, compute: Callable[..., Any]) -> Any:
        if tf.executing_eagerly() or self.unrolls_loops():
            return compute()
        zeros = tf.zeros_like(weight) + tf.zeros_like(like)
        return tf.cond(tf.reduce_any(weight > 0), lambda: compute() + zeros, lambda: zeros)

    def take_vectors(self, vectors: Any, run: Run) -> Any:
        if isinstance(run, slice):
            return vectors[:, run]
        with tf.device("/CPU:0"):  # The kernels read them on the host.
            return tf.gather(vectors, run, axis=1)

    def is_on_gpu(self) -> bool:
        return bool(tf.config.get_visible_devices("GPU"))

    def count_non_finite(self, array: tf.Tensor) -> int:
        if np.isfinite(tf.reduce_sum(tf.stop_gradient(array)).numpy()):
            return 0
        return int(tf.math.count_nonzero(~tf.math.is_finite(array)))

    def free_device_bytes(self) -> int | None:
        device = tf.identity(0.0).device
        if tf.DeviceSpec.from_string(device).device_type != "GPU":
            return None
        return _memory_limits()[device] - int(
            tf.config.experimental.get_memory_info(device)["current"]
        )

    def filter_method(self) -> str:
        return "fft" if self.is_on_gpu() else "product"


def _shaped(after: list[tf.Tensor], before: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """Tell a loop that its state keeps its shapes. `tf.ensure_shape` has no forward mode."""
    for new, old in zip(after, before, strict=True):
        new.set_shape(old.shape)
    return after


def _gradient_of_addition(op: tf.Operation, upstream: tf.Tensor) -> Any:
    """TensorFlow has none for this op, and a custom gradient would fail inside nested loops."""
    return upstream, None, tf.gather(upstream, op.inputs[1])


with contextlib.suppress(KeyError):  # Another package, or a later TensorFlow, may have one.
    tf.RegisterGradient("InplaceAdd")(_gradient_of_addition)


@functools.cache
def _memory_limits() -> dict[str, int]:
    """Return the limit of each device's allocator, which only a session reports."""
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        return {device.name: device.memory_limit_bytes for device in session.list_devices()}


class PortableBackend(TensorFlowBackend):
    """This backend builds only ops that LiteRT and ONNX have too."""

    def apply(self, operator: Operator, data: tf.Tensor, vectors: Any, settings: Settings) -> Any:
        return portable.apply(operator, data, vectors, settings)

    with_pull_back = Backend.with_pull_back  # An exported graph has no use for it.

    def unrolls_loops(self) -> bool:
        return True

    def pick(self, array: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
        """Implement `Arrays.pick` as one gather without batch axes."""
        rank, sizes = indices.shape.rank, self.sizes(array)
        leading, count, further = sizes[: rank - 1], sizes[rank - 1], sizes[rank:]
        lines = 1
        for size in leading:
            lines *= size
        starts = tf.reshape(tf.range(lines) * count, [*leading, 1])
        return tf.gather(tf.reshape(array, [lines * count, *further]), starts + indices)

    def filter_method(self) -> str:
        return "portable"


NATIVE, PORTABLE = TensorFlowBackend(), PortableBackend()
tensors.register(NATIVE)


def current() -> TensorFlowBackend:
    """Return the portable backend inside `portable()`, and the native one elsewhere."""
    return PORTABLE if portable.is_active() else NATIVE
