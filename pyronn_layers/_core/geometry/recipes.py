"""A geometry that is built under `torch.compile` is a recipe, since Dynamo cannot trace the core.

A recipe holds only the call that would build the geometry. The front makes that call where the
geometry is used. If the geometry leaves the compiled code, it makes the call itself.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

from .. import tensors

F = TypeVar("F", bound=Callable[..., Any])

_methods: dict[str, Callable[..., Any]] = {}


class Recipe(NamedTuple):
    method: str
    arguments: tuple[Any, ...]  # The first is the geometry or its class.
    options: dict[str, Any]

    def build(self) -> Any:
        return _methods[self.method](*self.arguments, **self.options)


def postponable(method: F) -> F:
    """Decorate a method that returns a geometry, so that a compiler gets a recipe instead."""
    name = method.__qualname__
    _methods[name] = method

    @functools.wraps(method)
    def call(owner: Any, /, *arguments: Any, **options: Any) -> Any:
        if not tensors.is_reading_bytecode():
            return method(owner, *arguments, **options)
        geometry: Any = object.__new__(owner if isinstance(owner, type) else type(owner))
        object.__setattr__(geometry, "_recipe", Recipe(name, (owner, *arguments), options))
        return geometry

    return cast(F, call)
