"""This module registers the CUDA kernels where they can run. It opens no driver or device."""

import ctypes
import os

import tensorflow as tf

from .library import exports


def _register() -> str | None:
    """Register the GPU kernels, or return the reason why the ops stay on the CPU."""
    if os.environ.get("PYRONN_LAYERS_CPU_ONLY", "") not in ("", "0"):
        return "PYRONN_LAYERS_CPU_ONLY is set"
    if not exports.pyronn_has_cuda_kernels():
        return "this build has no CUDA kernels; install a release wheel, or build with nvcc on PATH"
    # ROCm, Metal and DirectML devices are called "GPU" too, and a placed kernel cannot fall back.
    if not tf.test.is_built_with_cuda():
        return "the CUDA kernels are built in, but this TensorFlow is not built for CUDA"
    exports.pyronn_register_gpu_kernels.restype = ctypes.c_char_p
    return exports.pyronn_register_gpu_kernels().decode() or None


_obstacle = _register()


def is_registered() -> bool:
    return _obstacle is None


def status() -> str:
    """Say in one line whether the ops can run on a GPU."""
    return f"CPU only: {_obstacle}" if _obstacle else "CUDA kernels are built in and registered"
