"""Scan geometries."""

from .base import Geometry
from .beams import ConeBeam, FanBeam, ParallelBeam

__all__ = ["ConeBeam", "FanBeam", "Geometry", "ParallelBeam"]
