"""This module implements SIRT, with weights and ordered subsets."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any, NamedTuple

from .. import checks
from ..arrays import Array
from ..backend import Backend
from .bounds import Bounds
from .iteration import Callback, Schedule
from .problem import Problem
from .system import Sinogram


class _Steps(NamedTuple):
    measured: tuple[Sinogram, ...]  # one for each subset
    by_row: tuple[Sinogram, ...]
    by_column: Array
    bounds: Bounds


def sirt(
    backend: Backend,
    sinogram: Any,
    geometry: Any,
    iterations: int = 100,
    *,
    initial: Any = None,
    minimum: Any = None,
    maximum: Any = None,
    weights: Any = None,
    subsets: int = 1,
    extend: bool = True,
    tolerance: float | None = None,
    callback: Callback | None = None,
    progress: bool = False,
) -> Array:
    """Reconstruct a volume by the simultaneous iterative reconstruction technique (SIRT).

    Each iteration adds C A' R (sinogram - A x), where R and C invert the row and column sums of A,
    which is `project`. With `weights`, R is the weights and C inverts the row sums of A' R A, so
    that x tends to the least `sum(weights * (A x - sinogram)^2)`.

    Args:
        sinogram: `[..., view, u]` or `[..., view, v, u]`. Each item is solved on its own.
        geometry: Any scan, or a `ViewSplit` of one.
        iterations: The number of iterations. Each projects and back projects every view once.
        initial: The first guess, with or without the batch axes. Zero by default.
        minimum: A lower bound for the volume, applied in every step.
        maximum: An upper bound.
        weights: Shaped like the sinogram, with or without its batch axes, and at least 0. A pixel
            of weight zero has no effect, even if it is NaN.
        subsets: The number of ordered subsets. An iteration takes one step for each of them.
        extend: Whether the object may be longer along z than the volume. The solver then adds the
            slices that the rays need, and crops them from the result.
        tolerance: An item stops once its relative change in an iteration is less than this.
        callback: Is called after each iteration with its number, the volume, and each item's
            `sqrt(sum(weights * (A x - sinogram)^2))`. That costs a projection.
        progress: Whether to show a progress bar.

    Returns:
        The float32 volume, in the sinogram's unit per length.

    >>> import pyronn_layers.numpy as pl
    >>> geometry = pl.ParallelBeam(volume_shape=(2, 2), detector_shape=2, angles=[0.0])
    >>> pl.sirt([[2.0, 6.0]], geometry, 1).tolist()
    [[1.0, 1.0], [3.0, 3.0]]
    """
    problem = Problem(backend, sinogram, geometry, weights, extend)
    schedule = Schedule(problem, "sirt", iterations, tolerance, callback, progress)
    count, most = checks.integer("subsets", subsets, 1), problem.system.fewest_views()
    if most is not None and count > most:
        raise ValueError(f"subsets must be at most the {most} views at hand, got {count}")
    start, bounds = problem.volume("initial", initial), Bounds.of(backend, minimum, maximum)
    by_row, by_column = _step_sizes(problem, count)
    measured, by_row = (_split(problem, count, x) for x in (problem.measured, by_row))
    return schedule.run(_iterate, _Steps(measured, by_row, by_column, bounds), (start,))


def _subsets(problem: Problem, count: int) -> list[tuple[Any, Any]]:
    """Return the system of each subset, and the function that selects its views.

    The order follows the golden ratio, so that consecutive subsets have very different angles.
    """
    if count == 1:
        return [(problem.system, lambda sinogram: sinogram)]
    strides = (stride for stride in range(1, count) if math.gcd(stride, count) == 1)
    stride = min(strides, key=lambda stride: abs(stride / count - 0.382))
    return [problem.system.subset(k * stride % count, count) for k in range(count)]


def _split(problem: Problem, count: int, sinogram: Sinogram) -> tuple[Sinogram, ...]:
    return tuple(take(sinogram) for _, take in _subsets(problem, count))


def _step_sizes(problem: Problem, count: int) -> tuple[Sinogram, Array]:
    """Return R and C. All subsets share C, which for each voxel is the smallest of their steps."""
    xp, system = problem.xp, problem.system
    least = 1e-6 * xp.stop_gradient(problem.spacing()[-1])  # a shorter chord is rounding error

    def inverse(sums: Array, least: Array) -> Array:
        return xp.where(sums > least, 1 / xp.maximum(sums, least), xp.zeros_like(sums))

    chords = system.project(problem.ones())
    if problem.weight_unit is None:
        by_row = problem.weighted(system.map(inverse, chords, least))
        # These ones depend on the data, so that no graph folds their back projection.
        rows = problem.weighted(system.map(lambda x: xp.float32(x > -1), chords))
    else:
        by_row, rows = problem.weights, problem.weighted(chords)
    sums = (subset.backproject(take(rows)) for subset, take in _subsets(problem, count))
    columns = functools.reduce(xp.maximum, sums)
    if problem.weight_unit is not None:
        axes = tuple(range(-problem.scan.ndim, 0))
        least = xp.stop_gradient(1e-9 * xp.max(columns, axis=axes, keepdims=True))
        least = xp.where(least > 0, least, xp.ones_like(least))
    return by_row, inverse(columns, least)


def _iterate(problem: Problem, steps: _Steps, state: tuple[Array]) -> tuple[Array]:
    xp, (volume,) = problem.xp, state
    subsets = _subsets(problem, len(steps.measured))
    for (subset, _), measured, by_row in zip(subsets, steps.measured, steps.by_row, strict=True):
        residual = subset.map(operator.sub, measured, subset.project(volume))
        descent = subset.backproject(subset.map(operator.mul, by_row, residual))
        volume = steps.bounds.clip(xp, volume + steps.by_column * descent)
    return (volume,)
