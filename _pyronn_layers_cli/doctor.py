"""The doctor reports on the installation, and finds what is wrong with it."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import platform
import sys
from collections.abc import Iterator
from importlib import metadata

from . import frameworks
from .report import Problem, describe, show

PACKAGES = ("tensorflow", "tensorflow-cpu", "tensorflow-gpu", "tf-nightly", "torch", "jax", "keras")
REINSTALL = "Install the wheel for this platform again, or run `pip install .` in a clone."
ON_GPU = (
    "Update the NVIDIA driver, and check that the library holds kernels for this GPU (see "
    f'"built with"). Until then, {frameworks.CPU_ONLY}=1 keeps TensorFlow\'s ops on the CPU.'
)
ON_CPU = f"If the library was built with your own CXXFLAGS, build it without them. {REINSTALL}"


def examine() -> int:
    """Print the report, and return the exit status."""
    show("Python", f"{platform.python_version()} at {sys.executable}")
    show("system", f"{platform.system()} {platform.release()} {platform.machine()}")
    for name in (*PACKAGES, "numpy"):
        with contextlib.suppress(metadata.PackageNotFoundError):
            show(name, metadata.version(name))
    problems = list(_problems())
    print()
    for problem in problems:
        show("PROBLEM", problem.cause)
        show("remedy", problem.remedy)
    if not problems:
        print("All is well.")
    return 1 if problems else 0


def _problems() -> Iterator[Problem]:
    names = [name for name in ("tensorflow", "torch", "jax") if importlib.util.find_spec(name)]
    if "tensorflow" not in names or os.environ.get("PYRONN_TENSORFLOW") == "0":
        names = ["numpy", *(name for name in names if name != "tensorflow")]
    else:
        try:
            import tensorflow  # noqa: F401
        except Exception as error:
            yield Problem(f"TensorFlow does not import: {describe(error)}", _tensorflow_remedy())
            return
    try:
        _show_library()
    except Exception as error:
        cause = getattr(error, "cause", None) or describe(error)
        remedy = getattr(error, "remedy", REINSTALL)
        yield Problem(f"pyronn_layers does not import: {cause}", remedy)
        return
    for name in names:
        try:
            for found in getattr(frameworks, name)():
                yield from [found] if isinstance(found, Problem) else _faults_of(found)
        except Exception as error:
            yield Problem(
                f"pyronn_layers cannot use {name}: {describe(error)}",
                f"Install a current {name}, or uninstall it. The other frameworks do not need it.",
            )


def _show_library() -> None:
    import pyronn_layers
    from pyronn_layers import _native
    from pyronn_layers._native.library import PATH

    _native.load()
    show("pyronn-layers", f"{pyronn_layers.__version__} at {PATH.parent}")
    record = PATH.with_suffix(".txt")
    show("built with", record.read_text("utf-8").strip() if record.exists() else "(no record)")
    show("instruction set", _instruction_set(_native.instruction_set()))
    show("threads", _native.thread_count())


def _faults_of(device: frameworks.Device) -> Iterator[Problem]:
    from . import checks

    remedy = ON_CPU if device.is_cpu else ON_GPU
    for kind in checks.KINDS:
        try:
            with device.scope():
                results = checks.measure(kind, device)
        except Exception as error:
            yield Problem(f"the ops fail on {device.name}: {describe(error)}", remedy)
            return
        show(device.name, f"{kind:9}" + ", ".join(f"{r.name} {r.error:.1e}" for r in results))
        if wrong := [r for r in results if not r.error <= r.limit]:
            errors = (f"{r.name} is off by {r.error:.1e} (limit {r.limit:.0e})" for r in wrong)
            yield Problem(f"{kind} beam on {device.name}: {', '.join(errors)}", remedy)


def _instruction_set(name: str) -> str:
    if name != "portable":
        return name
    return "portable (NEON)" if platform.machine() == "aarch64" else "portable (SSE2)"


def _tensorflow_remedy() -> str:
    remedy = "Install TensorFlow again, in a new environment. 2.10 and 2.16 need `numpy<2`."
    if sys.platform == "win32":
        remedy += " On Windows it also needs Microsoft's Visual C++ Redistributable."
    return f"{remedy} To do without it, set PYRONN_TENSORFLOW=0."
