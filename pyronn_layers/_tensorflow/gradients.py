"""This module implements the backend's custom gradients and checkpointing in TensorFlow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from .._core.kernels import SOLVE_FIRST_ORDER_ONLY


def _tensors_in(structure: Any) -> list[tf.Tensor]:
    return [leaf for leaf in tf.nest.flatten(structure) if tf.is_tensor(leaf)]


def _refilled(structure: Any, tensors: Sequence[tf.Tensor]) -> Any:
    """Return a nested structure with its tensors replaced by `tensors`."""
    others = iter(tensors)
    return tf.nest.map_structure(lambda x: next(others) if tf.is_tensor(x) else x, structure)


def _untaped(tensors: Sequence[tf.Tensor]) -> Sequence[tf.Tensor]:
    """Hide tensors from an eager tape, which would store every step of a custom gradient's value.

    A graph keeps them visible, so that a SavedModel that loses custom gradients still has plain
    ones.
    """
    return list(map(tf.stop_gradient, tensors)) if tf.executing_eagerly() else tensors


def _watching(tensors: Sequence[tf.Tensor]) -> tuple[tf.GradientTape, list[tf.Tensor]]:
    """Return a new tape and the tensors that it watches. They are copies, since one may repeat."""
    sources = [tf.identity(tensor) for tensor in tensors]
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch([x for x in sources if x.dtype.is_floating or x.dtype.is_complex])
    return tape, sources


def _is_in_forward_mode(structure: Any) -> bool:
    """Detect forward mode, which calls a custom gradient at once and lets no tape record in it."""
    calls = []

    @tf.custom_gradient
    def probe(*tensors: tf.Tensor) -> Any:
        def gradient(_: tf.Tensor) -> list[None]:
            calls.append(True)
            return [None] * len(tensors)

        return tf.zeros([1]), gradient

    if tensors := _tensors_in(structure):
        probe(*tensors)
    return bool(calls)


def checkpoint(function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """Recompute a function for its gradient, like `tf.recompute_grad` but with a forward mode."""
    if _is_in_forward_mode(operands):
        return function(*operands)
    structure: list[Any] = []

    def on(tensors: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        result = function(*_refilled(operands, tensors))
        structure[:] = [tf.nest.map_structure(lambda _: None, result)]
        return tf.nest.flatten(result)

    @tf.custom_gradient
    def run(*tensors: tf.Tensor) -> Any:
        def gradient(*upstream: tf.Tensor) -> list[tf.Tensor]:
            tape, sources = _watching(tensors)
            with tape:
                results = on(sources)
            return tape.gradient(results, sources, list(upstream), unconnected_gradients="zero")

        return on(_untaped(tensors)), gradient

    results = tf.nest.flatten(run(*_tensors_in(operands)))
    return tf.nest.pack_sequence_as(structure[0], results)


def with_pull_back(
    function: Callable[..., tf.Tensor], pull_back: Callable[..., Any], operands: Sequence[Any]
) -> tf.Tensor:
    """Implement `Backend.with_pull_back`."""
    if _is_in_forward_mode(operands):
        return function(*operands)

    def attach(value: tf.Tensor, chosen: slice) -> tf.Tensor:
        places = range(len(operands))

        @tf.custom_gradient
        def run(value: tf.Tensor, *_: tf.Tensor) -> Any:
            def gradient(upstream: tf.Tensor) -> list[tf.Tensor]:
                upstream, wanted = (
                    tf.convert_to_tensor(upstream),
                    [k in places[chosen] for k in places],
                )
                return [upstream, *pull_back(_vjp, upstream, wanted, *operands)[chosen]]

            return tf.identity(value), gradient

        return run(value, *operands[chosen]) if places[chosen] else value

    # The data's gradient is attached separately, so that a tape can skip it if it is not needed.
    value = tf.stop_gradient(function(*map(tf.stop_gradient, operands)))
    return attach(attach(value, slice(0, 1)), slice(1, None))


def _vjp(function: Callable[..., tf.Tensor], operands: Sequence[Any], upstream: tf.Tensor) -> Any:
    tape, sources = _watching(operands)
    with tape:
        value = function(*sources)
    found = tape.gradient(value, sources, upstream, unconnected_gradients="zero")
    return list(map(tf.convert_to_tensor, found))


def attached(value: tf.Tensor, sources: Any, pull_back: Callable[[tf.Tensor], Any]) -> tf.Tensor:
    """Implement `Backend.with_gradient`."""

    @tf.custom_gradient
    def run(value: tf.Tensor, *tensors: tf.Tensor) -> Any:
        def gradient(upstream: tf.Tensor) -> Any:
            def solve(upstream: tf.Tensor, *_: tf.Tensor) -> list[tf.Tensor]:
                return _tensors_in(pull_back(tf.ensure_shape(upstream, value.shape)))

            return None, *last_derivative(solve, SOLVE_FIRST_ORDER_ONLY, upstream, *tensors)

        return tf.identity(value), gradient

    return run(value, *_tensors_in(sources))


def last_derivative(compute: Callable[..., Any], refusal: str, *sources: tf.Tensor) -> Any:
    """Return `compute(*sources)`, whose gradient raises NotImplementedError."""

    def refuse(*upstream: tf.Tensor) -> None:
        raise NotImplementedError(refusal)

    @tf.custom_gradient
    def run(*sources: tf.Tensor) -> Any:
        return compute(*map(tf.stop_gradient, sources)), refuse

    return run(*sources)
