"""This module extends a solver's volume along z, so that the object may be longer than it.

A ray of a cone or a helix can leave the volume through its top or bottom while it is still inside
the object. A solver would put all that the ray meets afterwards into the last slices. So it works
on a volume that is long enough for every ray that passes near the one asked for. It ignores the
other rays. The result then does not depend on how many further slices there are, which lets a graph
use an upper bound and still agree with an eager call.
"""

from __future__ import annotations

import math
import operator
from typing import NamedTuple

import numpy as np

from .. import binning, memo, sampling, tensors
from ..algebra import centred
from ..arrays import NUMPY, Array
from ..backend import Backend
from ..geometry import Scan, views
from ..shapes import runs
from .system import Sinogram, System

# The rays through this many slices beyond each end count too. Without them, the end slices of a
# uniform rod are about twice as far off as the others.
_MARGIN = 3
# A scan whose central ray rises more steeply is laminography, or turns about another axis than z.
# Its object ends where the volume does.
_STEEPEST = 1 / 3
_TRACE = 1e-3  # A smaller fraction of a ray's path is rounding error.


class Length(NamedTuple):
    slices: int  # to add at each end
    is_bound: bool = False  # whether a graph must check that they suffice


def extra_length(backend: Backend, scan: Scan) -> Length:
    """Return how many slices to add at each end. That is 0 if no ray leaves through the ends."""
    if scan.ndim == 2:
        return Length(0)
    values = map(tensors.current_value, scan.tensors.values())
    if scan.is_constant or (backend.is_eager() and all(x is not None for x in values)):
        return Length(_needed_slices(scan.snapshot()))
    only_angles = scan.tensors.keys() == {"angles"} and not scan.is_moved
    if only_angles and not scan.states("pitch"):
        return Length(_needed_slices(scan.replace(angles=np.arange(720) * np.pi / 360)))

    slope, aspect, height = _STEEPEST, np.ones(2), 1.0
    if (estimate := scan.estimate()) is not None:
        vectors = estimate.op_vectors()
        if not _is_level(estimate).all():
            return Length(0)
        ends = np.array([[[-0.5], [0.5]]]) * scan.detector_shape[0]
        slope = abs(_rays(estimate, vectors, ends)[1]).max() + (0 if only_angles else 0.1)
        aspect = (vectors[..., 4, :2] / vectors[..., 4, 2:]).max((0, 1))
        height = sampling.pixel_widths(estimate)[:, 0].max()
    rise = slope * np.hypot(*(aspect * (np.array(scan.volume_shape[:0:-1]) + 1)))
    return Length(math.ceil((rise + height) * sampling.HEADROOM) + _MARGIN + 3, is_bound=True)


def counted_rays(system: System, ones: Array, length: Length) -> tuple[Sinogram, Array]:
    """Mark the pixels that the solver uses, and the geometries whose rays leave the asked volume.

    `system` has the longer volume, and `ones` is a volume of ones for each of its geometries.
    """
    xp, beyond = system.backend, slices_beyond(system.scan, length.slices)

    def path_through(slices: Array) -> Sinogram:
        return system.map(xp.stop_gradient, system.project(ones * xp.float32(slices)))

    def count(condition: Array) -> Array:
        return xp.sum(xp.float32(condition), axis=(-3, -2, -1), keepdims=True)

    whole = path_through(beyond >= 0)
    leaving = system.total(
        lambda part, whole: count((part > _TRACE * whole) & (part < (1 - _TRACE) * whole)),
        *(path_through(beyond == 0), whole),
    )
    is_long = xp.float32(leaving > 0)
    near = path_through(xp.float32(beyond) <= _MARGIN * is_long)
    counted = system.map(lambda part, whole: xp.float32(part >= _TRACE * whole), near, whole)
    if not length.is_bound:
        return counted, is_long
    last = path_through(beyond == length.slices)
    lost = system.map(
        lambda kept, x, whole: kept * xp.float32(x > _TRACE * whole), counted, last, whole
    )
    is_level = _is_level(system.scan)
    xp.check(
        xp.sum(system.total(lambda x: count(x > 0), lost)) + xp.sum(1 - xp.float32(is_level)) <= 0,
        "with extend=True, a traced geometry's rays must not be much steeper than expected; pass "
        "extend=False, or build the geometry from typical numbers and give it the tensors with "
        "replace()",
    )
    return system.map(operator.sub, counted, lost), is_long


