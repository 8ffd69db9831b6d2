"""This module expresses each pixel's ray in the orbit's frame, and computes its cosine weight.

A ray's weight is (its view's angular width) x (its redundancy weight) x `cosine / divisor`. For a
cone the last factor is R cos / J: R is the source's radius, cos the cosine of the ray's angle to
the inward direction, and J the area that the ray and a step along its row span, seen along the
axis. On an upright flat detector J = D du, which gives FDK's weight. For a parallel beam the factor
is cos(tilt) over the step along the side. Both are exact for objects that are constant along the
axis.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..algebra import clip, cross, dot, linear_step, norm, unit
from ..arrays import Array, Arrays
from ..geometry import Scan, views
from .orbit import Orbit

# A detector within the first angle of upright is filtered along its own rows, with the weights of
# an upright one: that is sharper, and under 1% off. From the second angle on it is fully corrected.
_UPRIGHT, _ASKEW = np.radians(2.5), np.radians(4)


class Rays(NamedTuple):
    """Pixel (v, u) lies at `centre + along S(u) + bend C(u) + rise v`, counted from the middle.

    Each is `[geometries, views or 1, 3]`, along the orbit's (side, inward, axis). A cone's start at
    the source, in units of its distance from the detector. A parallel beam's start on the axis, in
    pixels. `row_terms` gives S and C.
    """

    is_cone: bool
    centre: Array
    along: Array
    bend: Array | None  # on a curved detector
    rise: Array
    arc: Array | None  # a curved detector's radians per column
    divisor: Array  # its value in the middle row, and its change from row to row
    lean: Array | None = None  # the part of `rise` that changes a ray's fan angle


class Shear(NamedTuple):
    """The line to filter along lies `offset + slope S(u) + bend C(u)` rows above each row."""

    offset: Array
    slope: Array
    bend: Array | None
    arc: Array | None


def row_terms(xp: Arrays, arc: Array | None, columns: Array) -> tuple[Array, Array | None]:
    """Return S and C as `[geometries, views, columns]`. A flat detector has S = u and no C."""
    if arc is None:
        return columns, None
    return xp.sin(arc * columns) / arc, -2 * xp.sin(arc * columns / 2) ** 2


def _middle_row(xp: Arrays, rays: Rays, columns: Array, components: int) -> list[Array]:
    """Return the middle row's first ray components, each as `[geometries, views, 1, u]`."""
    s, c = row_terms(xp, rays.arc, columns)
    points = [rays.centre[..., k, None] + rays.along[..., k, None] * s for k in range(components)]
    if rays.bend is not None:
        points = [point + rays.bend[..., k, None] * c for k, point in enumerate(points)]
    return [point[:, :, None] for point in points]


def fan_angles(xp: Arrays, rays: Rays, rows: Array, columns: Array) -> Array:
    """Return `[geometries, views, v or 1, u]` fan angles, or parallel rays' axis offsets."""
    point = _middle_row(xp, rays, columns, 2 if rays.is_cone else 1)
    if rays.lean is not None:
        point = [x + rays.lean[..., k, None, None] * rows[:, None] for k, x in enumerate(point)]
    return xp.arctan2(*point) if rays.is_cone else point[0]


def cosine_weights(xp: Arrays, rays: Rays, rows: Array, columns: Array) -> Array:
    """Return `cosine / divisor`, as `[geometries, views, v or 1, u or 1]`."""
    divisor = rays.divisor[..., :1, None]
    if not rays.is_cone:
        return 1.0 / divisor
    v, point = rows[:, None], _middle_row(xp, rays, columns, 3)
    rise = [rays.rise[..., k, None, None] for k in range(3)]
    if rays.lean is not None:
        divisor = xp.maximum(divisor + rays.divisor[..., 1:, None] * v, 1e-6 * divisor)
    # The squared length is a quadratic in v, whose coefficients are small arrays.
    constant, linear, quadratic = (
        sum(a * b for a, b in zip(*pair, strict=True))
        for pair in ((point, point), (point, rise), (rise, rise))
    )
    length = xp.sqrt(constant + (2 * linear + quadratic * v) * v)
    return xp.maximum(point[1] / divisor + rise[1] * v / divisor, 0.0) / length


def axis_column(xp: Arrays, rays: Rays) -> Array:
    """Return the column where the axis meets the middle row, as `[geometries, views, 1]`."""
    if rays.arc is None:
        return -rays.centre[..., :1] / rays.along[..., :1]
    angle = xp.arctan2(rays.centre[..., :1], rays.centre[..., 1:2])
    return -angle / rays.arc * xp.sign(rays.along[..., :1])


