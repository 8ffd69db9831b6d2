"""This package implements the interface of PYRO-NN-Layers 0.1.0. See docs/migrating.md."""

from .functions import (
    cone_backprojection3d,
    cone_projection3d,
    fan_backprojection2d,
    fan_projection2d,
    parallel_backprojection2d,
    parallel_projection2d,
)
from .running import original_gradients

__all__ = [
    "cone_backprojection3d",
    "cone_projection3d",
    "fan_backprojection2d",
    "fan_projection2d",
    "original_gradients",
    "parallel_backprojection2d",
    "parallel_projection2d",
]
