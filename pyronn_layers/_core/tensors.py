"""These helpers handle arguments that may be numbers, or any framework's tensors and variables.

An argument may also be a list or a tuple with tensors among its entries.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from .arrays import NUMPY, Arrays, StaticShape

_frameworks: list[Arrays] = []
_loaders: dict[str, Callable[[], object]] = {}
# This maps the package of a tensor's class to the front that takes it.
_FRONTS = {
    "tensorflow": "pyronn_layers",
    "torch": "pyronn_layers.torch",
    "jax": "pyronn_layers.jax",
    "jaxlib": "pyronn_layers.jax",
}


def register(framework: Arrays) -> None:
    """Make a framework's tensors known. Its front calls this when it is imported."""
    _frameworks.append(framework)


def register_on_sight(package: str, load: Callable[[], object]) -> None:
    """Call `load` to import a front when an object of `package` first appears as an argument."""
    _loaders[package] = load


def is_reading_bytecode() -> bool:
    return any([framework.is_reading_bytecode() for framework in _frameworks])


def leaves(value: Any) -> list[Any]:
    """Return the tensors and variables in a value."""
    if isinstance(value, (list, tuple)):
        return [leaf for entry in value for leaf in leaves(entry)]
    return [value] if _owner(value) else []


def holds_tensor(value: Any) -> bool:
    return bool(leaves(value))


def arrays_for(value: Any) -> Arrays:
    """Return the array functions for a value: those of its framework, or else NumPy's."""
    return next(filter(None, map(_owner, leaves(value))), NUMPY)


def front_for(value: Any) -> str | None:
    """Name the module that takes a tensor or a list of tensors, without importing it."""
    while isinstance(value, (list, tuple)) and value:
        value = value[0]
    packages = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return next(filter(None, map(_FRONTS.get, packages)), None)


def framework_of(value: Any) -> Any:
    """Return the backend that takes a tensor, or None for anything else. It imports the front."""
    if (owner := _owner(value)) or not (front := front_for(value)):
        return owner
    importlib.import_module(front)
    return next((each for each in _frameworks if getattr(each, "front", None) == front), None)


def current_value(value: Any) -> np.ndarray | None:
    """Return a value's current numbers as float64, or None for a symbolic tensor."""
    if not holds_tensor(value):
        return np.asarray(value, np.float64)
    if isinstance(value, (list, tuple)):
        entries = [current_value(entry) for entry in value]
        return None if any(entry is None for entry in entries) else np.array(entries)
    known = arrays_for(value).known(value)
    return None if known is None else np.asarray(known, np.float64)


def static_shape(name: str, value: Any) -> StaticShape:
    if isinstance(value, (list, tuple)) and holds_tensor(value):
        shapes = {static_shape(name, entry) for entry in value}
        if len(shapes) > 1:
            raise ValueError(
                f"{name} must have entries of one shape, got {sorted(shapes, key=str)}"
            )
        return (len(value), *shapes.pop())
    owner = _owner(value)
    shape = np.shape(value) if owner is None else owner.static_shape(value)
    if shape is None:
        raise ValueError(f"{name} must have a known rank, got an unknown one; use tf.ensure_shape")
    return shape


def _owner(value: Any) -> Arrays | None:
    if isinstance(value, (np.ndarray, np.generic, int, float, str)):
        return None
    if load := _loaders.pop(type(value).__module__.partition(".")[0], None):
        load()
    for framework in _frameworks:
        if framework.owns(value):
            return framework
    return None
