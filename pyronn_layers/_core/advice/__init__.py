"""This package warns of input that is valid, but probably not what the user meant."""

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
    """Check a scan once, at its first use. A scan whose values are symbolic is skipped."""
    if now := scan.snapshot_if_known():
        for message in filter(None, (why_degrees(now), why_blind(now))):
            caution.warn(message)


def on_sinogram(backend: Backend, sinogram: Array, volume: Array = None) -> None:
    """Warn of NaN and infinite pixels.

    `volume` is the sinogram's reconstruction. If it is smaller and finite, it spares the search.
    """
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
