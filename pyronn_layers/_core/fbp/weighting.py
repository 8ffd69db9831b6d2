"""This module chooses the redundancy weights that a scan needs, and works out their parameters.

`"auto"` uses the textbook formulas for a centred detector with at most one hole in its views, and
the general rule for any other scan. It fades between them, so the image never jumps.
"""

from __future__ import annotations

import numpy as np

from ..algebra import wrap
from ..arrays import Array, may_hold
from . import redundancy, virtual_views
from .angular_sampling import Coverage, beyond, bridgeable
from .families import Families
from .field import TIE, Field
from .redundancy import Displaced, General, Parker, Shares, per_pixel


def leaves_a_turn(coverage: Coverage) -> Array:
    """Return 1 for about a full turn, and 0 for a short scan, whose field no offset widens."""
    xp = coverage.xp
    return 1.0 - beyond(xp, xp.max(coverage.gaps, axis=1, keepdims=True), 90, 120)


class Weighting:
    """A weighting holds a scan's redundancy weights, `shares`, and any `virtual` views."""

    def __init__(
        self, coverage: Coverage, angles: Array, known: np.ndarray | None, is_cone: bool
    ) -> None:
        self._xp, self._coverage, self._is_cone = coverage.xp, coverage, is_cone
        self._angles, self._known = angles, known
        self.shares = Shares()
        self.virtual: tuple[virtual_views.VirtualViews, Shares] | None = None
        self.fading: Array = None  # It says how far the weights fade across the detector.
        self.is_irregular = False  # It says that no one formula would serve a centred detector.

    def by_name(self, name: str, field: Field) -> None:
        xp, coverage = self._xp, self._coverage
        if name == "uniform" and not self._is_cone:
            half_turn = Coverage(xp, self._angles, np.pi, self._known)
            weight = half_turn.weights(half_turn.covered(half_turn.missing))
            self.shares = Shares(per_pixel(weight))
            return
        weight = coverage.weights(coverage.covered(coverage.missing))
        if name == "uniform":
            self.shares = Shares(per_pixel(weight * xp.minimum(np.pi / coverage.arc()[1], 1.0)))
        elif name == "parker":
            self.shares = Shares(parker=self._parker(weight))
        else:
            short, pixel = field.short_reach(xp), field.pixel
            excess = xp.mean(field.high - field.low, axis=1, keepdims=True)
            width = xp.minimum(xp.maximum(abs(excess), redundancy.NARROWEST_FADE * pixel), short)
            terms = weight, xp.sign(excess + TIE * pixel), short - width, width
            self.shares = Shares(displaced=Displaced(*map(per_pixel, terms)))
            self.fading = xp.ones_like(short)

    def automatically(self, families: Families) -> None:
        xp, coverage, holes = self._xp, self._coverage, self._coverage.holes
        off_centre = none = xp.zeros_like(self._angles[:, :1])
        widest = second = none
        if holes is not None and self._is_cone:  # Parallel rays need no rule for their holes.
            ranked = xp.sort(xp.pad(holes.missing, 1, 0), axis=-1)
            widest, second = ranked[:, -1:], ranked[:, -2:-1]
            is_mixed = may_hold(xp, widest < 1) and may_hold(xp, widest > 0)
            self.is_irregular = is_mixed or may_hold(xp, second > 0)
        if families.off_centre is not None:
            off_centre = xp.float64(families.off_centre) * leaves_a_turn(coverage)
            off_centre = xp.maximum(off_centre, families.are_several)
        general = off_centre + (1.0 - off_centre) * second
        if families.off_centre is not None:
            fading = general * xp.float64(families.off_centre)
            self.fading = fading if may_hold(xp, fading > 0) else None

        terms = {}
        uniform, parker = ((1.0 - off_centre) * part for part in (1.0 - widest, widest - second))
        if may_hold(xp, uniform > 0):
            terms["uniform"] = per_pixel(uniform * self._uniform())
        if widest is not none and may_hold(xp, parker > 0):
            measured = coverage.weights(coverage.covered(coverage.missing))
            terms["parker"] = self._parker(parker * measured)
        if (second is not none and may_hold(xp, second > 0)) or self.fading is not None:
            terms["general"] = self._general(families, general)
        self.shares = Shares(**terms) if terms else Shares(per_pixel(self._angles))  # no items

    def _uniform(self) -> Array:
        """Give each ray one half in a full turn. Parallel rays repeat after half a turn."""
        xp, coverage = self._xp, self._coverage
        if self._is_cone:
            return coverage.weights(coverage.gaps) / 2
        half_turn = Coverage(xp, self._angles, np.pi, self._known)
        if half_turn.holes is None:
            return half_turn.weights(half_turn.gaps)
        # A gap that is narrow on the full circle lies within the scan, and not beyond its ends.
        middles = half_turn.circle.angles + half_turn.gaps / 2
        gaps = (xp.pick(coverage.gaps, coverage.circle.locate(middles + x)) for x in (0.0, np.pi))
        closed = half_turn.missing * bridgeable(xp, xp.minimum(*gaps))
        self.is_irregular, left_open = may_hold(xp, closed > 0), half_turn.missing - closed
        return half_turn.weights(half_turn.covered(left_open, half_turn.step(left_open)))

    def _parker(self, weight: Array) -> Parker:
        start, arc = self._coverage.arc()
        position = wrap(self._xp, self._angles - start, 2 * np.pi)
        terms = [per_pixel(x) for x in (weight, position, arc - position, arc - np.pi)]
        return Parker(terms[0], terms[1], terms[2], terms[3], self._is_cone)

    def _general(self, families: Families, amount: Array) -> General:
        xp, rule, weight, found = self._xp, families.rule(), 0.0, []
        for coverage, family in zip(families.coverages, rule.families, strict=True):
            covered = coverage.covered(coverage.missing * (1.0 - bridgeable(xp, coverage.gaps)))
            if self.fading is not None:
                fading = self.fading * xp.max(family.member[..., 0], axis=1)
                spacing = xp.maximum(coverage.step(), families.widest_harmless_step())
                views, covered = virtual_views.find(coverage, covered, spacing, fading, self._known)
                found += [] if views is None else [views]
            weight = weight + family.member * per_pixel(coverage.weights(covered))
        rule = rule._replace(weight=weight * per_pixel(amount))
        if found:
            views = virtual_views.VirtualViews(
                *(xp.concatenate(x, 1) for x in zip(*found, strict=True))
            )
            theirs = views.of(xp, rule)
            angle, weight = theirs.angle + per_pixel(views.turn), per_pixel(views.weight * amount)
            self.virtual = views, Shares(general=theirs._replace(weight=weight, angle=angle))
        return rule
