"""This package runs filtered back projection on a scan that does not fit in memory."""

from .reconstruction import fbp_in_slabs

__all__ = ["fbp_in_slabs"]
