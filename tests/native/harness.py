"""Builds the kernels without TensorFlow's ops, and calls any of them through the C interface."""

import ctypes
import functools
import hashlib
import itertools
import os
import re
import runpy
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from pyronn_layers._native import Gpu, calls, interface
from tools import direct
from tools.common import cpu_count

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build" / "native"
SETTINGS = runpy.run_path(str(ROOT / "build_settings.bzl"))
OPERATORS = ("project", "backproject", "voxel_backproject", "voxel_project")
LAYOUTS = ("planar", "upright", "leaning", "general")
# The rows of the CUDA kernels' table, as (name, task, family).
GPU_KERNELS = re.findall(r"F\((\w+), +k(\w+), +k(\w+),", (ROOT / "cuda/kernel_table.h").read_text())
CXX = os.environ.get("CXX", "g++")
ON_REAL_GPU = os.environ.get("PYRONN_DEVICE") == "cuda"  # tools/gpu_check.py sets it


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
    """Compiles and links. A file may come as a tuple of itself and flags of its own.

    With the library's own flags, this reuses the objects that `dev.py` has compiled.
    """
    compiler = shutil.which(compiler)

    def compile_one(file):
        file, *own = (file,) if isinstance(file, str) else file
        return direct.compile_source([compiler], [*flags, *SETTINGS["POSIX_FLAGS"], *own], file)

    with ThreadPoolExecutor(cpu_count()) as pool:
        command = [compiler, *flags, *pool.map(compile_one, files), *link, "-pthread", "-ldl"]
    return cached(repr(command).encode(), name, lambda path: run([*command, "-o", path]))


def kernel_sources():
    """In place of a fat binary they embed the CUDA source, which the stand-in driver accepts."""
    embed = f'-DPYRONN_FATBIN="{SETTINGS["CUDA_SOURCE"]}"'
    files = sources(*SETTINGS["KERNEL_SOURCES"])
    return [(file, embed) if file == SETTINGS["FATBIN_SOURCE"] else file for file in files]


class Library:
    """The functions of the C interface that take no arrays."""

    def __init__(self, path):
        self.path = path
        self.exports = interface.declare(ctypes.CDLL(str(path)))
        self.set_thread_limit = self.exports.pyronn_set_thread_limit

    def instruction_sets(self):
        names = map(self.exports.pyronn_instruction_set_at, itertools.count())
        return [name.decode() for name in itertools.takewhile(bool, names)]


@functools.cache
def load():
    """The library without TensorFlow's ops, with kernels for the stand-in driver."""
    return Library(build("kernels.so", kernel_sources(), SETTINGS["OPTIMISED_FLAGS"], ["-shared"]))


def settings_of(scan):
    return SimpleNamespace(
        volume_shape=scan.volume,
        detector_shape=scan.detector,
        beam=scan.beam,
        detector=scan.surface,
        weighting=scan.weighting,
    )


class HostMemory:
    """Arrays for the CPU, and for the stand-in for the driver."""

    put = staticmethod(np.ascontiguousarray)

    def get(self, array):
        return array

    def address(self, array):
        return array.ctypes.data

    def poisoned(self, shape):
        return np.full(shape, np.nan, np.float32)


class TorchMemory:
    """The same for a real GPU."""

    def __init__(self, torch, device):
        self.torch, self.device = torch, device

    def put(self, array):
        return self.torch.as_tensor(array, device=self.device).contiguous()

    def get(self, tensor):
        return tensor.cpu().numpy()

    def address(self, tensor):
        return tensor.data_ptr()

    def poisoned(self, shape):
        return self.torch.full(shape, np.nan, dtype=self.torch.float32, device=self.device)


class Kernels:
    """The kernels of an instruction set, or, named "gpu", those of a CUDA device."""

    def __init__(self, module, name, memory=None, stream=None, device=None):
        self.module, self.name, self.memory = module, name, memory or HostMemory()
        self.gpu = Gpu(stream, self.allocate, device) if name == "gpu" else None
        self.layout = None  # that the last operator took
        self.kernel = None  # the name of one in GPU_KERNELS, to force it

    def allocate(self, size):
        self.scratch = self.memory.poisoned((size // 4,))
        return self.memory.address(self.scratch)

    def submit(self, operation, scan, batch, inputs, output, fastest="planar"):
        """Takes the arrays' addresses."""
        vectors = np.ascontiguousarray(scan.vectors, np.float64)
        shared = calls.describe(operation, settings_of(scan), batch, vectors.shape)
        call = interface.Call.from_buffer_copy(shared)
        name = self.kernel if self.gpu else self.name
        choice = interface.KernelChoice(name and name.encode(), LAYOUTS.index(fastest))
        call.choice = ctypes.pointer(choice)
        calls.submit(self.module.exports, call, (*inputs, vectors.ctypes.data), output, self.gpu)
        return LAYOUTS[choice.layout]

    def apply_into(self, operator, scan, data, output, fastest="planar"):
        source, target = map(self.memory.address, (data, output))
        self.layout = self.submit(operator, scan, len(data), [source], target, fastest)

    def apply(self, operator, scan, data, fastest="planar"):
        data = self.memory.put(data)
        output = self.memory.poisoned(scan.shapes(operator, len(data))[1])
        self.apply_into(operator, scan, data, output, fastest)
        return self.memory.get(output)

    def differentiate(self, operator, scan, volume, sinogram):
        arrays = [self.memory.put(array) for array in (volume, sinogram)]
        gradient = np.full(scan.vectors.shape, np.nan)
        operation = "voxel_gradient" if "voxel" in operator else "ray_gradient"
        inputs = map(self.memory.address, arrays)
        self.submit(operation, scan, len(volume), inputs, gradient.ctypes.data)
        return gradient
