"""This module tells `tf.function` how to treat the core's functions and geometries."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import tensorflow as tf

from .._core.geometry import ConeBeam, FanBeam, Geometry, ParallelBeam

F = TypeVar("F", bound=Callable[..., Any])


def without_autograph(function: F) -> F:
    """Skip AutoGraph, which is slow. The core never branches on a tensor."""
    return tf.autograph.experimental.do_not_convert(function)


class GeometryType(tf.types.experimental.TraceType):
    """Equal geometries share a trace. TensorFlow's own type loses it with the first geometry."""

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry

    def is_subtype_of(self, other: Any) -> bool:
        return self == other

    def most_specific_common_supertype(self, others: Sequence[Any]) -> GeometryType | None:
        return self if all(self == other for other in others) else None

    def placeholder_value(self, placeholder_context: Any = None) -> Geometry:
        return self._geometry

    _placeholder_value = placeholder_value  # TensorFlow 2.10 uses this name.

    def __eq__(self, other: object) -> bool:
        return isinstance(other, GeometryType) and self._geometry == other._geometry

    def __hash__(self) -> int:
        return hash(self._geometry)

    def __repr__(self) -> str:
        return f"GeometryType({type(self._geometry).__name__})"


def prepare_geometries() -> None:
    """Add the attributes that only TensorFlow looks for to the core's classes."""
    Geometry.__tf_tracing_type__ = lambda geometry, _: GeometryType(geometry)  # type: ignore[attr-defined]
    for kind in {base for each in (ParallelBeam, FanBeam, ConeBeam) for base in each.__mro__[:-1]}:
        for name, member in vars(kind).items():
            if name.startswith("_"):
                continue
            # This sets the mark of `do_not_convert` without its wrapper, which stops torch.compile.
            if inspect.isfunction(function := getattr(member, "__func__", member)):
                function.__dict__["autograph_info__"] = None
