"""Builds and steers the stand-in for the CUDA driver."""

import ctypes

from . import harness

FILES = ["tests/native/fake_driver.cc", "tests/native/emulator.cc"]
FLAGS = ["-Wno-unknown-pragmas", "-U_FORTIFY_SOURCE", "-fcf-protection=none"]


def build(flags=("-O2",)):
    """Once this file is loaded, it is what the launcher gets when it opens the driver."""
    return harness.build(
        "libcuda.so.1", FILES, [*FLAGS, *flags], ["-shared", "-Wl,-soname,libcuda.so.1"], "g++"
    )


class FakeDriver:
    def __init__(self, path):
        self.library = ctypes.CDLL(str(path))
        self.library.fake_take_calls.restype = ctypes.c_char_p

    def take_calls(self):
        """Those that queue work, wait for it or load a module."""
        calls = self.library.fake_take_calls().decode().splitlines()
        return [call for call in calls if "Get" not in call]

    def fail(self, name, after=0, error=719):
        self.library.fake_fail(name.encode(), after, error)

    def set_context(self, number):
        self.library.fake_set_context(number)

    def queued(self):
        return self.library.fake_queued()

    def wait(self, stream):
        assert self.library.cuStreamSynchronize(ctypes.c_void_p(stream)) == 0
