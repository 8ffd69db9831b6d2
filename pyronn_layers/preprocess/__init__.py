"""Preprocessing turns a scanner's counts into a sinogram and its geometry, and simulates counts."""

from ._axis import find_axis
from ._counts import line_integrals
from ._noise import simulate_counts
from ._rings import remove_rings

__all__ = ["find_axis", "line_integrals", "remove_rings", "simulate_counts"]
