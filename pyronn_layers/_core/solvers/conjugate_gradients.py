"""This module solves weighted and damped least squares by conjugate gradients (CGLS)."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .. import tensors
from ..arrays import Array
from ..backend import Backend
from .iteration import Callback, Schedule
from .problem import Problem
from .products import dot, ratio, squared_norm
from .system import Sinogram

_LARGEST_GAIN = 10.0  # Larger ones in the preconditioner brought no further improvement.


class Tikhonov(NamedTuple):
    """These are the operands of the Tikhonov term `damping * |x - prior|^2`."""

    damping: Array
    prior: Array


class State(NamedTuple):
    volume: Array
    direction: Array
    square: Array  # the squared norm of the last descent direction
    residual: Sinogram


def cgls(
    backend: Backend,
    sinogram: Any,
    geometry: Any,
    iterations: int = 20,
    *,
    initial: Any = None,
    weights: Any = None,
    prior: Any = None,
    damping: Any = 0.0,
    extend: bool = True,
    tolerance: float | None = None,
    callback: Callback | None = None,
    progress: bool = False,
) -> Array:
    """Reconstruct a volume by least squares, with the method of conjugate gradients.

    The volume x minimises `sum(weights * (A x - sinogram)^2) + damping * |x - prior|^2`, where
    A is `project`. This needs far fewer iterations than `sirt`. Without damping, stop early: later
    iterations fit the noise.

    `prior` is a volume, with or without the batch axes, and zero by default. It is also the first
    guess, unless `initial` is given. `damping` is a number of at least 0, or one for each item. The
    other arguments, and the result, are those of `sirt`.

    >>> import pyronn_layers.numpy as pl
    >>> geometry = pl.ParallelBeam(volume_shape=(2, 2), detector_shape=4, angles=[0.0, 0.4, 1.2])
    >>> sinogram = pl.project([[1.0, 2.0], [3.0, 4.0]], geometry)
    >>> pl.cgls(sinogram, geometry).round(2).tolist()
    [[1.0, 2.0], [3.0, 4.0]]
    """
    problem = Problem(backend, sinogram, geometry, weights, extend)
    schedule = Schedule(problem, "cgls", iterations, tolerance, callback, progress)
    tikhonov = Tikhonov(
        problem.penalty("damping", damping, may_be_zero=True), problem.volume("prior", prior)
    )
    start = tikhonov.prior if initial is None else problem.volume("initial", initial)
    residual = problem.measured if initial is None and prior is None else problem.residual(start)
    is_damped = tensors.holds_tensor(damping) or np.any(damping)
    return schedule.run(
        lambda problem, constants, state: iterate(problem, state, *constants)[0],
        (tikhonov if is_damped else None, _preconditioner(problem, tikhonov.damping)),
        first_state(problem, start, residual),
    )


def _preconditioner(problem: Problem, damping: Array) -> Array | None:
    """Return a factor for each voxel's step that evens out the coverage along z.

    Few rays cross the slices that `extend` adds. Without larger steps those slices would lag, and
    their neighbours would take their mass.
    """
    if problem.is_long is None:
        return None
    xp, system = problem.xp, problem.system
    coverage = system.backproject(problem.weighted(system.project(problem.ones()))) + damping
    best = xp.max(coverage, axis=-3, keepdims=True)
    return 1 + problem.is_long * (ratio(xp, best, xp.maximum(coverage, best / _LARGEST_GAIN)) - 1)


def first_state(problem: Problem, volume: Array, residual: Sinogram) -> State:
    xp, zero = problem.xp, problem.xp.zeros_like(volume)
    return State(volume, zero, dot(xp, zero, zero, problem.scan.ndim), residual)


def iterate(
    problem: Problem, state: State, tikhonov: Tikhonov | None, preconditioner: Array | None = None
) -> tuple[State, Array, Array]:
    """Return the next state, the factor of the last direction in it, and the step's length."""
    xp, system, ndim = problem.xp, problem.system, problem.scan.ndim
    descent = system.backproject(problem.weighted(state.residual))
    if tikhonov is not None:
        descent = descent - tikhonov.damping * (state.volume - tikhonov.prior)
    scaled = descent if preconditioner is None else preconditioner * descent
    square = dot(xp, descent, scaled, ndim)
    kept = ratio(xp, square, state.square)
    direction = scaled + kept * state.direction

    change = system.project(direction)
    curvature = squared_norm(system, change, problem.weights)
    if tikhonov is not None:
        curvature = curvature + xp.float64(tikhonov.damping) * dot(xp, direction, direction, ndim)
    # The usual numerator is `square`. This one is equal to it, but stays the best step once
    # rounding has taken over, so the misfit never grows.
    length = ratio(xp, dot(xp, descent, direction, ndim), curvature)
    residual = system.map(lambda r, t, c: r - t * c, state.residual, length, change)
    return State(state.volume + length * direction, direction, square, residual), kept, length
