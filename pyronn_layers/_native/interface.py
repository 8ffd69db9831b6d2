"""This module declares src/api/pyronn.h for ctypes. That header documents the interface."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from ctypes import POINTER, c_char, c_char_p, c_int, c_int64, c_size_t, c_void_p

MAX_INPUTS = 3
EXCEPTIONS = {3: ValueError, 8: MemoryError}  # Any other status code becomes a RuntimeError.

Allocate = ctypes.CFUNCTYPE(c_void_p, ctypes.py_object, c_size_t)
ShouldStop = ctypes.CFUNCTYPE(c_int)
Inputs = c_void_p * MAX_INPUTS


class Status(ctypes.Structure):
    _fields_ = (("code", c_int), ("message", c_char * 500))

    def check(self) -> None:
        if self.code:
            raise EXCEPTIONS.get(self.code, RuntimeError)(self.message.decode(errors="replace"))


class Shape(ctypes.Structure):
    _fields_ = (("sizes", POINTER(c_int64)), ("rank", c_size_t))

    @classmethod
    def of(cls, sizes: Sequence[int]) -> Shape:
        return cls((c_int64 * len(sizes))(*sizes), len(sizes))


class KernelChoice(ctypes.Structure):
    _fields_ = (("instruction_set", c_char_p), ("layout", c_int))


class Call(ctypes.Structure):
    _fields_ = (
        ("operation", c_char_p),
        ("beam", c_char_p),
        ("detector", c_char_p),
        ("weighting", c_char_p),
        ("volume_shape", Shape),
        ("detector_shape", Shape),
        ("input_count", c_size_t),
        ("input_shapes", Shape * MAX_INPUTS),
        ("choice", POINTER(KernelChoice)),
    )


class Gpu(ctypes.Structure):
    _fields_ = (
        ("stream", c_void_p),
        ("has_stream", c_int),
        ("device", c_int),
        ("allocate", Allocate),
        ("allocator", ctypes.py_object),
        ("vectors_on_device", c_int),
        ("gradient_on_device", c_int),
    )


def declare(library: ctypes.CDLL) -> ctypes.CDLL:
    """Give the library's functions their signatures."""
    for name, result, *parameters in (
        ("pyronn_run", Status, POINTER(Call), Inputs, c_void_p, POINTER(Gpu)),
        ("pyronn_run_until", Status, POINTER(Call), Inputs, c_void_p, ShouldStop),
        ("pyronn_set_thread_limit", None, c_int),
        ("pyronn_thread_count", c_int),
        ("pyronn_instruction_set_at", c_char_p, c_size_t),
        ("pyronn_has_cuda_kernels", c_int),
    ):
        function = getattr(library, name)
        function.restype, function.argtypes = result, parameters
    return library
