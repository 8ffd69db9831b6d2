"""Calls of one native operator, and the choice of the kernels that serve the NumPy front."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np

import pyronn_layers.numpy as pl
from pyronn_layers._native import calls, interface

OPERATORS = ("project", "backproject", "voxel_backproject", "voxel_project")
GENERAL_LAYOUT = 3
_submit = calls.submit


def chosen_kernels(instruction_set: str, layout: int = 0) -> AbstractContextManager[Any]:
    """Within it, calls take this instruction set or GPU kernel, and no layout before this one."""

    def with_choice(library: ctypes.CDLL, call: interface.Call, *rest: Any) -> None:
        call = interface.Call.from_buffer_copy(call)
        call.choice = ctypes.pointer(interface.KernelChoice(instruction_set.encode(), layout))
        _submit(library, call, *rest)

    return mock.patch.object(calls, "submit", with_choice)


def native_scan(geometry: pl.Geometry) -> tuple[SimpleNamespace, np.ndarray]:
    """The settings and the vectors that the kernels take for a geometry with a flat detector."""
    missing = 3 - len(geometry.volume_shape)
    settings = SimpleNamespace(
        volume_shape=(1,) * missing + geometry.volume_shape,
        detector_shape=(1,) * missing + geometry.detector_shape,
        beam="parallel" if isinstance(geometry, pl.ParallelBeam) else "cone",
        detector="flat",
        weighting="depth",
    )
    vectors = np.zeros((1, len(geometry.vectors), 5, 3))
    vectors[..., 3:, 2] = 1  # v and the voxels' height in 2D
    vectors[0, :, : 4 - missing, : 3 - missing] = geometry.vectors
    vectors[..., 4, : 3 - missing] = np.flip(geometry.volume_spacing)
    return settings, vectors


def kernel_call(operator: str, geometry: pl.Geometry, batch: int = 1) -> Callable[[], np.ndarray]:
    """One of OPERATORS on ones, into a new array. "voxel_backproject" is the last step of `fbp`."""
    settings, vectors = native_scan(geometry)
    shapes = [geometry.volume_shape, geometry.sinogram_shape]
    given, made = shapes[::-1] if "back" in operator else shapes
    data = np.ones((batch, *given), np.float32)

    def call() -> np.ndarray:
        output = np.empty((batch, *made), np.float32)
        calls.run(operator, settings, batch, vectors, data.ctypes.data, output.ctypes.data)
        return output

    return call
