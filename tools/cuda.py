"""Decides whether a build gets CUDA kernels, and for which GPUs."""

from __future__ import annotations

import os
import re
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from .common import SETTINGS, BuildError, output_of

VARIABLE = "PYRONN_CUDA_ARCHITECTURES"
USUAL_FOLDER = "/usr/local/cuda/bin"
REMEDY = f"Set CUDACXX to another nvcc, or {VARIABLE}=none to build for the CPU alone."


class Cuda(NamedTuple):
    summary: str
    nvcc: str = ""  # empty for a build without CUDA
    version: str = ""
    flags: tuple[str, ...] = ()  # the architectures, and -lineinfo if it was asked for


def find_nvcc(preferred: Path | None = None) -> str | None:
    named = os.environ.get("CUDACXX")
    if named:
        if not shutil.which(named):
            raise BuildError(f"CUDACXX must name nvcc, but {named!r} is no program")
        return shutil.which(named)
    homes = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH")]
    folders = [preferred, *(Path(home, "bin") for home in homes if home)]
    path = [*map(str, filter(None, folders)), os.environ.get("PATH", ""), USUAL_FOLDER]
    return shutil.which("nvcc", path=os.pathsep.join(path))


def installed_gpus() -> list[int]:
    """The compute capabilities of this machine's GPUs, as 86 for 8.6."""
    try:
        lines = output_of("nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader")
    except BuildError:
        return []
    return sorted({int(a + b) for a, b in re.findall(r"^(\d+)\.(\d)$", lines, re.MULTILINE)})


def choose(request: str | None = None, preferred: Path | None = None) -> Cuda:
    """Follows `request`, or else the environment: all, native, none, or a list such as 86,90."""
    request = (request or os.environ.get(VARIABLE) or "all").strip().lower()
    if request == "none":
        return Cuda("no CUDA kernels (none were asked for)")
    if request in ("all", "native"):
        wanted = SETTINGS.CUDA_ARCHITECTURES if request == "all" else installed_gpus()
        if not wanted:
            return Cuda("no CUDA kernels (this machine has no NVIDIA GPU)")
    else:
        names = [re.sub(r"^sm_|\.", "", name) for name in re.split(r"[,; ]+", request)]
        if not all(name.isdecimal() for name in names):
            raise BuildError(
                f"{VARIABLE} must be all, native, none or a list such as 86,90, not {request!r}"
            )
        wanted = sorted({int(name) for name in names})
    insist = request not in ("all", "native")

    nvcc = find_nvcc(preferred)
    obstacle = "" if nvcc else "nvcc was not found"
    if nvcc and sys.platform == "win32" and not shutil.which("cl"):
        obstacle = "nvcc needs Visual Studio's cl.exe on PATH"
    if not (nvcc is None or obstacle):
        banner = output_of(nvcc, "--version", remedy=REMEDY)
        version = "".join(re.findall(r"release (\d+\.\d+)", banner)[:1])
        listing = output_of(nvcc, "--list-gpu-code", remedy=REMEDY)
        known = [int(number) for number in re.findall(r"sm_(\d+)\b", listing)]
        chosen = [number for number in wanted if number in known]
        if request == "native" and max(wanted) > max(known):
            chosen.append(max(known))  # its PTX serves the newer GPU
        if chosen and (chosen == wanted or not insist):
            return _with_kernels(nvcc, version, sorted(set(chosen)))
        unknown = ", ".join(f"sm_{number}" for number in wanted if number not in known)
        obstacle = f"nvcc {version} does not know {unknown}"
    if insist:
        raise BuildError(f"CUDA kernels for {request} were asked for, but {obstacle}. {REMEDY}")
    return Cuda(f"no CUDA kernels ({obstacle})")


def _with_kernels(nvcc: str, version: str, numbers: list[int]) -> Cuda:
    flags = [f"-gencode=arch=compute_{n},code=sm_{n}" for n in numbers]
    # A driver compiles this PTX for any later GPU that has no machine code. Volta's is the oldest
    # that does not hold those GPUs to Pascal's way of scheduling a warp.
    oldest = min((number for number in numbers if number >= 70), default=numbers[-1])
    flags.append(f"-gencode=arch=compute_{oldest},code=compute_{oldest}")
    if os.environ.get("PYRONN_CUDA_LINEINFO") == "1":
        flags.append("-lineinfo")
    names = ", ".join(f"sm_{number}" for number in numbers)
    return Cuda(f"CUDA kernels for {names} and PTX (nvcc {version})", nvcc, version, tuple(flags))
