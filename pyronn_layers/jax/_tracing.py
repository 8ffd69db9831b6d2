"""This module has every name of JAX that is undocumented, or differs between its versions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.experimental
import jax.extend.core


def _find(name: str, today: Any, earlier: Any) -> Any:
    return getattr(today if hasattr(today, name) else earlier, name)


enable_x64 = _find("enable_x64", jax, jax.experimental)
_trace_state = _find("get_opaque_trace_state", jax.extend.core, jax.core)

with jax.core.eval_context():
    _EAGER = _trace_state("flax")


def is_eager() -> bool:
    """Return False under `jit`, `grad`, `vmap` and every other transformation."""
    return bool(_trace_state("flax") == _EAGER)


def of_constants(traced: Any) -> Callable[..., Any]:
    """Return a jaxpr without inputs as a function of the constants that it closed over."""
    jaxpr = getattr(traced, "jaxpr", traced)  # JAX 0.12 merges closed and open jaxprs.

    def evaluate(*constants: Any) -> Any:
        typed = [
            x.astype(variable.aval.dtype) if isinstance(x, jax.core.Tracer) else x
            for x, variable in zip(constants, jaxpr.constvars, strict=True)
        ]
        return jax.core.eval_jaxpr(jaxpr, typed)

    return evaluate


def keep_whole(primitive: Any) -> None:
    """Leave the jaxpr in a primitive's parameters to that primitive's own lowering rule.

    JAX 0.12 would otherwise expand high-level operations in it, such as `searchsorted`, earlier.
    """
    primitive.is_high = lambda *types, **parameters: False
