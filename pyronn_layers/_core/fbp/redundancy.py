"""A redundancy weight is a ray's share among all rays that measure its line.

The ray at (angle, fan) lies on the same line as the one at (angle + pi + 2 fan, -fan). Every rule
here sums to one along each line, and so does any mixture of rules. Each also holds the angle that a
view covers, as `weight`. Arrays are `[geometries, views or 1, 1, 1]`, unless they are tables.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..algebra import clip, linear_step, rise, wrap
from ..arrays import Array, Arrays

WEIGHTINGS = ("auto", "uniform", "parker", "displaced")
NARROWEST_FADE = 16  # pixels


def per_pixel(array: Array) -> Array:
    return array[..., None, None]


class Parker(NamedTuple):
    """Parker's weights serve an arc of any length. A ray without an opposite keeps its weight."""

    weight: Array
    position: Array  # The angle from the start of the arc.
    remainder: Array  # The angle to its end.
    overscan: Array  # The arc's length beyond half a turn.
    is_cone: bool

    def at(self, xp: Arrays, fan: Array) -> Array:
        turn = 2 * fan if self.is_cone else 0.0
        start = rise(xp, self.position, self.overscan - turn)
        return self.weight * start * rise(xp, self.remainder, self.overscan + turn)


class Displaced(NamedTuple):
    """A half-fan's weights are 0 at the short edge, 1/2 at the axis, and 1 on the long side."""

    weight: Array
    long_side: Array  # The sign of the fan angles on the long side.
    start: Array  # The distance from the axis at which the fade starts.
    width: Array

    def at(self, xp: Arrays, fan: Array) -> Array:
        fade = rise(xp, abs(fan) - self.start, self.width)
        return self.weight * (0.5 + 0.5 * self.long_side * xp.sign(fan) * fade)


class Family(NamedTuple):
    """A family is the views that have the detector in one position.

    The tables are `[geometries, 1, n]`, at equal steps from angle 0 to 2 pi. A constant has n = 1.
    """

    member: Array  # It is 1 for the family's own views.
    step: Array
    confidence: Array  # This table falls to zero towards the holes.
    low: Array  # These tables give the detector's reach on either side.
    high: Array


def swept(xp: Arrays, reach: Array, farthest: Array, pixel: Array) -> Array:
    """Return how fast, per radian, a voxel's shadow can cross the ray at a detector's edge."""
    return xp.sqrt(xp.maximum(farthest**2 - reach**2, 0.0) + pixel**2)


def fading(xp: Arrays, reach: Array, farthest: Array, pixel: Array) -> Array:
    """Return 1 for a detector's edge beyond which other rays measure, and 0 for the others."""
    return linear_step(xp, (farthest - reach) / pixel, 1.0 + 1e-6, 2.5)


def alias_free_reach(xp: Arrays, step: Array, reach: Array, farthest: Array, pixel: Array) -> Array:
    """Return half the width of a fade that spans enough pixels, and six views of each voxel."""
    least = xp.maximum(3 * step * swept(xp, reach, farthest, pixel), NARROWEST_FADE / 2 * pixel)
    return xp.minimum(least, farthest)


class General(NamedTuple):
    """The general rule gives each ray a confidence c, and the weight c / sum(c) over its line.

    The confidence fades towards holes in the views, and towards the detector's short edges.
    """

    weight: Array
    angle: Array
    families: tuple[Family, ...]
    farthest: Array  # The longest reach of any view.
    pixel: Array
    overlap: Array  # The shortest reach of any view.
    is_cone: bool
    widening: int  # The columns by which a fade may go on beyond the detector.

    def at(self, xp: Arrays, fan: Array) -> Array:
        own, total = self.confidences(xp, fan, 0)
        return self.weight * own / total

    def widened(self, xp: Arrays, fan: Array) -> Array:
        """Return what a fade that reaches beyond the short edge would add to the weights.

        It sums to zero along each line, and is zero on lines that no ray measures.
        """
        (own, total), (wide, all_wide) = (self.confidences(xp, fan, n) for n in (0, self.widening))
        return self.weight * (wide / all_wide - own / total) * total / xp.maximum(total, all_wide)

    def confidences(self, xp: Arrays, fan: Array, widening: int) -> tuple[Array, Array]:
        """Return a ray's own confidence, and the sum over its line."""
        here = _reader(xp, lambda: self.angle)
        opposite = _reader(xp, lambda: self.angle + np.pi + (2 * fan if self.is_cone else 0.0))
        own, total = 0.0, 1e-12
        for family in self.families:
            # The small term lets a view keep the lines that it alone measures, even beside a hole.
            of_own = here(family.confidence) + 1e-8 * family.member
            of_own = of_own * self._on_detector(xp, family, here, fan, widening)
            of_opposite = self._on_detector(xp, family, opposite, -fan, widening)
            own = own + family.member * of_own
            total = total + of_own + opposite(family.confidence) * of_opposite
        return own, total

    def _on_detector(
        self, xp: Arrays, family: Family, read: Callable[..., Array], fan: Array, widening: int
    ) -> Array:
        product, farthest, pixel = 1.0, self.farthest, self.pixel
        for outwards, reach in ((-fan, read(family.low)), (fan, read(family.high))):
            least = alias_free_reach(xp, family.step, reach, farthest, pixel)
            edge = xp.maximum(reach, xp.minimum(least, reach + widening * pixel))
            width = xp.minimum(xp.maximum(farthest - reach, 2 * least), 2 * edge)
            width = xp.maximum(width, 1e-3 * pixel)
            turn = 2 * np.pi * clip(xp, (edge - outwards) / width, 0.0, 1.0)
            fade = (turn - xp.sin(turn)) / (2 * np.pi)  # Its curvature is continuous.
            amount = fading(xp, reach, farthest, pixel)
            product = product * (1.0 - amount + amount * fade)
        return product


def _reader(xp: Arrays, angles: Callable[[], Array]) -> Callable[[Array], Array]:
    """Return a function that interpolates tables linearly at the angles."""

    def read(table: Array) -> Array:
        cells = table.shape[-1] - 1
        if not cells:
            return table[..., None]
        place = wrap(xp, angles(), 2 * np.pi) * (cells / (2 * np.pi))
        below = clip(xp, xp.floor(xp.stop_gradient(place)), 0.0, cells - 1.0)
        geometries, views, rows, columns = shape = xp.sizes(place)
        at = xp.reshape(xp.indices(below), [geometries, views * rows * columns])
        lower, slope = (
            xp.reshape(xp.pick(each[:, 0], at), shape)
            for each in (table, table[..., 1:] - table[..., :-1])
        )
        return lower + (place - below) * slope

    return read


class Shares(NamedTuple):
    """These are the terms of a mixture of rules. Those that are known to be absent are None."""

    uniform: Array | None = None
    parker: Parker | None = None
    displaced: Displaced | None = None
    general: General | None = None

    def at(self, xp: Arrays, fan: Array) -> Array:
        rules = [rule for rule in self[1:] if rule is not None]
        if self.uniform is None and len(rules) == 1:
            return rules[0].at(xp, fan)
        terms = [xp.unless_zero(x.weight, fan, functools.partial(x.at, xp, fan)) for x in rules]
        terms += [] if self.uniform is None else [self.uniform]
        return sum(terms[1:], terms[0])
