"""The platforms of the wheels, and the programs that build for them."""

from __future__ import annotations

import platform
from typing import NamedTuple

from .common import CACHE

TOOLS = CACHE / "tools"
BAZEL_PACKAGES = ("bazel=7.7.1",)
# nvcc 12 reaches back to sm_60 and to driver 525, as TensorFlow does. nvcc 13 does neither.
NVCC_PACKAGES = ("cuda-nvcc-tools=12.9", "cuda-nvcc-impl=12.9", "cuda-version=12.9")


class Platform(NamedTuple):
    os: str
    cpu: str
    compilers: tuple[str, ...] = ()  # the names to look for, best first
    packages: tuple[str, ...] = ()  # on conda-forge


def _manylinux(cpu: str, conda_name: str) -> Platform:
    packages = (f"gxx_impl_{conda_name}=14.3", f"sysroot_{conda_name}=2.28")
    return Platform("linux", cpu, (f"{cpu}-conda-linux-gnu-g++",), packages)


# The system's compiler, whose wheel serves only systems as new as this one.
LOCAL = f"linux_{platform.machine()}"
GLIBC = (2, 28)
RELEASES = {
    "manylinux_2_28_x86_64": _manylinux("x86_64", "linux-64"),
    "manylinux_2_28_aarch64": _manylinux("aarch64", "linux-aarch64"),
    "win_amd64": Platform(
        "windows",
        "x86_64",
        ("x86_64-w64-mingw32-g++-posix", "x86_64-w64-mingw32-g++"),
        ("gxx_impl_win-64=14.3",),
    ),
}
PLATFORMS = {**RELEASES, LOCAL: Platform("linux", platform.machine())}
