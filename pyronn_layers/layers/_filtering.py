"""These layers compute filtered back projection and its steps."""

from __future__ import annotations

from typing import Any, ClassVar

from .._core import checks, layers
from .._core.fbp import fbp, filter_sinogram, weighted_backproject
from .._core.fbp.ramp import ramp_filter
from .._core.fbp.redundancy import WEIGHTINGS
from .._core.geometry import Geometry
from . import _variables
from ._base import ScanLayer
from ._framework import current_backend
from ._keras import serializable


class _FilterLayer(ScanLayer):
    _TAKES = "sinogram"

    def _set_filter(self, filter: Any, trainable: bool, cutoff: float, lags: layers.Lags) -> None:
        backend, filter = current_backend(), _variables.without_tensors("filter", filter)
        chosen = layers.choose_filter(backend.for_call([filter]), filter, trainable, cutoff, lags)
        self._filter = self._given_filter = chosen.given
        self._cutoff, self._given_cutoff = chosen.cutoff, float(cutoff)
        self._trainable_filter = trainable
        if chosen.start is not None:
            self._filter = self.add_weight(
                name="filter",
                shape=chosen.start.shape,
                initializer=lambda shape, dtype=None: chosen.start.copy(),
            )
        for variable in _variables.variables_in(self._filter):
            self._hold(variable)

    @property
    def filter(self) -> Any:
        """This is the filter in use. With `trainable_filter` it is the weight with the response."""
        return self._filter

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            **({} if self._given_cutoff == 1 else {"cutoff": self._given_cutoff}),
            "filter": self._to_config(self._given_filter),
            "trainable_filter": self._trainable_filter,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        return super().from_config({**config, "filter": _variables.from_config(config["filter"])})


class _FbpLayer(_FilterLayer):
    _function: ClassVar[Any]

    def __init__(
        self,
        geometry: Geometry,
        filter: Any = "ram-lak",
        weighting: str = "auto",
        *,
        trainable_filter: bool = False,
        cutoff: float = 1.0,
        extrapolate: bool = False,
        antialias: bool = True,
        **kwargs: Any,
    ) -> None:
        stored = kwargs.pop("filter_lags", None)  # The geometry may have moved since.
        super().__init__(geometry, **kwargs)
        self._extrapolate = checks.flag("extrapolate", extrapolate)
        self._antialias, self.weighting = checks.flag("antialias", antialias), weighting
        lags = layers.fbp_lags(self._scan, weighting)
        self._lags = stored or lags.widest
        self._set_filter(filter, trainable_filter, cutoff, lags._replace(widest=self._lags))

    def _options(self) -> dict[str, Any]:
        flags = {"extrapolate": self._extrapolate, "antialias": self._antialias}
        return {"weighting": self.weighting, **flags}

    def _compute(self, data: Any, views: Any) -> Any:
        options = {"filter": self._filter, "cutoff": self._cutoff, **self._options()}
        return self._run(type(self)._function, views, data, **options)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **self._options(), "filter_lags": self._lags}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        """A config without `antialias` was stored by a layer that took point samples."""
        return super().from_config({"antialias": False, **config})


@serializable
class FilteredBackprojection(_FbpLayer):
    """This layer computes `fbp`, and is called like `Projection`.

    The arguments are those of `fbp`. In addition, `trainable_filter` makes the filter's response a
    weight. A named filter and its `cutoff` then give only the response that training starts from.

    >>> import keras, pyronn_layers as pl
    >>> geometry = pl.ParallelBeam(volume_shape=(8, 8), detector_shape=12, angles=[0.0, 1.5])
    >>> layer = pl.layers.FilteredBackprojection(geometry, "hann", trainable_filter=True)
    >>> tuple(layer(keras.Input((2, 12, 1))).shape), len(layer.trainable_weights)
    ((None, 8, 8, 1), 1)
    """

    _GIVES, _function = "volume", fbp


@serializable
class SinogramFilter(_FbpLayer):
    """This layer computes `filter_sinogram`, the first half of `fbp`.

    The arguments are those of `FilteredBackprojection`, which are those of `fbp`.

    >>> import keras, pyronn_layers as pl
    >>> geometry = pl.ParallelBeam(volume_shape=(8, 8), detector_shape=12, angles=[0.0, 1.5])
    >>> tuple(pl.layers.SinogramFilter(geometry, "hann")(keras.Input((2, 12, 1))).shape)
    (None, 2, 12, 1)
    """

    _GIVES, _function = "filtered", filter_sinogram


@serializable
class WeightedBackprojection(ScanLayer):
    """This layer computes `weighted_backproject`, and is called like `Projection`.

    Give it the same `geometry` and `weighting` as the `SinogramFilter` before it.

    >>> import keras, pyronn_layers as pl
    >>> geometry = pl.ParallelBeam(volume_shape=(8, 8), detector_shape=12, angles=[0.0, 1.5])
    >>> filtered = pl.layers.SinogramFilter(geometry)(keras.Input((2, 12, 1)))
    >>> tuple(pl.layers.WeightedBackprojection(geometry)(filtered).shape)
    (None, 8, 8, 1)
    """

    _TAKES, _GIVES = "filtered", "volume"

    def __init__(self, geometry: Geometry, weighting: str = "auto", **kwargs: Any) -> None:
        super().__init__(geometry, **kwargs)
        self.weighting = checks.choice("weighting", weighting, WEIGHTINGS)

    def _compute(self, data: Any, views: Any) -> Any:
        return self._run(weighted_backproject, views, data, weighting=self.weighting)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "weighting": self.weighting}


@serializable
class RampFilter(_FilterLayer):
    """This layer convolves sinograms along u with a ramp filter, and is called like `Projection`.

    A wave of f cycles per length on the detector comes out about f times as large. None of the
    other weights of `fbp` is applied. For the first half of `fbp`, use `SinogramFilter`.

    Args:
        geometry: The scan, which gives the pixels' width and the detector's curvature.
        filter: A name or a response, as `fbp` takes it.
        trainable_filter: Whether to train the filter's response as a weight.
        cutoff: As for `fbp`. A named filter that trains only starts from it.

    >>> import keras, pyronn_layers as pl
    >>> geometry = pl.ParallelBeam(volume_shape=(8, 8), detector_shape=12, angles=[0.0, 1.5])
    >>> tuple(pl.layers.RampFilter(geometry)(keras.Input((2, 12))).shape)
    (None, 2, 12)
    """

    _GIVES = "sinogram"

    def __init__(
        self,
        geometry: Geometry,
        filter: Any = "ram-lak",
        *,
        trainable_filter: bool = False,
        cutoff: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(geometry, **kwargs)
        self._set_filter(filter, trainable_filter, cutoff, layers.ramp_lags(self._scan))

    def _compute(self, data: Any, views: Any) -> Any:
        return self._run(ramp_filter, views, data, filter=self._filter, cutoff=self._cutoff)
