"""This package finds, builds and loads the plug-in that lets XLA call the native ops."""

from __future__ import annotations

import ctypes
import os
import shutil
import sys
from pathlib import Path

import tensorflow as tf

from .. import gpu, library
from . import compiler

# TensorFlow says this without the plug-in. On a GPU it names XLA_GPU_JIT devices.
XLA_ERROR = (
    "Detected unsupported operations when trying to compile graph ... "
    "No registered 'PyronnProject' OpKernel for XLA_CPU_JIT devices"
)

_loaded: Path | None = None
_problem = ""


def is_loaded() -> bool:
    """Return whether the native ops run under XLA. On a GPU that needs the CUDA kernels too."""
    return _loaded is not None and (gpu.is_registered() or not tf.config.get_visible_devices("GPU"))


def status() -> str:
    """Say in one line where the plug-in came from, or why there is none."""
    if not _loaded:
        return f"not loaded: {' '.join(_problem.split())}"
    return f"loaded from {_loaded}" + ("" if is_loaded() else ", for the CPU only")


def remedies() -> list[str]:
    """List the remedies for XLA_ERROR that are available on this machine."""
    building = [] if _loaded or _obstacle() else ["run `pyronn-layers build-plugin`"]
    return [*building, "pass jit_compile=False", "trace inside `with pyronn_layers.portable():`"]


def build() -> Path:
    """Compile the plug-in into the user's cache, unless a valid one is there, and load it.

    Raises RuntimeError with a message for the user.
    """
    if _obstacle():
        raise RuntimeError(f"the plug-in was not built: {_obstacle()}")
    import fcntl

    folder = _cache_folder()
    path = folder / compiler.file_name()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with open(folder / "lock", "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # a second process waits, and then finds the file
            try:
                plugin = _open(path)
            except OSError:
                for abandoned in folder.glob(f"{compiler.SCRATCH_PREFIX}*"):
                    shutil.rmtree(abandoned, ignore_errors=True)
                plugin = _open(compiler.compile_into(folder))
        _install(plugin, path)
    except OSError as error:
        raise RuntimeError(f"the plug-in could not be set up in {folder}: {error}") from error
    return path


def _obstacle() -> str:
    if sys.platform != "linux":
        return "it exists for Linux only"
    if [int(number) for number in tf.__version__.split(".")[:2]] < [2, 20]:
        # Older wheels lack the header xla/ffi/api/ffi.h.
        return f"it needs TensorFlow 2.20 or later, and this is {tf.__version__}"
    if tf.sysconfig.get_build_info().get("is_rocm_build"):
        return "it does not serve ROCm builds of TensorFlow"
    if os.environ.get("PYRONN_PLUGIN") == "0":
        return "PYRONN_PLUGIN=0 turns it off"
    return ""


def _cache_folder() -> Path:
    if chosen := os.environ.get("PYRONN_CACHE"):
        return Path(chosen).expanduser().resolve()
    base = Path(os.environ.get("XDG_CACHE_HOME", ""))
    base = base if base.is_absolute() else Path("~/.cache").expanduser()
    return base / "pyronn-layers" / "plugin"


def _open(path: Path) -> ctypes.CDLL:
    # Opening a truncated file, or one made for another TensorFlow, may crash the process.
    if not compiler.is_sealed(path):
        raise OSError(f"{path} is damaged, or was built for another TensorFlow or other sources")
    return ctypes.CDLL(str(path))


def _install(plugin: ctypes.CDLL, path: Path) -> None:
    global _loaded
    if _loaded:
        return  # XLA takes each handler once
    library.exports.pyronn_plugin_interface.restype = ctypes.c_void_p
    plugin.pyronn_plugin_install.argtypes = [ctypes.c_void_p, ctypes.c_bool]
    plugin.pyronn_plugin_install.restype = ctypes.c_char_p
    interface = library.exports.pyronn_plugin_interface()
    if complaint := plugin.pyronn_plugin_install(interface, gpu.is_registered()):
        raise OSError(complaint.decode(errors="replace"))
    _loaded = path


def _load() -> str:
    """Load the plug-in from the user's cache or from the wheel, or return why neither loaded."""
    problem = f"there is none for TensorFlow {compiler.abi_version(tf.__version__)}"
    for find_folder in (_cache_folder, lambda: Path(__file__).parent):
        try:
            path = find_folder() / compiler.file_name()
            if path.exists():
                _install(_open(path), path)
                return ""
        except (OSError, RuntimeError) as error:
            problem = str(error)
    return problem


_problem = _obstacle() or _load()
