"""This module implements `Backend.checkpoint` and `Backend.with_gradient`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import torch
import torch.utils.checkpoint

from .._core.kernels import SOLVE_FIRST_ORDER_ONLY
from . import _ops, _state
from ._state import trees

R = TypeVar("R")
_NOT_EXPORTED = (
    "an exported program has no gradient through DataConsistency; train the module itself, "
    "eagerly or under torch.compile, and export it afterwards"
)


def is_recorded(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.requires_grad and torch.is_grad_enabled()


def checkpoint(function: Callable[..., R], operands: tuple[Any, ...]) -> R:
    """`torch.func` cannot run a checkpoint, and a compiler chooses by itself what to keep."""
    leaves, layout = trees.tree_flatten(operands)
    if not any(map(is_recorded, leaves)) or _state.is_observed() or _state.in_forward_mode():
        return function(*operands)
    # A checkpoint around this one would not see tensors in a list, and so could not drop them.
    return torch.utils.checkpoint.checkpoint(
        lambda *given: function(*trees.tree_unflatten(given, layout)),
        *leaves,
        use_reentrant=False,
        preserve_rng_state=False,
    )


class PulledBack(torch.autograd.Function):
    """This implements `Backend.with_pull_back`. It keeps at most its operands."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Any:
        function, ctx.pull_back, is_linear, *operands = inputs
        kept = [x.new_zeros(()).expand_as(x) for x in operands] if is_linear else operands
        ctx.save_for_backward(*kept)
        return function(*operands)

    @staticmethod
    def backward(ctx: Any, upstream: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        wanted = ctx.needs_input_grad[3:]
        return None, None, None, *ctx.pull_back(_vjp, upstream, wanted, *ctx.saved_tensors)


def _vjp(function: Callable[..., Any], operands: Any, upstream: torch.Tensor) -> Any:
    is_higher_order = torch.is_grad_enabled()
    with torch.enable_grad():
        sources = [
            x.view_as(x) if is_higher_order and x.requires_grad else x.detach().requires_grad_()
            for x in operands
        ]
        return torch.autograd.grad(
            function(*sources),
            sources,
            upstream,
            create_graph=is_higher_order,
            materialize_grads=True,
        )


def attached(
    value: torch.Tensor, sources: Any, pull_back: Callable[..., Any], constants: Any
) -> torch.Tensor:
    sources, (leaves, layout) = trees.tree_leaves(sources), trees.tree_flatten(constants)
    places = [k for k, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

    def on_tensors(upstream: torch.Tensor, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
        given = dict(zip(places, tensors, strict=True))
        whole = trees.tree_unflatten([given.get(k, leaf) for k, leaf in enumerate(leaves)], layout)
        return trees.tree_leaves(pull_back(upstream, whole))

    return _Attach.apply(on_tensors, len(sources), value, *sources, *(leaves[k] for k in places))[0]


class _Attach(torch.autograd.Function):
    """This takes `pull_back, count, value`, then `count` sources, and then the constants.

    Its second result stands for the sources in the graph of the gradient, and takes no memory.
    """

    generate_vmap_rule = True

    @staticmethod
    def forward(*inputs: Any) -> tuple[torch.Tensor, torch.Tensor]:
        _, count, value, *tensors = inputs
        # An exported program keeps these ops, but not `backward`. It must then refuse a gradient.
        result = (
            _refuse_op(value, tensors[:count], _NOT_EXPORTED)
            if _state.is_traced()
            else value.clone()
        )
        return result, value.new_zeros(())

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, ...]) -> None:
        ctx.pull_back, count, _, *tensors = inputs
        ctx.save_for_backward(output[1], *tensors[count:])

    @staticmethod
    def backward(ctx: Any, upstream: torch.Tensor, _: Any) -> tuple[torch.Tensor | None, ...]:
        of_sources, *constants = ctx.saved_tensors
        gradients = ctx.pull_back(upstream.detach(), constants)
        final = (_Refuse.apply(SOLVE_FIRST_ORDER_ONLY, x, upstream, of_sources) for x in gradients)
        return None, None, None, *final, *[None] * len(constants)

    @staticmethod
    def jvp(ctx: Any, *_: Any) -> Any:
        raise NotImplementedError(SOLVE_FIRST_ORDER_ONLY)


class _Refuse(torch.autograd.Function):
    """This copies the value of `message, value, *sources`. Its derivatives raise the message."""

    @staticmethod
    def forward(*inputs: Any) -> torch.Tensor:
        with _state.below_autograd():
            return _refuse_op(inputs[1], inputs[2:], inputs[0])

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        ctx.message = inputs[0]

    @staticmethod
    def backward(ctx: Any, *_: Any) -> Any:
        raise NotImplementedError(ctx.message)

    jvp = backward

    @staticmethod
    def vmap(info: Any, axes: tuple[Any, ...], *inputs: Any) -> tuple[torch.Tensor, int | None]:
        return _Refuse.apply(*inputs), axes[1]


_ops.library.define("refuse_derivatives(Tensor value, Tensor[] sources, str message) -> Tensor")
_refuse_op = torch.ops.pyronn_layers.refuse_derivatives.default
torch.library.register_fake(_refuse_op, lambda value, *_: value.clone(), lib=_ops.library)
_ops.register(
    _refuse_op,
    lambda value, *_: value.clone(),
    lambda value, sources, message: _Refuse.apply(message, value, *sources),
)
