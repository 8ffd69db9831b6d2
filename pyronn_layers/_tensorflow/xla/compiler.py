"""This module compiles the XLA plug-in for the installed TensorFlow.

`python compiler.py FOLDER` does so for a wheel. It needs nothing else of the package.
"""

from __future__ import annotations

import functools
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import tensorflow as tf

SCRATCH_PREFIX = "building-plugin-"
_LIBRARIES = ("libtensorflow_framework.so.2", "libtensorflow_cc.so.2")
_INCLUDES = ("external/highwayhash", "external/farmhash_archive/src")
# TensorFlow's classes change their layout without NDEBUG.
_FLAGS = ("-O1", "-DNDEBUG", "-w", "-fPIC", "-fvisibility-inlines-hidden", "-ffunction-sections")


def source_root() -> Path:
    """Return the folder that holds `src/xla/plugin`, in the package or else in a checkout."""
    here = Path(__file__).resolve().parent
    for root in (here / "sources", here.parents[2]):
        if (root / "src/xla/plugin/plugin.cc").is_file():
            return root
    raise RuntimeError(f"the plug-in's sources are missing from {here}; reinstall the package")


def abi_version(version: str) -> str:
    """Return the part of TensorFlow's version that fixes its C++ ABI: all of it in a pre-release.

    >>> abi_version("2.22.1"), abi_version("2.23.0-rc1")
    ('2.22', '2.23.0-rc1')
    """
    release = re.fullmatch(r"(\d+\.\d+)\.\d+", version)
    return release[1] if release else re.sub(r"[^\w.-]", "_", version)


@functools.cache
def _fingerprint() -> str:
    root = source_root()
    files = [*sorted(root.glob("src/xla/plugin/*.[ch]*")), root / "src/api/pyronn.h"]
    digest = hashlib.sha256(f"{os.uname().machine} {tf.sysconfig.CXX11_ABI_FLAG}".encode())
    for file in files:
        digest.update(file.read_bytes())
    return digest.hexdigest()[:12]


def file_name() -> str:
    """Return a file name that identifies the TensorFlow version, the machine and the sources."""
    return f"plugin-tf{abi_version(tf.__version__)}-{_fingerprint()}.so"


def _seal(code: bytes) -> bytes:
    """Return the checksum that is appended to the plug-in, which ties it to its file name."""
    return hashlib.sha256(file_name().encode() + code).digest()


def is_sealed(path: Path) -> bool:
    """Return whether a file is a complete plug-in for this TensorFlow, even if it was renamed."""
    content, size = path.read_bytes(), hashlib.sha256().digest_size
    return content[-size:] == _seal(content[:-size])


def _find_compiler() -> list[str]:
    chosen = os.environ.get("CXX", "").strip()
    try:
        candidates = [shlex.split(chosen)] if chosen else [["c++"], ["g++"], ["clang++"]]
    except ValueError as error:
        raise RuntimeError(f"CXX must be a command, got {chosen!r}: {error}") from None
    for command in candidates:
        if shutil.which(command[0]):
            return command
    raise RuntimeError(
        f"building the plug-in needs a C++17 compiler, and {chosen or 'c++'} was not found; "
        "install g++ or clang++, or name one in CXX"
    )


def _run(command: list[str], folder: str) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise RuntimeError(
            f"the plug-in did not compile for TensorFlow {tf.__version__}:\n"
            f"{shlex.join(command)}\n{done.stderr[-4000:]}"
        )


def compile_into(folder: Path) -> Path:
    """Build the plug-in atomically and return its path, or raise RuntimeError or OSError."""
    compiler, root, target = _find_compiler(), source_root(), folder.resolve() / file_name()
    headers = Path(tf.sysconfig.get_include())
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=target.parent) as scratch:
        # Empty stubs record the libraries' names. TensorFlow has loaded the real ones by the time
        # the plug-in is opened, and reading them here would take the linker 20 seconds.
        for name in _LIBRARIES:
            stand_in = ["-shared", "-xc++", os.devnull, f"-Wl,-soname,{name}", "-o", name]
            _run([*compiler, *stand_in], scratch)
        _run(
            [
                *compiler,
                *_FLAGS,
                *tf.sysconfig.get_compile_flags(),
                *(f"-I{path}" for path in (root, *(headers / name for name in _INCLUDES))),
                *map(str, sorted(root.glob("src/xla/plugin/*.cc"))),
                *("-shared", "-s", "-Wl,--gc-sections,--no-as-needed", *_LIBRARIES, "-o", "plugin"),
            ],
            scratch,
        )
        built = Path(scratch, "plugin")
        code = built.read_bytes()
        built.write_bytes(code + _seal(code))
        os.replace(built, target)
    return target


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(compile_into(Path(sys.argv[1])))
