"""This module estimates the norm of the projector by power iteration."""

from __future__ import annotations

from typing import Any

from ..arrays import Array
from ..backend import Backend
from .iteration import repeat
from .problem import ones
from .products import dot, per_item, ratio, squared_norm
from .system import system_for


def operator_norm(
    backend: Backend, geometry: Any, iterations: int = 20, *, progress: bool = False
) -> Array:
    """Estimate the largest singular value of `project`, which is also that of `backproject`.

    Power iteration approaches it from below. It is a length, as a float32 scalar, or `[items]` for
    a geometry that differs per item. Gradient descent on |A x - y|^2 / 2 needs a step under
    2 / norm^2. The arguments are those of `sirt`.

    >>> import pyronn_layers.numpy as pl
    >>> geometry = pl.ParallelBeam(volume_shape=(1, 9), detector_shape=1, angles=[0.0])
    >>> round(float(pl.operator_norm(geometry)), 4)
    3.0
    """
    xp, system = backend, system_for(geometry, backend)
    ndim = system.scan.ndim

    def unit(volume: Array) -> Array:
        return volume * ratio(xp, xp.float64(1.0), xp.sqrt(dot(xp, volume, volume, ndim)))

    def step(volume: Array) -> Array:
        return unit(system.backproject(system.project(volume)))

    # A has no negative entry, so neither has its first singular vector. Ones are thus a safe start.
    start = unit(ones(xp, system.scan, len(system.scan.batch_shape)))
    volume = repeat(xp, "operator norm", step, start, iterations, progress)
    return per_item(xp, xp.sqrt(squared_norm(system, system.project(volume))), ndim)
