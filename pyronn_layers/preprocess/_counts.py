"""This module converts a detector's counts to line integrals.

The last two axes of the counts form a plane: a 2D sinogram, or one view of a 3D scan. Each plane is
treated on its own, so a batch of 2D sinograms need not be told apart from a 3D scan.
"""

from __future__ import annotations

import collections
import functools
from typing import Any

import numpy as np

from .._core import checks
from .._core.caution import warn
from ._defects import fill_gaps, fill_planes, working_response
from ._inputs import check_broadcasts


def line_integrals(
    counts: Any,
    flat: Any,
    dark: Any = 0,
    *,
    saturation: Any = None,
    dead: Any = False,
    air: Any = None,
) -> np.ndarray:
    """Return `-log((counts - dark) / (flat - dark))` as float32, with every value finite.

    A value is interpolated from its neighbours only if it is not finite, if the flat and dark
    images show that its pixel sees no beam, or if `dead` marks it. A count under one half is
    raised to one half. A warning says how many values were dead, starved or saturated.

    Args:
        counts: `[..., view, u]` or `[..., view, v, u]`, of any real type.
        flat: The counts in air. An array that broadcasts to `counts` is applied as it is: a number,
            an image, an image for each view, or a beam monitor's `[view, 1]` or `[view, 1, 1]`.
            A stack of any other number of images is averaged.
        dark: The counts with the source off, in any of those forms.
        saturation: The count at which the detector clips. By default it is the greatest value of
            an integer type, so give it for 12 or 14 bits that are stored in 16.
        dead: A boolean mask of defective pixels that broadcasts to `counts`.
        air: The columns that see only air, as a slice, indices or a mask. Each row of each view is
            shifted so that its mean over them is 0, which corrects a drift of the source.

    >>> line_integrals([[1010, 378, 145]], flat=1010, dark=10).round(2).tolist()
    [[0.0, 1.0, 2.0]]
    """
    counts = checks.real_array("counts", counts)
    if counts.ndim < 2 or not counts.size:
        raise ValueError(
            f"counts must be [view, u] or [..., view, v, u] and not empty, got {list(counts.shape)}"
        )
    flat, is_flat_clipped = _calibration("flat", flat, counts.shape, saturation)
    dark, _ = _calibration("dark", dark, counts.shape, saturation)
    if not (means := [_finite_mean(flat), _finite_mean(dark)])[0] > means[1]:
        raise ValueError(
            f"flat must be finite and above dark, got means of {means[0]:g} and {means[1]:g}; "
            "the two may be swapped"
        )
    dead, ceiling = _mask(dead, counts.shape), _ceiling(counts, saturation)
    air_columns = None if air is None else _columns(air, counts.shape[-1])

    @functools.lru_cache(1)
    def response_at(at_flat: tuple[int, ...], at_dark: tuple[int, ...]) -> tuple[np.ndarray, float]:
        response, level = working_response(flat[at_flat], dark[at_dark])
        # Counts that were scaled to a flat of about 1 are taken to have had 16 bits.
        return response, 0.5 if level >= 10 or counts.dtype.kind in "iu" else level / 2**17

    result = np.empty(counts.shape, np.float32)
    found: collections.Counter[str] = collections.Counter()
    for index in np.ndindex(counts.shape[:-2]):
        at_flat, at_dark, at_dead = (_broadcast_index(index, x) for x in (flat, dark, dead))
        with np.errstate(all="ignore"):
            response, half_a_count = response_at(at_flat, at_dark)
            signal = np.subtract(counts[index], dark[at_dark], dtype=np.float64)
            result[index] = np.log(response / np.maximum(signal, half_a_count))
        lost = dead[at_dead] | ~(np.isfinite(signal) & np.isfinite(result[index]))
        starved = (signal < half_a_count) & ~lost
        saturated = ((counts[index] >= ceiling) | is_flat_clipped[at_flat]) & ~(lost | starved)
        found.update(dead=lost.sum(), saturated=saturated.sum(), starved=starved.sum())
        result[index][lost] = np.nan
        fill_gaps(result[index])
    fill_planes(result)
    if air_columns is not None:
        result -= result[..., air_columns].mean(-1, keepdims=True)
    if found.total():
        listed = ", ".join(f"{count} {kind}" for kind, count in found.items() if count)
        warn(f"line_integrals repaired {found.total()} of {counts.size} values: {listed}")
    return result


def _calibration(
    name: str, value: Any, shape: tuple[int, ...], saturation: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Return a flat or dark field with as many axes as the counts, and where it is saturated."""
    field = checks.real_array(name, value)
    if not field.size:
        raise ValueError(f"{name} must hold an image, got the shape {list(field.shape)}")
    is_clipped: Any = (field >= _ceiling(field, saturation)) & (field.size > 1)
    if field.ndim == min(len(shape), 3) and len(field) != shape[-field.ndim]:
        with np.errstate(invalid="ignore"):
            field, is_clipped = field.mean(0, np.float64), is_clipped.any(0)
        name = f"each image of {name}"
    check_broadcasts(name, field.shape, shape, "the shape of counts")
    leading = (None,) * (len(shape) - field.ndim)
    return field[leading], np.asarray(is_clipped)[leading]


def _broadcast_index(index: tuple[int, ...], array: np.ndarray) -> tuple[int, ...]:
    return tuple(k % size for k, size in zip(index, array.shape, strict=False))


def _finite_mean(field: np.ndarray) -> float:
    finite = np.isfinite(field)
    return float(field.mean(dtype=np.float64, where=finite)) if finite.any() else np.nan


def _ceiling(counts: np.ndarray, saturation: Any) -> float:
    if saturation is None:
        return np.iinfo(counts.dtype).max if counts.dtype.kind in "iu" else np.inf
    value = checks.numbers("saturation", checks.real_array("saturation", saturation), positive=True)
    if value.ndim:
        raise ValueError(f"saturation must be one number, got the shape {list(value.shape)}")
    return float(value)


def _mask(dead: Any, shape: tuple[int, ...]) -> np.ndarray:
    mask = checks.real_array("dead", dead)
    if mask.dtype != bool:
        raise TypeError(f"dead must be a boolean mask, got {mask.dtype}")
    check_broadcasts("dead", mask.shape, shape, "the shape of counts")
    return mask[(None,) * (len(shape) - mask.ndim)]


def _columns(air: Any, count: int) -> np.ndarray:
    expected = f"air must select some of the {count} columns by a slice, indices or a mask"
    try:
        columns = np.arange(count)[air if isinstance(air, slice) else np.asarray(air)]
    except (IndexError, TypeError, ValueError) as error:
        raise ValueError(f"{expected}, got {air!r:.80}") from error
    if columns.ndim != 1 or not columns.size:
        raise ValueError(f"{expected}, got {air!r:.80}")
    return columns
