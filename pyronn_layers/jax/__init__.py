"""This front has the operators for JAX's arrays, on CPUs and CUDA GPUs.

They work under `jit`, `grad`, `vmap` and the other transformations. A geometry that is built from
tracers has a gradient too.

>>> import jax.numpy as jnp, pyronn_layers.jax as pl
>>> geometry = pl.ParallelBeam(volume_shape=(3, 5), detector_shape=3, angles=[0.0])
>>> pl.project(jnp.ones((3, 5)), geometry)
Array([[5., 5., 5.]], dtype=float32)
"""

from .. import _public
from .._core.backend import bind as _bind
from .._public import *  # noqa: F403
from ._backend import BACKEND as _BACKEND

# All fronts share one `def project`, `def backproject`, `def fbp` and so on. `_public` lists them.
globals().update(_public.bound(lambda function: _bind(function, _BACKEND)))

__all__: list[str] = []
__all__ += _public.__all__
