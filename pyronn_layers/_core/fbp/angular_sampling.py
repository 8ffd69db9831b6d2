"""This module finds the angle that each view covers, and the holes where views are missing.

Every verdict on a gap between views is a number from 0 to 1 that changes continuously with the
angles, so the image does too. Arrays are `[geometries, views]`, and angles are in radians.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from ..algebra import linear_step, wrap
from ..arrays import NUMPY, Array, Arrays

# A scan with more wide gaps than this is a sparse one, whose views reach across all of them.
_MOST_HOLES = 7
_SAME = 1e-5  # Views closer than this repeat each other.


class Circle:
    """A circle puts angles in their cyclic order. `gaps` lead from each place to the next."""

    def __init__(self, xp: Arrays, angles: Array, period: float) -> None:
        self.xp, self.period = xp, period
        wrapped = wrap(xp, angles, period)
        self.order = xp.argsort(xp.stop_gradient(wrapped), axis=-1)  # the view at each place
        self.angles = xp.pick(wrapped, self.order)
        self.gaps = xp.concatenate([self.angles[:, 1:], self.angles[:, :1] + period], 1)
        self.gaps = self.gaps - self.angles

    @functools.cached_property
    def places(self) -> Array:
        return self.xp.argsort(self.order, axis=-1)

    def locate(self, angles: Array) -> Array:
        """Return the gap that each of `[geometries, n]` angles lies in."""
        xp, first = self.xp, self.angles[:, :1]
        return xp.count_below(self.angles[:, 1:], wrap(xp, angles - first, self.period) + first)


def next_around(xp: Arrays, values: Array) -> Array:
    """Return each place's next value around the circle."""
    return xp.concatenate([values[..., 1:], values[..., :1]], -1)


def _total(xp: Arrays, values: Array) -> Array:
    return xp.sum(values, axis=-1, keepdims=True)


def beyond(xp: Arrays, angles: Array, start: float, end: float) -> Array:
    """Return 0 up to `start` degrees, even after rounding, and 1 from `end` degrees on."""
    return linear_step(xp, angles, np.radians(start) + 1e-9, np.radians(end))


def bridgeable(xp: Arrays, gaps: Array) -> Array:
    """Say how far gaps are narrow enough for the views at their ends to stand for them."""
    return 1.0 - beyond(xp, gaps, 21, 29)


def _missing(xp: Arrays, gaps: Array, period: float) -> Array:
    """Say how far each gap is a hole: wider than 10 degrees, and far wider than the others.

    One gap must stand out from the second widest, and several from the eighth. Views that only
    cluster about a few angles form no arcs with holes between: they are a sparse scan with repeats.
    """
    ranked = xp.sort(xp.pad(gaps, _MOST_HOLES + 1, 0), axis=-1) + 1e-12
    second, eighth = ranked[:, -2:-1], ranked[:, -_MOST_HOLES - 1 : -_MOST_HOLES]
    wide = beyond(xp, gaps, 10, 10.9)
    alone = linear_step(xp, gaps / second, 2.5 + 1e-9, 2.9) * beyond(xp, period - gaps, 0.5, 1.5)

    several = wide * linear_step(xp, gaps / eighth, 8.0 + 1e-9, 8.8)
    count, steps = xp.maximum(_total(xp, several), 1.0), gaps * (1.0 - several)
    arc = _total(xp, steps) / count
    steps_in_arc = _total(xp, steps) * arc / (_total(xp, steps**2) + 1e-30)
    are_arcs = beyond(xp, arc / count, 1, 2) * linear_step(xp, steps_in_arc, 2.0, 2.9)
    return xp.maximum(wide * alone, several * are_arcs)


def _near_repeats(xp: Arrays, gaps: Array, missing: Array) -> Array:
    """Say how far each gap is tiny beside the scan's steps, as jitter or rounding leaves it."""
    steps = gaps * (1.0 - missing)
    typical = _total(xp, steps * gaps) / (_total(xp, steps) + 1e-30) + 1e-30
    return xp.maximum(1.0 - linear_step(xp, gaps / typical, 0.01, 0.04), xp.float64(gaps <= _SAME))


class Holes(NamedTuple):
    """These are a scan's holes from the widest down, as `[geometries, holes]`."""

    start: Array  # The angle of the view before the hole.
    gap: Array
    missing: Array


