"""This module clips a volume to a solver's `minimum` and `maximum`."""

from __future__ import annotations

from typing import Any, NamedTuple

from .. import checks, tensors
from ..arrays import Array
from ..backend import Backend
from ..shapes import show


class Bounds(NamedTuple):
    minimum: Array | None
    maximum: Array | None

    @classmethod
    def of(cls, xp: Backend, minimum: Any, maximum: Any) -> Bounds:
        given = {"minimum": minimum, "maximum": maximum}
        limits = {name: checks.numbers(name, x) for name, x in given.items() if x is not None}
        for name, value in limits.items():
            if shape := tensors.static_shape(name, value):
                raise ValueError(f"{name} must be a scalar or None, got shape {show(shape)}")
        now = [x for x in map(tensors.current_value, limits.values()) if x is not None]
        if len(now) == 2 and now[0] > now[1]:
            raise ValueError(f"minimum must be at most maximum, got {now[0]} and {now[1]}")
        return cls(*(xp.data(name, limits[name]) if name in limits else None for name in given))

    def clip(self, xp: Backend, volume: Array) -> Array:
        # Unlike `maximum`, a comparison is sure to keep NaN, which a bound must not hide.
        if self.minimum is not None:
            volume = xp.where(volume < self.minimum, self.minimum, volume)
        if self.maximum is not None:
            volume = xp.where(volume > self.maximum, self.maximum, volume)
        return volume
