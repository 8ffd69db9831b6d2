"""A library that cannot be loaded gives an ImportError with the cause and the remedy."""

import platform
import runpy
import sys
from pathlib import Path

import pytest

from pyronn_layers._native import library
from pyronn_layers._tensorflow import library as tensorflow_library

INSTALLED = library.FOLDER
WINDOWS = sys.platform == "win32"
OTHER_NAME = "pyronn_ops.so" if WINDOWS else "pyronn_ops.dll"


def elf(machine):
    return b"\x7fELF\2\1\1".ljust(16, b"\0") + b"\3\0" + bytes([machine, 0]) + bytes(200)


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A package folder that has no library."""
    folder = tmp_path / "pyronn_layers"
    folder.mkdir()
    monkeypatch.setattr(library, "FOLDER", folder)
    monkeypatch.setattr(library, "PATH", folder / library.PATH.name)
    return folder


def error_of(package):
    with pytest.raises(ImportError) as caught:
        library.load.__wrapped__()
    return str(caught.value)


def test_missing_from_an_installation(package):
    message = error_of(package)
    assert f"{package / library.PATH.name} is missing" in message
    assert "Install the wheel for this platform" in message


def test_missing_from_a_checkout(package, monkeypatch):
    (package.parent / "build_settings.bzl").touch()
    monkeypatch.setattr(sys, "path", [p for p in sys.path if not Path(p, package.name).exists()])
    message = error_of(package)
    assert "is missing" in message
    assert f"`pip install -e .` in {package.parent}" in message


def test_checkout_shadows_the_installed_package(package, monkeypatch):
    (package.parent / "build_settings.bzl").touch()
    monkeypatch.syspath_prepend(INSTALLED.parent)
    message = error_of(package)
    assert f"shadows the package installed at {INSTALLED}" in message
    assert "Start Python from another folder" in message


def test_library_of_the_other_system(package):
    (package / OTHER_NAME).write_bytes(elf(0x3E) if WINDOWS else b"MZ" + bytes(200))
    other, this = ("Linux", "Windows") if WINDOWS else ("Windows", "Linux")
    assert f"is for {other} on x86_64, and this is {this} on" in error_of(package)


@pytest.mark.skipif(WINDOWS, reason="Windows has one wheel")
def test_library_of_the_other_processor(package):
    this = platform.machine()
    machine, other = (0xB7, "aarch64") if this == "x86_64" else (0x3E, "x86_64")
    (package / "pyronn_ops.so").write_bytes(elf(machine))
    assert f"is for Linux on {other}, and this is Linux on {this}" in error_of(package)


@pytest.mark.parametrize("content", [b"", b"version https://git-lfs\n" * 9], ids=["empty", "text"])
def test_damaged_library(package, content):
    (package / library.PATH.name).write_bytes(content)
    message = error_of(package)
    assert "does not load" in message
    assert "Install the wheel for this platform" in message


def test_ops_that_the_process_already_has(monkeypatch):
    # TensorFlow then returns no wrappers. A real second copy would spoil this process's kernels.
    monkeypatch.setattr(tensorflow_library.tf, "load_op_library", lambda path: object())
    with pytest.raises(ImportError, match="Load one copy of pyronn_layers only"):
        runpy.run_path(tensorflow_library.__file__, run_name="pyronn_layers._tensorflow.again")


@pytest.mark.skipif(WINDOWS, reason="the library has another name there")
@pytest.mark.parametrize(
    ("header", "message"),
    [
        (elf(0xB7), "is for Linux on aarch64, and this is macOS on aarch64"),
        (bytes.fromhex("cffaedfe0c000001") + bytes(200), "does not load"),
    ],
    ids=["Linux's", "its own"],
)
def test_a_mac_tells_its_own_library_from_another(package, monkeypatch, header, message):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(platform, "machine", lambda: "arm64")
    (package / "pyronn_ops.so").write_bytes(header)
    assert message in error_of(package)


def test_unsupported_system(package, monkeypatch):
    monkeypatch.setattr(sys, "platform", "freebsd14")
    monkeypatch.setattr(platform, "system", lambda: "FreeBSD")
    assert "has no library for FreeBSD" in error_of(package)
