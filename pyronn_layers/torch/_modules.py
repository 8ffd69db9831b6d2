"""These are the layers as modules. Leading axes, such as batch and channels, pass through."""

from __future__ import annotations

from typing import Any, ClassVar

import torch

from .._core import checks, layers, operators
from .._core.fbp import fbp, filter_sinogram, weighted_backproject
from .._core.fbp.ramp import ramp_filter
from .._core.fbp.redundancy import WEIGHTINGS
from .._core.geometry import Geometry, scan_of
from ._backend import HOST
from ._base import ScanModule


class Projection(ScanModule):
    """This module applies `project`, from volumes to sinograms.

    `views` give each item its own angles, vectors or matrices, whichever built the geometry. The
    sums are float32, also under autocast, and the output has the type that the module is cast to.

    >>> import torch, pyronn_layers.torch as pl
    >>> offset = torch.nn.Parameter(torch.tensor(0.0))
    >>> geometry = pl.ParallelBeam(
    ...     volume_shape=(8, 8), detector_shape=12, angles=[0.0, 1.0], detector_offset=offset
    ... )
    >>> module = pl.Projection(geometry)
    >>> tuple(module(torch.ones(5, 3, 8, 8)).shape), list(module.state_dict())
    ((5, 3, 2, 12), ['detector_offset'])
    """

    def forward(self, volume: torch.Tensor, views: Any = None) -> torch.Tensor:
        return self._run(operators.project, volume, views)


class Backprojection(ScanModule):
    """This module applies `backproject`. It is the transpose of `Projection`, and called like it.

    >>> import torch, pyronn_layers.torch as pl
    >>> geometry = pl.ParallelBeam(volume_shape=(8, 8), detector_shape=12, angles=[0.0, 1.5])
    >>> tuple(pl.Backprojection(geometry)(torch.ones(5, 3, 2, 12)).shape)
    (5, 3, 8, 8)
    """

    def forward(self, sinogram: torch.Tensor, views: Any = None) -> torch.Tensor:
        return self._run(operators.backproject, sinogram, views)


class _FilterModule(ScanModule):
    filter: Any  # a name, or the parameter or buffer that holds a response

    def _set_filter(self, filter: Any, trainable: bool, cutoff: float, lags: layers.Lags) -> None:
        chosen = layers.choose_filter(HOST.for_call([filter]), filter, trainable, cutoff, lags)
        self._cutoff, filter = chosen.cutoff, chosen.given
        if isinstance(filter, str) and chosen.start is None:
            self.filter = filter
            return
        if not isinstance(filter, torch.Tensor):
            filter = HOST.float32(filter if chosen.start is None else chosen.start)
        if trainable and not filter.requires_grad:
            filter = torch.nn.Parameter(filter.to(torch.float32, copy=True))
        self._hold("filter", filter)


class _FbpModule(_FilterModule):
    _function: ClassVar[Any]
    _antialias = False  # A module that was pickled without it took point samples.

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
    ) -> None:
        super().__init__(geometry)
        self._extrapolate = checks.flag("extrapolate", extrapolate)
        self._antialias = checks.flag("antialias", antialias)
        self.weighting, lags = weighting, layers.fbp_lags(scan_of(self.geometry), weighting)
        self._set_filter(filter, trainable_filter, cutoff, lags)

    def forward(self, sinogram: torch.Tensor, views: Any = None) -> torch.Tensor:
        options = {"filter": self.filter, "weighting": self.weighting, "cutoff": self._cutoff}
        flags = {"extrapolate": self._extrapolate, "antialias": self._antialias}
        return self._run(type(self)._function, sinogram, views, **options, **flags)


