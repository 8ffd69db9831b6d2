"""Differentiable CT projectors as native TensorFlow ops."""

from . import _gpu, _plugin, layers, phantoms  # noqa: F401
from ._fbp import fbp, filter_response
from ._geometry import ConeBeam, FanBeam, Geometry, ParallelBeam
from ._operators import backproject, project
from ._original import *  # noqa: F403
from ._portable import portable
from ._scale import ViewSplit, fbp_in_slabs
from ._solvers import cgls, operator_norm, sirt, tv_reconstruct

__version__ = "0.2.0"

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
    "operator_norm",
    "phantoms",
    "portable",
    "project",
    "sirt",
    "tv_reconstruct",
]
