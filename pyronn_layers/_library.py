"""Loads the native library, or says why it cannot be loaded. Loading runs no op."""

from __future__ import annotations

import ctypes
import platform
import sys
from pathlib import Path

import tensorflow as tf
from tensorflow.python.eager.context import context

FOLDER = Path(__file__).parent
PATH = FOLDER / ("pyronn_ops.dll" if sys.platform == "win32" else "pyronn_ops.so")
REINSTALL = (
    "Install the wheel for this platform with `pip install --force-reinstall --no-deps WHEEL`, or "
    "build from source with `pip install .` in a clone."
)


class LoadError(ImportError):
    """Keeps the cause and the remedy apart, for `pyronn-layers doctor`."""

    def __init__(self, cause: str, remedy: str = REINSTALL) -> None:
        super().__init__(f"{cause}\n{remedy}")
        self.cause, self.remedy = cause, remedy


def _this_platform() -> str:
    machine = platform.machine().lower().replace("amd64", "x86_64")
    return f"{platform.system()} on {machine}"


def _platform_of(library: Path) -> str | None:
    """What an ELF or PE header names."""
    with library.open("rb") as file:
        header = file.read(20)
    if header.startswith(b"MZ"):
        return "Windows on x86_64"
    machine = {b"\x3e\0": "x86_64", b"\xb7\0": "aarch64"}.get(header[18:])
    return f"Linux on {machine}" if machine and header.startswith(b"\x7fELF") else None


def _unusable(detail: str) -> LoadError:
    """Why there is no library here that loads."""
    if sys.platform not in ("linux", "win32"):
        return LoadError(
            f"pyronn_layers has no library for {_this_platform()}.",
            "Use Linux (x86_64 or aarch64) or Windows (x86_64), in a container if need be.",
        )
    checkout = (FOLDER.parent / "build_settings.bzl").exists()
    remedy = f"Build it in place: run `pip install -e .` in {FOLDER.parent}."
    if checkout and not PATH.exists():
        others = (Path(entry, FOLDER.name, PATH.name) for entry in sys.path)
        installed = next((path.parent for path in others if path.is_file()), None)
        if installed:
            return LoadError(
                f"The checkout {FOLDER.parent} has no built library, and shadows the package "
                f"installed at {installed}.",
                f"Start Python from another folder, with the checkout off PYTHONPATH. Or: {remedy}",
            )
    remedy = remedy if checkout else REINSTALL
    for library in (PATH, FOLDER / "pyronn_ops.so", FOLDER / "pyronn_ops.dll"):
        target = _platform_of(library) if library.is_file() else None
        if target and target != _this_platform():
            return LoadError(f"{library} is for {target}, and this is {_this_platform()}.", remedy)
        if library.exists():
            break
    return LoadError(f"{PATH} {detail}", remedy)


if not PATH.is_file():
    raise _unusable("is missing.")

try:
    # TensorFlow must be the first to open the file, or it returns no wrappers.
    ops = tf.load_op_library(str(PATH))
    exports = ctypes.CDLL(str(PATH))
    exports.pyronn_load_error.restype = ctypes.c_char_p
    exports.pyronn_instruction_set.restype = ctypes.c_char_p
except (tf.errors.OpError, OSError, AttributeError) as error:
    raise _unusable(f"does not load: {getattr(error, 'message', error)}") from None

if exports.pyronn_load_error():
    raise LoadError(
        f"{PATH} could not register its ops with TensorFlow {tf.__version__}: "
        + exports.pyronn_load_error().decode(),
        "Use TensorFlow 2.16 or later, or 2.10 on Windows.",
    )
if not hasattr(ops, "pyronn_project"):
    raise LoadError(
        f"This process already had the ops of {PATH}, from another copy or through ctypes.",
        "Load one copy of pyronn_layers only, and import it before you open its library yourself.",
    )


def follow_thread_setting() -> None:
    """Hands TensorFlow's intra-op setting to the thread pool, which the C API does not show it."""
    # The public getter lists the GPUs, which starts CUDA and so fixes CUDA_VISIBLE_DEVICES.
    threads = getattr(context(), "_intra_op_parallelism_threads", None)
    exports.pyronn_set_thread_limit(threads or 0)


follow_thread_setting()
