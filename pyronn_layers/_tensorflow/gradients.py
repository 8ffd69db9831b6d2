"""Gradients that are not those of the ops that computed a value."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from .._core.kernels import SOLVE_FIRST_ORDER_ONLY


def _tensors_in(structure: Any) -> list[tf.Tensor]:
    return [leaf for leaf in tf.nest.flatten(structure) if tf.is_tensor(leaf)]


def _refilled(structure: Any, tensors: Sequence[tf.Tensor]) -> Any:
    """The structure with other tensors in place of its own."""
    others = iter(tensors)
    return tf.nest.map_structure(lambda x: next(others) if tf.is_tensor(x) else x, structure)


def _untaped(tensors: Sequence[tf.Tensor]) -> Sequence[tf.Tensor]:
    """For the value of a custom gradient, of which an eager tape would hold on to every step.

    A graph does without, so that a SavedModel, which may lose custom gradients, keeps plain ones.
    """
    return list(map(tf.stop_gradient, tensors)) if tf.executing_eagerly() else tensors


def _watching(tensors: Sequence[tf.Tensor]) -> tuple[tf.GradientTape, list[tf.Tensor]]:
    """A new tape, and the copies that it watches: a tensor may stand twice."""
    sources = [tf.identity(tensor) for tensor in tensors]
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch([x for x in sources if x.dtype.is_floating or x.dtype.is_complex])
    return tape, sources


class _Interest(NamedTuple):
    forward_mode: bool
    reverse_mode: bool  # only an eager call can rule it out; a graph drops what is of no use


def _interest_in(structure: Any) -> _Interest:
    """Who follows these tensors, as a custom gradient of them finds out.

    Forward mode calls that at once, and no tape records within the call. A tape keeps it for later.
    """
    calls, kept = [], weakref.WeakSet[Any]()
    if not (tensors := _tensors_in(structure)):
        return _Interest(False, False)

    @tf.custom_gradient
    def probe(*tensors: tf.Tensor) -> Any:
        def gradient(_: tf.Tensor) -> list[None]:
            calls.append(True)
            return [None] * len(tensors)

        kept.add(gradient)
        return tf.zeros([1]), gradient

    result = probe(*tensors)  # a tape forgets it along with its result
    is_kept = bool(kept)
    del result
    return _Interest(bool(calls), is_kept or not tf.executing_eagerly())


def checkpoint(function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """As `tf.recompute_grad`, which has no forward mode."""
    if _interest_in(operands).forward_mode:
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
    """As `Backend.with_pull_back`."""
    interests = list(map(_interest_in, operands))
    if any(interest.forward_mode for interest in interests):
        return function(*operands)
    wanted = [interest.reverse_mode for interest in interests]

    @tf.custom_gradient
    def run(*tensors: tf.Tensor) -> Any:
        def gradient(upstream: tf.Tensor) -> list[tf.Tensor | None]:
            upstream = tf.convert_to_tensor(upstream)
            found = pull_back(_vjp, upstream, wanted, *_refilled(operands, tensors))
            return list(_for_tensors(operands, found))

        return function(*_refilled(operands, _untaped(tensors))), gradient

    return run(*_tensors_in(operands))


def _for_tensors(structure: Any, gradients: Any) -> Iterator[tf.Tensor | None]:
    """A gradient for each tensor in nested tuples, where None may stand for a whole tuple."""
    if isinstance(structure, tuple):
        for part, gradient in zip(structure, gradients or [None] * len(structure), strict=True):
            yield from _for_tensors(part, gradient)
    elif tf.is_tensor(structure):
        yield gradients


def _vjp(function: Callable[..., tf.Tensor], *operands: Any) -> tuple[tf.Tensor, Any]:
    tape, sources = _watching(_tensors_in(operands))
    with tape:
        value = function(*_refilled(operands, sources))

    def back(upstream: tf.Tensor) -> Any:
        found = iter(tape.gradient(value, sources, upstream))
        dense = (x if x is None else tf.convert_to_tensor(x) for x in found)
        return tf.nest.map_structure(lambda x: next(dense) if tf.is_tensor(x) else None, operands)

    return value, back


def attached(value: tf.Tensor, sources: Any, pull_back: Callable[[tf.Tensor], Any]) -> tf.Tensor:
    """As `Backend.with_gradient`."""

    @tf.custom_gradient
    def run(value: tf.Tensor, *tensors: tf.Tensor) -> Any:
        def gradient(upstream: tf.Tensor) -> Any:
            def solve(upstream: tf.Tensor, *_: tf.Tensor) -> list[tf.Tensor]:
                return _tensors_in(pull_back(tf.ensure_shape(upstream, value.shape)))

            return None, *last_derivative(solve, SOLVE_FIRST_ORDER_ONLY, upstream, *tensors)

        return tf.identity(value), gradient

    return run(value, *_tensors_in(sources))


def last_derivative(compute: Callable[..., Any], refusal: str, *sources: tf.Tensor) -> Any:
    """`compute(*sources)`, which raises NotImplementedError when it is differentiated."""

    def refuse(*upstream: tf.Tensor) -> None:
        raise NotImplementedError(refusal)

    @tf.custom_gradient
    def run(*sources: tf.Tensor) -> Any:
        return compute(*map(tf.stop_gradient, sources)), refuse

    return run(*sources)
