"""This module finds dead pixels in a flat field, and interpolates values that NaN marks as lost."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_WIDEST_DEFECT = 3  # in pixels along u
_UNLIT = 0.005  # of the beam's level; read-out noise can leave an unlit pixel this far above dark
_WEAK = 0.1  # of the neighbours' median


def working_response(flat: np.ndarray, dark: np.ndarray) -> tuple[np.ndarray, float]:
    """Return one plane of `flat - dark` with NaN where pixels see no beam, and the beam's level."""
    response = np.subtract(flat, dark, dtype=np.float64)
    response[~(np.isfinite(response) & (response > 0))] = 0
    padded = np.pad(response, ((0, 0), (_WIDEST_DEFECT,) * 2), "reflect")
    windows = sliding_window_view(padded, 2 * _WIDEST_DEFECT + 1, 1)
    # The peak passes over hot pixels. It tells the beam from the shadow of a collimator.
    peak = np.minimum.reduce([windows[..., k] for k in range(_WIDEST_DEFECT + 1)]).max()
    lit = response[response > _UNLIT * peak]
    level = float(np.median(lit)) if lit.size else np.nan
    is_dead = response == 0
    if flat.shape[1] > 1:  # A number or a beam monitor says nothing of single pixels.
        is_dead |= response < _UNLIT * level
        dim = ~is_dead & (response < _WEAK * response.max())
        is_dead[dim] = response[dim] < _WEAK * np.median(windows[dim], 1)
    return np.where(is_dead, np.nan, response), level


def fill_gaps(plane: np.ndarray) -> None:
    """Interpolate each NaN of a plane in place, along the axis on which its gap is shorter."""
    # A second round reaches the crossings of lost rows and lost columns.
    while (lost := np.isnan(plane)).any() and not lost.all():
        rows, columns = np.nonzero(lost)
        along_u, span_u = _across_gaps(plane, rows, columns)
        order = np.argsort(columns, kind="stable")
        along_v, span_v = _across_gaps(plane.T, columns[order], rows[order])
        shorter = span_v < span_u[order]
        along_u[order[shorter]] = along_v[shorter]
        plane[rows, columns] = along_u


def _across_gaps(
    plane: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Interpolate along rows at the sorted positions of all NaNs, and return the gaps' spans too.

    At the plane's edge the one neighbour stands for both. A row without values gives NaN and inf.
    """
    width = plane.shape[1]
    starts = np.flatnonzero(np.diff(rows * (width + 1) + columns, prepend=-2) != 1)
    lengths = np.diff(starts, append=len(rows))
    before = np.repeat(columns[starts] - 1, lengths)
    after = before + 1 + np.repeat(lengths, lengths)
    before, after = np.where(before < 0, after, before), np.where(after < width, after, before)
    to_before, to_after = abs(columns - before), abs(after - columns)
    low, high = (plane[rows, end.clip(0, width - 1)] for end in (before, after))
    values = (low * to_after + high * to_before) / (to_before + to_after)
    return values, np.where(np.isnan(values), np.inf, to_before + to_after)


def fill_planes(planes: np.ndarray) -> None:
    """Interpolate the planes that are NaN throughout from those before and after, in place."""
    planes = planes if planes.ndim > 2 else planes[None]
    for index in np.ndindex(planes.shape[:-3]):
        views = planes[index]
        is_lost = np.isnan(views[:, 0, 0])
        lost, kept = np.flatnonzero(is_lost), np.flatnonzero(~is_lost)
        if not kept.size:
            raise ValueError("counts must hold a finite value from a working pixel, got none")
        for view, place in zip(lost, np.interp(lost, kept, np.arange(len(kept))), strict=True):
            before, after = views[kept[int(place)]], views[kept[int(np.ceil(place))]]
            views[view] = before + place % 1 * (after - before)
