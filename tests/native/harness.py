"""Builds the kernels without TensorFlow, and calls them on NumPy arrays.

Nothing here imports TensorFlow, so it also serves a GPU machine that has none.
"""

import functools
import hashlib
import importlib.util
import os
import runpy
import subprocess
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build" / "native"
SETTINGS = runpy.run_path(str(ROOT / "build_settings.bzl"))
OPERATORS = ("project", "backproject", "voxel_backproject", "voxel_project")
LAYOUTS = ("planar", "upright", "general")
CXX = os.environ.get("CXX", "g++")


def sources(*patterns):
    return [
        str(path.relative_to(ROOT)) for pattern in patterns for path in sorted(ROOT.glob(pattern))
    ]


def run(command):
    done = subprocess.run([*map(str, command)], cwd=ROOT, capture_output=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))}\n{done.stderr.decode()}")
    return done.stdout


def cached(key, name, make):
    """The file that `make(path)` writes, kept under a hash of the key."""
    path = BUILD / hashlib.sha256(key).hexdigest()[:20] / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_name(f"{os.getpid()}-{name}")
        make(unfinished)
        unfinished.replace(path)
    return path


def build(name, files, flags=(), link=(), compiler=CXX):
    """Compiles and links. A file may come as a tuple of itself and flags of its own."""

    def compile_one(file):
        file, *own = (file,) if isinstance(file, str) else file
        command = [compiler, *SETTINGS["CXX_FLAGS"], "-fPIC", "-pthread", *own, "-I.", *flags, file]
        key = repr(command).encode() + run([*command, "-E", "-P"])
        return cached(key, "object.o", lambda path: run([*command, "-c", "-o", path]))

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        command = [compiler, *flags, *pool.map(compile_one, files), *link, "-pthread", "-ldl"]
    return cached(repr(command).encode(), name, lambda path: run([*command, "-o", path]))


def kernel_sources(fatbin=ROOT / SETTINGS["CUDA_SOURCE"]):
    """By default the embedded file is the CUDA source, which the stand-in driver accepts."""
    files = sources(*SETTINGS["KERNEL_SOURCES"])
    return [(f, f'-DPYRONN_FATBIN="{fatbin}"') if f == "cuda/fatbin.cc" else f for f in files]


def module_path(**options):
    import pybind11

    includes = [
        f"-isystem{path}" for path in (pybind11.get_include(), sysconfig.get_path("include"))
    ]
    files = [("src/harness/harness.cc", *includes), *kernel_sources(**options)]
    return build("pyronn_harness.so", files, SETTINGS["OPTIMISED_FLAGS"], ["-shared"])


@functools.cache
def load(**options):
    spec = importlib.util.spec_from_file_location("pyronn_harness", module_path(**options))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class HostMemory:
    """Arrays for the CPU, and for the stand-in for the driver."""

    put = staticmethod(np.ascontiguousarray)

    def get(self, array):
        return array

    def address(self, array):
        return array.ctypes.data

    def poisoned(self, shape):
        return np.full(shape, np.nan, np.float32)


class Kernels:
    """The kernels of an instruction set, or, named "gpu", those of the current CUDA context."""

    def __init__(self, module, name, memory=None, stream=None):
        self.module, self.name, self.memory, self.layout = (
            module,
            name,
            memory or HostMemory(),
            None,
        )
        self.target = (
            module.gpu_target(self._allocate, stream) if name == "gpu" else module.cpu_target(name)
        )

    def _allocate(self, size):
        self.scratch = self.memory.poisoned((size // 4,))
        return self.memory.address(self.scratch)

    def _arguments(self, operator, scan, batch):
        settings = self.module.Settings(
            scan.volume, scan.detector, scan.beam, scan.surface, scan.weighting
        )
        return self.target, OPERATORS.index(operator), settings, batch, scan.vectors

    def apply_into(self, operator, scan, data, output, fastest="planar"):
        addresses = map(self.memory.address, (data, output))
        layout = self.module.apply(
            *self._arguments(operator, scan, len(data)), *addresses, LAYOUTS.index(fastest)
        )
        self.layout = LAYOUTS[layout]

    def apply(self, operator, scan, data, fastest="planar"):
        data = self.memory.put(data)
        output = self.memory.poisoned(scan.shapes(operator, len(data))[1])
        self.apply_into(operator, scan, data, output, fastest)
        return self.memory.get(output)

    def differentiate(self, operator, scan, volume, sinogram):
        arrays = [self.memory.put(array) for array in (volume, sinogram)]
        return self.module.differentiate(
            *self._arguments(operator, scan, len(volume)), *map(self.memory.address, arrays)
        )
