"""This module bins between the rays of a virtual detector and the pixels of the real one.

Each ray stands for a cell of the virtual detector. A pixel is the mean of the cells that it covers,
weighted by the area of their overlap. The overlap is separable, so each axis is binned on its own.

Sharp cells would shift each pixel by up to an eighth of a ray, in a pattern that all views share
and that shows as rings. So the edges of the cells are blurred over up to one cell, which
amounts to interpolating linearly between the rays. The shift vanishes if a pixel has a whole number
of rays, so the blur fades out near such numbers, and the pixel becomes the plain mean of its rays.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from . import tensors
from .algebra import centred, clip
from .arrays import NUMPY, Array, Arrays
from .sampling import Sampling

# Each term is a pair of indices and weights, both `[geometries, cells]`. A cell of the result is
# the sum of `weights * source[indices]` over the terms.
Table = list[tuple[Array, Array]]

# The blur along v and u, for each unit of distance from a whole number of rays. Rings come from u
# alone. More blur along v takes more terms, and gave no better images.
_BLUR_RATES = (1.0, 4.0)
_SHARP = 1e-6  # The least blur, in cells. It keeps the weights differentiable.


def rays_to_pixels(xp: Arrays, rays: Array, sampling: Sampling, shape: tuple[int, ...]) -> Array:
    """Bin `[batch, view, v, u]` from the virtual detector to a real one of this shape."""
    for axis in (0, 1):  # Whole rows are cheaper to move, so they are binned first.
        if shape[axis] != sampling.shape[axis]:
            table = _table(sampling, axis, shape[axis], to_pixels=True)
            rays = _resample(xp, rays, 2 + axis, table)
    return rays


def pixels_to_rays(xp: Arrays, pixels: Array, sampling: Sampling, shape: tuple[int, ...]) -> Array:
    """Apply the transpose of `rays_to_pixels`."""
    for axis in (1, 0):
        if shape[axis] != sampling.shape[axis]:
            table = _table(sampling, axis, shape[axis], to_pixels=False)
            pixels = _resample(xp, pixels, 2 + axis, table)
    return pixels


def outer_rays(sampling: Sampling, rows: int) -> np.ndarray:
    """Return the lowest and highest ray of each row as `[geometries, 2, rows]`.

    They are in pixels from the detector's centre. The sampling must be constant.
    """
    per_pixel, rays = sampling.rays[:, 0], sampling.shape[0]
    indices, weights = np.stack(_table(sampling, 0, rows, to_pixels=True), 1)
    used = np.ma.array(centred(rays)[indices.astype(int)], mask=weights <= _SHARP)
    return np.stack([used.min(0).data, used.max(0).data], 1) / per_pixel[:, None, None]


def _table(sampling: Sampling, axis: int, pixels: int, *, to_pixels: bool) -> Table:
    per_pixel = sampling.rays[:, axis]
    options = pixels, sampling.shape[axis], _BLUR_RATES[axis], to_pixels
    if tensors.holds_tensor(per_pixel):
        return _make_table(tensors.arrays_for(per_pixel), per_pixel, *options)
    return _constant_table(tuple(per_pixel.tolist()), *options)


@functools.lru_cache(maxsize=32)
def _constant_table(per_pixel: tuple[float, ...], *options: Any) -> Table:
    """Return the table without the terms that are zero for every cell."""
    table = _make_table(NUMPY, np.array(per_pixel), *options)
    return [(indices, weights) for indices, weights in table if weights.max() > _SHARP]


def _make_table(
    xp: Arrays, per_pixel: Array, pixels: int, rays: int, blur_rate: float, to_pixels: bool
) -> Table:
    per_pixel = per_pixel[:, None]
    whole = xp.floor(xp.stop_gradient(per_pixel) + 0.5)
    blur = clip(xp, blur_rate * abs(per_pixel - whole), _SHARP, 1.0)
    # A cell that only touches a pixel has no weight in it, but that weight has a derivative.
    reach = (1 + blur) / 2 + (-_SHARP if xp is NUMPY else _SHARP)  # from a ray to its cell's end

    def part_before(edge: Array) -> Array:
        """Return the part of a ray's cell that lies before an edge, given relative to the ray."""
        edge = clip(xp, edge, -2.0, 2.0)
        corners = [(1, 1 + blur), (-1, 1 - blur), (-1, blur - 1), (1, -1 - blur)]
        return sum(sign * xp.maximum(edge + at / 2, 0.0) ** 2 for sign, at in corners) / (2 * blur)

    # Pixels and rays are numbered from the detector's centre here.
    cells, sources = (pixels, rays) if to_pixels else (rays, pixels)
    cell, middle = xp.float64(centred(cells)), (sources - 1) / 2
    start = (cell - 0.5) * per_pixel - reach if to_pixels else (cell - reach) / per_pixel - 0.5
    first = xp.floor(xp.stop_gradient(start) + middle) + 1

    def term(index: Array) -> tuple[Array, Array]:
        pixel, ray = (cell, index - middle) if to_pixels else (index - middle, cell)
        low, high = ((pixel + side) * per_pixel - ray for side in (-0.5, 0.5))
        exists = xp.float64((index >= 0) & (index < sources))
        weights = exists * (part_before(high) - part_before(low)) / per_pixel
        return xp.indices(clip(xp, index, 0.0, sources - 1.0)), xp.float32(weights)

    return [term(first + t) for t in range(-(-sources // cells) + 2)]


def _resample(xp: Arrays, data: Array, axis: int, table: Table) -> Array:
    """Apply a table along axis 2 or 3 of `[batch, view, v, u]`."""
    terms = [(xp.indices(indices), xp.float32(weights)) for indices, weights in table]
    sizes, (geometries, cells) = xp.sizes(data), xp.sizes(terms[0][0])
    if terms[0][0].shape[0] == 1:
        lines = xp.reshape(data, [-1, *sizes[axis:]])
        result = xp.weighted_take(lines, [(indices[0], weights[0]) for indices, weights in terms])
    else:  # Each geometry has its own table, and serves some consecutive items of the batch.
        lines = xp.reshape(data, [geometries, -1, sizes[axis], sizes[3] if axis == 2 else 1])
        lines = xp.transpose(lines, [0, 2, 1, 3])
        result = sum(xp.pick(lines, at) * weights[..., None, None] for at, weights in terms)
        result = xp.transpose(result, [0, 2, 1, 3])
    return xp.reshape(result, [*sizes[:axis], cells, *sizes[axis + 1 :]])
