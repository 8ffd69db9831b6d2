"""This module reads and writes NumPy arrays, memory maps, HDF5 datasets and Zarr arrays."""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .. import checks, heap
from ..shapes import show
from . import pages
from .pages import Part, mapped

# This attribute of an HDF5 or Zarr result turns true once its last slab is written.
COMPLETE = "pyronn_layers_complete"
PIECE_BYTES = 2**20  # about how much of a memory map is touched between two releases


def check_shape(name: str, array: Any, expected: tuple[int, ...]) -> None:
    if not (hasattr(array, "shape") and hasattr(array, "__getitem__")):
        raise TypeError(
            f"{name} must be an array-like with shape and __getitem__, got {type(array).__name__}"
        )
    if tuple(array.shape) != expected:
        raise ValueError(f"{name} must have shape {show(expected)}, got {show(array.shape)}")


def check_output(out: Any) -> None:
    """Accept only the kinds of array that are known to keep what is written to them."""
    if isinstance(out, np.ndarray) and not np.ma.isMaskedArray(out):
        faults = {
            "a read-only array": not out.flags.writeable,
            "a copy-on-write memory map (mode 'c')": getattr(mapped(out), "mode", "") == "c",
        }
    elif _is_instance(out, "h5py", "Dataset"):
        faults = {
            "a read-only HDF5 dataset": out.file.mode == "r",
            "a virtual HDF5 dataset": out.is_virtual,
            "an HDF5 dataset with the lossy scaleoffset filter": out.scaleoffset is not None,
        }
    elif _is_instance(out, "zarr", "Array"):
        faults = {
            "a read-only Zarr array": out.read_only,
            "a Zarr array in a ZipStore": _is_instance(out.store, "zarr.storage", "ZipStore"),
        }
    else:
        raise TypeError(
            "out must be a NumPy array or memory map, an h5py.Dataset or a zarr.Array, "
            f"got {type(out).__module__}.{type(out).__name__}"
        )
    if fault := next(filter(faults.get, faults), None):
        raise ValueError(f"out must be writable, and store each value for good, got {fault}")
    if out.dtype.kind != "f":
        raise TypeError(
            f"out must hold floating-point numbers, as NaN marks what is not done, got {out.dtype}"
        )


def _is_instance(value: Any, module: str, name: str) -> bool:
    """Test for a library's class without importing the library."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _grid(array: Any, name: str) -> tuple[int, ...] | None:
    """Return the shape of an array's "chunks" or "shards", if it has some and all are alike."""
    try:
        unit = getattr(array, name, None)
    except NotImplementedError:  # Zarr raises this for a rectilinear grid.
        return None
    return unit if isinstance(unit, tuple) and all(isinstance(n, int) for n in unit) else None


def unit_of(array: Any) -> tuple[int, ...] | None:
    """Return the shape of the shards or chunks that an array's library writes as a whole."""
    return _grid(array, "shards") or _grid(array, "chunks")


def write_bytes(array: Any) -> int:
    """Return the memory in which Zarr changes a shard: the old one, new chunks, and the new one."""
    shards = _grid(array, "shards")
    return 3 * array.dtype.itemsize * math.prod(shards) if shards else 0


def _pieces(array: Any, whole: Sequence[slice], steps: Sequence[int]) -> Iterator[Part]:
    """Cut a block at the multiples of `steps`, and release each piece's pages after its use."""

    def along(part: slice, step: int) -> list[slice]:
        starts = range(part.start - part.start % step, part.stop, step)
        return [slice(max(k, part.start), min(k + step, part.stop)) for k in starts]

    for piece in itertools.product(*map(along, whole, steps)):
        yield piece
        pages.release(array, piece)


def _steps(array: Any) -> list[int]:
    """Return the shape of pieces that span little of a memory map, in any order of its axes."""
    if mapped(array) is None:
        return list(array.shape)
    return [max(PIECE_BYTES // max(abs(stride), 1), 1) for stride in array.strides]


def _within(piece: Part, whole: Sequence[slice]) -> Part:
    pairs = zip(piece, whole, strict=True)
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in pairs)


def read(array: Any, *whole: slice) -> np.ndarray:
    """Return a block of the sinogram as float32."""
    block = np.empty([part.stop - part.start for part in whole], np.float32)
    for piece in _pieces(array, whole, _steps(array)):
        values, target = checks.real_array("sinogram", array[piece]), block[_within(piece, whole)]
        if values.shape != target.shape:
            raise ValueError(
                f"sinogram must give an array of shape {show(target.shape)} for the slices "
                f"{piece}, got shape {show(values.shape)}"
            )
        target[...] = values
    return block


def read_through(array: Any, views: int, memory: int) -> Iterator[np.ndarray]:
    """Yield the sinogram's first `views` views, in blocks of whole chunks well within `memory`."""
    steps = list(_grid(array, "chunks") or (1, 1, 1))
    for axis in (2, 1, 0):
        factor = max(memory // (64 * math.prod(steps)), 1)
        steps[axis] = min(steps[axis] * factor, array.shape[axis])
    whole = [slice(0, size) for size in (views, *array.shape[1:])]
    return (read(array, *piece) for piece in _pieces(array, whole, steps))


def writable_pieces(array: Any, *whole: slice) -> Iterator[Part]:
    """Cut a block of the output into shards, or into pieces of a map that have room on the disk.

    Zarr would hold many shards at once, if it were given the whole block.
    """
    for piece in _pieces(array, whole, _grid(array, "shards") or _steps(array)):
        pages.allocate(array, piece)
        yield piece
        if write_bytes(array):
            heap.return_freed_memory()


def write(array: Any, slices: slice, values: np.ndarray) -> None:
    if array.dtype.itemsize == 2:  # HDF5's own rounding to float16 is wrong for some values.
        values = values.astype(np.float16)
    whole = (slices, *(slice(0, size) for size in array.shape[1:]))
    for piece in writable_pieces(array, *whole):
        array[piece] = values[_within(piece, whole)]


def mark(array: Any, complete: bool) -> None:
    """Send what has been written to the disk, and then note whether that is everything."""
    flush(array)
    if hasattr(array, "attrs"):
        array.attrs[COMPLETE] = complete
        flush(array)


def flush(array: Any) -> None:
    holder = mapped(array) if isinstance(array, np.ndarray) else getattr(array, "file", array)
    if hasattr(holder, "flush"):
        holder.flush()
