"""This module keeps Dynamo, the front end of `torch.compile`, out of the core.

Dynamo reads Python's bytecode, and would turn the core's NumPy into tensor ops or stop at it. So
each public call becomes one node of its graph, whose arguments are only tensors and constants. The
next stage runs that node on fake tensors as ordinary Python, and records the ops.

A geometry enters the node as its integer key. Once Dynamo has seen a key change, it makes the key
symbolic. The node then becomes an op that runs eagerly, and serves any geometry of the same shapes.
"""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from .._core.geometry import Geometry, Scan, geometry_of
from .._core.geometry.recipes import Recipe
from . import _eager_op, _state
from ._arrays import tensor_of

# A value that is neither a tensor nor a constant enters a node as a tuple with one of these tags.
_GEOMETRY, _RECIPE, _FUNCTION = "<geometry>", "<recipe>", "<function>"
_functions: dict[str, Callable[..., Any]] = {}


def call(function: Callable[..., Any], arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    return _node(_pack(function), _pack(arguments), _pack(options))


def _pack(value: Any) -> Any:
    """Turn a value into tensors and constants. Dynamo traces this, and guards what it reads."""
    if isinstance(value, Geometry):
        if value._recipe is not None:
            return _RECIPE, *[_pack(part) for part in value._recipe]
        return _GEOMETRY, value._scan.key, value._scan.shapes, _pack(value._scan.tensors)
    if isinstance(value, (types.FunctionType, type)):
        return _FUNCTION, _remember_function(value)
    if isinstance(value, dict):
        return {name: _pack(entry) for name, entry in value.items()}
    if isinstance(value, (list, tuple)):
        return tuple([_pack(entry) for entry in value])
    if isinstance(value, (int, float, slice)):
        return value
    return torch.as_tensor(value) if isinstance(value, np.ndarray) else tensor_of(value)


@torch.compiler.assume_constant_result
def _remember_function(function: Callable[..., Any]) -> str:
    name = f"{function.__qualname__} at {id(function):#x}"
    _functions[name] = function
    return name


@torch.compiler.allow_in_graph
def _node(function: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    leaves, layout = _state.trees.tree_flatten((function, arguments, options))
    texts = {k: leaf for k, leaf in enumerate(leaves) if isinstance(leaf, str)}
    key_places = [k + 1 for k, text in texts.items() if text == _GEOMETRY]
    if (
        not any(isinstance(leaves[k], torch.SymInt) for k in key_places)
        or _state.is_transformed()
        or _state.in_forward_mode()
        # The shape of this function's result depends on the geometry's values.
        or any(text.startswith("filter_sinogram ") for text in texts.values())
    ):
        return _run(function, arguments, options)
    places = key_places + [k for k, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]
    constants = [None if k in places else _unpack(leaf) for k, leaf in enumerate(leaves)]

    def run(keys: list[int], inputs: list[torch.Tensor]) -> Any:
        given = dict(zip(places, [*keys, *inputs], strict=True))
        merged = [given.get(k, constant) for k, constant in enumerate(constants)]
        return _run(*_state.trees.tree_unflatten(merged, layout))

    name = repr((_state.trees.tree_unflatten(constants, layout), places))
    variables = [leaves[k] for k in places]
    return _eager_op.call(name, run, variables[: len(key_places)], variables[len(key_places) :])


def _run(function: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    return _unpack(function)(*_unpack(arguments), **_unpack(options))


def _unpack(value: Any) -> Any:
    if isinstance(value, (torch.SymInt, torch.SymFloat)):  # Dynamo has seen this option change.
        return int(value) if isinstance(value, torch.SymInt) else float(value)
    if isinstance(value, dict):
        return {name: _unpack(entry) for name, entry in value.items()}
    if not isinstance(value, tuple):
        return value
    tag = value[0] if value and isinstance(value[0], str) else None
    if tag == _FUNCTION:
        return _functions[value[1]]
    if tag == _RECIPE:
        return Recipe(*map(_unpack, value[1:])).build()
    if tag == _GEOMETRY:
        if (scan := Scan.living.get(int(value[1]))) is None:
            raise RuntimeError(
                "geometry must exist until the backward pass of a compiled checkpoint, which "
                "repeats the call, but it was deleted; keep it in a variable"
            )
        if scan.is_constant:
            return geometry_of(scan)
        with _state.unobserved():  # The geometry's own tensors are real, and can be read.
            now = scan.snapshot()
        return geometry_of(now.with_tensors(_unpack(value[3]), scan.frozen))
    return tuple(map(_unpack, value))
