"""The weights that go on a sinogram before it is filtered.

A ray's weight is (the angle its view covers) x (its share among the rays along the same line) /
pitch for a parallel beam. For a cone it is multiplied by R cos(angle to the central ray) / D, with
the source at R from the axis and at D from the detector; the back projector supplies
magnification^2.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from .. import _checks
from .._arrays import Array, Backend, centred, clip, cross, dot, norm, unit
from .._geometry import Geometry, views
from .coverage import Coverage, cover
from .orbit import Orbit, find_orbit

WEIGHTINGS = ("auto", "uniform", "parker", "displaced")


class Weights(NamedTuple):
    """Arrays broadcast against `[geometries, view, v, u]`."""

    weighting: str  # "auto" only if the items differ, or if a learnable geometry decides as it runs
    views: Array
    slant: list[Array] | None  # a, b, c, d, e of the cosine (a + b v) / sqrt(c + d v + e v^2)
    margin: int  # the columns on each side that filtered rows need beyond the detector
    kept: Array | None  # 1 in the filtered columns that an item needs, where that is not all
    arc: Array | None  # `[geometries, 1]`: a curved detector's radians per column

    def apply(self, sinogram: tf.Tensor) -> tf.Tensor:
        """To `[geometries, items, view, v, u]`."""
        weights = per_item(self.views)
        if self.slant is None:
            return sinogram * weights
        a, b, c, d, e = map(per_item, self.slant)
        v = centred(sinogram.shape[-2]).astype(np.float32)[:, None]
        return sinogram * (weights * ((a + b * v) * tf.math.rsqrt(c + (d + e * v) * v)))

    def cut(self, kept: slice, shift: float = 0.0) -> Weights:
        """For some of the views, and rows whose middle is `shift` rows above the detector's."""
        if kept == slice(None) and not shift:
            return self
        slant = self.slant
        if slant is not None:
            a, b, c, d, e = (x if x.shape[1] == 1 else x[:, kept] for x in slant)
            slant = [a + b * shift, b, c + (d + e * shift) * shift, d + 2 * e * shift, e]
        return self._replace(views=self.views[:, kept], slant=slant)


def per_item(array: Array) -> tf.Tensor:
    return tf.cast(array if tf.is_tensor(array) else array.astype(np.float32), tf.float32)[:, None]


def find_weights(geometry: Geometry, weighting: str) -> Weights:
    _checks.choice("weighting", weighting, WEIGHTINGS)
    return geometry._derived(("weights", weighting), lambda: _find_weights(geometry, weighting))


def _find_weights(geometry: Geometry, weighting: str) -> Weights:
    xp, columns = geometry._xp, geometry.detector_shape[-1]
    vectors = geometry._world_vectors()
    orbit = find_orbit(geometry, vectors)
    turn = cover(xp, orbit.angle, 2 * np.pi)
    uniform = _uniform(xp, turn) if geometry._CONE else cover(xp, orbit.angle, np.pi).weight
    if geometry._is_regular:
        vectors = vectors[:, :1]
        orbit = Orbit(*(None if field is None else field[:, :1] for field in orbit))
    scale, slant, fan, arc = _rays(geometry, vectors, orbit)
    overlap = _Overlap(xp, fan, columns)

    chosen = {
        name: xp.array(turn.closed) * 0.0 + float(name == weighting) for name in WEIGHTINGS[1:]
    }
    if weighting == "auto":
        chosen["parker"] = xp.array(~turn.closed) * float(geometry._CONE)
        chosen["displaced"] = xp.array(turn.closed & overlap.lopsided)
        chosen["uniform"] = 1.0 - chosen["parker"] - chosen["displaced"]
    # Only in a graph must a learnable geometry be ready for every weighting.
    if not geometry.learnable or tf.executing_eagerly() or weighting != "auto":
        used = [
            name
            for name in chosen
            if name == weighting or (weighting == "auto" and np.any(chosen[name]))
        ]
        chosen = {name: chosen[name] for name in used or ["uniform"]}

    shares = {
        "uniform": lambda: uniform[..., None],
        "parker": lambda: (
            turn.weight[..., None] * _parker(xp, turn, fan if geometry._CONE else 0.0)
        ),
        "displaced": lambda: turn.weight[..., None] * overlap.shares(),
    }
    weights = scale * sum(shares[name]() * flag[..., None] for name, flag in chosen.items())

    margin, kept = 0, None
    if "displaced" in chosen:
        needed = xp.minimum(xp.ceil(overlap.missing - 1e-6), float(columns)) * chosen["displaced"]
        margin = columns if geometry.learnable else int(needed.max(initial=0))
        if geometry.learnable or np.any(needed != margin):
            kept = xp.array(abs(centred(columns + 2 * margin)) < columns / 2 + needed)[
                :, None, None
            ]
    name = next(iter(chosen)) if len(chosen) == 1 else "auto"
    return Weights(name, weights[:, :, None], slant, margin, kept, arc)


