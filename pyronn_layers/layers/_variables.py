"""This module makes Keras track users' variables, and saves them in configs."""

from __future__ import annotations

import re
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from .._core import tensors
from ._framework import FRAMEWORK, current_backend
from ._keras import IS_KERAS_3, PACKAGE, keras, serializable

_EXTRAS = {"constraint": keras.constraints, "regularizer": keras.regularizers}

# The key is the id of the framework's variable, which its wrapper keeps alive.
_wrappers: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def is_variable(value: Any) -> bool:
    # In early versions of Keras 3, what add_weight returns is no keras.Variable.
    is_assignable = hasattr(value, "assign") and tensors.holds_tensor(value)
    return is_assignable or isinstance(value, FRAMEWORK.variables)


def is_weight(value: Any) -> bool:
    """Return whether a value is a variable that Keras's backend can train."""
    return is_variable(value) and current_backend().owns(value)


def variables_in(value: Any) -> list[Any]:
    return list(filter(is_variable, tensors.leaves(value)))


def as_weight(variable: Any) -> Any:
    """Wrap a framework's variable for Keras 3, only once, so that layers can share it."""
    if not IS_KERAS_3 or not isinstance(variable, FRAMEWORK.variables):
        return variable
    if (wrapper := _wrappers.get(id(variable))) is None:
        wrapper = _wrappers[id(variable)] = keras.Variable(
            "zeros",
            tuple(variable.shape),
            current_backend().dtype_name(variable),
            trainable=getattr(variable, "trainable", None)
            or getattr(variable, "requires_grad", False),
            name=_unique(_name(variable)),
        )
        wrapper._value = variable  # In early versions of Keras 3, the constructor would copy it.
        wrapper.constraint = getattr(variable, "constraint", None)
    return wrapper


def without_tensors(name: str, value: Any) -> Any:
    """Return an argument with its variables kept, and its other tensors replaced by numbers."""
    if is_variable(value) and not is_weight(value):
        raise TypeError(
            f"a layer's {name} must hold variables of Keras or of its backend "
            f"{keras.backend.backend()!r}, got a {type(value).__name__}"
        )
    if is_variable(value) or not tensors.holds_tensor(value):
        return value
    if isinstance(value, (list, tuple)):
        return tuple(without_tensors(name, entry) for entry in value)
    if (now := tensors.current_value(value)) is None:
        raise ValueError(
            f"a layer's {name} must hold numbers or variables, got a symbolic tensor; "
            "pass views that a model computes as a second input: layer([data, views])"
        )
    return now


def to_config(value: Any, is_trainable: Callable[[Any], bool]) -> Any:
    """Convert numbers, variables and sequences of them into values that JSON can hold."""
    if isinstance(value, (list, tuple)):
        return [to_config(entry, is_trainable) for entry in value]
    if not is_variable(value):
        return np.asarray(value).tolist()
    config = {
        "name": _name(value),
        "value": as_weight(value).numpy().tolist(),
        "dtype": current_backend().dtype_name(value),
        "trainable": is_trainable(value),
    }
    for name, module in _EXTRAS.items():
        if (extra := getattr(as_weight(value), name, None)) is not None:
            config[name] = module.serialize(extra)
    # While it loads a model, Keras builds one object for each shared_object_id.
    kind = f"{PACKAGE}>{SavedVariable.__name__}"
    return {
        "class_name": kind,
        "registered_name": kind,
        "config": config,
        "shared_object_id": id(value),
    }


def from_config(config: Any) -> Any:
    if isinstance(config, (list, tuple)):
        return [from_config(entry) for entry in config]
    return keras.utils.deserialize_keras_object(config) if isinstance(config, dict) else config


@serializable
class SavedVariable:
    """Configs name this class for a variable. Its `from_config` returns the variable itself."""

    def get_config(self) -> dict[str, Any]:
        raise TypeError("SavedVariable has no instances")  # Keras registers no class without this

    @staticmethod
    def from_config(config: dict[str, Any]) -> Any:
        value = np.array(config["value"], config["dtype"])
        given = {name: config[name] for name in ("dtype", "trainable")}
        given["name"] = _unique(config["name"])
        extras = {name: module.get(config.get(name)) for name, module in _EXTRAS.items()}
        if not IS_KERAS_3:
            return FRAMEWORK.variables[0](value, constraint=extras["constraint"], **given)
        variable = keras.Variable(value, **given)
        for name, extra in extras.items():
            setattr(variable, name, extra)
        return variable


def _unique(name: str) -> str | None:
    """Return None in place of a default name, so that Keras gives the variable a number of its own.

    On PyTorch, a model clears the gradient of only one variable of each name. PyTorch's parameters
    have no names, so files hold them all as "variable".
    """
    is_default = keras.backend.backend() == "torch" and re.fullmatch(r"variable(_\d+)?", name)
    return None if is_default else name


def _name(variable: Any) -> str:
    return (variable.name or "variable").split(":")[0].split("/")[-1]
