"""This module has the checks of values that a traced graph makes when it runs.

A compiler drops an op whose result is unused, and `torch._assert_async` ends a CUDA context. So a
check is an op that raises or gives zero, and the zeros are added to the result of the call.
"""

from __future__ import annotations

import contextvars
from collections.abc import Callable
from typing import Any

import torch

_zeros: contextvars.ContextVar[list[torch.Tensor]] = contextvars.ContextVar("zeros")


@torch.library.custom_op("pyronn_layers::check", mutates_args=())
def _check(condition: torch.Tensor, message: str) -> torch.Tensor:
    if not condition.all():
        raise ValueError(message)
    return torch.zeros((), dtype=torch.float32, device="cpu")


_check.register_fake(lambda *_: torch.empty((), dtype=torch.float32, device="cpu"))
_check.register_vmap(lambda _, axes, condition, message: (_check(condition, message), None))


def defer(condition: torch.Tensor, message: str) -> None:
    """Check a condition whose value is hidden by a graph or by a function of `torch.func`."""
    _zeros.get([]).append(_check(condition, message))


def with_checks(function: Callable[[], Any]) -> Any:
    """Call a function, and make its result depend on the checks that it has deferred."""
    zeros: list[torch.Tensor] = []
    token = _zeros.set(zeros)
    try:
        result = function()
    finally:
        _zeros.reset(token)
    return result + sum(zeros) if zeros else result
