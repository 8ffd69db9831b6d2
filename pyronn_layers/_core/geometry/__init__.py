"""This package describes scans. Users hold a `Geometry`, and the core uses its `Scan`."""

from .base import Geometry, geometry_of, scan_of
from .beams import ConeBeam, FanBeam, ParallelBeam
from .scan import Scan

__all__ = ["ConeBeam", "FanBeam", "Geometry", "ParallelBeam", "Scan", "geometry_of", "scan_of"]
