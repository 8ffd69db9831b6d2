"""Views fall into families by their detector's position, such as turns with opposite offsets."""

from __future__ import annotations

import functools

import numpy as np

from .. import blocks
from ..algebra import clip, linear_step, rise, wrap
from ..arrays import Array, Arrays, may_hold
from . import redundancy
from .angular_sampling import Coverage, bridgeable, next_around
from .field import Field
from .redundancy import Family, General, per_pixel

_GRID = np.linspace(0, 2 * np.pi, 2049)[None]  # The angles of a family's tables.
_FADE = np.radians(30)  # The confidence falls over this angle towards a hole.


class Families:
    """The families give the parameters of the general rule for redundancy weights.

    `field` is in arrays of `xp`, which may be NumPy's while the angles are a framework's.
    """

    def __init__(
        self, xp: Arrays, field: Field, coverage: Coverage, angles: Array, is_cone: bool, width: int
    ) -> None:
        self._coverage, self._angles, self._is_cone, self._width = coverage, angles, is_cone, width
        self._field, self._members = field, _members(xp, field)
        self._reaches = [_reaches(xp, field, member, width) for member in self._members]
        sides = [side for reaches in self._reaches for side in reaches]
        self._overlap = field.short_reach(xp)
        self._farthest = xp.max(xp.concatenate(sides, 1), axis=1, keepdims=True)
        off_centre = redundancy.fading(xp, self._overlap, self._farthest, field.pixel)
        self.off_centre = off_centre if may_hold(xp, off_centre > 0) else None
        self.are_several: Array = 0.0
        if len(self._members) > 1:
            self.are_several = xp.max(self._members[1], axis=1, keepdims=True)

    @functools.cached_property
    def coverages(self) -> list[Coverage]:
        xp = self._coverage.xp
        if len(self._members) == 1:
            return [self._coverage]
        members = (_or_all(xp, member) for member in self._members)
        return [Coverage(xp, self._angles, 2 * np.pi, None, member) for member in members]

    def _lengths(self) -> tuple[Array, ...]:
        lengths = self._overlap, self._farthest, self._field.pixel
        return tuple(map(self._coverage.xp.float64, lengths))

    def widest_harmless_step(self) -> Array:
        """Return the gap between views that the fade on the detector itself can bear."""
        xp, (overlap, farthest, pixel) = self._coverage.xp, self._lengths()
        width = xp.maximum(farthest - overlap, redundancy.NARROWEST_FADE * pixel)
        speed = redundancy.swept(xp, overlap, farthest, pixel)
        return xp.minimum(width / 2, overlap) / (8 * speed)

    def rule(self, bridges_in_part: bool = True) -> General:
        """Return the rule with a weight of 1."""
        xp, (overlap, farthest, pixel) = self._coverage.xp, self._lengths()
        # The fewer of its lines the opposite views measure, the more a bridged hole must count.
        trust = clip(xp, 1.0 - overlap / (farthest + 1e-30), 0.1, 1.0)
        families, is_steep = [], False
        for coverage, *arrays in zip(self.coverages, self._members, self._reaches, strict=True):
            member, reaches = blocks.map_arrays(xp.float64, tuple(arrays))
            confidence = _confidence(coverage, trust, 2 * farthest * self._is_cone, bridges_in_part)
            confidence = confidence * xp.mean(member, axis=1, keepdims=True)
            tables = (
                each[:, None] for each in (confidence, *(_table(coverage, x) for x in reaches))
            )
            families.append(Family(per_pixel(member), per_pixel(coverage.step()), *tables))
            least = redundancy.alias_free_reach(xp, coverage.step(), overlap, farthest, pixel)
            is_steep = is_steep or (self.off_centre is not None and may_hold(xp, least > overlap))
        angle, farthest, pixel, overlap = map(per_pixel, (self._angles, farthest, pixel, overlap))
        rest = farthest, pixel, overlap, self._is_cone, is_steep * (self._width // 4)
        return General(xp.ones_like(angle), angle, tuple(families), *rest)


def _members(xp: Arrays, field: Field) -> list[Array]:
    """Split the views wherever their offsets jump by a third of their range, at most twice."""
    offsets = xp.stop_gradient((field.high - field.low) / (2 * field.pixel))
    if offsets.shape[1] == 1:
        return [xp.ones_like(offsets)]
    ordered = xp.sort(offsets, axis=-1)
    jumps, views = ordered[:, 1:] - ordered[:, :-1], xp.sum(xp.ones_like(offsets[:1]))
    before = xp.cumsum(xp.ones_like(jumps), axis=-1)
    fewer, span = xp.minimum(before, views - before), ordered[:, -1:] - ordered[:, :1]
    # A wobble or a few stray views make no family.
    splits = (jumps > xp.maximum(span / 3, 2.0)) & (8 * fewer >= views) & (jumps * fewer > 64)
    labels = xp.pad(xp.cumsum(xp.float64(splits), axis=-1), 1, 0)
    labels = xp.pick(labels, xp.count_below(ordered, offsets))
    known = xp.known(labels)
    count = 2 if known is None else int(known.max(initial=0)) + 1
    xp.check(
        labels < count,
        "geometry must have its values when fbp of turns with three detector offsets is traced, "
        "got tensors that had none; give it numbers, or call fbp eagerly",
    )
    return [xp.float64(abs(labels - label) < 0.5) for label in range(count)]


def _or_all(xp: Arrays, member: Array) -> Array:
    """Let an empty family compute with all views. Its confidence is zero."""
    return member + 1.0 - xp.max(member, axis=1, keepdims=True)


def _reaches(xp: Arrays, field: Field, member: Array, columns: int) -> tuple[Array, ...]:
    """Return the reach that a family's views have in common, or their own if it drifts far."""
    is_member, found = _or_all(xp, member) > 0, []
    for reach in (field.inner_low, field.inner_high):
        least = xp.min(xp.where(is_member, reach, 1e30 + 0 * reach), axis=1, keepdims=True)
        excess = xp.where(is_member, reach - least, 0 * reach)
        drift = linear_step(
            xp, xp.max(excess, axis=1, keepdims=True) / field.pixel / columns, 0.2, 0.24
        )
        found.append(least + drift * excess if may_hold(xp, drift > 0) else least)
    return tuple(found)


def _table(coverage: Coverage, reach: Array) -> Array:
    """Interpolate the views' reaches on the grid, and stay below those of both neighbours."""
    if reach.shape[1] == 1:
        return reach
    xp, circle = coverage.xp, coverage.circle
    grid, before = xp.float64(_GRID) + 0 * circle.angles[:, :1], xp.pick(reach, coverage.view_at)
    at, fields = circle.locate(grid), (circle.angles, circle.gaps, before, next_around(xp, before))
    start, gap, before, after = (xp.pick(field, at) for field in fields)
    between = before + wrap(xp, grid - start, 2 * np.pi) / (gap + 1e-30) * (after - before)
    return xp.maximum(between - abs(after - before), xp.min(reach, axis=1, keepdims=True))


def _confidence(coverage: Coverage, trust: Array, fan: Array, bridges_in_part: bool) -> Array:
    xp, holes, step = coverage.xp, coverage.holes, coverage.step()
    product = xp.ones_like(step)
    if holes is None:
        return product
    middle, half_width = holes.start + holes.gap / 2, (holes.gap - step) / 2

    def distance(angles: Array) -> Array:
        return abs(wrap(xp, angles - middle[..., None] + np.pi, 2 * np.pi) - np.pi)

    # A bridged hole that faces another one has no measured rays to leave its lines to.
    apart = distance(middle[:, None] + np.pi) - half_width[:, None] - (half_width + fan)[..., None]
    facing = holes.missing[:, None] * (1.0 - linear_step(xp, apart, 0.0, _FADE))
    trust = xp.maximum(xp.max(facing, axis=-1), trust)
    # Shares follow the logarithm of a small confidence, so it must fall early as a hole widens.
    bridged = bridgeable(xp, holes.gap) ** 4
    depth = holes.missing * (
        1.0 - trust * (bridged if bridges_in_part else xp.floor(bridged + 0.3))
    )
    apart = distance(xp.float64(_GRID))
    risen = rise(xp, apart - half_width[..., None], xp.maximum(4 * step, _FADE)[..., None])
    factors = 1.0 - depth[..., None] * (1.0 - risen)
    for hole in range(factors.shape[1]):
        product = product * factors[:, hole]
    return product
