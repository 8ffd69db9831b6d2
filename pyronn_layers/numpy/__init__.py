"""This front has the operators for NumPy arrays, on the CPU. It needs no framework.

>>> import numpy as np, pyronn_layers.numpy as pl
>>> geometry = pl.ParallelBeam(volume_shape=(3, 5), detector_shape=3, angles=[0.0])
>>> pl.project(np.ones((3, 5)), geometry)
array([[5., 5., 5.]], dtype=float32)
"""

from .. import _public
from .._core.backend import bind as _bind
from .._public import *  # noqa: F403
from ._backend import BACKEND as _BACKEND
from ._scipy import linear_operator

# All fronts share one `def project`, `def backproject`, `def fbp` and so on. `_public` lists them.
globals().update(_public.bound(lambda function: _bind(function, _BACKEND)))

__all__ = ["linear_operator"]
__all__ += _public.__all__
