"""Warnings about input that is valid, but probably not what was meant."""

from __future__ import annotations

import math

from .. import caution, memo
from ..arrays import Array
from ..backend import Backend
from ..geometry import Scan
from .degrees import why_degrees
from .visibility import why_blind


@memo.once
def on_scan(scan: Scan) -> None:
    """Looks at each scan once, as it is then. One that has no values yet is not looked at."""
    if now := scan.snapshot_if_known():
        for message in filter(None, (why_degrees(now), why_blind(now))):
            caution.warn(message)


def on_sinogram(backend: Backend, sinogram: Array, volume: Array = None) -> None:
    """`volume` is what has been made of it. Where that is smaller and finite, all is well."""
    if not backend.is_eager():
        return
    is_smaller = volume is not None and math.prod(volume.shape) < math.prod(sinogram.shape)
    if is_smaller and not backend.count_non_finite(volume):
        return
    on_non_finite(backend.count_non_finite(sinogram))


def on_non_finite(count: int) -> None:
    """Warn if any of a sinogram's pixels are NaN or infinite."""
    if count:
        caution.warn(
            f"sinogram has {count} NaN or infinite {'pixel' if count == 1 else 'pixels'}, and each "
            "spoils every voxel that it reaches; give them finite values"
        )
