"""What keeps the memory of work in blocks, and of its gradient, near that of the data."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from .._core import heap
from .._core.backend import Map
from . import _state


class Rfft(torch.autograd.Function):
    """Along a last axis of even size. `torch.fft.rfft` keeps its input, though it is linear."""

    generate_vmap_rule = True

    @staticmethod
    def forward(array: torch.Tensor) -> torch.Tensor:
        return torch.fft.rfft(array)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, upstream: torch.Tensor) -> torch.Tensor:
        # The transpose is the inverse, but that counts each inner frequency twice.
        inner = torch.full(
            (upstream.shape[-1] - 2,), 0.5, dtype=torch.float32, device=upstream.device
        )
        shares = torch.nn.functional.pad(inner, (1, 1), value=1.0)
        return torch.fft.irfft(upstream * shares, norm="forward")

    @staticmethod
    def jvp(ctx: Any, tangent: torch.Tensor) -> torch.Tensor:
        return Rfft.apply(tangent)


class Linear(torch.autograd.Function):
    """As `Backend.linear`. For want of a transpose it takes the gradient at a broadcast zero."""

    @staticmethod
    def forward(ctx: Any, function: Map, transpose: Map | None, array: torch.Tensor) -> Any:
        zeros = array.new_zeros(()).expand_as(array)
        ctx.transpose = transpose or functools.partial(_gradient_at, zeros, function)
        return function(array)

    @staticmethod
    def backward(ctx: Any, upstream: torch.Tensor) -> tuple[None, None, torch.Tensor]:
        return None, None, ctx.transpose(upstream)


def _gradient_at(array: torch.Tensor, function: Map, upstream: torch.Tensor) -> torch.Tensor:
    with torch.enable_grad():
        value = function(array := array.detach().requires_grad_())
    return torch.autograd.grad(value, array, upstream, create_graph=torch.is_grad_enabled())[0]


def release_after(block: torch.Tensor) -> None:
    """Without this, glibc would hold on to the arrays of every block, forwards and backwards."""
    if block.is_cpu and _state.is_plain(block):
        heap.return_freed_memory()
        if block.requires_grad:
            block.register_hook(lambda _: heap.return_freed_memory())


def runs_of_views(sinogram: torch.Tensor, parts: Sequence[slice]) -> Iterator[torch.Tensor]:
    """Their gradients go into one array as they come. `split` would hold them all, and a copy."""
    for part in parts:
        sinogram, run = _Cut.apply(sinogram, part)
        yield run


class _Cut(torch.autograd.Function):
    """Gives a sinogram again, for the next cut alone, and some of its views."""

    @staticmethod
    def forward(ctx: Any, sinogram: torch.Tensor, part: slice) -> tuple[torch.Tensor, torch.Tensor]:
        ctx.shape, ctx.part = sinogram.shape, part
        ctx.set_materialize_grads(False)
        return sinogram, sinogram[:, part]

    @staticmethod
    def backward(ctx: Any, whole: Any, run: Any) -> tuple[torch.Tensor | None, None]:
        if run is not None:
            whole = run.new_zeros(ctx.shape) if whole is None else whole
            whole[:, ctx.part] += run
        return whole, None
