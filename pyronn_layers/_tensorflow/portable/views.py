"""This module converts the ops' vectors to each view's coefficients, in float64.

This follows src/core/view_setup.h, and src/core/view.h says what the coefficients mean. Volume
coordinates are voxel indices (x, y, z) and detector coordinates are pixel indices (u, v), both
counted from the centre.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ..._core.algebra import cross, dot, inverse_columns, norm, unit, without
from ..._core.arrays import NUMPY, Array, Arrays
from ..._core.kernels import Settings


class View(NamedTuple):
    """This holds the coefficients of some views. Each is `[views, 1, 1, 1]`, to broadcast."""

    direction: list[tf.Tensor]  # 3 x 3, row by row
    moment: list[tf.Tensor]
    source: list[tf.Tensor]
    size: list[tf.Tensor]
    across: list[tf.Tensor]
    up: list[tf.Tensor]
    depth: list[tf.Tensor]
    lean: list[tf.Tensor]
    unit: tf.Tensor
    arc: tf.Tensor
    lift: tf.Tensor

    @classmethod
    def of(cls, table: tf.Tensor) -> View:
        """Unpack a table of shape `[views, coefficients]`."""
        numbers = iter(tf.unstack(tf.reshape(table, [-1, COEFFICIENTS, 1, 1, 1]), axis=1))
        return cls(*([next(numbers) for _ in range(count)] for count in _COUNTS), *numbers)


_COUNTS = (9, 9, 3, 3, 4, 4, 4, 2)
COEFFICIENTS = sum(_COUNTS) + 3


class Reach(NamedTuple):
    """These bounds over all views set the windows in which the two transposes gather."""

    pixels: list[Array]  # along u and v, from a voxel's shadow to a ray that passes within a voxel
    voxels: (
        Array  # [a, b]: in a slice across a, along b, from a ray to a voxel within a pixel of it
    )
    axes: tuple[int, ...]  # that a ray may step along


def set_up(xp: Arrays, vectors: Array, settings: Settings) -> tuple[Array, Reach]:
    """Convert `[geometries, views, 5, 3]` vectors to `[geometries, views, COEFFICIENTS]`."""
    length = xp.max(vectors[..., 4, :], axis=-1, keepdims=True)
    first, centre, u, v, size = (vectors[..., k, :] / length for k in range(5))
    zero, curved = xp.zeros_like(length), settings.detector == "curved"
    arc, lift, lean = zero, zero, [zero, zero]

    # The basis leads from the source, or from the detector's centre, to every point.
    origin, basis = first, [centre - first, u, v]
    if settings.beam == "parallel":
        origin, basis = centre, [unit(xp, first), u, v]
    elif curved:
        axis = unit(xp, v)
        radial = without(xp, centre - first, axis)
        tangent = without(xp, without(xp, u, axis), unit(xp, radial))
        basis = [radial, unit(xp, tangent) * norm(xp, radial), v]
        arc = norm(xp, tangent) / norm(xp, radial)
        lift = -dot(xp, centre - first, axis) / norm(xp, v)
    elif settings.weighting == "distance":
        axis = unit(xp, v)
        tangent = unit(xp, without(xp, u, axis))
        distance = norm(xp, without(xp, without(xp, centre - first, axis), tangent))
        lean = [dot(xp, step, tangent) / distance for step in basis[:2]]

    origin, basis = origin / size, [step / size for step in basis]
    depth, across, up = (
        xp.concatenate([gradient, -dot(xp, gradient, origin)], -1)
        for gradient in inverse_columns(xp, basis)
    )
    direction = [step / norm(xp, basis[0]) for step in basis]
    if settings.beam == "parallel":
        direction[1:] = [xp.zeros_like(u)] * 2
        moment = [cross(xp, point, direction[0]) for point in (origin, *basis[1:])]
        depth = zero + np.array([0.0, 0.0, 0.0, 1.0])
    else:
        moment = [cross(xp, origin, step) for step in direction]

    table = [*direction, *moment, origin, size, across, up, depth, *lean, length, arc, lift]
    reach = _find_reach(xp, settings, basis, direction, [across, up, depth], arc, lift)
    return xp.concatenate(table, -1), reach


def _find_reach(
    xp: Arrays,
    settings: Settings,
    basis: list[Array],
    direction: list[Array],
    forms: list[Array],
    arc: Array,
    lift: Array,
) -> Reach:
    def total(values: Array) -> Array:
        return xp.sum(abs(values), axis=-1, keepdims=True)

    corner = (np.array(settings.volume_shape[::-1]) - 1) / 2
    swing_across, _, swing_depth = (total(form[..., :3] * corner) for form in forms)
    across, up, depth = (form[..., :3] for form in forms)
    nearest, farthest = forms[2][..., 3:] - swing_depth, abs(forms[2][..., 3:]) + swing_depth
    edge_v, edge_u = ((size - 1) / 2 for size in settings.detector_shape)
    edge_v = edge_v + abs(lift)

    # Find how far a step of one voxel moves a shadow, and how far one of a pixel moves a ray.
    if settings.detector == "curved":
        slope = total(xp.sqrt(across**2 + depth**2))
        shifts, nearest = [slope / arc, total(up) + edge_v * slope], nearest - slope
        farthest = xp.sqrt(farthest**2 + (abs(forms[0][..., 3:]) + swing_across) ** 2)
        step_u = arc * xp.sqrt(basis[0] ** 2 + basis[1] ** 2)
    else:
        shifts = [total(across) + edge_u * total(depth), total(up) + edge_v * total(depth)]
        step_u = abs(basis[1])
    spread = farthest * (step_u + abs(basis[2]))

    level = xp is NUMPY and not np.any(
        (abs(direction[0]) + abs(direction[1]) + edge_v * abs(direction[2]))[..., 2]
    )
    # With a source in or beside the volume, the pixels' bound covers the whole detector.
    return Reach(
        [xp.max(shift / xp.maximum(nearest, 1e-30)) for shift in shifts],
        xp.max(spread[..., None, :] + 1.001 * spread[..., None], axis=(0, 1)),
        (0, 1) if level else (0, 1, 2),
    )