def slices_beyond(scan: Scan, extra: int) -> np.ndarray:
    """Return how far each slice of a longer volume lies beyond the asked one, as `[z, 1, 1]`."""
    distances = abs(centred(scan.volume_shape[0]))
    return np.maximum(distances - distances[0] + extra, 0)[:, None, None]


def _is_level(scan: Scan) -> Array:
    """Return for each view whether its central ray runs across z, as in ordinary CT."""
    first, centre, _, _ = views.split(scan.op_vectors())
    squares = (centre - first if scan.is_cone else first) ** 2
    return squares[..., 2] <= _STEEPEST**2 * (squares[..., 0] + squares[..., 1])


@memo.once
def _needed_slices(scan: Scan) -> int:
    """Return the slices to add for a constant scan, from a bound on the heights of each row."""
    vectors, (rows, _) = scan.op_vectors(), scan.detector_shape
    if not _is_level(scan).all():
        return 0
    outer_rays = binning.outer_rays(sampling.sampling_of(scan), rows)
    last = (scan.volume_shape[0] - 1) / 2  # the centre of the last slice
    farthest = dict.fromkeys((0, _MARGIN), 0.0)
    for block in runs(vectors.shape[1], 2**14 // (len(vectors) * rows)):
        start, slope, distances = _rays(scan, vectors[:, block], outer_rays)
        heights = np.stack([start + slope * t for t in distances], 2)
        heights /= vectors[:, block, 4, 2, None, None, None, None]
        low, high = heights.min((2, 3, 4)), heights.max((2, 3, 4))
        for margin in farthest:
            reach = last + margin + 1 - _TRACE / 10  # Interpolation reaches one slice further.
            meets = (low < reach) & (high > -reach)
            farthest[margin] = np.maximum(high, -low).max(where=meets, initial=farthest[margin])
    return math.ceil(farthest[_MARGIN] - last) if farthest[0] > last + _TRACE / 10 else 0


def _rays(scan: Scan, vectors: np.ndarray, rows: np.ndarray) -> tuple[Array, Array, list[Array]]:
    """Describe rays by z = start + slope * t, where t is the distance travelled in the plane.

    `rows` are `[geometries, 2, count]` positions along v, in pixels from the centre. Nine columns
    stand for all. Return the start, the slope, and the least and greatest t inside the volume, in
    shapes that broadcast to `[geometries, views, 9, 2, count]`.
    """
    first, _, _, v, size = (vectors[:, :, None, None, None, k] for k in range(5))
    columns = np.linspace(-0.5, 0.5, 9) * scan.detector_shape[1]
    pixels = views.column_centres(NUMPY, vectors, columns, scan.is_curved)[..., None, None, :]
    pixels = pixels + v * rows[:, None, None, ..., None]
    start, ray = (first, pixels - first) if scan.is_cone else (pixels, first)
    length = np.hypot(ray[..., 0], ray[..., 1])
    half = size[..., :2] * (np.array(scan.volume_shape[:0:-1]) + 1) / 2
    if scan.is_cone:
        corners = np.maximum(abs(start[..., :2]) - half, 0), abs(start[..., :2]) + half
        distances = [np.linalg.norm(corner, axis=-1) for corner in corners]
    else:
        along = ray[..., :2] / length[..., None]
        middle, depth = -(start[..., :2] * along).sum(-1), (half * abs(along)).sum(-1)
        distances = [middle - depth, middle + depth]
    return start[..., 2], ray[..., 2] / length, distances
