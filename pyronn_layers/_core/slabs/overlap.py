"""This module tests whether writing to the output would overwrite the sinogram.

A few rows of the output are changed and put back. If the sinogram changes with them, the two share
storage, whatever views, links or wrappers lie between them.
"""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np

from . import pages, stores

_ROWS = 9  # They lie on the diagonal from the output's first row to its last.
_REFUSAL = "out must be apart from the sinogram, got an array that would overwrite it"


def check_apart(out: Any, sinogram: Any, memory: int) -> None:
    """Raise ValueError if `out` shares storage with the sinogram. Both keep their values."""
    are_arrays = isinstance(out, np.ndarray) and isinstance(sinogram, np.ndarray)
    if are_arrays and (np.may_share_memory(out, sinogram) or pages.share_a_file(out, sinogram)):
        raise ValueError(_REFUSAL)
    rows = np.linspace(0, np.subtract(out.shape[:2], 1), _ROWS).astype(int).tolist()
    saved = [
        (piece, np.array(out[piece]))
        for z, y in rows
        for piece in stores.writable_pieces(
            out, slice(z, z + 1), slice(y, y + 1), slice(0, out.shape[2])
        )
    ]
    # A new output holds one value throughout, and so no scan. It is spared two full readings.
    is_blank = len(np.unique(np.concatenate([old.ravel() for _, old in saved]))) == 1
    views = 1 if is_blank else sinogram.shape[0]
    before = survey(sinogram, views, memory)
    if getattr(out, "attrs", {}).get(stores.COMPLETE):  # The process may be killed meanwhile.
        stores.mark(out, False)
    try:
        for piece, old in saved:
            out[piece] = changed = np.where(np.isnan(old), 1, np.nan)
            if not np.array_equal(out[piece], changed, equal_nan=True):
                raise ValueError("out must store NaN, got an array whose filters or store lose it")
            pages.release(out, piece)
        stores.flush(out)
        during = survey(sinogram, views, memory)
    finally:
        for piece, old in saved:
            out[piece] = old
            pages.release(out, piece)
        stores.flush(out)
    # A reader that adds noise never repeats its checksum, but its count of NaN tells as much.
    if during != before and (during[0] != before[0] or survey(sinogram, views, memory) == before):
        raise ValueError(_REFUSAL)


def survey(sinogram: Any, views: int, memory: int) -> tuple[int, int]:
    """Return how many pixels of the first `views` views are not finite, and a checksum of all."""
    count = checksum = 0
    for block in stores.read_through(sinogram, views, memory):
        count += block.size - int(np.count_nonzero(np.isfinite(block)))
        checksum = zlib.crc32(block.data, checksum)
    return count, checksum
