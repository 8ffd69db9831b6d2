"""The projector's norm."""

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
    """The largest singular value of `project`, and so of `backproject`, as a length.

    Power iteration approaches it from below. The result is a float32 scalar, or `[items]` for a
    geometry that differs per item. Gradient descent on |A x - y|^2 / 2 needs a step under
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

    # No entry of A is negative, so none of its first singular vector is: ones cannot miss it.
    start = unit(ones(xp, system.scan, len(system.scan.batch_shape)))
    volume = repeat(xp, "operator norm", step, start, iterations, progress)
    return per_item(xp, xp.sqrt(squared_norm(system, system.project(volume))), ndim)
