"""This module has the layer that makes an image agree with its sinogram."""

from __future__ import annotations

import math
from typing import Any

from .._core import checks, layers, tensors
from .._core.geometry import Geometry
from .._core.shapes import ends_with, show
from . import _variables
from ._base import ScanLayer
from ._framework import FRAMEWORK, current_backend
from ._keras import serializable


@serializable
class DataConsistency(ScanLayer):
    """This layer minimises `sum(weights * (A x - sinogram)^2) + damping * |x - image|^2` over x.

    It takes `[image, sinogram]`, `[image, sinogram, weights]` with weights of the sinogram's shape,
    or `[image, sinogram, weights, views]` with views as `Projection` takes them. The gradient is
    that of the exact solution. It comes from a second solve, so its memory does not grow with the
    iterations, and it is of first order and in reverse mode only.

    Args:
        geometry: The scan.
        iterations: The number of conjugate gradient steps, which start from the image.
        damping: A positive number, or a variable.
        trainable_damping: Whether to train the damping, as the weight `log_damping`.

    >>> import keras, pyronn_layers as pl
    >>> geometry = pl.ParallelBeam(volume_shape=(8, 8), detector_shape=12, angles=[0.0, 1.5])
    >>> layer = pl.layers.DataConsistency(geometry, 5, damping=2.0, trainable_damping=True)
    >>> image = layer([keras.Input((8, 8, 1)), keras.Input((2, 12, 1))])
    >>> tuple(image.shape), len(layer.trainable_weights)
    ((None, 8, 8, 1), 1)
    """

    _TAKES, _GIVES = "sinogram", "volume"

    def __init__(
        self,
        geometry: Geometry,
        iterations: int = 10,
        damping: Any = 1.0,
        *,
        trainable_damping: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(geometry, **kwargs)
        self._iterations = checks.integer("iterations", iterations, 0)
        damping = _variables.without_tensors("damping", damping)
        self._given_damping, logarithm = layers.check_damping(damping, trainable_damping)
        self._trainable_damping, self._is_logarithm = trainable_damping, logarithm is not None
        self._damping = self._given_damping
        if logarithm is not None:
            self._damping = self.add_weight(
                name="log_damping", shape=(), initializer=lambda shape, dtype=None: logarithm
            )
        for variable in _variables.variables_in(self._damping):
            self._hold(variable)

    @property
    def damping(self) -> Any:
        """This is the damping's current value."""
        if not self._is_logarithm:
            return self._damping
        return math.e ** current_backend().for_call([self._damping]).float32(self._damping)

    @FRAMEWORK.as_written
    def _call(self, inputs: Any) -> Any:
        data, views = self._split(inputs)
        self.compute_output_shape([tensors.static_shape("inputs", x) for x in inputs])
        self._check_precision(views)
        return layers.by_channel(
            current_backend(), lambda *each: self._compute(each, views), self._scan.ndim, *data
        )

    def _compute(self, data: Any, views: Any) -> Any:
        options = {"iterations": self._iterations, "damping": self.damping}
        return self._run(layers.solve_for_consistency, views, data, **options)

    def _split(self, inputs: Any) -> tuple[Any, Any]:
        if not isinstance(inputs, (list, tuple)) or not 2 <= len(inputs) <= 4:
            got = f"a list of {len(inputs)}" if isinstance(inputs, (list, tuple)) else "one array"
            raise ValueError(
                f"inputs must be [image, sinogram], then any weights and views, got {got}"
            )
        return tuple(inputs[:3]), inputs[3] if len(inputs) == 4 else None

    def compute_output_shape(self, input_shape: Any) -> tuple[Any, ...]:
        shapes, views = self._split(input_shape if self._is_nested(input_shape) else None)
        image, sinogram, *weights = map(tuple, shapes)
        result = self._output_shape_for(sinogram, None if views is None else tuple(views))
        pairs = [("image", image, result), *(("weights", shape, sinogram) for shape in weights)]
        for name, shape, expected in pairs:
            if len(shape) != len(expected) or not ends_with(shape[1:], expected[1:]):
                raise ValueError(
                    f"{name} must have shape {show(['batch', *expected[1:]])}, got {show(shape)}"
                )
        return result

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "iterations": self._iterations,
            "damping": self._to_config(self._given_damping),
            "trainable_damping": self._trainable_damping,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        return super().from_config({**config, "damping": _variables.from_config(config["damping"])})
