"""Builds and steers the stand-in for CUDA, which fake_driver.cc describes."""

import contextlib
import ctypes
import importlib.util
import re
from pathlib import Path
from typing import NamedTuple

from . import harness

FILES = ["tests/native/fake_driver.cc", "tests/native/emulator.cc"]
FLAGS = ["-Wno-unknown-pragmas", "-U_FORTIFY_SOURCE", "-fcf-protection=none"]
LINK = ["-shared", "-Wl,-Bsymbolic", "-Wl,-soname,libcuda.so.1"]
# The names under which TensorFlow opens the rest of CUDA.
ALIASES = (
    "libcublas.so.12 libcublasLt.so.12 libcudart.so.12 libcudnn.so.8 libcudnn.so.9 libcufft.so.11 "
    "libcusolver.so.11 libcusparse.so.12 libnvidia-ml.so.1"
)


def build(flags=("-O2",), more_files=(), link=()):
    """Once this file is loaded, it is what the library gets when it opens the driver."""
    files = [*FILES, *more_files]
    return harness.build("libcuda.so.1", files, [*FLAGS, *flags], [*LINK, *link], "g++")


def build_for_tensorflow(cuda_headers):
    """Returns a folder for LD_LIBRARY_PATH."""
    tensorflow = Path(importlib.util.find_spec("tensorflow").origin).parent
    symbols = harness.run(["nm", "-D", tensorflow / "libtensorflow_framework.so.2"]).decode()
    names = re.findall(r" ((?:__cuda|cu(?:da|blas|fft|dnn|solver|sparse)?|nvml)[A-Z]\w*)", symbols)
    names += ["__cudaPushCallConfiguration", "__cudaPopCallConfiguration"]
    source = '#include "tests/native/fake_driver.h"\n' + "".join(
        f"EXPORT __attribute__((weak)) int {name}() {{ return 0; }}\n" for name in sorted({*names})
    )
    rest = harness.cached(source.encode(), "rest.cc", lambda path: path.write_text(source))
    runtime = ("tests/native/fake_runtime.cc", f"-isystem{cuda_headers}")
    library = build(more_files=[runtime, str(rest)])
    for alias in map(library.with_name, ALIASES.split()):
        if not alias.exists():
            alias.symlink_to(library.name)
    return library.parent


class Call(NamedTuple):
    name: str  # a copy's is "HtoD", "DtoH", "DtoD", "peer" or "fill"
    detail: str  # a launch's kernel, which is "other" if not ours; a copy's bytes
    stream: int
    context: int

    @property
    def is_our_launch(self):
        return self.name == "cuLaunchKernel" and self.detail != "other"

    def __str__(self):
        return f"{self.detail if self.is_our_launch else self.name} on {self.stream}"


class FakeDriver:
    def __init__(self, path):
        self.library = ctypes.CDLL(str(path))
        self.library.fake_take_calls.restype = ctypes.c_char_p

    def take_calls(self, hidden=("Get", "Alloc")):
        """The calls since the last time, without those whose names hold a hidden word."""
        lines = self.library.fake_take_calls().decode().splitlines()
        return [
            Call(name, detail, int(stream), int(context))
            for name, detail, stream, context in (line.split("\t") for line in lines)
            if not any(word in name for word in hidden)
        ]

    def fail(self, name, after=0, error=719):
        self.library.fake_fail(name.encode(), after, error)

    def context(self):
        return self.library.fake_context()

    def set_context(self, number):
        """For this thread. 0 is none, and 1 and 2 are the devices' primary ones."""
        self.library.fake_set_context(number)

    def set_time_limit(self, present):
        """Whether contexts that load the kernels from now on are told of a display's watchdog."""
        self.library.fake_set_time_limit(present)

    @contextlib.contextmanager
    def capture(self, stream):
        """Gives a graph of the work that is queued on the stream, which then does not run."""
        self.library.fake_begin_capture.restype = ctypes.c_void_p
        try:
            yield ctypes.c_void_p(self.library.fake_begin_capture(ctypes.c_void_p(stream)))
        finally:
            self.library.fake_end_capture()

    def replay(self, graph, stream):
        self.library.fake_replay(graph, ctypes.c_void_p(stream))
        self.wait(stream)

    def destroy(self, graph):
        self.library.fake_destroy_graph(graph)

    @contextlib.contextmanager
    def skipping_kernels(self):
        """For sizes that would take too long: launches are checked and recorded, but not run."""
        self.library.fake_skip_kernels(True)
        try:
            yield
        finally:
            self.library.fake_skip_kernels(False)

    def queued(self):
        return self.library.fake_queued()

    def wait(self, stream):
        assert self.library.cuStreamSynchronize(ctypes.c_void_p(stream)) == 0
