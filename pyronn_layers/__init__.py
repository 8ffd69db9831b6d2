"""This package provides differentiable CT projectors.

The names here work on TensorFlow's tensors. `pyronn_layers.numpy` has the same on NumPy arrays, and
needs no framework; `pyronn_layers.torch` and `pyronn_layers.jax` have them on those frameworks.
Where TensorFlow is not installed, or with PYRONN_TENSORFLOW=0, this import leaves it out, and
imports `layers` and Keras only when they are used.
"""

import importlib
from typing import TYPE_CHECKING, Any

from . import _installed, phantoms, preprocess
from ._core import tensors as _tensors
from ._core.geometry import ConeBeam, FanBeam, Geometry, ParallelBeam

__version__ = "0.3.0"

__all__ = [
    "ConeBeam",
    "FanBeam",
    "Geometry",
    "ParallelBeam",
    "ViewSplit",
    "backproject",
    "cgls",
    "fbp",
    "fbp_in_slabs",
    "filter_response",
    "filter_sinogram",
    "operator_norm",
    "original_gradients",
    "phantoms",
    "portable",
    "preprocess",
    "project",
    "sirt",
    "tv_reconstruct",
    "weighted_backproject",
]
_ORIGINAL_NAMES = [
    f"{beam}_{direction}{ndim}d"
    for beam, ndim in (("parallel", 2), ("fan", 2), ("cone", 3))
    for direction in ("projection", "backprojection")
]


_no_tensorflow = _installed.why_no_tensorflow()

if TYPE_CHECKING or not _no_tensorflow:
    # TensorFlow must open the library before the layers on another Keras backend do.
    from . import _tensorflow, layers  # noqa: F401
    from ._tensorflow.distribute import ViewSplit
    from ._tensorflow.functions import (
        backproject,
        cgls,
        fbp,
        fbp_in_slabs,
        filter_response,
        filter_sinogram,
        operator_norm,
        project,
        sirt,
        tv_reconstruct,
        weighted_backproject,
    )
    from ._tensorflow.original import *  # noqa: F403
    from ._tensorflow.original import original_gradients
    from ._tensorflow.portable import portable
else:
    # A geometry may be given a Keras variable before the first layer is made.
    _tensors.register_on_sight("keras", lambda: importlib.import_module(".layers", __name__))

    def __getattr__(name: str) -> Any:
        if name == "layers":
            return importlib.import_module(".layers", __name__)
        if name in (*__all__, *_ORIGINAL_NAMES):
            raise ImportError(
                f"pyronn_layers.{name} needs TensorFlow, {_no_tensorflow}. Without it, use "
                "`import pyronn_layers.numpy as pl`, or `pyronn_layers.torch` or `.jax` likewise."
            )
        raise AttributeError(f"module 'pyronn_layers' has no attribute {name!r}")
