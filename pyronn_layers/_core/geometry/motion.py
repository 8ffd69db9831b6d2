"""This module expresses a rigid motion of the object as the opposite motion of the scanner."""

from __future__ import annotations

from ..algebra import cross, dot
from ..arrays import Array, Arrays
from . import views

_SMALL_SQUARE = 1e-6  # below this squared angle, two terms of each series are exact in float64


def seen_by_object(
    xp: Arrays, vectors: Array, rotation: Array, translation: Array, centre: Array, cone: bool
) -> Array:
    """Return the views in the frame of an object whose point p moves to c + R (p - c) + t.

    Here c is `centre`, R is the rotation and t is the translation.

    `rotation` and `translation` are `[geometries, views or 1, n]`. In 2D n is 1 and 2; else 3.
    """
    if rotation.shape[-1] == 1:
        rotation = rotation * xp.float64([0.0, 0.0, 1.0])
        translation = xp.concatenate([translation, xp.zeros_like(translation[..., :1])], -1)
    about_centre = views.shifted(xp, vectors, -centre - translation, cone)
    return views.shifted(xp, turned(xp, about_centre, -rotation[..., None, :]), centre, cone)


def turned(xp: Arrays, points: Array, rotation: Array) -> Array:
    """Rotate points by a rotation vector, with Rodrigues' formula.

    The series keep its gradient finite at no rotation, where fits start.
    """
    square = dot(xp, rotation, rotation)
    small = square < _SMALL_SQUARE
    angle = xp.sqrt(xp.maximum(square, _SMALL_SQUARE / 2))
    first = xp.where(small, 1 - square / 6, xp.sin(angle) / angle)
    second = xp.where(small, 0.5 - square / 24, 2 * (xp.sin(angle / 2) / angle) ** 2)
    sideways = cross(xp, rotation, points)
    return points + first * sideways + second * cross(xp, rotation, sideways)
