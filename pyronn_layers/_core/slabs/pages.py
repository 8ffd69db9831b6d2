"""This module reserves disk space for a memory map's pages, and releases the used ones."""

from __future__ import annotations

import contextlib
import errno
import mmap
import os
import sys
from typing import Any

import numpy as np

_NEIGHBOURS = 2**21  # bytes on each side of a page that Linux may map along with it
_FROM_FILE = 0b101  # the top bits of a page's entry in /proc/self/pagemap: present, not copied
_POPULATE_WRITE = 23  # Linux's MADV_POPULATE_WRITE, which Python does not name
Part = tuple[slice, ...]


def mapped(array: Any) -> Any:
    """Return the `numpy.memmap` that an array is a view of, if any."""
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap):
            return array
        array = array.base
    return None


def share_a_file(one: np.ndarray, other: np.ndarray) -> bool:
    """Return whether two arrays come from two memory maps of overlapping bytes of one file."""
    a, b = mapped(one), mapped(other)
    if a is None or b is None or a is b:
        return False
    overlap = a.offset < b.offset + b.nbytes and b.offset < a.offset + a.nbytes
    with contextlib.suppress(OSError, TypeError):  # A file may be deleted, or have no name.
        return bool(overlap and os.path.samefile(a.filename, b.filename))
    return False


def allocate(array: Any, part: Part) -> None:
    """Raise OSError where writing a part of a memory map would kill the process with SIGBUS."""
    root = mapped(array)
    if root is None or sys.platform != "linux":
        return
    first, stop = _pages_of(root.base, array[part], 0)
    try:
        root.base.madvise(_POPULATE_WRITE, first * mmap.PAGESIZE, (stop - first) * mmap.PAGESIZE)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Linux before 5.14 does not know the request.
            reason = "out's file cannot take the volume; the disk or the quota may be full"
            raise OSError(errno.ENOSPC, reason, root.filename) from error


def release(array: Any, part: Part) -> None:
    """Drop the pages of a memory map after a part was used. They stay in the file's cache."""
    root = mapped(array)
    if root is None or not hasattr(mmap, "MADV_DONTNEED"):
        return
    if root.mode != "c":
        root.base.madvise(mmap.MADV_DONTNEED)
        return
    with contextlib.suppress(OSError):  # only Linux tells which pages hold changes
        _release_unchanged(root.base, array[part])


def _pages_of(memory: mmap.mmap, part: np.ndarray, margin: int) -> tuple[int, int]:
    """Return the start and the stop of the pages within `margin` bytes of a part of a map."""
    reaches = np.multiply(part.strides, np.subtract(part.shape, 1))
    at = part.ctypes.data - np.frombuffer(memory, np.uint8).ctypes.data
    first = max(at + int(reaches[reaches < 0].sum()) - margin, 0)
    last = min(at + int(reaches[reaches > 0].sum()) + part.itemsize + margin, len(memory)) - 1
    return first // mmap.PAGESIZE, last // mmap.PAGESIZE + 1


def _release_unchanged(memory: mmap.mmap, part: np.ndarray) -> None:
    """In a copy-on-write map, a changed page is the only copy of what was written."""
    size, origin = mmap.PAGESIZE, np.frombuffer(memory, np.uint8).ctypes.data
    first, end = _pages_of(memory, part, _NEIGHBOURS)
    with open("/proc/self/pagemap", "rb", buffering=0) as table:
        table.seek(8 * (origin // size + first))
        entries = np.frombuffer(table.read(8 * (end - first)), np.uint64)
    unchanged = entries >> np.uint64(61) == _FROM_FILE
    edges = first + np.flatnonzero(np.diff(unchanged, prepend=False, append=False))
    for start, stop in edges.reshape(-1, 2).tolist():
        memory.madvise(mmap.MADV_DONTNEED, start * size, (stop - start) * size)
