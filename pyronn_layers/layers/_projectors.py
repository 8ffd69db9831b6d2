"""These layers compute the projector and its transpose."""

from __future__ import annotations

from typing import Any

from .._core.operators import backproject, project
from ._base import ScanLayer
from ._keras import serializable


@serializable
class Projection(ScanLayer):
    """This layer computes `project`, from volumes to sinograms. A last channel axis is optional.

    Call it on `volumes`, or on `[volumes, views]` to give each item its own angles, vectors or
    matrices, whichever built the geometry. The output is float32 under every dtype policy.

    Args:
        geometry: The scan. Its variables become weights of the layer.

    >>> import keras, pyronn_layers as pl
    >>> geometry = pl.ParallelBeam(volume_shape=(8, 8), detector_shape=12, angles=[0.0, 1.5])
    >>> tuple(pl.layers.Projection(geometry)(keras.Input((8, 8, 1))).shape)
    (None, 2, 12, 1)
    """

    _TAKES, _GIVES = "volume", "sinogram"

    def _compute(self, data: Any, views: Any) -> Any:
        return self._run(project, views, data)


@serializable
class Backprojection(ScanLayer):
    """This layer computes `backproject`, the exact transpose of `Projection`.

    The arguments are those of `Projection`, and it is called in the same way.

    >>> import keras, pyronn_layers as pl
    >>> geometry = pl.ParallelBeam(volume_shape=(8, 8), detector_shape=12, angles=[0.0, 1.5])
    >>> tuple(pl.layers.Backprojection(geometry)(keras.Input((2, 12, 1))).shape)
    (None, 8, 8, 1)
    """

    _TAKES, _GIVES = "sinogram", "volume"

    def _compute(self, data: Any, views: Any) -> Any:
        return self._run(backproject, views, data)
