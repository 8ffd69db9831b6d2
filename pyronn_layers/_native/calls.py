"""This module runs the native operators on arrays that are given by their addresses."""

from __future__ import annotations

import ctypes
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from . import interface
from .library import load


class Settings(Protocol):
    """The settings are the part of a call that the geometry's kind and sizes fix."""

    @property
    def volume_shape(self) -> Sequence[int]: ...  # z, y, x
    @property
    def detector_shape(self) -> Sequence[int]: ...  # v, u
    @property
    def beam(self) -> str: ...  # "parallel" or "cone"
    @property
    def detector(self) -> str: ...  # "flat" or "curved"
    @property
    def weighting(self) -> str: ...  # "depth" or "distance"


class Gpu(NamedTuple):
    """This says where a call on CUDA arrays runs."""

    stream: int | None
    """The handle of the stream to queue on. With None, the call waits for the whole context."""
    allocate: Callable[[int], int]
    """Gives the address of that many bytes on the device, aligned to 16. It is called at most once.
    The caller holds the memory until the call returns, and then frees it in the stream's order."""
    device: int | None = None
    """Unless a context of the device with this ordinal is current, the call makes its primary one
    so, and puts back what was there. With None, the current context serves."""


def run(
    operator: str,
    settings: Settings,
    batch: int,
    vectors: np.ndarray,
    data: int,
    output: int,
    gpu: Gpu | None = None,
) -> None:
    """Apply "project", "backproject", "voxel_backproject" or "voxel_project".

    `data` and `output` are the addresses of contiguous float32 arrays, `[batch, z, y, x]` and
    `[batch, views, v, u]` or the reverse. `vectors` are `[geometries, views, 5, 3]`, on the host.
    The GIL is released. Raises ValueError, MemoryError, RuntimeError or what `gpu.allocate` raised.
    """
    vectors = np.ascontiguousarray(vectors, np.float64)
    call = describe(operator, settings, batch, vectors.shape)
    submit(load(), call, (data, vectors.ctypes.data), output, gpu)


def geometry_gradient(
    pair: str,
    settings: Settings,
    batch: int,
    vectors: np.ndarray,
    volume: int,
    sinogram: int,
    gpu: Gpu | None = None,
) -> np.ndarray:
    """Return the gradient of `<sinogram, A volume>` with respect to the vectors, on the host.

    `A` is "project" for the `pair` "ray", and "voxel_project" for "voxel". On a GPU this waits for
    the stream. The rest is as for `run`.
    """
    vectors = np.ascontiguousarray(vectors, np.float64)
    gradient = np.empty_like(vectors)
    call = describe(f"{pair}_gradient", settings, batch, vectors.shape)
    submit(load(), call, (volume, sinogram, vectors.ctypes.data), gradient.ctypes.data, gpu)
    return gradient


def describe(
    operation: str, settings: Settings, batch: int, vectors_shape: tuple[int, ...]
) -> interface.Call:
    """Describe a call without its addresses. The result is cached, and must not be changed."""
    texts = operation, settings.beam, settings.detector, settings.weighting
    volume_shape, detector_shape = tuple(settings.volume_shape), tuple(settings.detector_shape)
    return _describe(texts, volume_shape, detector_shape, batch, vectors_shape)


@functools.lru_cache(256)  # filling the structures takes longer than a small projection
def _describe(
    texts: tuple[str, ...],
    volume_shape: tuple[int, ...],
    detector_shape: tuple[int, ...],
    batch: int,
    vectors_shape: tuple[int, ...],
) -> interface.Call:
    volume, sinogram = (batch, *volume_shape), (batch, *vectors_shape[1:2], *detector_shape)
    if texts[0].endswith("gradient"):
        inputs = [volume, sinogram, vectors_shape]
    else:
        inputs = [sinogram if texts[0].endswith("backproject") else volume, vectors_shape]
    return interface.Call(
        *(text.encode() for text in texts),
        interface.Shape.of(volume_shape),
        interface.Shape.of(detector_shape),
        len(inputs),
        tuple(map(interface.Shape.of, inputs)),
    )


def submit(
    library: ctypes.CDLL,
    call: interface.Call,
    inputs: tuple[int, ...],
    output: int,
    gpu: Gpu | None,
) -> None:
    """Pass a call to the C interface, and raise any error that it reports."""
    if gpu is None:
        _run_until_interrupted(library, call, interface.Inputs(*inputs), output)
        return
    allocator = _Allocator(gpu.allocate, [])
    device = -1 if gpu.device is None else gpu.device
    target = interface.Gpu(gpu.stream, gpu.stream is not None, device, _allocate, allocator)
    status = library.pyronn_run(call, interface.Inputs(*inputs), output, target)
    if allocator.errors:
        raise allocator.errors.pop()
    status.check()


def _run_until_interrupted(
    library: ctypes.CDLL, call: interface.Call, inputs: ctypes.Array[ctypes.c_void_p], output: int
) -> None:
    """Run a call on the CPU, and stop it if a signal handler raises, as that of Ctrl-C does."""
    if threading.current_thread() is not threading.main_thread():  # Only it handles signals.
        library.pyronn_run(call, inputs, output, None).check()
        return
    errors: list[BaseException] = []
    watcher = _watch_signals(errors)
    next(watcher)
    status = library.pyronn_run_until(call, inputs, output, interface.ShouldStop(watcher.__next__))
    if errors:
        raise errors.pop()
    status.check()


def _watch_signals(errors: list[BaseException]) -> Iterator[bool]:
    """Yield whether a signal handler has raised. Python runs the handlers when this resumes.

    A function would not do: its handlers would run before it enters `try`, and ctypes drops what a
    callback raises.
    """
    try:
        while True:
            yield False
    except GeneratorExit:
        raise
    except BaseException as error:
        errors.append(error)
    yield True


class _Allocator(NamedTuple):
    allocate: Callable[[int], int]
    errors: list[BaseException]  # an exception cannot pass through C, so it waits here


@interface.Allocate
def _allocate(allocator: _Allocator, size: int) -> int | None:
    try:
        return int(allocator.allocate(size))
    except BaseException as error:
        allocator.errors.append(error)
        return None
