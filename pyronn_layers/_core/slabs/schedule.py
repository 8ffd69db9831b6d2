"""This module chooses the fastest slabs and blocks of views that fit into a memory budget."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .. import caution
from ..fbp.plan import Views
from ..shapes import MAX_AXIS, show
from . import stores
from .job import Block, Job

# These are the costs of filtering a pixel and of starting a block, in passes over a voxel.
_PIXEL_COST, _BLOCK_COST = 5, 1e6
# TensorFlow's first ops take about 34 MiB. The rest is for the kernels' and the stores' buffers.
_RESERVE = 44 * 2**20
# A device's free memory comes in pieces, and its FFT takes a work area. So half of it is planned.
_DEVICE_SLACK = 2


class Slab(NamedTuple):
    slices: slice
    blocks: list[Block]


def schedule(job: Job, memory: int, device_memory: int | None, out: Any) -> list[Slab]:
    """Return the slabs and their blocks. `device_memory` is an accelerator's free memory, if any.

    Thin slabs filter the same rows again and again. Thick ones leave room for few views at a time,
    and each block of views costs a pass over its slab.
    """
    best: list[Slab] = []
    asked, thickest = memory, _thickest_to_write(job, memory, out)
    if device_memory is not None:
        memory = min(memory, _RESERVE + device_memory // _DEVICE_SLACK)
    for cuts in _cuts(job, memory, thickest, stores.unit_of(out)):
        bands = [[job.rows_needed(views, slices) for views in job.view_sets] for slices in cuts]
        base = _RESERVE + job.fixed_bytes() + job.slab_bytes(cuts[0].stop)
        tallest = max(int(np.max(stop - start)) for band in bands for start, stop in band)
        least = base + job.view_bytes(max(tallest, 1))
        if least > memory:
            continue
        slabs = [Slab(slices, []) for slices in cuts]
        for slab, band in zip(slabs, bands, strict=True):
            for views, (start, stop) in zip(job.view_sets, band, strict=True):
                slab.blocks.extend(_blocks(job, views, start, stop, memory - base))
        if best and _cost(job, slabs) >= _cost(job, best):
            break
        best = slabs
    if not best and least <= asked:
        raise MemoryError(
            f"the device must have {_DEVICE_SLACK * (least - _RESERVE)} bytes free, for one slice "
            f"and one view of this scan, got {device_memory}"
        )
    if not best:
        raise ValueError(
            f"memory must be at least {least} bytes, for one slice and one view of this scan, "
            f"got {asked}"
        )
    return best


def after(slabs: list[Slab], done: int) -> list[Slab]:
    """Return the slabs that remain once the first `done` slices are finished."""
    return [
        Slab(slice(max(slices.start, done), slices.stop), blocks)
        for slices, blocks in slabs
        if slices.stop > done
    ]


def blocks_to_read(job: Job, memory: int, slices: slice) -> Iterator[Block]:
    """Yield the blocks of a slab of any thickness, for reading it without reconstructing it."""
    room = max(memory - _RESERVE - job.fixed_bytes(), 0)
    for views in job.view_sets:
        start, stop = job.rows_needed(views, slices)
        yield from _blocks(job, views, start, stop, room + job.view_bytes(int(max(stop - start))))


def _thickest_to_write(job: Job, memory: int, out: Any) -> int:
    """Return the most slices that fit into memory beside the buffers that write them to `out`."""
    depth, buffers = job.volume_shape[0], stores.write_bytes(out)
    taken, slice_bytes = _RESERVE + job.fixed_bytes() + buffers, job.slab_bytes(1) // 2
    if buffers and taken + slice_bytes > memory:
        caution.warn(
            f"out has shards of shape {show(out.shards)}, and writing those exceeds memory; "
            f"use smaller shards, or a memory of {taken + slice_bytes} bytes or more"
        )
        return depth
    return min(depth, (memory - taken) // slice_bytes)


def _cuts(
    job: Job, memory: int, thickest: int, chunks: tuple[int, ...] | None
) -> Iterator[list[slice]]:
    """Yield divisions of the volume into ever thinner slabs, down to single slices."""
    depth = job.volume_shape[0]
    # A slab that ends inside a chunk of `out` makes its library read that chunk back.
    unit = chunks[0] if chunks else 1
    thickness = max(min(memory // job.slab_bytes(1), thickest), 1)
    while thickness:
        if unit <= thickness < depth:
            thickness -= thickness % unit
        yield [slice(z, min(z + thickness, depth)) for z in range(0, depth, thickness)]
        thickness = thickness * 3 // 4


def _blocks(
    job: Job, views: Views, start: np.ndarray, stop: np.ndarray, room: int
) -> Iterator[Block]:
    """Yield the longest runs of views whose rows fit into `room`. Skip those that miss the slab."""
    first, seen = 0, start < stop
    start, stop = np.where(seen, start, MAX_AXIS), np.where(seen, stop, 0)
    while first < len(start):
        low, high = np.minimum.accumulate(start[first:]), np.maximum.accumulate(stop[first:])
        sizes = job.view_bytes(np.maximum(high - low, 0)) * np.arange(1, len(low) + 1)
        last = int(np.searchsorted(sizes, room, "right")) - 1
        if low[last] < high[last]:
            yield Block(
                views, slice(first, first + last + 1), slice(int(low[last]), int(high[last]))
            )
        first += last + 1


def _cost(job: Job, slabs: list[Slab]) -> float:
    return sum(
        _PIXEL_COST * (run.stop - run.start) * (rows.stop - rows.start) * job.columns
        + _BLOCK_COST
        + math.prod(job.shape_of(slab.slices))
        for slab in slabs
        for _, run, rows in slab.blocks
    )
