"""These inner products are taken over each batch item. They are float64 and keep their axes."""

from __future__ import annotations

from ..arrays import Array
from ..backend import Backend
from .system import Sinogram, System


def dot(xp: Backend, a: Array, b: Array, ndim: int) -> Array:
    """Return the inner product over the last `ndim` axes.

    The factors are scaled first, because lengths far from 1 can overflow a float32 product.
    """
    axes = tuple(range(-ndim, 0))

    def scaled(x: Array) -> tuple[Array, Array]:
        size = xp.stop_gradient(xp.max(abs(x), axis=axes, keepdims=True))
        # Not a tiny floor for zeros: XLA squares the reciprocal of a constant, to infinity.
        size = xp.where(size > 0, xp.maximum(size, 1e-37), xp.ones_like(size))
        return x / size, xp.float64(size)

    first = scaled(a)
    second = first if b is a else scaled(b)
    rows = xp.float64(xp.sum(first[0] * second[0], axis=-1, keepdims=True))
    return xp.sum(rows, axis=axes, keepdims=True) * first[1] * second[1]


def squared_norm(system: System, sinogram: Sinogram, weights: Sinogram | None = None) -> Array:
    xp, ndim = system.backend, system.scan.ndim
    if weights is None:
        return system.total(lambda x: dot(xp, x, x, ndim), sinogram)
    return system.total(lambda w, x: dot(xp, w * x, x, ndim), weights, sinogram)


def per_item(xp: Backend, values: Array, ndim: int) -> Array:
    """Convert an inner product to float32, and drop the axes that it was taken over."""
    return xp.float32(values[(..., *[0] * ndim)])


def ratio(xp: Backend, a: Array, b: Array) -> Array:
    """Return `a / b` as float32, or 0 where `b` is 0, so that a solved item stays as it is."""
    is_zero = abs(b) <= 0
    quotient = a / xp.where(is_zero, xp.ones_like(b), b)
    return xp.float32(xp.where(is_zero, xp.zeros_like(quotient), quotient))
