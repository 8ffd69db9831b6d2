"""This module makes the native operators JAX primitives, with derivatives and batching rules.

y = A(g) x is linear in the data x, so its transpose is the other operator of its pair. With
respect to the vectors g there is one kernel, the gradient of `<sinogram, A(g) volume>`. Reverse
mode reaches it by transposing the term (dA/dg . dg) x, which itself cannot be evaluated.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive, jaxpr_as_fun
from jax.interpreters import ad, batching, mlir

from .._core.kernels import FIRST_ORDER_ONLY, Operator, Settings
from . import _capturable, _kernels
from ._kernels import FixedVectors, bits_of
from ._tracing import is_eager

_operator = Primitive("pyronn_operator")  # (data), or (data, vectors)
_change = Primitive("pyronn_change_with_geometry")  # (data, vectors, their tangent)
_gradient = Primitive("pyronn_geometry_gradient")  # (volume, sinogram, vectors)

_run_now = jax.jit(_kernels.run_operator, static_argnames=("operator", "settings"))


class _Call(NamedTuple):
    operator: Operator
    settings: Settings
    fixed: FixedVectors | None = None  # if the vectors are no operand

    def transposed(self) -> _Call:
        return self._replace(operator=self.operator.transpose)


def apply(operator: Operator, data: Any, vectors: Any, settings: Settings) -> jax.Array:
    """Implement `Backend.apply`. Traced vectors need 64-bit mode."""
    if is_eager():  # The vectors are operands here, so that new ones need no compilation.
        return _run_now(data, bits_of(vectors), operator=operator, settings=settings)
    if isinstance(vectors, np.ndarray):
        return _bind(_operator, _Call(operator, settings, FixedVectors.of(vectors)), data)
    operands = varying_like(data, vectors), varying_like(vectors, data)
    return _bind(_operator, _Call(operator, settings), *operands)


def varying_like(array: Any, *others: Any) -> Any:
    """Under `shard_map`, mark an array as varying over the same devices as the others.

    JAX then sums its gradient over those devices.
    """
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return array
    return functools.reduce(jnp.add, (jnp.zeros_like(x, array.dtype, ()) for x in others), array)


def _bind(primitive: Primitive, call: _Call, *operands: Any) -> Any:
    """Bind a primitive with its kernel's jaxpr, where JAX looks for calls to partition."""
    types = (jax.ShapeDtypeStruct(operand.shape, operand.dtype) for operand in operands)
    return primitive.bind(*operands, call=call, kernel=_kernel(primitive, call, *types))


@functools.lru_cache(256)
def _kernel(primitive: Primitive, call: _Call, *types: Any) -> Any:
    def operator(data: Any, *vectors: Any) -> Any:
        return _kernels.run_operator(data, *map(bits_of, vectors), **call._asdict())

    def gradient(volume: Any, sinogram: Any, vectors: Any) -> Any:
        pair = call.operator.pair
        return _kernels.geometry_gradient(volume, sinogram, bits_of(vectors), pair, call.settings)

    return jax.make_jaxpr(operator if primitive is _operator else gradient)(*types)


def _evaluate(*operands: Any, call: _Call, kernel: Any) -> Any:
    return jaxpr_as_fun(kernel)(*operands)[0]


def _lower_for_cuda(context: Any, *operands: Any, call: _Call, kernel: Any) -> Any:
    def evaluate(data: Any, *vectors: Any) -> Any:
        if call.fixed and _capturable.serves(context):
            return _capturable.run_operator(data, *call[:2], call.fixed.array())
        return _evaluate(data, *vectors, call=call, kernel=kernel)

    return mlir.lower_fun(evaluate, multiple_results=False)(context, *operands)


def _result_type(data: Any, *vectors: Any, call: _Call, **_: Any) -> Any:
    views = (call.fixed or vectors[0]).shape[1]
    shape = (data.shape[0], *call.operator.output_item(views, call.settings))
    by_batch = jax.sharding.PartitionSpec(data.sharding.spec[0], None, None, None)
    return data.update(shape=shape, weak_type=False, sharding=data.sharding.update(spec=by_batch))


