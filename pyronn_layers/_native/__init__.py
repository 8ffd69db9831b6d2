"""This package calls the native library's C interface. Its import loads no framework or file."""

from . import xla
from .calls import Gpu, geometry_gradient, run
from .library import LoadError, load

__all__ = [
    "Gpu",
    "LoadError",
    "geometry_gradient",
    "has_cuda_kernels",
    "instruction_set",
    "run",
    "set_thread_limit",
    "thread_count",
    "xla",
]


def set_thread_limit(limit: int) -> None:
    """Limit the CPU threads of later calls. 0 allows one for each CPU the process may run on."""
    load().pyronn_set_thread_limit(limit)


def thread_count() -> int:
    """Return the number of CPU threads that a call uses, including the calling one."""
    return int(load().pyronn_thread_count())


def instruction_set() -> str:
    """Return the fastest instruction set that this CPU can run: "avx512", "avx2" or "portable"."""
    return str(load().pyronn_instruction_set_at(0).decode())


def has_cuda_kernels() -> bool:
    """Return whether this build holds CUDA kernels, without opening the driver."""
    return bool(load().pyronn_has_cuda_kernels())
