"""Primitives that keep XLA to one block of views at a time, in a gradient too."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from . import _kernels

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
ad.defjvp(_after, lambda tangent, array, earlier: tangent, None)
ad.primitive_transposes[_after] = lambda cotangent, array, earlier: (cotangent, None)
batching.primitive_batchers[_after] = lambda operands, axes: (_after.bind(*operands), axes[0])

_cut.def_abstract_eval(_cut_type)
_cut.def_impl(_cut_now)
mlir.register_lowering(_cut, mlir.lower_fun(_cut_now))
ad.deflinear2(_cut, _transpose_cut)
batching.primitive_batchers[_cut] = _batch_cut
