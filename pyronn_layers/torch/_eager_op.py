"""An eager function runs here as one op of a compiled graph, so that its geometry may change.

Tracing turns what NumPy derives from a geometry into constants of the graph. This op instead takes
the geometries' keys as inputs, and calls the function anew each time that the graph runs.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch

from . import _ops, _state

_ops.library.define(
    "run_eagerly(str name, SymInt[] keys, Tensor[] inputs, bool[] wanted) -> (Tensor, Tensor)",
    tags=_ops.TAGS,
)
_ops.library.define(
    "run_eagerly_backward(Tensor token, Tensor upstream, Tensor[] inputs) -> Tensor[]",
    tags=_ops.TAGS,
)
_forward_op = torch.ops.pyronn_layers.run_eagerly.default
_backward_op = torch.ops.pyronn_layers.run_eagerly_backward.default
_functions: dict[str, Callable[..., torch.Tensor]] = {}
# The op's second result is a token. While that lives, its address finds the call's autograd graph.
_graphs: dict[int, tuple[torch.Tensor, list[torch.Tensor]]] = {}


def call(
    name: str, function: Callable[..., Any], keys: Sequence[Any], inputs: Sequence[torch.Tensor]
) -> torch.Tensor:
    """Record `function(keys, inputs)`. Functions with the same name must do the same."""
    _functions[name] = function
    wanted = [x.requires_grad and torch.is_grad_enabled() for x in inputs]
    return _Call.apply(name, list(keys), wanted, *inputs)


class _Call(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, name: str, keys: Any, wanted: list[bool], *inputs: Any) -> torch.Tensor:
        result, token = _forward_op(name, keys, inputs, wanted)
        ctx.save_for_backward(token, *(x for x, its in zip(inputs, wanted, strict=True) if its))
        ctx.wanted = wanted
        return result

    @staticmethod
    def backward(ctx: Any, upstream: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        token, *inputs = ctx.saved_tensors
        gradients = iter(_backward_op(token, upstream, inputs))
        return None, None, None, *(next(gradients) if its else None for its in ctx.wanted)


def _forward(name: str, keys: list[int], inputs: Any, wanted: list[bool]) -> tuple[Any, Any]:
    token = torch.empty(1, device="cpu")
    # The compiler reuses the memory of inputs and results, so autograd must keep copies.
    with _state.with_autograd(), torch.set_grad_enabled(any(wanted)):
        if any(wanted):
            inputs = [_copy(x).requires_grad_(its) for x, its in zip(inputs, wanted, strict=True)]
        result = _functions[name](keys, inputs)
    _graphs[token.data_ptr()] = result, [x for x, its in zip(inputs, wanted, strict=True) if its]
    weakref.finalize(token.untyped_storage(), _graphs.pop, token.data_ptr())
    return _copy(result), token


def _backward(token: torch.Tensor, upstream: torch.Tensor, _: Any) -> list[torch.Tensor]:
    result, inputs = _graphs[token.data_ptr()]
    if not result.requires_grad:
        return [torch.zeros_like(x) for x in inputs]
    with _state.with_autograd():
        gradients = torch.autograd.grad(result, inputs, upstream, True, materialize_grads=True)
    return list(map(_copy, gradients))


def _copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().clone(memory_format=torch.contiguous_format)


@torch.library.register_fake(_forward_op, lib=_ops.library)
def _fake_forward(name: str, keys: Any, inputs: Any, _: Any) -> tuple[Any, Any]:
    result = _functions[name](list(map(_state.example_of, keys)), inputs)
    return result.new_empty(result.shape), torch.empty(1, device="cpu")


@torch.library.register_fake(_backward_op, lib=_ops.library)
def _fake_backward(_: Any, __: Any, inputs: Any) -> list[torch.Tensor]:
    return [x.new_empty(x.shape) for x in inputs]


_ops.library.impl(_forward_op, _forward, "CompositeExplicitAutograd")
_ops.library.impl(_backward_op, _backward, "CompositeExplicitAutograd")
