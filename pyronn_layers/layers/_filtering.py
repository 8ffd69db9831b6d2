"""The layers that hold a ramp filter."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from .. import _checks, _fbp
from .._arrays import norm
from .._batching import Batch
from .._fbp import filters
from .._fbp.weights import Weights
from .._geometry import Geometry, views
from . import _variables
from ._base import ScanLayer
from ._keras import serializable


class _FilterLayer(ScanLayer):
    _TAKES = "sinogram"

    def _set_filter(self, filter: Any, trainable: bool, lags: int, spare_lags: int = 0) -> None:
        """A response must serve `lags`. One that is made from a name serves `spare_lags` more."""
        if not isinstance(trainable, bool):
            raise TypeError(f"trainable_filter must be True or False, got {trainable!r}")
        if isinstance(filter, str):
            _checks.choice("filter", filter, filters.WINDOWS)
        else:
            filter = _checks.numbers("filter", _variables.without_tensors("filter", filter))
            filters.kernel_of(filter, lags)  # checks its shape
        self._filter = self._given_filter = filter
        self._trainable_filter = trainable
        if trainable and not _checks.is_live(filter):
            if isinstance(filter, str):
                filter = filters.named_response(filter, lags + spare_lags)
            self._filter = self.add_weight(
                name="filter",
                shape=filter.shape,
                initializer=lambda shape, dtype=None: tf.constant(filter.astype(np.float32)),
            )
        for variable in _variables.variables_in(self._filter):
            self._hold(variable)

    @property
    def filter(self) -> Any:
        """The filter in use. With `trainable_filter` it is the weight that holds the response."""
        return self._filter

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "filter": self._to_config(self._given_filter),
            "trainable_filter": self._trainable_filter,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        return super().from_config({**config, "filter": _variables.from_config(config["filter"])})


@serializable
class FilteredBackprojection(_FilterLayer):
    """`fbp` as a layer, called like `Projection`.

    Args:
        geometry: The scan.
        filter: A name or a response, as `fbp` takes it.
        weighting: As for `fbp`. `"auto"` chooses once, from the geometry as it is now.
        trainable_filter: Makes the filter's response a weight.
    """

    _GIVES = "volume"

    def __init__(
        self,
        geometry: Geometry,
        filter: Any = "ram-lak",
        weighting: str = "auto",
        *,
        trainable_filter: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(geometry, **kwargs)
        scan, weights = _fbp.prepare(self.geometry._as_it_is_now(), weighting)
        self._weighting = weights.weighting
        # Views that are known only at run time may need a displaced detector's widest margin.
        columns = scan.detector_shape[-1]
        widest = columns if self._weighting in ("displaced", "auto") else 0
        margin = widest if self.geometry.learnable else weights.margin
        self._set_filter(filter, trainable_filter, columns + margin, widest - margin)

    @property
    def weighting(self) -> str:
        """The weighting in use. It is `"auto"` only if the geometry's items need different ones."""
        return self._weighting

    def _apply(self, data: tf.Tensor, geometry: Geometry) -> tf.Tensor:
        return _fbp.fbp(data, geometry, self._filter, self._weighting)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "weighting": self._weighting}


@serializable
class RampFilter(_FilterLayer):
    """Convolves sinograms along u with a ramp filter, and is called like `Projection`.

    A wave of f cycles per length on the detector comes out about f times as large. None of the
    other weights of `fbp` is applied.

    Args:
        geometry: The scan, which gives the detector's pitch and curvature.
        filter: A name or a response, as `fbp` takes it.
        trainable_filter: Makes the filter's response a weight.
    """

    _GIVES = "sinogram"

    def __init__(
        self,
        geometry: Geometry,
        filter: Any = "ram-lak",
        *,
        trainable_filter: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(geometry, **kwargs)
        self._set_filter(filter, trainable_filter, self.geometry.detector_shape[-1])

    def _apply(self, data: tf.Tensor, geometry: Geometry) -> tf.Tensor:
        batch = Batch("sinogram", data, geometry)
        weights = geometry._derived("pitch", lambda: _per_pitch(geometry))
        return batch.restore("sinogram", _fbp.weigh_and_filter(batch.data, weights, self._filter))


def _per_pitch(geometry: Geometry) -> Weights:
    """The weights that turn cycles per pixel into cycles per length."""
    xp, vectors = geometry._xp, geometry._world_vectors()
    step, arc = views.split(vectors)[2], None
    if geometry._curved:
        _, step, arcs = views.cylinder(xp, vectors)
        arc = xp.mean(arcs, axis=1)
    return Weights("uniform", 1.0 / norm(xp, step)[..., None], None, 0, None, arc)
