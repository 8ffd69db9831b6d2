"""Finds Bazel, the compilers and nvcc, and writes what the Bazel build needs. Asks nothing."""

from __future__ import annotations

import argparse
import os
import re
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

from tools import conda, cuda, direct
from tools.common import CONFIGURATION, ROOT, SETTINGS, BuildError, first_line, output_of
from tools.platforms import (
    BAZEL_PACKAGES,
    GLIBC,
    LOCAL,
    NVCC_PACKAGES,
    PLATFORMS,
    RELEASES,
    TOOLS,
)


def find(*names: str) -> str | None:
    """Prefers what --install has installed to what is on PATH."""
    paths = (shutil.which(name, path=path) for path in (TOOLS / "bin", None) for name in names)
    return next(filter(None, paths), None)


def find_bazel() -> tuple[str | None, str]:
    """Its path if it will do, and what to say of it."""
    bazel = find("bazel")
    if not bazel:
        return None, "missing"
    version = first_line(bazel, "--version")
    if not re.match(r"bazel 7\.", version):
        return None, f"{bazel} is {version}, and the build needs Bazel 7"
    return bazel, f"{bazel} ({version})"


def find_toolchain(name: str) -> dict[str, Any] | str:
    """What bazel/toolchain.bzl needs for a platform, or why it is lacking."""
    platform = PLATFORMS[name]
    try:
        command = direct.find_compiler() if name == LOCAL else [find(*platform.compilers) or ""]
    except BuildError as error:
        return str(error).removeprefix("error: ")
    if not command[0]:
        return "missing"
    if len(command) > 1:
        return f"CXX must be one program for Bazel, not {shlex.join(command)!r}"
    compiler = os.path.abspath(shutil.which(command[0]) or "")
    version = first_line(compiler, "--version")
    flags, link_flags = direct.system_flags([compiler], version, platform.os)
    if name.startswith("manylinux"):
        macros = output_of(compiler, "-dM", "-E", "-xc++", "-", input="#include <features.h>")
        glibc = tuple(int(n) for n in re.findall(r"__GLIBC_MINOR__ (\d+)", macros))
        if (2, *glibc) > GLIBC:
            return f"{compiler} builds for glibc 2.{glibc[0]}, and the wheel needs 2.{GLIBC[1]}"
        # conda-forge's settings would write the compiler's own folder into the library's run path.
        specs = f".configure.{name}.specs"
        (ROOT / specs).write_text(output_of(compiler, "-dumpspecs") + "\n\n")
        link_flags.append(f"-specs={ROOT / specs}")
    archiver = shutil.which(first_line(compiler, "-print-prog-name=ar"))
    return {
        "os": platform.os,
        "cpu": platform.cpu,
        "compiler": compiler,
        "archiver": os.path.abspath(archiver or "/usr/bin/ar"),
        "version": version,
        "flags": flags,
        "link_flags": link_flags,
    }


def nvcc_command(gpu: cuda.Cuda, host_compiler: str) -> str:
    if not gpu.nvcc:
        return ""
    command = [gpu.nvcc, *SETTINGS.NVCC_FLAGS, *gpu.flags, "--threads=0", "-ccbin", host_compiler]
    return f"NVCC_VERSION={gpu.version} {shlex.join(command)}".replace("$", "$$")


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--debug", action="store_true", help="build with symbols and assertions")
    parser.add_argument(
        "--cuda",
        metavar="ARCHITECTURES",
        help=f"all, native, none or a list such as 86,90 (default: ${cuda.VARIABLE}, or all)",
    )
    parser.add_argument(
        "--install",
        action="store_true",
        help=f"first install Bazel, nvcc 12 and the compilers from conda-forge into {TOOLS}",
    )
    options = parser.parse_args(argv)
    if sys.platform != "linux":
        raise BuildError(
            "the Bazel build runs on Linux (or WSL), and makes the Windows wheel there. "
            "To build on this system, run `pip install .`"
        )
    if options.install:
        compilers = [name for platform in RELEASES.values() for name in platform.packages]
        conda.install(TOOLS, [*BAZEL_PACKAGES, *NVCC_PACKAGES, *compilers])

    wanted: list[str] = []
    bazel, remark = find_bazel()
    wanted += [] if bazel else BAZEL_PACKAGES
    report = {"Bazel": remark}
    toolchains = {}
    for name, platform in PLATFORMS.items():
        found = find_toolchain(name)
        if isinstance(found, str):
            report[name] = found
            wanted += platform.packages
        else:
            report[name] = f"{found['compiler']} ({found['version']})"
            toolchains[name] = found
    gpu = cuda.choose(options.cuda, TOOLS / "bin")
    report["CUDA"] = gpu.summary + (f", with {gpu.nvcc}" if gpu.nvcc else "")
    if gpu.nvcc and not gpu.version.startswith("12."):
        report["CUDA"] += "; release wheels want nvcc 12, which serves older GPUs and drivers"
    if not gpu.version.startswith("12.") and (gpu.nvcc or not cuda.find_nvcc(TOOLS / "bin")):
        wanted += NVCC_PACKAGES
    report["build"] = "debug" if options.debug else "optimised"
    for name, remark in report.items():
        print(f"{name:24}{remark}")
    if wanted:
        print("\nTo install what is missing, run `python configure.py --install`, or")
        print(" ", shlex.join(conda.command(TOOLS, wanted)), flush=True)

    runnable = [n for n in toolchains if PLATFORMS[n][:2] == PLATFORMS[LOCAL][:2]]
    if not bazel or not runnable:
        raise BuildError(f"the build needs {'a C++17 compiler' if bazel else 'Bazel 7'}: see above")
    values = {
        "BAZEL": bazel,
        "CUDA_SUMMARY": gpu.summary,
        "DEBUG": options.debug,
        "DEFAULT_PLATFORM": runnable[0],
        "NVCC_COMMAND": nvcc_command(gpu, toolchains[runnable[0]]["compiler"]),
        "TOOLCHAINS": toolchains,
    }
    options_for_bazel = [f"build --platforms=//bazel:{runnable[0]}"]
    options_for_bazel += ["build --compilation_mode=dbg"] if options.debug else []
    java = Path(bazel).resolve().parents[1] / "lib" / "jvm"  # conda-forge's Bazel embeds no Java
    if java.is_dir():
        options_for_bazel.append(f"startup --server_javabase={shlex.quote(str(java))}")
    for path, lines in (
        (CONFIGURATION, [f"{name} = {value!r}" for name, value in values.items()]),
        (ROOT / ".configure.bazelrc", options_for_bazel),
    ):
        path.write_text("\n".join(["# Written by configure.py.", *lines, ""]), "utf-8")
    print("\nNext: python build_pip_pkg.py")


if __name__ == "__main__":
    main()
