"""This module runs the four portable operators and their gradients on the kernels' shapes.

Views are taken a few at a time in a loop, so working memory does not grow with their number. The
gradients are loops of the same kind, which keeps TensorFlow from storing every step.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from ..._core.arrays import NUMPY
from ..._core.kernels import FIRST_ORDER_ONLY, HELIX_HAS_NO_GRADIENT, Operator, Settings
from ..arrays import TENSORFLOW, size_of
from ..gradients import last_derivative
from ..tracing import without_autograph
from . import gathers, wedges
from .views import COEFFICIENTS, View, set_up

# A step takes as many views as keep its arrays below this many cells for each item, or else one.
_STEP_CELLS = 2**17


@without_autograph
def apply(operator: Operator, data: tf.Tensor, vectors: Any, settings: Settings) -> tf.Tensor:
    """Implement `Backend.apply`."""
    if tf.is_tensor(vectors) and not settings.learnable:
        known = tf.get_static_value(vectors)
        vectors = tf.stop_gradient(vectors) if known is None else known
    data = tf.convert_to_tensor(data, tf.float32)
    prepare = wedges.set_up if settings.beam == "wedge" else set_up
    if tf.is_tensor(vectors):
        table, reach = prepare(TENSORFLOW, tf.ensure_shape(vectors, [None, None, 5, 3]), settings)
        TENSORFLOW.check(
            tf.reduce_all(abs(table) < 1e30, -1) & tf.reduce_all(vectors[..., 4, :] > 0, -1),
            "the geometry must be finite, with positive voxel sizes, and a ray and two detector "
            "axes that are independent, got a view that is not",
        )
        table = tf.cast(tf.transpose(table, [1, 0, 2]), tf.float32)
    elif len(vectors):
        table, reach = prepare(NUMPY, np.asarray(vectors, np.float64), settings)
        table = tf.constant(table.swapaxes(0, 1), tf.float32)
    else:
        return tf.zeros([0, *operator.output_item(np.shape(vectors)[1], settings)])
    return _differentiable(operator, data, table, settings, reach)


def _differentiable(
    operator: Operator, data: tf.Tensor, table: tf.Tensor, settings: Settings, reach: Any
) -> tf.Tensor:
    def by_table(table: tf.Tensor, volume: tf.Tensor, sinogram: tf.Tensor) -> tf.Tensor:
        return _Sweep(operator, volume, table, settings, reach).by_table(volume, sinogram)

    def run(data: tf.Tensor, table: tf.Tensor = table) -> tuple[tf.Tensor, Callable[..., Any]]:
        @without_autograph
        def gradient(upstream: tf.Tensor) -> Any:
            upstream = tf.ensure_shape(tf.convert_to_tensor(upstream), shape)
            by_data = _differentiable(operator.transpose, upstream, table, settings, reach)
            if not settings.learnable:
                return by_data
            if settings.beam == "wedge":
                raise NotImplementedError(HELIX_HAS_NO_GRADIENT)
            pair = (data, upstream) if operator.makes_sinogram else (upstream, data)
            # Linear interpolation has no curvature between its kinks, so a second derivative would
            # be wrong.
            return by_data, last_derivative(by_table, FIRST_ORDER_ONLY, table, *pair)

        # Without stop_gradient an eager tape would hold on to every step.
        sweep = _Sweep(operator, data, tf.stop_gradient(table), settings, reach)
        apply_to = sweep.to_sinogram if operator.makes_sinogram else sweep.to_volume
        output = apply_to(tf.stop_gradient(data))
        batch = data.shape[0] if data.shape.rank else None
        shape = (batch, *operator.output_item(table.shape[0], settings))
        return tf.ensure_shape(output, shape), gradient

    return tf.custom_gradient(run)(*([data, table] if settings.learnable else [data]))


class _Sweep:
    """A sweep is one pass over the views. A step's rows are its views, each for every geometry."""

    def __init__(
        self,
        operator: Operator,
        data: tf.Tensor,
        table: tf.Tensor,
        settings: Settings,
        reach: Any,
    ) -> None:
        self.ray_driven, self.settings, self.reach = operator.ray_driven, settings, reach
        self.batch, self.views, self.geometries = (
            size_of(data, 0),
            size_of(table, 0),
            size_of(table, 1),
        )
        self.voxels, self.pixels = map(math.prod, (settings.volume_shape, settings.detector_shape))
        known = isinstance(self.geometries, int)
        self.items = self.batch // (max if known else tf.maximum)(self.geometries, 1)

        cells = max(self.voxels, self.pixels * max(settings.volume_shape))
        cells *= max(self.geometries, 1) if known else 1
        if cells >= 2**31:
            raise ValueError(
                "the portable operators need under 2^31 voxels, and samples in a view, over all "
                f"geometries, got {cells}"
            )
        views = self.views if isinstance(self.views, int) else 1
        most = max(min(_STEP_CELLS // cells, views), 1)
        self.chunk = max(count for count in range(1, most + 1) if views % count == 0)
        self.steps, self.rows = self.views // self.chunk, self.chunk * self.geometries
        self.table = tf.reshape(table, [self.steps, self.rows, table.shape[-1]])

    def to_sinogram(self, volume: tf.Tensor) -> tf.Tensor:
        volume = self._pack_volume(volume)
        sinogram = self._stack(
            lambda k: self._to_pixels(volume, tf.gather(self.table, k)), [self.pixels, self.items]
        )
        sinogram = tf.reshape(sinogram, [self.views, self.geometries, self.pixels, self.items])
        shape = [self.batch, self.views, *self.settings.detector_shape]
        return tf.reshape(tf.transpose(sinogram, [1, 3, 0, 2]), shape)

    def to_volume(self, sinogram: tf.Tensor) -> tf.Tensor:
        sinogram, shape = self._pack_sinogram(sinogram), [self.geometries, self.voxels, self.items]

        def add(k: Any, total: tf.Tensor) -> tf.Tensor:
            rows = self._to_voxels(tf.gather(sinogram, k), tf.gather(self.table, k))
            return total + tf.reduce_sum(tf.reshape(rows, [self.chunk, *shape]), 0)

        volume = gathers.fold(self.steps, add, tf.zeros(shape))
        return tf.reshape(
            tf.transpose(volume, [0, 2, 1]), [self.batch, *self.settings.volume_shape]
        )

    def by_table(self, volume: tf.Tensor, sinogram: tf.Tensor) -> tf.Tensor:
        """Differentiate <sinogram, A volume> with respect to the views' coefficients."""
        volume, sinogram = self._pack_volume(volume), self._pack_sinogram(sinogram)

        def step(k: Any) -> tf.Tensor:
            table, views = tf.gather(self.table, k), tf.gather(sinogram, k)
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(table)
                if self.ray_driven:
                    terms = tf.reshape(self._to_pixels(volume, table), tf.shape(views)) * views
                else:
                    shape = [self.chunk, self.geometries * self.voxels, self.items]
                    terms = tf.reshape(self._to_voxels(views, table), shape) * volume
            return tape.gradient(terms, table)

        gradient = self._stack(step, [COEFFICIENTS])
        return tf.reshape(gradient, [self.views, self.geometries, COEFFICIENTS])

    def _pack_volume(self, volume: tf.Tensor) -> tf.Tensor:
        volume = tf.reshape(volume, [self.geometries, self.items, self.voxels])
        shape = [self.geometries * self.voxels, self.items]
        return tf.reshape(tf.transpose(volume, [0, 2, 1]), shape)

    def _pack_sinogram(self, sinogram: tf.Tensor) -> tf.Tensor:
        sinogram = tf.reshape(sinogram, [self.geometries, self.items, self.views, self.pixels])
        shape = [self.steps, self.rows * self.pixels, self.items]
        return tf.reshape(tf.transpose(sinogram, [2, 0, 3, 1]), shape)

    def _to_pixels(self, volume: tf.Tensor, table: tf.Tensor) -> tf.Tensor:
        start = tf.tile(tf.range(self.geometries) * self.voxels, [self.chunk])
        return self._run(True, volume, start, table)

    def _to_voxels(self, views: tf.Tensor, table: tf.Tensor) -> tf.Tensor:
        return self._run(False, views, tf.range(self.rows) * self.pixels, table)

    def _run(
        self, to_pixels: bool, data: tf.Tensor, start: tf.Tensor, table: tf.Tensor
    ) -> tf.Tensor:
        start = tf.reshape(start, [-1, 1, 1, 1])
        if self.settings.beam == "wedge":
            run = wedges.to_pixels if to_pixels else wedges.to_voxels
            return run(data, start, wedges.Wedge.of(table), self.settings, self.reach)
        gather = gathers.to_pixels if to_pixels else gathers.to_voxels
        return gather(self.ray_driven, data, start, View.of(table), self.settings, self.reach)

    def _stack(self, step: Callable[[Any], tf.Tensor], shape: list[Any]) -> tf.Tensor:
        """Stack the rows of all steps in one array, since not every runtime has tensor lists."""

        def push(k: Any, queue: tf.Tensor) -> tf.Tensor:
            return tf.concat([queue[1:], tf.reshape(step(k), [1, self.rows, *shape])], 0)

        return gathers.fold(self.steps, push, tf.zeros([self.steps, self.rows, *shape]))
