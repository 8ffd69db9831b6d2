"""This package is filtered back projection. Start with its steps, in `reconstruction`."""

from .reconstruction import fbp, filter_response
from .two_steps import filter_sinogram, weighted_backproject

__all__ = ["fbp", "filter_response", "filter_sinogram", "weighted_backproject"]