class Coverage:
    """A coverage holds a scan's gaps, and applies the trapezoid rule to them.

    `known` are the angles' values, if they are final; what they rule out is not computed. `member`
    is 1 for the views that count and 0 for the others, if only some do.
    """

    def __init__(
        self,
        xp: Arrays,
        angles: Array,
        period: float,
        known: np.ndarray | None,
        member: Array = None,
    ) -> None:
        self.xp, holes, has_repeats = xp, _MOST_HOLES, True
        if member is not None:  # The other views repeat a member, and get none of its weight.
            anchor = xp.argsort(-member, axis=-1)[:, :1]
            angles = xp.where(member > 0, angles, xp.pick(angles, anchor) + xp.zeros_like(angles))
        self.circle = circle = Circle(xp, angles, period)
        if member is None and known is not None:
            widths = circle.gaps if xp is NUMPY else Circle(NUMPY, known, period).gaps
            holes = int(np.count_nonzero(_missing(NUMPY, widths, period), 1).max(initial=0))
            has_repeats = bool(_near_repeats(NUMPY, widths, 0 * widths).any())
        self.gaps, self.view_at = circle.gaps, circle.order
        self._member = xp.ones_like(self.gaps)
        if member is not None:
            self._member = xp.pick(member, circle.order)
            self.view_at = xp.where(self._member > 0, circle.order, anchor + 0 * circle.order)

        self.missing = _missing(xp, self.gaps, period) if holes else xp.zeros_like(self.gaps)
        self.holes = self._widest(holes) if holes else None
        self._repeats = xp.float64(self.gaps <= _SAME)
        self._sharing = self._find_repeats() if has_repeats else None

    def _widest(self, count: int) -> Holes:
        xp = self.xp  # With fewer views than holes, the padding is picked, which is no hole.
        widths = xp.pad(xp.stop_gradient(self.missing * self.gaps), 0, count)
        places = xp.reshape(xp.argsort(-widths, axis=-1)[:, :count], [xp.sizes(widths)[0], count])
        fields = self.circle.angles, self.gaps, self.missing
        return Holes(*(xp.pick(xp.pad(field, 0, count), places) for field in fields))

    def _find_repeats(self) -> tuple[_Repeats, _Repeats, Array]:
        """Near repeats count only if the scan is made of them, and would be weighted unequally."""
        xp, near = self.xp, _near_repeats(self.xp, self.gaps, self.missing)
        exactly, nearly = (_Repeats(xp, links, self._member) for links in (self._repeats, near))
        weights = self._halves(self.gaps)
        ratio = (exactly.shared(weights) + 1e-30) / (nearly.shared(weights) + 1e-30)
        amount = _total(xp, near + self._member - 1.0) / _total(xp, self._member)
        amount = linear_step(xp, amount, 0.35, 0.45)
        amount = amount * linear_step(xp, xp.max(abs(ratio - 1.0), axis=1, keepdims=True), 0.1, 0.2)
        self._repeats = self._repeats + amount * (near - self._repeats)
        return exactly, nearly, amount

    def step(self, missing: Array = None) -> Array:
        """Return the mean of the gaps that are neither holes nor repeats, as `[geometries, 1]`."""
        xp = self.xp
        counts = (1.0 - (self.missing if missing is None else missing)) * (1.0 - self._repeats)
        return _total(xp, self.gaps * counts) / xp.maximum(_total(xp, counts), 1.0)

    def covered(self, left_open: Array, step: Array = None) -> Array:
        """Return how much of each gap its two views cover. Of an open gap that is one step."""
        return self.gaps - left_open * (self.gaps - (self.step() if step is None else step))

    def weights(self, covered: Array) -> Array:
        """Give each view half of what is covered on either side. Repeats get equal parts."""
        weights = self._halves(covered)
        if self._sharing is not None:
            exactly, nearly, amount = self._sharing
            weights = (1.0 - amount) * exactly.shared(weights) + amount * nearly.shared(weights)
        return self.xp.pick(weights, self.circle.places)

    def _halves(self, covered: Array) -> Array:
        return (covered + self.xp.concatenate([covered[:, -1:], covered[:, :-1]], 1)) / 2

    def arc(self) -> tuple[Array, Array]:
        """Return the start and the length of the turn without its widest hole."""
        xp, holes, step = self.xp, self.holes, self.step()
        if holes is None:
            return -step / 2, xp.ones_like(step) * (2 * np.pi)
        is_open, gap = holes.missing[:, :1] > 0, holes.gap[:, :1]
        first = xp.where(is_open, holes.start[:, :1] + gap, xp.zeros_like(step))
        return first - step / 2, 2 * np.pi - xp.where(is_open, gap, step) + step


class _Repeats:
    """This shares weights among the views that repeat an angle, so that their noise averages.

    `links` says how far each gap joins two repeats. Repeats get one position, and distinct views
    lie 1 apart. Each view hands its weight to the members about it, by the hat function of their
    distance. A hat is the second difference of max(x, 0), whose sums follow from running sums.
    """

    def __init__(self, xp: Arrays, links: Array, member: Array) -> None:
        ends = xp.cumsum(1.0 - links, axis=-1)
        positions, period = ends - (1.0 - links), ends[:, -1:]
        self._xp, self._member = xp, member
        self._tiled = xp.concatenate([positions - period, positions, positions + period], -1)
        self._at = xp.concatenate([positions - 1.0, positions, positions + 1.0], -1)
        self._below = xp.count_below(self._tiled, self._at)
        self._neighbours = self._hat_sums(member)

    def shared(self, weights: Array) -> Array:
        return self._member * self._hat_sums(weights / self._neighbours)

    def _hat_sums(self, values: Array) -> Array:
        xp, (geometries, places) = self._xp, self._xp.sizes(values)
        values = xp.concatenate([values] * 3, -1)
        mass, moment = (
            xp.pick(xp.pad(xp.cumsum(each, axis=-1), 1, 0), self._below)
            for each in (values, values * self._tiled)
        )
        hinges = xp.reshape(self._at * mass - moment, [geometries, 3, places])
        return xp.sum(hinges * xp.float64([[1.0], [-2.0], [1.0]]), axis=1)
