"""Between users' batch axes and the one batch axis of the ops."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from . import _checks
from ._geometry import Geometry


def check_geometry(geometry: Any) -> Geometry:
    if not isinstance(geometry, Geometry):
        raise TypeError(
            f"geometry must be a ParallelBeam, FanBeam or ConeBeam, got {type(geometry).__name__}"
        )
    return geometry


def dimensions(tensor: tf.Tensor) -> list[Any]:
    """A tensor's sizes: integers where they are static, and scalar tensors elsewhere."""
    sizes = tensor.shape.as_list()
    if None not in sizes:
        return sizes
    return [tf.shape(tensor)[k] if size is None else size for k, size in enumerate(sizes)]


class Batch:
    """A volume or sinogram, with `data` as `[batch, z, y, x]` or `[batch, view, v, u]`."""

    def __init__(self, name: str, value: Any, geometry: Geometry) -> None:
        self._ndim = check_geometry(geometry)._ndim
        item = geometry.volume_shape if name == "volume" else geometry.sinogram_shape
        data = _checks.float32(name, value)
        shape = _checks.static_shape(name, data)
        if not _checks.ends_with(shape, item):
            hint = (
                "; only the layers take a channel axis"
                if _checks.ends_with(shape[:-1], item)
                else ""
            )
            raise ValueError(
                f"{name} must have shape {_checks.show(['...', *item])}, "
                f"got {_checks.show(shape)}{hint}"
            )
        if None in shape[-self._ndim :]:
            data = tf.ensure_shape(data, (*shape[: -self._ndim], *item))

        sizes = dimensions(data)
        self.leading, sizes = sizes[: -self._ndim], sizes[-self._ndim :]
        if geometry._batch_shape not in ((), (1,)):
            self._check_items(name, shape, geometry)
        if self._ndim == 2:
            sizes.insert(0 if name == "volume" else 1, 1)
        self.data = tf.reshape(data, [-1, *sizes])

    def _check_items(self, name: str, shape: _checks.StaticShape, geometry: Geometry) -> None:
        (items,) = geometry._batch_shape
        expected = f"{name} must have a first axis with one entry for each of the geometry's"
        if not self.leading or (None not in (items, shape[0]) and items != shape[0]):
            raise ValueError(f"{expected} {items} items, got shape {_checks.show(shape)}")
        if None in (items, shape[0]):
            items = tf.shape(geometry._op_vectors())[0]
            matches = tf.equal(items, 1) | tf.equal(items, self.leading[0])
            tf.debugging.Assert(matches, [expected, items, "items, got", self.leading[0]])

    def restore(self, name: str, result: tf.Tensor) -> tf.Tensor:
        """Gives a volume or a sinogram in the ops' shape this one's batch axes."""
        sizes = dimensions(result)[1:]
        if self._ndim == 2:
            del sizes[0 if name == "volume" else 1]
        return tf.reshape(result, [*self.leading, *sizes])
