"""Filtered back projection. `reconstruction` shows its steps, and `plan` what they need to know."""

from .reconstruction import fbp, filter_response
from .two_steps import filter_sinogram, weighted_backproject

__all__ = ["fbp", "filter_response", "filter_sinogram", "weighted_backproject"]
