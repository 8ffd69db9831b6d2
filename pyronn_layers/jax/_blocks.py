"""Primitives that keep XLA to one block of views at a time, in a gradient too."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from . import _kernels
from ._tracing import is_eager

_after = Primitive("pyronn_after")  # (array, earlier)
_cut = Primitive("pyronn_cut")  # gives a sinogram again, for the next cut alone, and some views
_cut.multiple_results = True


def after(array: Any, earlier: Any) -> Any:
    """As `Backend.after`."""
    return _after.bind(array, earlier)


def runs_of_views(sinogram: Any, parts: Sequence[slice]) -> Iterator[jax.Array]:
    """Their gradients go into one array as they come. Those of slices would wait for the last."""
    for part in parts:
        sinogram, run = _cut.bind(sinogram, start=part.start, stop=part.stop, axis=1)
        yield run


def gathered(gather: Callable[[Any, Any], jax.Array], array: Any, indices: Any) -> jax.Array:
    """`gather(array, indices)`. Its gradient adds into zeros, which XLA would make at the start.

    Here it starts from zeros that wait for their turn.
    """
    if is_eager() or array.dtype != jnp.float32:
        return gather(array, indices)

    def derivative(tangent: Any, value: Any, array: Any, indices: Any) -> Any:
        own = jnp.copy(tangent)  # XLA takes such zeros only from a sum with no third term
        return after(gather(own, indices), own)

    function = jax.custom_jvp(gather)
    function.defjvps(derivative, None)
    return function(array, indices)


def _jvp_of_after(operands: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    has_both = not any(isinstance(tangent, ad.Zero) for tangent in tangents)
    return after(*operands), after(*tangents) if has_both else tangents[0]


def _transpose_after(cotangent: Any, array: Any, earlier: Any) -> tuple[Any, Any]:
    """A gradient takes the blocks from last to first, so there the earlier one waits."""
    if isinstance(cotangent, ad.Zero) or not ad.is_undefined_primal(earlier):
        return cotangent, None
    return cotangent, after(ad.zeros_like_aval(earlier.aval), cotangent)


def _cut_now(sinogram: Any, *, start: int, stop: int, axis: int) -> list[Any]:
    return [sinogram, jax.lax.slice_in_dim(sinogram, start, stop, axis=axis)]


def _cut_type(sinogram: Any, *, start: int, stop: int, axis: int) -> list[Any]:
    shape = (*sinogram.shape[:axis], stop - start, *sinogram.shape[axis + 1 :])
    return [sinogram, sinogram.update(shape=shape)]


def _transpose_cut(cotangents: Any, _: Any, *, start: int, stop: int, axis: int) -> list[Any]:
    whole, run = map(ad.instantiate_zeros, cotangents)
    run = run + jax.lax.slice_in_dim(whole, start, stop, axis=axis)
    return [jax.lax.dynamic_update_slice_in_dim(whole, run, start, axis)]


def _batch_cut(operands: Sequence[Any], axes: Sequence[int], *, axis: int, **part: int) -> Any:
    return _cut.bind(jnp.moveaxis(operands[0], axes[0], 0), axis=axis + 1, **part), (0, 0)


_after.def_abstract_eval(lambda array, earlier: array)
_after.def_impl(lambda array, earlier: array)
mlir.register_lowering(_after, mlir.lower_fun(_kernels.wait, multiple_results=False))
ad.primitive_jvps[_after] = _jvp_of_after
ad.primitive_transposes[_after] = _transpose_after
batching.primitive_batchers[_after] = lambda operands, axes: (_after.bind(*operands), axes[0])

_cut.def_abstract_eval(_cut_type)
_cut.def_impl(_cut_now)
mlir.register_lowering(_cut, mlir.lower_fun(_cut_now))
ad.deflinear2(_cut, _transpose_cut)
batching.primitive_batchers[_cut] = _batch_cut