class Detector:
    """This is a detector in its orbit's frame. Its `rays` are weighted as if it were upright."""

    def __init__(self, scan: Scan, vectors: Array, orbit: Orbit) -> None:
        self._xp = xp = scan.xp
        self._orbit, self._columns = orbit, scan.detector_shape[-1]
        vectors = vectors[:, 0, None] if scan.is_regular else vectors
        first, centre, u, v = views.split(vectors)
        radial = arc = None
        if not scan.is_cone:
            self._unit = xp.mean(norm(xp, u), axis=1, keepdims=True)
            start, divisor = orbit.centre, abs(dot(xp, u, orbit.side))
        else:
            if scan.is_curved:
                radial, u, arc = views.cylinder(xp, vectors)
                self._unit = norm(xp, radial)
            else:
                self._unit = abs(dot(xp, centre - first, unit(xp, cross(xp, u, v))))
            start, divisor = first, self._unit * norm(xp, u) / orbit.radius
        centre, along, rise = map(self._in_frame, (centre - start, u, v))
        bend = None if radial is None else self._in_frame(radial)
        self.rays = Rays(scan.is_cone, centre, along, bend, rise, arc, divisor)
        self._first = first

    def _in_frame(self, vector: Array) -> Array:
        xp, orbit = self._xp, self._orbit
        frame = (orbit.side, orbit.inward, orbit.axis)
        return xp.concatenate([dot(xp, vector, each) for each in frame], -1) / self._unit

    def _central_ray(self) -> Array:
        rays = self.rays
        if not rays.is_cone:
            return unit(self._xp, self._in_frame(self._first))
        return rays.centre if rays.bend is None else rays.bend

    def fan_angle_of(self, distance: Array) -> Array:
        """Return the fan angle of a line at this distance from the axis, as in `fan_angles`."""
        xp, radius = self._xp, self._orbit.radius
        if radius is None:
            return distance / self._unit
        radius = xp.mean(radius, axis=1, keepdims=True)
        return xp.arctan2(distance, xp.sqrt(xp.maximum(radius**2 - distance**2, 0.0)))

    def pixel_size(self) -> tuple[Array, Array, Array]:
        """Return a pixel's mean width and height at the axis, and the squared sine of v's lean."""
        xp, rays, scale = self._xp, self.rays, self._unit
        if rays.is_cone:
            ray = self._central_ray()
            depth = ray[..., 1:2] if rays.bend is None else norm(xp, ray[..., :2])
            scale = self._orbit.radius / depth
        sizes = norm(xp, rays.along) * scale, norm(xp, rays.rise) * scale
        width, height, lean = (
            xp.mean(each, axis=1, keepdims=True)
            for each in (*sizes, unit(xp, rays.rise)[..., 1:2] ** 2)
        )
        return width, height, lean

    def askew(self) -> Array:
        """Return `[geometries, 1]` values from 0, for a nearly upright detector, to 1 if askew."""
        xp, rays = self._xp, self.rays
        sines = [1 - unit(xp, rays.rise)[..., 2] ** 2, unit(xp, rays.along)[..., 2] ** 2]
        sines += [] if rays.is_cone else [self._central_ray()[..., 2] ** 2]
        worst = xp.max(xp.concatenate(sines, 1), axis=1, keepdims=True)
        return linear_step(xp, worst, np.sin(_UPRIGHT) ** 2, np.sin(_ASKEW) ** 2)

    def corrected(self, amount: Array) -> tuple[Rays, Shear]:
        """Return the lines to filter along, and their rays. `amount` is as `askew` gives it.

        The ramp filter must run along the orbit's direction. So each row is replaced by the line
        that crosses it on the axis, and that lies in one plane with `side` and the central ray.
        """
        xp, rays, amount, ray = self._xp, self.rays, amount[..., None], self._central_ray()

        def height(vector: Array) -> Array:
            """Return a vector's height above that plane."""
            return vector[..., 2:] * ray[..., 1:2] - vector[..., 1:2] * ray[..., 2:]

        per_height = -amount / height(rays.rise)
        pivot = clip(xp, axis_column(xp, rays), -self._columns / 2, self._columns / 2)
        s, c = row_terms(xp, rays.arc, pivot)
        slope = height(rays.along) * per_height
        bend = None if rays.bend is None else height(rays.bend) * per_height
        shear = Shear(-slope * s - (0.0 if bend is None else bend * c), slope, bend, rays.arc)

        centre, along = rays.centre + shear.offset * rays.rise, rays.along + slope * rays.rise
        if rays.is_cone:
            middle, change = (
                (x[..., 1:2] * along[..., :1] - x[..., :1] * along[..., 1:2])
                * (self._unit**2 / self._orbit.radius)
                for x in (centre, rays.rise)
            )
        else:
            middle = along[..., :1] * self._unit / ray[..., 1:2]
            change = xp.zeros_like(middle)
        divisor = [rays.divisor + amount * (abs(middle) - rays.divisor)]
        divisor.append(amount * change * xp.sign(middle))
        sheared = rays._replace(
            centre=centre,
            along=along,
            bend=None if bend is None else rays.bend + bend * rays.rise,
            divisor=xp.concatenate(divisor, -1),
            lean=amount * rays.rise,
        )
        return sheared, shear
