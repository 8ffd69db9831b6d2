"""This module makes the native operators PyTorch ops, and gives their derivatives.

A traced or exported graph holds the ops. Their derivatives come from an `autograd.Function`, since
`register_autograd` fails under `torch.func.grad` and silently gives zeros in forward mode.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import torch

from .._core.kernels import FIRST_ORDER_ONLY, Operator, Settings
from . import _kernels, _state

SETTINGS = "int[] volume_shape, int[] detector_shape, str beam, str detector, str weighting"
# A CUDA graph would not see the vectors change. Versions without this tag capture no graph that
# has a tensor on the host.
TAGS = (torch.Tag.cudagraph_unsafe,) if hasattr(torch.Tag, "cudagraph_unsafe") else ()
library = torch.library.Library("pyronn_layers", "FRAGMENT")
library.define(f"apply(Tensor data, Tensor vectors, str operator, {SETTINGS}) -> Tensor", tags=TAGS)
library.define(
    "geometry_gradient(Tensor volume, Tensor sinogram, Tensor vectors, str pair, "
    f"{SETTINGS}) -> Tensor",
    tags=TAGS,
)
apply_op = torch.ops.pyronn_layers.apply.default
gradient_op = torch.ops.pyronn_layers.geometry_gradient.default


def _run(data: torch.Tensor, vectors: torch.Tensor, operator: str, *settings: Any) -> torch.Tensor:
    return _kernels.apply(Operator(operator), data, vectors.numpy(force=True), Settings(*settings))


def _run_gradient(
    volume: torch.Tensor, sinogram: torch.Tensor, vectors: torch.Tensor, pair: str, *settings: Any
) -> torch.Tensor:
    return _kernels.geometry_gradient(pair, volume, sinogram, vectors, Settings(*settings))


@torch.library.register_fake(apply_op, lib=library)
def _fake(data: torch.Tensor, vectors: torch.Tensor, operator: str, *settings: Any) -> torch.Tensor:
    return _kernels.empty_output(Operator(operator), data, vectors.shape[1], Settings(*settings))


@torch.library.register_fake(gradient_op, lib=library)
def _fake_gradient(_: Any, __: Any, vectors: torch.Tensor, *options: Any) -> torch.Tensor:
    return vectors.new_empty(vectors.shape)


class Apply(torch.autograd.Function):
    """This computes y = A x. Its arguments are `data, vectors, operator, settings`."""

    @staticmethod
    def forward(*inputs: Any) -> torch.Tensor:
        data, vectors, operator, settings = inputs
        if _state.is_plain(data) and _state.is_plain(
            vectors
        ):  # This is faster than the dispatcher.
            return _kernels.apply(operator, data, vectors.numpy(force=True), settings)
        with _state.below_autograd():
            return apply_op(data, vectors, operator.value, *settings[:5])

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        data, vectors, ctx.operator, ctx.settings = inputs
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(data if ctx.needs_input_grad[1] else None, vectors)
        ctx.save_for_forward(vectors)

    @staticmethod
    def backward(ctx: Any, upstream: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        # y = A x is linear in x, so the gradient is the transpose, whose gradient is A again.
        (data, vectors), operator = ctx.saved_tensors, ctx.operator
        gradients = [None] * len(ctx.needs_input_grad)
        if upstream is not None and ctx.needs_input_grad[0]:
            gradients[0] = Apply.apply(upstream, vectors, operator.transpose, ctx.settings)
        if upstream is not None and ctx.needs_input_grad[1]:
            # A and its transpose share one gradient with respect to the vectors, that of
            # <sinogram, A volume>.
            both = (data, upstream) if operator.makes_sinogram else (upstream, data)
            gradients[1] = GeometryGradient.apply(*both, vectors, operator.pair, ctx.settings)
        return tuple(gradients)

    @staticmethod
    def jvp(ctx: Any, of_data: torch.Tensor, of_vectors: Any, *_: None) -> torch.Tensor:
        if of_vectors is not None:
            raise NotImplementedError(FIRST_ORDER_ONLY)
        return Apply.apply(of_data, ctx.saved_tensors[-1], ctx.operator, ctx.settings)

    @staticmethod
    def vmap(info: Any, axes: tuple[Any, ...], *inputs: Any) -> tuple[torch.Tensor, int]:
        if axes[1] is not None:
            return _as_more_geometries(Apply, info.batch_size, axes[:2], inputs)
        # A geometry serves consecutive items, so the mapped axis goes after the batch axis.
        data = inputs[0].movedim(axes[0], 1)
        return Apply.apply(data.flatten(0, 1), *inputs[1:]).unflatten(0, data.shape[:2]), 1


# `Function.apply` would work this out at each call, which takes longer than a small projection.
Apply.forward.__dict__["__signature__"] = inspect.signature(Apply.forward)


class GeometryGradient(torch.autograd.Function):
    """This computes the gradient of <sinogram, A volume> with respect to the vectors.

    Its arguments are `volume, sinogram, vectors, pair, settings`.
    """

    @staticmethod
    def forward(*inputs: Any) -> torch.Tensor:
        with _state.below_autograd():
            return gradient_op(*inputs[:4], *inputs[4][:5])

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, *_: Any) -> Any:
        raise NotImplementedError(FIRST_ORDER_ONLY)

    jvp = backward

    @staticmethod
    def vmap(info: Any, axes: tuple[Any, ...], *inputs: Any) -> tuple[torch.Tensor, int]:
        return _as_more_geometries(GeometryGradient, info.batch_size, axes[:3], inputs)


def _as_more_geometries(
    function: Any, count: int, axes: tuple[int | None, ...], inputs: tuple[Any, ...]
) -> tuple[torch.Tensor, int]:
    """Merge the `count` entries of the mapped axes into the batch, each with its own vectors."""
    arrays = [
        array.expand(count, *array.shape) if axis is None else array.movedim(axis, 0)
        for array, axis in zip(inputs, axes, strict=False)
    ]
    result = function.apply(*(array.flatten(0, 1) for array in arrays), *inputs[len(axes) :])
    return result.unflatten(0, (count, result.shape[0] // max(count, 1))), 0


def register(op: Any, kernel: Callable[..., Any], differentiable: Callable[..., Any]) -> None:
    """Give an op its kernel, and the function that autograd and `torch.func` call in its place."""
    for key in ("CPU", "CUDA"):
        library.impl(op, kernel, key)
    for key in ("Autograd", "FuncTorchDynamicLayerFrontMode"):
        library.impl(op, differentiable, key)


register(
    apply_op, _run, lambda *given: Apply.apply(*given[:2], Operator(given[2]), Settings(*given[3:]))
)
register(
    gradient_op,
    _run_gradient,
    lambda *given: GeometryGradient.apply(*given[:4], Settings(*given[4:])),
)
