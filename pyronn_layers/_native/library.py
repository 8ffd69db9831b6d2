"""This module finds and opens the native library, or says why it cannot be opened."""

from __future__ import annotations

import ctypes
import functools
import platform
import sys
from pathlib import Path

from .interface import declare

FOLDER = Path(__file__).parents[1]
PATH = FOLDER / ("pyronn_ops.dll" if sys.platform == "win32" else "pyronn_ops.so")
REINSTALL = (
    "Install the wheel for this platform with `pip install --force-reinstall --no-deps WHEEL`, or "
    "build from source with `pip install .` in a clone."
)


class LoadError(ImportError):
    """This error keeps the cause and the remedy apart, for `pyronn-layers doctor`."""

    def __init__(self, cause: str, remedy: str = REINSTALL) -> None:
        super().__init__(f"{cause}\n{remedy}")
        self.cause, self.remedy = cause, remedy


def _this_platform() -> str:
    machine = platform.machine().lower().replace("amd64", "x86_64").replace("arm64", "aarch64")
    return f"{platform.system().replace('Darwin', 'macOS')} on {machine}"


def _platform_of(library: Path) -> str | None:
    """Return the platform that a library's PE, Mach-O or ELF header names."""
    with library.open("rb") as file:
        header = file.read(20)
    if header.startswith(b"MZ"):
        return "Windows on x86_64"
    if header.startswith(b"\xcf\xfa\xed\xfe\x0c\0\0\1"):
        return "macOS on aarch64"
    machine = {b"\x3e\0": "x86_64", b"\xb7\0": "aarch64"}.get(header[18:])
    return f"Linux on {machine}" if machine and header.startswith(b"\x7fELF") else None


def load_error(error: BaseException) -> LoadError:
    """Explain why no library loads here, given the error from opening `PATH`."""
    if sys.platform not in ("linux", "darwin", "win32"):
        return LoadError(
            f"pyronn_layers has no library for {_this_platform()}.",
            "Use Linux (x86_64 or aarch64), macOS (arm64) or Windows (x86_64).",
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
    if not PATH.is_file():
        return LoadError(f"{PATH} is missing.", remedy)
    return LoadError(f"{PATH} does not load: {getattr(error, 'message', error)}", remedy)


@functools.cache
def load() -> ctypes.CDLL:
    """Open the library on first use, or raise LoadError.

    Where TensorFlow is in use it must be the first to open the file, or it returns no wrappers.
    """
    try:
        return declare(ctypes.CDLL(str(PATH)))
    except (OSError, AttributeError) as error:  # Another version's library lacks symbols.
        raise load_error(error) from None
