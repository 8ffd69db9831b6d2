"""This module runs a function in 64-bit mode, for users who have not turned that on.

`jax.enable_x64` alone is not enough. `grad`, `vmap`, `scan` and `jit` go through a traced function
again after the context has ended, and would then cut its float64 values short. So the function
becomes one primitive, which takes and gives 32-bit arrays, and each rule of that primitive enters
the mode again. Like `jax.checkpoint`, it keeps only its inputs for the gradient.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.core import Tracer
from jax.extend.core import Primitive, jaxpr_as_fun
from jax.interpreters import ad, batching, mlir

from ._tracing import enable_x64, is_eager, keep_whole, of_constants

R = TypeVar("R")


def in_float64(compute: Callable[[], R]) -> R:
    """Call `compute` in 64-bit mode. It may close over tracers, but must return no 64-bit array."""
    if jax.config.jax_enable_x64 or is_eager():
        with enable_x64(True):
            return compute()
    with enable_x64(True):
        traced, results = jax.make_jaxpr(compute, return_shape=True)()

    # The tracers that it closed over become operands. Its other constants may be float64.
    is_operand = [isinstance(constant, Tracer) for constant in traced.consts]
    # In JAX 0.6, a tracer of a Python number would change its type with the mode.
    operands = [
        jax.lax.convert_element_type(x, x.dtype) for x in _chosen(traced.consts, is_operand)
    ]
    with enable_x64(True):
        body = jax.make_jaxpr(_of_some(of_constants(traced), traced.consts, is_operand))(*operands)
    return jax.tree.unflatten(jax.tree.structure(results), _region.bind(*operands, body=body))


def _chosen(values: Sequence[Any], mask: Sequence[bool]) -> list[Any]:
    return [value for value, is_chosen in zip(values, mask, strict=True) if is_chosen]


def _merged(chosen: Sequence[Any], others: Sequence[Any], mask: Sequence[bool]) -> list[Any]:
    """Return `others`, with `chosen` in the places that the mask marks."""
    remaining = iter(chosen)
    return [next(remaining) if mark else other for other, mark in zip(others, mask, strict=True)]


def _of_some(function: Callable[..., R], arguments: Sequence[Any], mask: Sequence[bool]) -> Any:
    """Return a function of the marked arguments, with the others held at their values."""
    return lambda *chosen: function(*_merged(chosen, arguments, mask))


def _typed(values: Sequence[Any], types: Sequence[Any]) -> list[Any]:
    """Give plain numbers their traced types. In 64-bit mode they would be read as float64."""
    return [
        np.asarray(value, kind.dtype)
        if isinstance(value, (int, float, np.ndarray, np.generic))
        else value
        for value, kind in zip(values, types, strict=True)
    ]


def _evaluate(*operands: Any, body: Any) -> Any:
    with enable_x64(True):
        return jaxpr_as_fun(body)(*_typed(operands, body.in_avals))


def _lower(context: Any, *operands: Any, body: Any) -> Any:
    with enable_x64(True):
        return mlir.lower_fun(jaxpr_as_fun(body))(context, *operands)


def _jvp(operands: Sequence[Any], tangents: Sequence[Any], *, body: Any) -> Any:
    operands, tangents = (_typed(values, body.in_avals) for values in (operands, tangents))
    varies = [not isinstance(tangent, ad.Zero) for tangent in tangents]
    function = _of_some(jaxpr_as_fun(body), operands, varies)
    point, direction = _chosen(operands, varies), _chosen(tangents, varies)
    derivative = in_float64(lambda: jax.jvp(function, point, direction)[1])
    return _region.bind(*operands, body=body), derivative


def _transpose(cotangents: Sequence[Any], *operands: Any, body: Any) -> Any:
    is_linear = [ad.is_undefined_primal(operand) for operand in operands]
    function = _of_some(jaxpr_as_fun(body), _typed(operands, body.in_avals), is_linear)
    types = _chosen(body.in_avals, is_linear)
    cotangents = _typed(list(map(ad.instantiate_zeros, cotangents)), body.out_avals)
    transposed = in_float64(lambda: jax.linear_transpose(function, *types)(cotangents))
    return _merged(transposed, [None] * len(operands), is_linear)


def _batch(operands: Sequence[Any], axes: Sequence[int | None], *, body: Any) -> Any:
    operands = _typed(operands, body.in_avals)
    results = in_float64(lambda: jax.vmap(jaxpr_as_fun(body), tuple(axes))(*operands))
    return results, [0] * len(results)


_region = Primitive("pyronn_in_float64")
_region.multiple_results = True
keep_whole(_region)
_region.def_impl(_evaluate)
_region.def_abstract_eval(lambda *_, body: body.out_avals)
mlir.register_lowering(_region, _lower)
ad.primitive_jvps[_region] = _jvp
ad.primitive_transposes[_region] = _transpose
batching.primitive_batchers[_region] = _batch
