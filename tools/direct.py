"""Builds the library by calling the compiler directly, for pip and dev.py."""

from __future__ import annotations

import argparse
import hashlib
import os
import re
import shlex
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import cuda
from .common import (
    RECORD,
    ROOT,
    SETTINGS,
    BuildError,
    cpu_count,
    files_matching,
    first_line,
    library_name,
    output_of,
    run,
)

OBJECTS = Path("build", "objects")
INSTALL_COMPILER = {
    "win32": "Install MinGW-w64's g++ (in MSYS2: `pacman -S mingw-w64-ucrt-x86_64-gcc`) and put it "
    "on PATH, or install a prebuilt wheel. Visual C++ lacks the vector extensions that the kernels "
    "use.",
    "darwin": "Run `xcode-select --install`, or set CXX.",
}.get(
    sys.platform, "Install GCC or Clang (`apt-get install g++`, `dnf install gcc-c++`), or set CXX."
)
# These patterns match what `-dumpmachine` prints for each system that the library runs on.
TARGETS = {
    "linux": r".*linux.*",
    "macos": r".*-(darwin|macos).*",
    "windows": r"x86_64-.*(mingw32|windows-gnu)",
}


def find_compiler() -> list[str]:
    named = os.environ.get("CXX", "").strip()
    if named:
        command = [named] if shutil.which(named) else shlex.split(named)
        if not shutil.which(command[0]):
            raise BuildError(f"CXX must name a C++17 compiler, but {named!r} is no program")
        return command
    for name in ("g++", "c++", "clang++", "x86_64-w64-mingw32-g++"):
        if path := shutil.which(name):
            return [path]
    raise BuildError(f"no C++17 compiler was found. {INSTALL_COMPILER}")


def target_of(compiler: list[str]) -> str:
    """Returns the system that a compiler builds for, which need not be the one that it runs on."""
    machine = output_of(*compiler, "-dumpmachine", remedy=INSTALL_COMPILER)
    for system, pattern in TARGETS.items():
        if re.fullmatch(pattern, machine):
            return system
    raise BuildError(
        f"{compiler[0]} builds for {machine}, and pyronn-layers runs on Linux, macOS and Windows. "
        + INSTALL_COMPILER
    )


def system_flags(compiler: list[str], version: str, system: str) -> tuple[list[str], list[str]]:
    """Returns what the target system adds to the flags for compiling and for linking."""
    if system == "windows":
        flags = [] if "clang" in version else SETTINGS.WINDOWS_GCC_FLAGS
        return [*flags], [*SETTINGS.WINDOWS_LINK_FLAGS]
    if system == "macos":
        return [*SETTINGS.POSIX_FLAGS], [*SETTINGS.MACOS_LINK_FLAGS]
    # With its own runtime the library loads in a Python that brings an older one, as conda's may.
    runtime = Path(output_of(*compiler, "-print-file-name=libstdc++.a"))
    static = SETTINGS.STATIC_RUNTIME_FLAGS if runtime.is_absolute() else []
    return [*SETTINGS.POSIX_FLAGS], SETTINGS.LINUX_LINK_FLAGS + static


def make(suffix: str, command: list[str], version: str, inputs: list[str], remedy: str = "") -> str:
    """Runs a compiler unless an earlier build has, and returns its output's path from the root.

    The output is named after a hash of the command, the compiler's version, the inputs and the
    project's headers that they include. So the library and the tests' builds share their objects.
    """
    digest = hashlib.sha256(repr((command, version)).encode())
    for path in _with_includes(inputs):
        digest.update(path.read_bytes())
    name = f"{Path(inputs[0]).stem}-{digest.hexdigest()[:16]}"
    target, partial = OBJECTS / f"{name}{suffix}", OBJECTS / f"{name}-{os.getpid()}{suffix}"
    if not (ROOT / target).exists():
        print(f"pyronn-layers: {'linking' if '-shared' in command else inputs[0]}", flush=True)
        (ROOT / OBJECTS).mkdir(parents=True, exist_ok=True)
        run(*command, "-o", partial, remedy=remedy)
        os.replace(ROOT / partial, ROOT / target)
    return target.as_posix()


def compile_source(compiler: list[str], flags: list[str], source: str) -> str:
    """Compiles one file with the project's flags and `flags`, and returns the object's path."""
    command = [*compiler, *SETTINGS.CXX_FLAGS, *flags, "-I.", "-c", source]
    return make(".o", command, output_of(*compiler, "--version"), [source])


def build(folder: Path, architectures: str | None = None) -> str:
    """Writes the library and its record to `folder`, and returns the record."""
    compiler = find_compiler()
    version = first_line(*compiler, "--version", remedy=INSTALL_COMPILER)
    system = target_of(compiler)
    flags, link_flags = system_flags(compiler, version, system)
    extra, extra_link = (shlex.split(os.environ.get(n, "")) for n in ("CXXFLAGS", "LDFLAGS"))
    flags = SETTINGS.OPTIMISED_FLAGS + flags + extra
    link_flags += extra + extra_link
    gpu = cuda.choose(architectures)

    def compile_one(source: str) -> str:
        defines = []
        if source == SETTINGS.FATBIN_SOURCE and gpu.nvcc:
            threads = f"--threads={min(cpu_count(), len(gpu.flags))}"
            nvcc = [gpu.nvcc, *SETTINGS.NVCC_FLAGS, *gpu.flags, threads, "-I."]
            kernels = SETTINGS.CUDA_SOURCE
            fatbin = make(".fatbin", [*nvcc, kernels], gpu.version, [kernels], cuda.REMEDY)
            defines = [f'-DPYRONN_FATBIN="{fatbin}"']
        return compile_source(compiler, flags + defines, source)

    sources = files_matching(SETTINGS.KERNEL_SOURCES + SETTINGS.OP_SOURCES)
    sources.sort(key=lambda name: (name != SETTINGS.FATBIN_SOURCE, "kernels" not in name, name))
    with ThreadPoolExecutor(cpu_count()) as pool:  # the slowest come first
        objects = list(pool.map(compile_one, sources))
    name = library_name(system == "windows")
    link = [*compiler, "-shared", *objects, *link_flags]
    linked = ROOT / make(Path(name).suffix, link, version, [SETTINGS.EXPORTS])

    folder.mkdir(parents=True, exist_ok=True)
    target = folder / name
    if not target.exists() or target.read_bytes() != linked.read_bytes():
        target.unlink(missing_ok=True)  # overwriting would crash a process that has it loaded
        shutil.copy(linked, target)
    record = f"{version}; {gpu.summary}"
    (folder / RECORD).write_text(record + "\n", encoding="utf-8")
    return record


def _with_includes(names: list[str]) -> list[Path]:
    """Returns the files, and those of the project that they include at any depth."""
    paths = [ROOT / name for name in names]
    for path in paths:
        for name in re.findall(r'^\s*#\s*include\s*"(.+?)"', path.read_text("utf-8"), re.MULTILINE):
            found = [p for p in (path.parent / name, ROOT / name) if p.is_file()]
            paths.extend(p for p in found[:1] if p not in paths)
    return paths


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tools.direct", description=__doc__)
    parser.add_argument("folder", type=Path, help="where the library goes")
    parser.add_argument("--cuda", metavar="ARCHITECTURES", help=f"(default: ${cuda.VARIABLE})")
    options = parser.parse_args()
    print("pyronn-layers: built with", build(options.folder, options.cuda))
