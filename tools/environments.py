"""Pythons with a framework for each platform, run natively, under Wine or under QEMU."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from . import conda, venvs
from .common import CACHE, CLIENT, BuildError, run
from .platforms import TOOLS

X86_64, AARCH64, WINDOWS = "manylinux_2_28_x86_64", "manylinux_2_28_aarch64", "win_amd64"
# For each wheel tag: conda's name for the platform, and uv's.
NAMES = {
    X86_64: ("linux-64", "x86_64-manylinux_2_28"),
    AARCH64: ("linux-aarch64", "aarch64-manylinux_2_28"),
    WINDOWS: ("win-64", "x86_64-pc-windows-msvc"),
}
TEST_PACKAGES = ("hypothesis", "pytest", "scipy", "tqdm")
# Users' folders have spaces and letters outside ASCII.
AWKWARD_FOLDER = "Röntgen Labor"


class Environment(NamedTuple):
    platform: str
    python: str
    packages: tuple[str, ...]


ENVIRONMENTS = {
    "windows-2.10": Environment(WINDOWS, "3.10", ("tensorflow==2.10.*", "numpy<2")),
    # Keras 3.16 cannot save a model under NumPy 1, which this TensorFlow needs.
    "windows-2.16": Environment(WINDOWS, "3.11", ("tensorflow==2.16.*", "keras==3.12.*")),
    # From 3.12 on Python calls CopyFile2, which Wine 8 lacks.
    "windows-newest": Environment(WINDOWS, "3.11", ("tensorflow",)),
    # PyPI's PyTorch for Windows is the CPU build.
    "windows-torch": Environment(WINDOWS, "3.11", ("torch",)),
    "linux-2.16": Environment(X86_64, "3.10", ("tensorflow==2.16.*",)),
    "linux-2.19": Environment(X86_64, "3.12", ("tensorflow-cpu==2.19.*",)),
    "linux-newest": Environment(X86_64, "3.13", ("tensorflow", "numpy<2.6")),
    "aarch64-newest": Environment(AARCH64, "3.12", ("tensorflow", "numpy<2.6")),
}


def _program(name: str, package: str) -> str:
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/lib/wine"]))
    if not path:
        raise BuildError(f"{name} is missing: run `apt-get install {package}`")
    return path


def prepare(name: str, refresh: bool = False) -> Path:
    """Downloads an environment unless it is in the cache, and returns its folder."""
    platform, python, packages = environment = ENVIRONMENTS[name]
    subdir, target = NAMES[platform]
    prefix = CACHE / "environments" / name
    if refresh:
        shutil.rmtree(prefix, ignore_errors=True)
    with venvs.stamp(prefix / "stamp", (environment, TEST_PACKAGES, CLIENT)) as stale:
        if stale:
            shutil.rmtree(prefix, ignore_errors=True)
            conda.install(prefix, [f"python={python}"], subdir)
            site = prefix / "lib" / f"python{python}" / "site-packages"
            if platform == WINDOWS:  # conda lays pure packages out for Linux, which Wine confuses
                shutil.rmtree(prefix / "lib", ignore_errors=True)
                site = prefix / "Lib" / "site-packages"
            # Unlike pip, uv follows the dependencies of the target platform.
            uv = [venvs.install(CACHE / "packaging", "uv", "uv"), "-m", "uv", "pip", "install"]
            uv += ["--quiet", "--target", site, "--only-binary=:all:", "--upgrade"]
            uv += ["--python-platform", target, "--python-version", python]
            print("Installing", *packages, flush=True)
            run(*uv, "pip", *packages, *TEST_PACKAGES)
            run(*uv, "--no-deps", CLIENT)
    return prefix


class Installation:
    """A scratch folder, and a virtual environment in it on top of one of ENVIRONMENTS."""

    def __init__(self, name: str, folder: Path, refresh: bool) -> None:
        self.platform, self.folder = ENVIRONMENTS[name].platform, folder
        prefix, venv = prepare(name, refresh), folder / "venv"
        self.variables = {
            k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "PIP"))
        }
        self.variables |= {"LC_ALL": "C.UTF-8", "PYTHONIOENCODING": "utf-8"}
        self.variables["PIP_CONFIG_FILE"] = "nul" if self.platform == WINDOWS else os.devnull
        self.emulator: list[str] = []
        base, self.scripts = prefix / "bin" / "python", venv / "bin"
        if self.platform == WINDOWS:
            self.emulator = [_program("wine64", "wine wine64")]
            base, self.scripts = prefix / "python.exe", venv / "Scripts"
            self.variables |= {
                "WINEPREFIX": str(CACHE / "wine"),
                "WINEDEBUG": "-all",
                "WINEPATH": f"Z:{prefix};Z:{prefix}/Library/bin",
                # No installers or debugger, and Microsoft's C runtime, which NumPy needs.
                "WINEDLLOVERRIDES": "mscoree,mshtml=;winedbg.exe=d;ucrtbase=n,b",
                "KMP_AFFINITY": "disabled",  # or Intel's OpenMP, which PyTorch brings, aborts
            }
        elif self.platform == AARCH64:
            glibc = TOOLS / "aarch64-conda-linux-gnu" / "sysroot"
            if not glibc.is_dir():
                raise BuildError(f"{glibc} is missing: run `python configure.py --install`")
            self.emulator = [_program("qemu-aarch64", "qemu-user"), "-cpu", "neoverse-n1"]
            self.emulator += ["-L", str(glibc), "-E", f"LD_LIBRARY_PATH={prefix}/lib"]
        self.run(base, "-m", "venv", "--system-site-packages", "--without-pip", "venv")

    def run(self, program: Path, *arguments: str, timeout: int = 1800) -> str:
        """Returns the output. Raises BuildError unless the program ends by itself with status 0."""
        try:
            return run(
                *self.emulator,
                program,
                *arguments,
                cwd=self.folder,
                env=self.variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,  # Python under Wine cannot write to a file
                stderr=subprocess.STDOUT,
                timeout=timeout,
            )
        except subprocess.TimeoutExpired as error:
            output = (error.output or b"").decode(errors="replace")
            raise BuildError(f"{program} still ran after {timeout} s:\n{output}") from None

    def python(self, *arguments: str) -> str:
        name = "python.exe" if self.platform == WINDOWS else "python"
        return self.run(self.scripts / name, *arguments)

    def command_line(self, *arguments: str) -> str:
        """Runs the installed `pyronn-layers` script."""
        if self.platform == WINDOWS:
            return self.run(self.scripts / "pyronn-layers.exe", *arguments)
        return self.python(str(self.scripts / "pyronn-layers"), *arguments)


@contextmanager
def installed(name: str, wheels: Path, refresh: bool = False) -> Iterator[Installation]:
    """Installs the platform's newest wheel from a folder, with the environment's own pip."""
    platform, _, packages = ENVIRONMENTS[name]
    found = sorted(wheels.glob(f"pyronn_layers-*-{platform}.whl"), key=os.path.getmtime)
    if not found:
        raise BuildError(
            f"{wheels} has no wheel for {platform}: "
            f"run `python build_pip_pkg.py --platform {platform}`"
        )
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, AWKWARD_FOLDER)
        folder.mkdir()
        shutil.copy(found[-1], folder)
        installation = Installation(name, folder, refresh)
        # Without an index, pip fails unless the environment meets the wheel's requirements.
        options = [] if packages[0].partition("=")[0] == "tensorflow" else ["--no-deps"]
        installation.python("-m", "pip", "install", "--no-index", *options, found[-1].name)
        yield installation
