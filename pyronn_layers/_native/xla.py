"""This module exposes the handlers for XLA's foreign function interface, which JAX calls.

One target serves every operation. Register it once for each platform:

    for platform, handler in xla.handlers().items():
        jax.ffi.register_ffi_target(xla.TARGET, jax.ffi.pycapsule(handler), platform=platform)

Volumes are float32 `[batch, z, y, x]` and sinograms `[batch, views, v, u]`, with exactly one batch
axis. Each of the `geometries` serves `batch / geometries` items in a row. `call` below is
`jax.ffi.ffi_call(xla.TARGET, jax.ShapeDtypeStruct(shape, dtype))`, with the result's shape.

A fixed geometry goes into the attributes, as a float64 NumPy array `[geometries, views, 5, 3]`.
It then stays on the host, and a call on CUDA only queues work:

    call(data, **xla.attributes("project", settings, vectors))

Traced vectors are the last operand: float64, or the same bits as uint32 `[..., 5, 3, 2]` with the
low word first, which is `vectors[..., None].view(np.uint32)`. On CUDA that waits for the stream:

    call(data, bits, **xla.attributes("project", settings))

The same goes for "backproject", "voxel_backproject" and "voxel_project". The operations
"ray_gradient" and "voxel_gradient" give the vectors' gradient of `<sinogram, A volume>`.
Their result is shaped like the vectors, and may be declared in either form:

    call(volume, sinogram, bits, **xla.attributes("ray_gradient", settings))

Bad shapes, types and views raise JAX's runtime error with the library's message.
"""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from .calls import Settings, describe
from .interface import Status
from .library import load

TARGET, GRAPH_TARGET = "pyronn", "pyronn_graph"


def handlers() -> dict[str, Any]:
    """Return the handlers as ctypes functions, keyed by JAX's name for their platform."""
    return {"cpu": load().pyronn_xla_host, "CUDA": load().pyronn_xla_cuda}


def graph_handler() -> Any:
    """Return the CUDA handler that XLA may capture. It takes an operator with fixed vectors."""
    return load().pyronn_xla_cuda_graph


def scratch_shape(
    operator: str, settings: Settings, batch: int, vectors: np.ndarray
) -> tuple[int, int]:
    """Return the shape of the uint32 scratch memory that is `graph_handler`'s second result."""
    vectors, size = np.ascontiguousarray(vectors, np.float64), ctypes.c_int64()
    call = describe(operator, settings, batch, vectors.shape)
    query = load().pyronn_scratch_bytes
    query.restype = Status
    query(ctypes.byref(call), ctypes.c_void_p(vectors.ctypes.data), ctypes.byref(size)).check()
    return size.value // 4096 + 1, 1024


def attributes(
    operation: str, settings: Settings, vectors: np.ndarray | None = None
) -> dict[str, str | np.ndarray]:
    """Return a call's keyword arguments. If `vectors` are given, they are not an operand."""
    given: dict[str, str | np.ndarray] = {
        "operation": operation,
        "beam": settings.beam,
        "detector": settings.detector,
        "weighting": settings.weighting,
        "volume_shape": np.array(settings.volume_shape, np.int64),
        "detector_shape": np.array(settings.detector_shape, np.int64),
    }
    if vectors is not None:
        given["vectors"] = np.array(vectors, np.float64, order="C").reshape(-1)
        given["vectors_shape"] = np.array(vectors.shape, np.int64)
    return given
