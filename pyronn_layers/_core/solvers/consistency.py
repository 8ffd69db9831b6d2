"""This module solves the damped least squares of `DataConsistency`, and differentiates it.

The solution x satisfies F = A' W (y - A x) - damping (x - image) = 0. So a change of the inputs
moves it by H^-1 dF, with H = A' W A + damping, and a gradient g with respect to x reaches the
inputs as z = H^-1 g times dF. That is a second solve of the same kind, so no iteration is stored.
"""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

from .. import checks
from ..arrays import Array
from ..backend import Backend
from . import conjugate_gradients as cg
from .problem import Inputs, Problem
from .system import Sinogram


class _State(NamedTuple):
    """The volume always equals `prior + A' W dual`, and its direction is `A' W dual_direction`."""

    primal: cg.State
    dual: Sinogram
    dual_direction: Sinogram


def data_consistency(
    backend: Backend,
    image: Any,
    sinogram: Any,
    geometry: Any,
    iterations: int,
    damping: Any,
    weights: Any = None,
) -> Array:
    """Compute `cgls` with `prior=image` and `extend=False`.

    The memory of the gradient does not grow with the number of iterations.
    """
    xp, count = backend, checks.integer("iterations", iterations, 0)
    problem = Problem(backend, sinogram, geometry, weights)
    system, tikhonov = (
        problem.system,
        cg.Tikhonov(problem.penalty("damping", damping), problem.volume("image", image)),
    )
    still_inputs, still_tikhonov = _without_gradients(xp, (problem.inputs(), tikhonov))
    still = problem.using(still_inputs)
    solution, residual = _solve(still, still_tikhonov, count)

    # dF = d(by_volume) + A' d(by_sinogram), where the solution and its residual are held still.
    by_volume = tikhonov.damping * (tikhonov.prior - solution)
    misfit = problem.measured
    if problem.scan.learnable:
        by_volume = by_volume + system.backproject(still.weighted(residual))
        misfit = problem.residual(solution)
    by_sinogram = still.weighted(misfit)
    if problem.weights is not None:
        by_sinogram = system.map(operator.add, by_sinogram, problem.weighted(residual))

    def pull_back(upstream: Array, constants: tuple[Inputs, Array]) -> tuple[Array, Sinogram]:
        inputs, damping = constants
        nothing = problem.using(
            inputs._replace(measured=system.map(xp.zeros_like, inputs.measured))
        )
        z, minus_az = _solve(nothing, cg.Tikhonov(damping, upstream / damping), count)
        return z, system.map(operator.neg, minus_az)

    constants = still_inputs, still_tikhonov.damping
    return xp.with_gradient(solution, (by_volume, by_sinogram), pull_back, constants)


def _solve(problem: Problem, tikhonov: cg.Tikhonov, count: int) -> tuple[Array, Sinogram]:
    """Return the solution x and an estimate of its residual y - A x.

    At convergence the residual is `damping * dual`. Before that this is a far better estimate of
    the exact solution's residual than y - A x is, whose error A magnifies.
    """
    xp, system = problem.xp, problem.system

    def step(state: _State) -> _State:
        primal, kept, length = cg.iterate(problem, state.primal, tikhonov)
        direction = system.map(
            lambda r, damping, dual, kept, last: r - damping * dual + kept * last,
            *(state.primal.residual, tikhonov.damping, state.dual, kept, state.dual_direction),
        )
        dual = system.map(lambda dual, t, d: dual + t * d, state.dual, length, direction)
        return _State(primal, dual, direction)

    residual = problem.residual(tikhonov.prior)
    zeros = system.map(xp.zeros_like, residual)
    last = xp.loop(
        step, _State(cg.first_state(problem, tikhonov.prior, residual), zeros, zeros), count
    )
    estimate = system.map(operator.mul, last.dual, tikhonov.damping)
    if problem.weights is not None:  # the dual of a pixel without weight never converges
        estimate = system.map(
            lambda w, a, b: xp.where(w > 0, a, b), problem.weights, estimate, last.primal.residual
        )
    return xp.stop_gradient(last.primal.volume), system.map(xp.stop_gradient, estimate)


def _without_gradients(xp: Backend, value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        entries = [_without_gradients(xp, entry) for entry in value]
        return type(value)(*entries) if hasattr(value, "_fields") else type(value)(entries)
    return None if value is None else xp.stop_gradient(value)
