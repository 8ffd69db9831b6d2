"""This module runs filtered back projection on a scan that does not fit in memory.

The filter runs along detector rows, and a slab of slices casts its shadow on a band of rows. So a
slab is the sum, over blocks of views, of the back projections of their filtered bands.
"""

from __future__ import annotations

import functools
import math
import numbers
import reprlib
from typing import Any

import numpy as np

from .. import advice, heap
from .. import progress as bars
from ..backend import Backend
from ..fbp.helical.reconstruction import wedges_of
from ..geometry import Geometry, scan_of
from . import overlap, stores
from .helical import HelicalJob
from .job import Block, Job
from .journal import Journal
from .schedule import after, blocks_to_read, schedule


def fbp_in_slabs(
    backend: Backend,
    sinogram: Any,
    geometry: Geometry,
    out: Any,
    *,
    memory: float,
    filter: Any = "ram-lak",
    weighting: str = "auto",
    cutoff: float = 1.0,
    extrapolate: bool = False,
    antialias: bool = True,
    progress: bool = False,
) -> Any:
    """Reconstruct one 3D scan like `fbp`, from one array into another, within a memory budget.

    `out` is filled with NaN first, so an interrupted run leaves NaN where it was not done. If `out`
    has `attrs`, its `"pyronn_layers_complete"` is false until the last slab is on the disk, and a
    call with the same arguments and data resumes an interrupted one.

    Args:
        sinogram: `[view, v, u]`: a memory map, an HDF5 dataset, a Zarr array, or anything else
            with `shape` that gives real numbers for three slices. It is only read.
        geometry: The scan. A learnable one is taken as it is now.
        out: `[z, y, x]` of a floating-point type: a NumPy array or memory map, an HDF5 dataset
            or a Zarr array.
        memory: How many bytes the call may add to the process.
        filter: As for `fbp`.
        weighting: As for `fbp`.
        cutoff: As for `fbp`.
        extrapolate: As for `fbp`.
        antialias: As for `fbp`.
        progress: Whether to show a progress bar.

    Returns:
        `out`.

    >>> import numpy as np, pyronn_layers.numpy as pl
    >>> angles = np.linspace(0, np.pi, 30, endpoint=False)
    >>> geometry = pl.ParallelBeam(volume_shape=(4, 8, 8), detector_shape=(4, 12), angles=angles)
    >>> sinogram, out = pl.project(np.ones((4, 8, 8)), geometry), np.empty((4, 8, 8))
    >>> _ = pl.fbp_in_slabs(sinogram, geometry, out, memory=2**27)
    >>> np.allclose(out, pl.fbp(sinogram, geometry), atol=1e-5)
    True
    """
    if not backend.is_eager():
        raise RuntimeError(
            "fbp_in_slabs reads and writes files, so it cannot run in a tf.function or other graph"
        )
    scan = scan_of(geometry)
    if scan.ndim != 3 or scan.batch_shape:
        came = "one that differs per item" if scan.batch_shape else "a 2D one"
        raise ValueError(f"geometry must be a single 3D scan, got {came}")
    budget = _whole_bytes(memory)
    stores.check_shape("sinogram", sinogram, scan.sinogram_shape)
    stores.check_output(out)
    stores.check_shape("out", out, scan.volume_shape)
    scan = scan.snapshot()
    kind = HelicalJob if wedges_of(scan, weighting, extrapolate) else Job
    job = kind(backend, sinogram, scan, filter, weighting, cutoff, extrapolate, antialias)
    slabs = schedule(job, budget, backend.free_device_bytes(), out)
    overlap.check_apart(out, sinogram, budget)

    @functools.cache
    def warn_once() -> None:
        advice.on_non_finite(overlap.survey(sinogram, sinogram.shape[0], budget)[0])

    def read(block: Block) -> np.ndarray:
        data = job.read(block)
        if not np.isfinite([data.min(), data.max()]).all():
            warn_once()
        return data

    journal = Journal(job, out, slabs[0].slices.stop)
    slabs = after(slabs, journal.resume(functools.partial(blocks_to_read, job, budget), read))

    with bars.counting("fbp", sum(len(slab.blocks) for slab in slabs), progress) as advance:
        stores.mark(out, False)
        for slab in slabs:
            nothing = np.broadcast_to(np.float32("nan"), job.shape_of(slab.slices))
            stores.write(out, slab.slices, nothing)
        stores.mark(out, False)
        for slab in slabs:
            total = np.zeros(job.shape_of(slab.slices), np.float32)
            for block in slab.blocks:
                data = read(block)
                journal.note_rows(slab.slices, block, data)
                total += job.contribution(slab.slices, block, data)
                del data
                heap.return_freed_memory()
                advance()
            stores.write(out, slab.slices, total)
            del total
            journal.note_slab(slab.slices)
        journal.close()
        stores.mark(out, True)
    return out


def _whole_bytes(memory: Any) -> int:
    if isinstance(memory, bool) or not isinstance(memory, numbers.Real):
        raise TypeError(f"memory must be a number of bytes, got {reprlib.repr(memory)}")
    if not 1 <= float(memory) < math.inf:
        raise ValueError(f"memory must be at least 1 and finite, got {memory}")
    return math.floor(float(memory))
