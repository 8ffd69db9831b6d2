"""Keeps Dynamo, the front end of `torch.compile`, out of the core.

Dynamo reads Python's bytecode, and would turn the core's NumPy into tensor ops or stop at it. So
each public call becomes one node of its graph, whose arguments are only tensors and constants. The
next stage runs that node on fake tensors as ordinary Python, and records the ops.
"""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from .._core.geometry import Geometry, Scan, geometry_of
from .._core.geometry.recipes import Recipe
from . import _state
from ._arrays import tensor_of

# A node's arguments name what is neither a tensor nor a constant: (tag, key, ...).
_GEOMETRY, _RECIPE, _FUNCTION = "<geometry>", "<recipe>", "<function>"
_functions: dict[str, Callable[..., Any]] = {}


def call(function: Callable[..., Any], arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    return _node(_pack(function), _pack(arguments), _pack(options))


def _pack(value: Any) -> Any:
    """Turn a value into tensors and constants. Dynamo traces this, and guards what it reads."""
    if isinstance(value, Geometry):
        if value._recipe is not None:
            return _RECIPE, *[_pack(part) for part in value._recipe]
        return _GEOMETRY, value._scan.key, _pack(value._scan.tensors)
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
    return _unpack(function)(*_unpack(arguments), **_unpack(options))


def _unpack(value: Any) -> Any:
    if isinstance(value, (torch.SymInt, torch.SymFloat)):  # a count or a cutoff that has changed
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
        scan = Scan.living[int(value[1])]
        with _state.unobserved():  # The geometry's own tensors are real, and can be read.
            now = scan.snapshot()
        return geometry_of(now.with_tensors(_unpack(value[2]), scan.frozen))
    return tuple(map(_unpack, value))
