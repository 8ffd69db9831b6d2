"""Scans that are too large for one process's memory, or for one device."""

from .slabs import fbp_in_slabs
from .split import ViewSplit

__all__ = ["ViewSplit", "fbp_in_slabs"]
