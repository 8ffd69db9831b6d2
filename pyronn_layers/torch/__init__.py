"""This front has the operators and modules for PyTorch's tensors, on the CPU or on CUDA.

>>> import torch, pyronn_layers.torch as pl
>>> geometry = pl.ParallelBeam(volume_shape=(3, 5), detector_shape=3, angles=[0.0])
>>> pl.project(torch.ones(3, 5), geometry)
tensor([[5., 5., 5.]])
"""

from .. import _public
from .._core.backend import bind as _bind
from .._public import *  # noqa: F403
from ._backend import HOST as _HOST
from ._modules import (
    Backprojection,
    DataConsistency,
    FilteredBackprojection,
    Projection,
    RampFilter,
    SinogramFilter,
    WeightedBackprojection,
)

# All fronts share one `def project`, `def backproject`, `def fbp` and so on. `_public` lists them.
globals().update(_public.bound(lambda function: _bind(function, _HOST)))

__all__ = [
    "Backprojection",
    "DataConsistency",
    "FilteredBackprojection",
    "Projection",
    "RampFilter",
    "SinogramFilter",
    "WeightedBackprojection",
]
__all__ += _public.__all__