def _first_order_only(*_: Any, **__: Any) -> NoReturn:
    raise NotImplementedError(FIRST_ORDER_ONLY)


def _jvp(operands: Sequence[Any], tangents: Sequence[Any], *, call: _Call, kernel: Any) -> Any:
    """Apply the product rule, d(A x) = A dx + (dA/dg . dg) x."""
    terms = []
    if not isinstance(tangents[0], ad.Zero):
        terms.append(_bind(_operator, call, tangents[0], *operands[1:]))
    if not call.fixed and not isinstance(tangents[1], ad.Zero):
        terms.append(_change.bind(*operands, tangents[1], call=call))
    result = _bind(_operator, call, *operands)
    return result, sum(terms[1:], terms[0]) if terms else jnp.zeros_like(result)


def _transpose(cotangent: Any, data: Any, *vectors: Any, call: _Call, kernel: Any) -> Any:
    by_data = _bind(_operator, call.transposed(), ad.instantiate_zeros(cotangent), *vectors)
    return by_data, *[None] * len(vectors)


def _transpose_change(cotangent: Any, data: Any, vectors: Any, _: Any, *, call: _Call) -> Any:
    """Return the gradient with respect to the vectors, which A and its transpose share."""
    if ad.is_undefined_primal(data):
        _first_order_only()
    pair = data, ad.instantiate_zeros(cotangent)
    volume, sinogram = pair if call.operator.makes_sinogram else pair[::-1]
    return None, None, _bind(_gradient, call, volume, sinogram, vectors)


def _batch(
    bind: Callable[..., Any], operands: Sequence[Any], axes: Sequence[Any], *, call: _Call, **_: Any
) -> Any:
    """Merge the mapped axis into each operand's first axis: the batch, or the geometries."""
    size = next(x.shape[axis] for x, axis in zip(operands, axes, strict=True) if axis is not None)
    first, *others = (
        batching.bdim_at_front(x, axis, size) for x, axis in zip(operands, axes, strict=True)
    )
    result = bind(call, *(jax.lax.collapse(x, 0, 2) for x in (first, *others)))
    return result.reshape(size, result.shape[0] // max(size, 1), *result.shape[1:]), 0


def _batch_operator(operands: Sequence[Any], axes: Sequence[Any], *, call: _Call, **_: Any) -> Any:
    """If only the data are mapped, they join the items of each geometry, which is faster."""
    if not call.fixed and axes[1] is not None:
        return _batch(functools.partial(_bind, _operator), operands, axes, call=call)
    axis = 0 if (call.fixed or operands[1]).shape[0] == 1 else 1
    data = jnp.moveaxis(operands[0], axes[0], axis)
    result = _bind(_operator, call, jax.lax.collapse(data, 0, 2), *operands[1:])
    return result.reshape(*data.shape[:2], *result.shape[1:]), axis


for _primitive in (_operator, _gradient):
    _primitive.def_impl(jax.jit(_evaluate, static_argnames=("call", "kernel")))
    mlir.register_lowering(_primitive, mlir.lower_fun(_evaluate, multiple_results=False))

mlir.register_lowering(_operator, _lower_for_cuda, platform="cuda")
_operator.def_abstract_eval(_result_type)
ad.primitive_jvps[_operator] = _jvp
ad.primitive_transposes[_operator] = _transpose
batching.primitive_batchers[_operator] = _batch_operator

_change.def_abstract_eval(_result_type)
_change.def_impl(_first_order_only)
mlir.register_lowering(_change, _first_order_only)
ad.primitive_jvps[_change] = _first_order_only
ad.primitive_transposes[_change] = _transpose_change
batching.primitive_batchers[_change] = functools.partial(
    _batch, lambda call, *operands: _change.bind(*operands, call=call)
)

_gradient.def_abstract_eval(lambda volume, sinogram, vectors, **_: vectors)
ad.primitive_jvps[_gradient] = _first_order_only
batching.primitive_batchers[_gradient] = functools.partial(
    _batch, functools.partial(_bind, _gradient)
)
