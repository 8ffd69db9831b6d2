"""Virtual views are copies of the two views beside a wide gap, turned to the missing angles.

More weight on those two views would keep the image's mean too. But the filtered views of a
displaced detector have a steep odd part that only the opposite views cancel, angle by angle.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .. import blocks
from ..algebra import clip
from ..arrays import NUMPY, Array, Arrays
from ..geometry import motion, views
from .angular_sampling import Coverage, next_around
from .orbit import Orbit


class VirtualViews(NamedTuple):
    """Arrays are `[geometries, virtual views]`."""

    source: Array  # The index of the view that each one copies.
    turn: Array  # The angle by which it is turned from there.
    weight: Array  # The angle that it covers.

    def of(self, xp: Arrays, arrays: Any) -> Any:
        """Return their entries of `[geometries, views or 1, ...]` arrays in tuples."""
        return blocks.map_arrays(
            lambda x: x if x.shape[1] == 1 else xp.pick(x, self.source), arrays
        )

    def vectors(self, xp: Arrays, vectors: Array, orbit: Orbit, is_cone: bool) -> Array:
        centre, axis = xp.float64(orbit.centre), xp.float64(orbit.axis)
        about_axis = views.shifted(xp, xp.pick(vectors, self.source), -centre, is_cone)
        rotation = (self.turn[..., None] * axis)[..., None, :]
        return views.shifted(xp, motion.turned(xp, about_axis, rotation), centre, is_cone)


def _excess(xp: Arrays, covered: Array, spacing: Array) -> Array:
    """Return the part of each half of a gap that lies too far from its view."""
    return xp.maximum(covered / 2 - 0.6 * spacing - 1e-9, 0.0)


def find(
    coverage: Coverage, covered: Array, spacing: Array, amount: Array, known: np.ndarray | None
) -> tuple[VirtualViews | None, Array]:
    """Return any virtual views, and the part of `covered` that they leave to the measured ones.

    A view starts with no weight as a gap widens, so the image does not jump. Where the angles have
    no values yet, a quarter as many views are added, and spread further apart if they are too few.
    """
    xp = coverage.xp
    excess = amount * _excess(xp, covered, spacing)
    counts = xp.known(xp.ceil(excess / (spacing + 1e-30)))
    if counts is None and known is not None:
        fixed = Coverage(NUMPY, known, 2 * np.pi, known)
        counts = np.ceil(_excess(NUMPY, fixed.gaps, fixed.step()) / (fixed.step() + 1e-30))
    if counts is None:
        pairs = xp.pad(xp.zeros_like(excess[:, ::8]), 0, 4)
    elif most := int(counts.sum(1).max(initial=0)):
        pairs = xp.pad(0 * excess[:, :1], 0, most - 1)
    else:
        return None, covered
    pairs = xp.cumsum(xp.ones_like(pairs), axis=-1)
    if counts is None:
        spacing = xp.maximum(spacing, 1.5 * xp.sum(excess, axis=1, keepdims=True) / pairs[:, -1:])
    counts = xp.ceil(xp.stop_gradient(excess / (spacing + 1e-30)))
    ends = xp.cumsum(counts, axis=-1)
    excess = xp.minimum(excess, xp.maximum(pairs[:, -1:] - ends + counts, 0.0) * spacing)

    gap = xp.count_below(ends[:, :-1], pairs - 0.5)
    start = (pairs - 1.0 - xp.pick(ends - counts, gap)) * spacing
    weight = spacing * clip(xp, (xp.pick(excess, gap) - start) / (spacing + 1e-30), 0.0, 1.0)
    turn = xp.pick(covered / 2 - excess, gap) + start + weight / 2
    sources = [xp.pick(each, gap) for each in (coverage.view_at, next_around(xp, coverage.view_at))]
    both = (xp.concatenate(pair, 1) for pair in (sources, [turn, -turn], [weight, weight]))
    return VirtualViews(*both), covered - 2 * excess
