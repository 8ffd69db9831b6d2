"""This module has a Fourier transform whose gradient keeps no array."""

from __future__ import annotations

from typing import Any

import torch


class Rfft(torch.autograd.Function):
    """This transforms a last axis of even size. `torch.fft.rfft` would keep its input."""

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
