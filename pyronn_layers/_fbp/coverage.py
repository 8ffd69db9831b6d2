"""How much of the circle each view covers."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._arrays import Array, Backend

_SAME = 1e-5  # views closer than this many radians are repeats, and share their weight
_LEAST_WEDGE = np.radians(10)


class Coverage(NamedTuple):
    """Angles in radians, as `[geometries, views]` or `[geometries, 1]`."""

    weight: Array  # the angle that each view stands for
    position: Array  # of each view, from the start of the arc
    arc: Array  # from that start to the end
    closed: Array  # whether no wedge is missing


def cover(xp: Backend, angles: Array, period: float) -> Coverage:
    """A view reaches halfway to its neighbours, but only half a usual step into a missing wedge."""
    angles = (angles + 0.01234) % period  # keeps repeats of the first view on one side of the cut
    ordered = xp.sort(angles, 1)
    following = xp.concat([ordered[:, 1:], ordered[:, :1] + period], 1)
    gaps = following - ordered

    # A wedge is a gap that stands out: from the second widest, or far more from the eighth.
    ranked = xp.sort(xp.concat([gaps, *[xp.zeros_like(gaps[:, :1])] * 8], 1), 1)
    widest, second, eighth = ranked[:, -1:], ranked[:, -2:-1], ranked[:, -8:-7]
    stands_out = ((second > _SAME) & (gaps > 2.5 * second)) | (
        (eighth > _SAME) & (gaps > 8 * eighth)
    )
    wedge = stands_out & (gaps > _LEAST_WEDGE)
    is_step = xp.array((gaps > _SAME) & ~wedge)
    step = xp.sum(gaps * is_step, axis=1, keepdims=True) / xp.maximum(
        xp.sum(is_step, axis=1, keepdims=True), 1.0
    )
    reach = xp.where(wedge, step, gaps)

    shares = (reach + xp.concat([reach[:, -1:], reach[:, :-1]], 1)) / 2
    total = xp.concat([xp.zeros_like(step), xp.cumsum(shares, 1)], 1)
    first, last = (xp.rank_among(ordered, angles + shift) for shift in (-_SAME, _SAME))
    weight = (xp.pick(total, last) - xp.pick(total, first)) / xp.array(last - first)

    # The arc starts after the widest gap, or at the first view if all are alike.
    start = xp.max(xp.where(gaps >= widest, following, xp.zeros_like(gaps)), axis=1, keepdims=True)
    closed = xp.max(xp.array(wedge), axis=1, keepdims=True) < 0.5
    start = xp.where(closed, angles[:, :1], start)
    gap = xp.where(closed, step, widest)
    position = (angles - start + step / 2) % period
    return Coverage(weight, position, period - gap + step, closed)
