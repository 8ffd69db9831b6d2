"""This module solves least squares with a total-variation penalty."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from ..arrays import Array
from ..backend import Backend
from .bounds import Bounds
from .iteration import Callback, Schedule
from .problem import Problem
from .products import ratio
from .system import Sinogram

# The method converges for any positive steps. These have no unit, and are about the fastest on
# noisy phantoms over a hundredfold range of weights.
_DATA_STEP = 0.03  # for the data's dual variable, which is a running mean of the residual
_EDGE_STEP = 5.0  # for the penalty's dual variable, per typical value of the volume
_LARGEST_RESERVE = 0.3  # This cap keeps a huge weight from stalling the volume's mean.


class _Steps(NamedTuple):
    """These step sizes and factors stay the same in all iterations."""

    weight: Array
    slopes: list[Array]  # the factor of the finite difference along each axis
    rate: Array  # the volume's step, for each voxel
    edge_step: Array
    bounds: Bounds
    unknowns: Array | None  # The penalty links only these voxels.


class _State(NamedTuple):
    volume: Array
    edges: list[Array]  # the penalty's dual variable
    misfit: Sinogram  # the data's dual variable


def tv_reconstruct(
    backend: Backend,
    sinogram: Any,
    geometry: Any,
    weight: Any,
    iterations: int = 200,
    *,
    initial: Any = None,
    minimum: Any = None,
    maximum: Any = None,
    weights: Any = None,
    extend: bool = True,
    tolerance: float | None = None,
    callback: Callback | None = None,
    progress: bool = False,
) -> Array:
    """Reconstruct a volume by least squares with a total-variation penalty.

    The volume x minimises `sum(weights * (A x - sinogram)^2) / 2 + weight * TV(x)`.
    A is `project`. TV(x) sums the length of x's gradient over the voxels. The gradient is the
    difference to the next voxel along each axis, divided by the spacing, and 0 at the last voxel.
    The method is Chambolle and Pock's, with a step for each voxel.

    `weight` is a positive number, or one for each item. The other arguments, and the result, are
    those of `sirt`.

    >>> import pyronn_layers.numpy as pl
    >>> geometry = pl.ParallelBeam(volume_shape=(4, 1), detector_shape=4, angles=[0.0])
    >>> pl.tv_reconstruct([[1, 1, 3, 3]], geometry, 1.0, 1000).round(2).ravel().tolist()
    [1.5, 1.5, 2.5, 2.5]
    """
    xp, problem = backend, Problem(backend, sinogram, geometry, weights, extend)
    schedule = Schedule(problem, "tv", iterations, tolerance, callback, progress)
    start = problem.volume("initial", initial)
    steps = _choose_steps(
        problem, problem.penalty("weight", weight), Bounds.of(xp, minimum, maximum)
    )
    edges = [xp.zeros_like(start)] * problem.scan.ndim
    state = _State(start, edges, problem.system.map(xp.zeros_like, problem.measured))
    state = xp.checkpoint(
        lambda inputs, *operands: _ascend(problem.using(inputs), *operands),
        *(problem.inputs(), steps, state, start),
    )
    return schedule.run(_iterate, steps, state)


def _choose_steps(problem: Problem, weight: Array, bounds: Bounds) -> _Steps:
    xp, system, spacing = problem.xp, problem.system, problem.spacing()
    axes = tuple(range(-len(spacing), 0))
    # In units of the last axis' spacing, no factor below leaves float32's range.
    slopes, weight = [spacing[-1] / size for size in spacing], weight / spacing[-1]

    # The steps converge if 1 / rate >= data step * A'WA + penalty step * D'D, for the gradient D.
    # A'WA is at most the diagonal of its row sums, and D'D at most 4 * the sum of the slopes^2.
    curvature = system.backproject(problem.weighted(system.project(problem.ones())))
    usual = xp.mean(problem.crop(curvature), axis=axes, keepdims=True)
    smear = abs(system.backproject(problem.weighted(problem.measured)))
    smear = xp.mean(problem.crop(smear), axis=axes, keepdims=True)
    # smear / usual is a typical value of the volume.
    reserve = usual / xp.maximum(smear / (_EDGE_STEP * weight), 1 / _LARGEST_RESERVE)
    rate = ratio(xp, xp.float32(0.99), _DATA_STEP * curvature + reserve)
    edge_step = reserve / (4 * sum(slope**2 for slope in slopes) * weight)
    return _Steps(weight, slopes, rate, edge_step, bounds, problem.unknowns)


def _iterate(problem: Problem, steps: _Steps, state: _State) -> _State:
    """Take a descent step in the volume, then an ascent step in the dual variables.

    The ascent looks at the extrapolated volume 2 * new - old.
    """
    xp = problem.xp
    divergence = xp.checkpoint(functools.partial(_divergence, xp), steps.slopes, state.edges)
    descent = problem.system.backproject(state.misfit) + steps.weight * divergence
    moved = steps.bounds.clip(xp, state.volume + steps.rate * descent)
    return _ascend(problem, steps, state._replace(volume=moved), 2 * moved - state.volume)


def _ascend(problem: Problem, steps: _Steps, state: _State, ahead: Array) -> _State:
    xp = problem.xp
    misfit = problem.system.map(
        lambda mean, new: (mean + _DATA_STEP * new) / (1 + _DATA_STEP),
        state.misfit,
        problem.weighted(problem.residual(ahead)),
    )
    edges = [
        xp.checkpoint(
            functools.partial(_step_edge, xp, axis),
            edge,
            steps.edge_step * slope,
            ahead,
            steps.unknowns,
        )
        for axis, (edge, slope) in enumerate(
            zip(state.edges, steps.slopes, strict=True), -len(state.edges)
        )
    ]
    return _State(
        state.volume, xp.checkpoint(functools.partial(_into_unit_ball, xp), edges), misfit
    )


def _step_edge(
    xp: Backend, axis: int, edge: Array, step: Array, volume: Array, unknowns: Array | None
) -> Array:
    def neighbours(x: Array) -> Array:
        return xp.concatenate([_cut(x, axis, slice(1, None)), _cut(x, axis, slice(-1, None))], axis)

    if unknowns is not None:
        step = step * unknowns * neighbours(unknowns)
    return edge + step * (neighbours(volume) - volume)


def _into_unit_ball(xp: Backend, edges: list[Array]) -> list[Array]:
    shrink = 1 / xp.sqrt(xp.maximum(sum(edge * edge for edge in edges), 1.0))
    return [edge * shrink for edge in edges]


def _divergence(xp: Backend, slopes: list[Array], edges: list[Array]) -> Array:
    """Return -D' edges, where D is the gradient.

    The last entry of each edge array is 0, so a cyclic shift gives the right first entry.
    """

    def previous(edge: Array, axis: int) -> Array:
        parts = [_cut(edge, axis, slice(-1, None)), _cut(edge, axis, slice(None, -1))]
        return xp.concatenate(parts, axis)

    axes = range(-len(edges), 0)
    return sum(
        slope * (edge - previous(edge, axis))
        for slope, edge, axis in zip(slopes, edges, axes, strict=True)
    )


def _cut(volume: Array, axis: int, part: slice) -> Array:
    return volume[(..., part, *[slice(None)] * (-1 - axis))]
