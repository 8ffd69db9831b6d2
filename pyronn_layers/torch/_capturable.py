"""This module has the operator for a fixed geometry inside `torch.compile` on a GPU.

The usual op takes its vectors as a tensor on the host. A CUDA graph would not see them change, so
Inductor is told to keep that op out of its graphs. This op names its vectors by their digest, and
can be captured. Its vectors live in this process, so an exported program never holds it.
"""

from __future__ import annotations

import hashlib
from typing import Any

import numpy as np
import torch

from .._core.kernels import Operator, Settings
from . import _kernels, _ops, _state

_ops.library.define(
    f"apply_fixed(Tensor data, str digest, str operator, {_ops.SETTINGS}) -> Tensor"
)
apply_op = torch.ops.pyronn_layers.apply_fixed.default
_vectors: dict[str, np.ndarray] = {}  # It gains an entry for each geometry that is compiled.


def serves(data: torch.Tensor) -> bool:
    """Return whether a call on this tensor is being compiled for a GPU, in reverse mode at most."""
    is_plain_graph = not (_state.is_transformed() or _state.in_forward_mode())
    return data.is_cuda and _state.is_compiled() and is_plain_graph


def apply(
    operator: Operator, data: torch.Tensor, vectors: np.ndarray, settings: Settings
) -> torch.Tensor:
    vectors = np.array(vectors, np.float64, order="C")
    digest = f"{vectors.shape} {hashlib.sha256(vectors.tobytes()).hexdigest()}"
    _vectors[digest] = vectors
    return apply_op(data, digest, operator.value, *settings[:5])


def _run(data: torch.Tensor, digest: str, operator: str, *settings: Any) -> torch.Tensor:
    return _kernels.apply(Operator(operator), data, _vectors[digest], Settings(*settings))


@torch.library.register_fake(apply_op, lib=_ops.library)
def _fake(data: torch.Tensor, digest: str, operator: str, *settings: Any) -> torch.Tensor:
    views = _vectors[digest].shape[1]
    return _kernels.empty_output(Operator(operator), data, views, Settings(*settings))


def _setup_context(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
    ctx.options = inputs[1:]


def _backward(ctx: Any, upstream: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
    digest, operator, *settings = ctx.options
    gradient = apply_op(upstream, digest, Operator(operator).transpose.value, *settings)
    return gradient, *[None] * len(ctx.options)


_ops.library.impl(apply_op, _run, "CompositeExplicitAutograd")
torch.library.register_autograd(apply_op, _backward, setup_context=_setup_context, lib=_ops.library)
