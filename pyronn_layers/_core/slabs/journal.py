"""The journal records finished slabs in an HDF5 or Zarr output, so that a run can resume.

A slab is kept only if the arguments are the same, and both the rows that it was made from and the
slab itself still have their checksums. So a resumed run gives what a new one would.
"""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from .. import heap
from ..shapes import runs
from . import stores
from .job import Block, Job

PROGRESS = "pyronn_layers_progress"  # the attribute, which a finished output does not have


class _Entry(NamedTuple):
    """An entry describes a finished slab, which starts where the one before it stops."""

    stop: int
    rows_checksum: int
    slab_checksum: int


class Journal:
    def __init__(self, job: Job, out: Any, thickness: int) -> None:
        """The journal reads at most half of `thickness` slices of `out` at once."""
        self._job, self._out, self._at_once = job, out, thickness // 2
        self._is_kept = hasattr(out, "attrs")
        self._entries: list[_Entry] = []
        self._rows_checksum = 0  # This covers the rows of the current slab.

    def resume(
        self, blocks_of: Callable[[slice], Iterable[Block]], read: Callable[[Block], np.ndarray]
    ) -> int:
        """Return how many slices an earlier run has finished, and write nothing."""
        done = 0
        for entry in self._stored():
            slices, rows_checksum = slice(done, entry.stop), 0
            for block in blocks_of(slices):
                rows_checksum = self._job.checksum(slices, block, read(block), rows_checksum)
                heap.return_freed_memory()
            if entry != (entry.stop, rows_checksum, self._slab_checksum(slices)):
                break
            self._entries.append(entry)
            done = entry.stop
        return done

    def _stored(self) -> list[_Entry]:
        if not self._is_kept or PROGRESS not in self._out.attrs:
            return []
        try:
            stored = json.loads(self._out.attrs[PROGRESS])
            is_ours = stored["arguments"] == self._job.digest
            return [_Entry(*entry) for entry in stored["slabs"]] if is_ours else []
        except (ValueError, KeyError, TypeError):  # damaged, or in another release's form
            return []

    def _slab_checksum(self, slices: slice) -> int:
        """Return the checksum of the stored slices, which their library may have rounded."""
        checksum = 0
        for run in runs(slices.stop - slices.start, self._at_once):
            part = slice(slices.start + run.start, slices.start + run.stop)
            checksum = zlib.crc32(np.ascontiguousarray(self._out[part]).view("u1").data, checksum)
            heap.return_freed_memory()
        return checksum

    def note_rows(self, slices: slice, block: Block, data: np.ndarray) -> None:
        if self._is_kept:
            self._rows_checksum = self._job.checksum(slices, block, data, self._rows_checksum)

    def note_slab(self, slices: slice) -> None:
        """Record a slab as finished, after it has been written."""
        if self._is_kept:
            entry = _Entry(slices.stop, self._rows_checksum, self._slab_checksum(slices))
            self._entries.append(entry)
            self._rows_checksum = 0
            self._out.attrs[PROGRESS] = json.dumps(
                {"arguments": self._job.digest, "slabs": self._entries}
            )
            stores.flush(self._out)

    def close(self) -> None:
        if self._is_kept:
            del self._out.attrs[PROGRESS]
