"""This module implements `Backend.with_gradient`, which attaches the core's own gradient."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import jax

from .._core.kernels import SOLVE_FIRST_ORDER_ONLY


def attached(value: Any, sources: Any, pull_back: Callable[..., Any], constants: Any) -> Any:
    @jax.custom_vjp
    def attach(value: Any, sources: Any, constants: Any) -> Any:
        return value

    def backward(kept: Any, upstream: Any) -> Any:
        sources, constants = kept
        return None, _final(pull_back(upstream, constants), sources), None

    attach.defvjp(lambda value, *kept: (value, kept), backward)
    return attach(value, sources, constants)


@jax.custom_jvp
def _final(gradients: Any, sources: Any) -> Any:
    """Return the gradients, and refuse their derivatives, which JAX would get wrong."""
    return gradients


@_final.defjvp
def _refuse(*_: Any) -> NoReturn:
    raise NotImplementedError(SOLVE_FIRST_ORDER_ONLY)
