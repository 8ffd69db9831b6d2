"""This module removes the stripes that gain errors draw in a sinogram, and so its image's rings.

A gain error adds the same constant to a pixel's line integrals in every view. The object's
projections, by contrast, are smooth along u between edges, and most edges move from view to view.

1. Each detector row's views are averaged in angular sectors.
2. Strong stripes, and the outlines of centred parts, which do not move, are fitted and removed.
3. Parabolas are fitted to each sector in windows of several widths. The residual that most sectors
   have in common is the estimate of the weak stripes.
4. The windows' estimates are averaged, with the most weight on the widest. A window whose residual
   is above the row's usual level holds a feature of the object, and gets almost no weight.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core import checks
from ._inputs import finite_array
from ._outlines import outlines_and_stripes

_NARROWEST = 7
_SECTORS = 32


def remove_rings(sinogram: Any, *, width: int = 35) -> np.ndarray:
    """Subtract from line integrals the stripes that pixels' gain errors cause, and so the rings.

    Args:
        sinogram: `[view, u]` or `[..., view, v, u]`, over at least half a turn.
        width: The widest window, in pixels. Stripes of up to a tenth of it, and at least 3 pixels,
            are removed. A wider one also removes more of what is faint and concentric.

    Returns:
        The float32 sinogram. A thin part that is exactly centred, such as a wire on the axis,
        looks like a stripe and fades too.

    >>> sinogram = np.ones((20, 64))
    >>> sinogram[:, 30] += 0.5
    >>> round(float(remove_rings(sinogram).max()), 1)
    1.0
    """
    sinogram, width = finite_array("sinogram", sinogram), checks.integer("width", width, _NARROWEST)
    view_axis = -min(sinogram.ndim, 3)
    if sinogram.ndim < 2 or min(sinogram.shape[view_axis], sinogram.shape[-1]) < _NARROWEST:
        raise ValueError(
            f"sinogram must be [view, u] or [..., view, v, u] with at least {_NARROWEST} views and "
            f"columns, got {list(sinogram.shape)}"
        )
    result = sinogram.astype(np.float32)
    rows = np.moveaxis(result, view_axis, -2)
    for index in np.ndindex(rows.shape[:-2]):
        rows[index] -= _stripes(rows[index], min(width, rows.shape[-1]))
    return result


def _stripes(row: np.ndarray, width: int) -> np.ndarray:
    """Return the stripes `[u]` of one detector row's sinogram `[view, u]`."""
    sectors = np.array(
        [x.mean(0, np.float64) for x in np.array_split(row, min(len(row), _SECTORS))]
    )
    scale = abs(sectors).max() + 1e-20  # bounds the noise from below, where there are no stripes
    profile = _static_profile(sectors)
    outlines, strong = outlines_and_stripes(profile, 5e-4 * scale, max(width // 10, 3))
    # An outline may be in only some sectors, so each sector is tried with and without them.
    sectors = np.r_[sectors, sectors - outlines] - strong
    level = max(np.median(_common_residuals(sectors, min(width, 21))[2]), 1e-7 * scale)
    total, weights = np.zeros(row.shape[1]), np.ones(row.shape[1])  # 0 where no window fits
    while width >= _NARROWEST:
        columns, residuals, misfit = _common_residuals(sectors, width)
        excess = np.maximum(misfit / level - 1.1, 0)
        weight = np.repeat(width**4 * np.exp(-0.7 * width * excess**2), width)
        total += np.bincount(columns.ravel(), weight * residuals.ravel())
        weights += np.bincount(columns.ravel(), weight)
        width = width * 2 // 3
    return strong + total / weights


def _static_profile(sectors: np.ndarray) -> np.ndarray:
    """Return the mean over the sectors, without the peaks where moving edges reverse direction."""
    padded = np.pad(sectors, ((0, 0), (4, 4)), "reflect", reflect_type="odd")
    smooth = sum(padded[:, k : k + sectors.shape[1]] for k in range(9)) / 9
    return np.mean(smooth, 0) + np.median(sectors - smooth, 0)


def _common_residuals(sectors: np.ndarray, width: int) -> tuple[np.ndarray, ...]:
    """Fit parabolas in overlapping windows, and return the columns, residuals and their rms.

    An edge that moves spoils a window only in some sectors. So the sectors are averaged with
    weights that fall with their distance from the last average, starting from the smoothest.
    """
    last = sectors.shape[1] - width
    columns = np.r_[0 : last : width // 10 + 1, last][:, None] + np.arange(width)
    basis = np.linalg.qr(np.vander(np.linspace(-1, 1, width), 3))[0]
    windows = sectors[:, columns]
    residuals, common = windows - windows @ basis @ basis.T, np.zeros(columns.shape)
    for _ in range(3):
        distance = np.sum((residuals - common) ** 2, 2) + 1e-60
        weights = (distance + np.quantile(distance, 0.1, 0)) ** -2
        common = np.einsum("sw,swu->wu", weights / weights.sum(0), residuals)
    return columns, common, np.sqrt(np.sum(common**2, 1) / (width - 3))