class FilteredBackprojection(_FbpModule):
    """This module applies `fbp`, and takes its options. It is called like `Projection`.

    `trainable_filter` makes the filter's response the parameter `filter`. A named filter and its
    `cutoff` then give only the response that training starts from.

    >>> import torch, pyronn_layers.torch as pl
    >>> geometry = pl.ParallelBeam(volume_shape=(8, 8), detector_shape=12, angles=[0.0, 1.5])
    >>> module = pl.FilteredBackprojection(geometry, trainable_filter=True)
    >>> tuple(module(torch.ones(5, 2, 12)).shape), list(module.state_dict())
    ((5, 8, 8), ['filter'])
    """

    _function = fbp


class SinogramFilter(_FbpModule):
    """This module applies `filter_sinogram`, with the arguments of `FilteredBackprojection`."""

    _function = filter_sinogram


class WeightedBackprojection(ScanModule):
    """This module applies `weighted_backproject`. It is called like `Projection`."""

    def __init__(self, geometry: Geometry, weighting: str = "auto") -> None:
        super().__init__(geometry)
        self.weighting = checks.choice("weighting", weighting, WEIGHTINGS)

    def forward(self, filtered: torch.Tensor, views: Any = None) -> torch.Tensor:
        return self._run(weighted_backproject, filtered, views, weighting=self.weighting)


class RampFilter(_FilterModule):
    """This module convolves rows with a ramp filter, and applies no other weight of `fbp`.

    A wave of f cycles per length on the detector comes out about f times as large. The arguments
    are those of `FilteredBackprojection`.

    >>> import torch, pyronn_layers.torch as pl
    >>> geometry = pl.ParallelBeam(volume_shape=(8, 8), detector_shape=12, angles=[0.0, 1.5])
    >>> tuple(pl.RampFilter(geometry)(torch.ones(5, 2, 12)).shape)
    (5, 2, 12)
    """

    def __init__(
        self,
        geometry: Geometry,
        filter: Any = "ram-lak",
        *,
        trainable_filter: bool = False,
        cutoff: float = 1.0,
    ) -> None:
        super().__init__(geometry)
        self._set_filter(filter, trainable_filter, cutoff, layers.ramp_lags(scan_of(geometry)))

    def forward(self, sinogram: torch.Tensor, views: Any = None) -> torch.Tensor:
        return self._run(ramp_filter, sinogram, views, filter=self.filter, cutoff=self._cutoff)


class DataConsistency(ScanModule):
    """This module finds the x that best fits both a sinogram and an image.

    It minimises `sum(weights * (A x - sinogram)^2) + damping * |x - image|^2`.

    The gradient is that of the exact solution. It comes from a second solve, so its memory does not
    grow with the iterations, and it is of first order and in reverse mode only.

    Args:
        geometry: The scan.
        iterations: The number of conjugate gradient steps, which start from the image.
        damping: A positive number, or a parameter.
        trainable_damping: Whether to train a number's logarithm, as the parameter `log_damping`.
    """

    def __init__(
        self,
        geometry: Geometry,
        iterations: int = 10,
        damping: Any = 1.0,
        *,
        trainable_damping: bool = False,
    ) -> None:
        super().__init__(geometry)
        self.iterations = checks.integer("iterations", iterations, 0)
        if isinstance(damping, torch.Tensor) and trainable_damping and not damping.requires_grad:
            damping = damping.numpy(force=True)
        damping, logarithm = layers.check_damping(damping, trainable_damping)
        self._is_logarithm = logarithm is not None
        if self._is_logarithm:
            self._damping = self._hold("log_damping", torch.nn.Parameter(HOST.float32(logarithm)))
        elif isinstance(damping, torch.Tensor):
            self._damping = self._hold("given_damping", damping)
        else:
            self._damping = float(damping)

    @property
    def damping(self) -> Any:
        """This is the damping in use."""
        value = self._read(self._damping)
        return value.exp() if self._is_logarithm else value

    def forward(
        self, image: torch.Tensor, sinogram: torch.Tensor, weights: Any = None, views: Any = None
    ) -> torch.Tensor:
        data = (image, sinogram) if weights is None else (image, sinogram, weights)
        options = {"iterations": self.iterations, "damping": self.damping}
        return self._run(layers.solve_for_consistency, data, views, **options)