def _rays(
    geometry: Geometry, vectors: Array, orbit: Orbit
) -> tuple[Array, list[Array] | None, Array, Array | None]:
    """Each view's scale, the slant, each column's angle or distance from the axis, and the arc."""
    xp = geometry._xp
    source, centre, u, v = views.split(vectors)
    points = views.column_centres(
        xp, vectors, centred(geometry.detector_shape[-1]), geometry._curved
    )
    inward, side = orbit.inward[:, :, None], orbit.side[:, :, None]
    if orbit.radius is None:
        return 1.0 / abs(dot(xp, u, orbit.side)), None, dot(xp, points, side)[..., 0], None

    arc = None
    if geometry._curved:
        radial, u, arcs = views.cylinder(xp, vectors)
        distance, arc = norm(xp, radial), xp.mean(arcs, axis=1)
    else:
        distance = abs(dot(xp, centre - source, unit(xp, cross(xp, u, v))))
    rays, rise = (points - source[:, :, None]) / distance[..., None], (v / distance)[:, :, None]
    pairs = [(rays, inward), (rise, inward), (rays, rays), (2 * rays, rise), (rise, rise)]
    slant = [dot(xp, *pair)[:, :, None, :, 0] for pair in pairs]
    fan = xp.arctan2(dot(xp, rays, side), dot(xp, rays, inward))[..., 0]
    return orbit.radius / (distance * norm(xp, u)), slant, fan, arc


def _uniform(xp: Backend, turn: Coverage) -> Array:
    """Every ray has the same share: one half in a full turn, and all of it up to half a turn."""
    return turn.weight * xp.minimum(np.pi / turn.arc, 1.0)


def _rise(xp: Backend, distance: Array, width: Array) -> Array:
    """From 0 at distance 0 smoothly to 1 at `width`; 1 everywhere if that is not positive."""
    return xp.sin(np.pi / 2 * clip(xp, distance / xp.maximum(width, 1e-12), 0.0, 1.0)) ** 2


def _parker(xp: Backend, turn: Coverage, fan: Array) -> Array:
    """Parker's weights, for an arc of any length.

    The ray at (position, fan) is measured again at (position + pi + 2 fan, -fan), if the arc
    reaches that far. Where it does not, the ray keeps all of its weight.
    """
    position, arc = turn.position[..., None], turn.arc[..., None]
    return _rise(xp, position, arc - np.pi - 2 * fan) * _rise(
        xp, arc - position, arc - np.pi + 2 * fan
    )


class _Overlap:
    """Which columns of a displaced detector are measured again, mirrored, half a turn later."""

    def __init__(self, xp: Backend, fan: Array, columns: int) -> None:
        low, high = xp.min(fan, axis=2), xp.max(fan, axis=2)
        pixel = xp.mean(high - low, axis=1, keepdims=True) / max(columns - 1, 1) + 1e-30
        excess = xp.mean(high + low, axis=1, keepdims=True)
        tie = 1e-6 * pixel  # rounding must not pick the long side of a centred detector
        self._xp, self._fan = xp, fan * xp.sign(excess + tie)[..., None]  # positive on that side
        self._short = xp.min(xp.max(-self._fan, axis=2), axis=1, keepdims=True)
        self._width = xp.minimum(xp.maximum(abs(excess), 16 * pixel), self._short)
        # How many more columns the long side has.
        sides = xp.sign(fan) * xp.array(abs(fan) > tie[..., None])
        self.missing = abs(xp.mean(xp.sum(sides, axis=2), axis=1, keepdims=True))
        self.lopsided = abs(excess) > pixel * max(2.5, 0.04 * columns)

    def shares(self) -> Array:
        """One half in the middle, 0 at the short edge, and 1 from its mirror image on."""
        xp, short, width = self._xp, self._short[..., None], self._width[..., None]
        return 0.5 + 0.5 * xp.sign(self._fan) * _rise(xp, abs(self._fan) - (short - width), width)
