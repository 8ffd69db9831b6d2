"""This module runs PYRO-NN's projection and back projection on the native operators."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import tensorflow as tf

from ..._core import advice, tensors
from ..._core.arrays import Array
from ..._core.backend import Backend
from ..._core.batching import Batch
from ..._core.geometry import Scan, pyronn
from ..._core.kernels import Operator
from .. import backend as backends
from ..switch import Switch
from . import arguments, scales

Linear = Callable[[tf.Tensor], tf.Tensor]
_ORIGINAL_GRADIENTS = Switch()


def original_gradients() -> AbstractContextManager[None]:
    """Give the six functions of PYRO-NN-Layers the original's own gradients.

    A projection's gradient is then the matching back projection with the same arguments, and the
    reverse. Those are smooth and have the original's scale, so its training recipes carry over, but
    they are not the exact derivatives.

    What counts is where a function is called or traced, not where its gradient is taken. The switch
    holds for the whole process while the block is open.

    >>> import pyronn_layers as pl
    >>> image, scan = tf.ones((1, 2, 2)), ([[-0.5, -0.5]], [[-0.5]], [[1, 1]], [[1]], [[[1, 0]]])
    >>> with pl.original_gradients(), tf.GradientTape() as tape:
    ...     tape.watch(image)
    ...     sinogram = pl.parallel_projection2d(image, (1, 2), *scan)
    >>> round(float(tape.gradient(sinogram, image)[0, 0, 0]), 4)  # pi / views
    3.1416
    """
    return _ORIGINAL_GRADIENTS.on()


def project(
    ndim: int, volume: Any, projection_shape: Any, name: str | None, **given: Any
) -> tf.Tensor:
    volume = arguments.data("volume", volume, ndim)
    shape = arguments.sizes("projection_shape", projection_shape, ndim)
    if not _ORIGINAL_GRADIENTS.is_on():
        given.pop("projection_multiplier", None)
    pair = _pair_for(tuple(volume.shape[1:]), shape, given)
    return _run(pair.project, pair.backproject, volume, name)


def backproject(
    ndim: int, sinogram: Any, volume_shape: Any, name: str | None, **given: Any
) -> tf.Tensor:
    sinogram = arguments.data("sinogram", sinogram, ndim)
    shape = arguments.sizes("volume_shape", volume_shape, ndim)
    pair = _pair_for(shape, tuple(sinogram.shape[1:]), given)
    return _run(pair.backproject, pair.project, sinogram, name)


def _run(function: Any, partner: Any, data: tf.Tensor, name: str | None) -> tf.Tensor:
    function, partner = (functools.partial(f, backends.current()) for f in (function, partner))
    if _ORIGINAL_GRADIENTS.is_on():
        function = _with_gradient(function, partner)
    return function(data) if name is None else tf.identity(function(data), name=name)


def _with_gradient(function: Linear, partner: Linear) -> Linear:
    @tf.custom_gradient
    def run(data: tf.Tensor) -> tuple[tf.Tensor, Linear]:
        def gradient(upstream: tf.Tensor) -> tf.Tensor:
            return _with_gradient(partner, function)(tf.ensure_shape(upstream, shape))

        result = function(data)
        shape = result.shape
        return result, gradient

    return run


class _Pair:
    """This holds PYRO-NN's projection and back projection for one set of checked arguments."""

    def __init__(
        self,
        volume_shape: tuple[int, ...],
        sinogram_shape: tuple[int, ...],
        given: dict[str, Array],
    ) -> None:
        self.scan: Scan = pyronn.scan_from(volume_shape, sinogram_shape[1:], given)
        self._multiplier = given.get("projection_multiplier")
        self._settings = self.scan.settings._replace(learnable=False)
        self._vectors = self.scan.op_vectors()
        advice.on_scan(self.scan)

    def project(self, backend: Backend, volume: tf.Tensor) -> tf.Tensor:
        batch = Batch(backend, "volume", volume, self.scan)
        sinogram = backend.apply(Operator.PROJECT, batch.data, self._vectors, self._settings)
        scale = scales.of_projection(self.scan)
        return batch.restore(
            "sinogram", sinogram if scale is None else sinogram * backend.float32(scale)
        )

    def backproject(self, backend: Backend, sinogram: tf.Tensor) -> tf.Tensor:
        batch = Batch(backend, "sinogram", sinogram, self.scan)
        scale = scales.of_backprojection(self.scan, self._multiplier)
        # The multiplier is not part of the scan, so Batch has not checked it.
        if len({scale.shape[0], sinogram.shape[0]} - {None}) > 1 and scale.shape[0] != 1:
            raise ValueError(
                f"projection_multiplier must have one entry for each of the {sinogram.shape[0]} "
                f"items, got {scale.shape[0]}"
            )
        is_fan = self.scan.kind == "FanBeam"
        settings = self._settings._replace(weighting="distance" if is_fan else "depth")
        scaled = batch.data * backend.float32(scale)
        volume = backend.apply(Operator.VOXEL_BACKPROJECT, scaled, self._vectors, settings)
        return batch.restore("volume", volume)


def _pair_for(
    volume_shape: tuple[int, ...], sinogram_shape: tuple[int, ...], given: dict[str, Any]
) -> _Pair:
    """Return a cached pair for these arguments, since the client repeats them in each step."""
    given = arguments.scan_arguments(given, len(volume_shape), sinogram_shape[0])
    if tensors.holds_tensor(list(given.values())):
        return _Pair(volume_shape, sinogram_shape, given)
    packed = tuple((name, value.shape, value.tobytes()) for name, value in given.items())
    return _remembered(volume_shape, sinogram_shape, packed)


@functools.lru_cache(maxsize=8)
def _remembered(
    volume_shape: tuple[int, ...], sinogram_shape: tuple[int, ...], packed: Any
) -> _Pair:
    given = {name: np.frombuffer(numbers).reshape(shape) for name, shape, numbers in packed}
    return _Pair(volume_shape, sinogram_shape, given)
