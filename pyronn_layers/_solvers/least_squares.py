"""SIRT, CGLS and the projector's norm. A is `project`, and A' is `backproject`."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from .._checks import entry_point
from .problem import (
    Problem,
    Scan,
    Shares,
    bounds,
    dot,
    dot_of_shares,
    iterate,
    ones,
    ratio,
    system_of,
)


@entry_point
def sirt(
    sinogram: Any,
    geometry: Scan,
    iterations: int = 100,
    *,
    initial: Any = None,
    minimum: Any = None,
    maximum: Any = None,
    progress: bool = False,
) -> tf.Tensor:
    """The simultaneous iterative reconstruction technique.

    Each iteration adds C A' R (sinogram - A x), where R and C invert A's row and column sums.

    Args:
        sinogram: `[..., view, u]` or `[..., view, v, u]`. Each item is solved on its own.
        geometry: Any scan, or a `ViewSplit` of one.
        iterations: Each projects and back projects once.
        initial: The first guess, with or without the batch axes. Zero by default.
        minimum: A lower bound for the volume, applied in every iteration.
        maximum: An upper bound.
        progress: Whether to show a progress bar.

    Returns:
        The float32 volume.
    """
    problem, clip = Problem(sinogram, geometry, initial), bounds(minimum, maximum)
    system = problem.system
    least = 1e-6 * tf.stop_gradient(problem.spacing()[-1])  # a shorter chord is rounding error
    chords = system.project(problem.ones())
    by_row = problem.each(_inverse, chords, system.replicas.copies(least))
    by_column = _inverse(system.backproject(problem.each(tf.ones_like, chords)), least)
    del chords

    def step(volume: tf.Tensor) -> tuple[tf.Tensor]:
        weighted = problem.each(tf.multiply, by_row, problem.residual(volume))
        return (clip(volume + by_column * system.backproject(weighted)),)

    return iterate("sirt", step, (problem.start,), iterations, progress)[0]


def _inverse(sums: tf.Tensor, least: tf.Tensor) -> tf.Tensor:
    return tf.where(sums > least, 1 / tf.maximum(sums, least), 0.0)


@entry_point
def cgls(
    sinogram: Any,
    geometry: Scan,
    iterations: int = 20,
    *,
    initial: Any = None,
    progress: bool = False,
) -> tf.Tensor:
    """Conjugate gradients for the least |A x - sinogram|. The arguments are those of `sirt`.

    It needs far fewer iterations than `sirt`, and with too many it fits the noise.

    >>> import pyronn_layers as pl
    >>> geometry = pl.ParallelBeam(volume_shape=(2, 2), detector_shape=4, angles=[0.0, 0.4, 1.2])
    >>> sinogram = pl.project([[1.0, 2.0], [3.0, 4.0]], geometry)
    >>> pl.cgls(sinogram, geometry).numpy().round(2).tolist()
    [[1.0, 2.0], [3.0, 4.0]]
    """
    problem = Problem(sinogram, geometry, initial)
    system, ndim = problem.system, problem.system.geometry._ndim

    def step(
        volume: tf.Tensor, direction: tf.Tensor, before: tf.Tensor, residual: Shares
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor, Shares]:
        descent = system.backproject(residual)
        square = dot(descent, descent, ndim)
        direction = descent + ratio(square, before) * direction
        change = system.project(direction)
        # The usual numerator is `square`. This one is equal to it, but stays the best step once
        # rounding has taken over, so the residual never grows.
        length = ratio(dot(descent, direction, ndim), dot_of_shares(system, change, change))
        lengths = system.replicas.copies(length)
        residual = problem.each(lambda r, t, c: r - t * c, residual, lengths, change)
        return volume + length * direction, direction, square, residual

    zero = tf.zeros_like(problem.start)
    residual = problem.measured if initial is None else problem.residual(problem.start)
    state = problem.start, zero, dot(zero, zero, ndim), residual
    return iterate("cgls", step, state, iterations, progress)[0]


@entry_point
def operator_norm(geometry: Scan, iterations: int = 20, *, progress: bool = False) -> tf.Tensor:
    """The largest singular value of `project`, and so of `backproject`.

    Power iteration approaches it from below. The result is a float32 scalar, or `[items]` for a
    geometry that differs per item. Gradient descent on |A x - y|^2 / 2 needs a step under
    2 / norm^2.
    """
    system = system_of(geometry)
    ndim, batch_rank = system.geometry._ndim, len(system.geometry._batch_shape)

    def unit(volume: tf.Tensor) -> tf.Tensor:
        return volume * ratio(tf.constant(1.0, tf.float64), tf.sqrt(dot(volume, volume, ndim)))

    def step(volume: tf.Tensor) -> tuple[tf.Tensor]:
        return (unit(system.backproject(system.project(volume))),)

    # No entry of A is negative, so none of its first singular vector is: ones cannot miss it.
    start = unit(ones(system.geometry, ndim + batch_rank))
    (volume,) = iterate("operator norm", step, (start,), iterations, progress)
    sinogram = system.project(volume)
    norm = tf.sqrt(dot_of_shares(system, sinogram, sinogram))
    return tf.cast(tf.squeeze(norm, list(range(-ndim, 0))), tf.float32)
