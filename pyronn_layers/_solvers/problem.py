"""What the solvers share: their arguments, sums over one item, and the loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import tensorflow as tf

from .. import _checks, _progress
from .._batching import Batch, check_geometry, dimensions
from .._geometry import Geometry
from .._scale import ViewSplit
from .._scale.replicas import Alone
from .._scale.system import System

Scan = Geometry | ViewSplit
Shares = list[tf.Tensor]
State = TypeVar("State", bound=tuple[Any, ...])


def system_of(scan: Scan) -> System:
    return scan._system() if isinstance(scan, ViewSplit) else System(check_geometry(scan), Alone())


class Problem:
    """A system with its measurement and its first guess."""

    def __init__(self, sinogram: Any, scan: Scan, initial: Any) -> None:
        self.system = system = system_of(scan)
        self.each, self._geometry = system.replicas.each, system.geometry
        if isinstance(scan, ViewSplit):
            self.measured = scan._shares(sinogram)
        else:
            batch = Batch("sinogram", sinogram, scan)
            self.measured = [batch.restore("sinogram", batch.data)]
        leading = dimensions(self.measured[0])[: -self._geometry._ndim]
        self.start = tf.zeros([*leading, *self._geometry.volume_shape])
        if initial is not None:
            self.start += self._checked("initial", initial, self._geometry.volume_shape)

    def _checked(self, name: str, value: Any, item: tuple[int, ...]) -> tf.Tensor:
        """A tensor with an `item` for all of the batch, or one for each of its items."""
        tensor = _checks.float32(name, value)
        shape = _checks.static_shape(name, tensor)
        batched = (*self.start.shape[: -self._geometry._ndim], *item)
        if not any(len(shape) == len(s) and _checks.ends_with(shape, s) for s in (item, batched)):
            options = " or ".join(dict.fromkeys(map(_checks.show, (item, batched))))
            raise ValueError(f"{name} must have shape {options}, got {_checks.show(shape)}")
        return tensor

    def per_item(self, name: str, value: Any) -> tf.Tensor:
        """One positive number, or one for each item, in a shape that broadcasts against volumes."""
        tensor = self._checked(name, _checks.numbers(name, value, positive=True), ())
        return tensor[(..., *[None] * self._geometry._ndim)]

    def ones(self) -> tf.Tensor:
        """A volume of ones for each geometry, in a shape that broadcasts against the batch."""
        return ones(self._geometry, self.start.shape.rank)

    def spacing(self) -> list[tf.Tensor]:
        """The voxel's size along each axis, in shapes that broadcast against the batch."""
        geometry = self._geometry
        sizes = tf.cast(geometry._read("volume_spacing")[:, 0], tf.float32)
        shape = [-1, *[1] * (self.start.shape.rank - 1)]
        return [tf.reshape(sizes[:, k], shape) for k in range(geometry._ndim)]

    def residual(self, volume: tf.Tensor) -> Shares:
        """The measurement less the volume's projection."""
        return self.each(tf.subtract, self.measured, self.system.project(volume))


def ones(geometry: Geometry, rank: int) -> tf.Tensor:
    leading = [1] * (rank - geometry._ndim)
    if geometry._batch_shape and leading:
        (items,) = geometry._batch_shape
        leading[0] = tf.shape(geometry._op_vectors())[0] if items is None else items
    return tf.ones([*leading, *geometry.volume_shape])


def dot(a: tf.Tensor, b: tf.Tensor, ndim: int) -> tf.Tensor:
    """Each item's inner product as float64, with its axes kept.

    The factors are scaled first: with lengths far from 1, their products can leave float32's range.
    """
    axes = list(range(-ndim, 0))

    def scaled(x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        size = tf.stop_gradient(tf.maximum(tf.reduce_max(abs(x), axes, keepdims=True), 1e-37))
        return x / size, tf.cast(size, tf.float64)

    first = scaled(a)
    second = first if b is a else scaled(b)
    rows = tf.cast(tf.reduce_sum(first[0] * second[0], -1, keepdims=True), tf.float64)
    return tf.reduce_sum(rows, axes, keepdims=True) * first[1] * second[1]


def dot_of_shares(system: System, a: Sequence[tf.Tensor], b: Sequence[tf.Tensor]) -> tf.Tensor:
    replicas = system.replicas
    return replicas.total(replicas.each(lambda a, b: dot(a, b, system.geometry._ndim), a, b))


def ratio(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """`a / b` as float32, and 0 where `b` is: an item that is solved stays as it is."""
    return tf.cast(tf.math.divide_no_nan(a, b), tf.float32)


def bounds(minimum: Any, maximum: Any) -> Callable[[tf.Tensor], tf.Tensor]:
    """The function that clips a volume. Either limit may be None."""
    given = {"minimum": minimum, "maximum": maximum}
    limits = {name: _checks.numbers(name, x) for name, x in given.items() if x is not None}
    for name, value in limits.items():
        if shape := _checks.static_shape(name, value):
            raise ValueError(f"{name} must be a scalar or None, got shape {_checks.show(shape)}")
    now = [x for x in map(_checks.current_value, limits.values()) if x is not None]
    if len(now) == 2 and now[0] > now[1]:
        raise ValueError(f"minimum must be at most maximum, got {now[0]} and {now[1]}")
    tensors = {name: _checks.float32(name, value) for name, value in limits.items()}

    def clip(volume: tf.Tensor) -> tf.Tensor:
        # Unlike tf.maximum, a comparison is sure to keep NaN, which a bound must not hide.
        for name, limit in tensors.items():
            beyond = volume < limit if name == "minimum" else volume > limit
            volume = tf.where(beyond, limit, volume)
        return volume

    return clip


def iterate(
    label: str, step: Callable[..., State], state: State, iterations: int, progress: bool
) -> State:
    """Repeats `state = step(*state)`. In a graph that is one loop, whatever the count."""
    count = _checks.integer("iterations", iterations, 0)
    if progress is True and not tf.executing_eagerly():
        raise ValueError("progress must be False inside a tf.function, got True")
    with _progress.counting(label, count, progress) as advance:
        if tf.executing_eagerly():
            for _ in range(count):
                state = step(*state)
                advance()
            return state

        def body(*before: Any) -> Any:
            return tf.nest.map_structure(
                lambda new, old: tf.ensure_shape(new, old.shape), step(*before), before
            )

        return tf.while_loop(lambda *_: True, body, state, maximum_iterations=count)
