"""Virtual environments that are set up once and then reused."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .common import run


def python_of(venv: Path) -> Path:
    """The environment's interpreter. Makes the environment if need be."""
    python = venv / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    if not (python.exists() and any(python.parent.glob("pip*"))):
        print(f"Making {venv}", flush=True)
        remedy = "On Debian and Ubuntu, run `apt-get install python3-venv` first."
        run(sys.executable, "-m", "venv", venv, remedy=remedy)
    return python


@contextmanager
def stamp(path: Path, state: object) -> Iterator[bool]:
    """Yields whether the block has yet to succeed with this state."""
    stale = not path.exists() or path.read_text("utf-8") != repr(state)
    yield stale
    if stale:
        path.write_text(repr(state), "utf-8")


def install(venv: Path, name: str, *arguments: str, state: object = None) -> Path:
    """Runs `pip install`, unless it has with these arguments and state. Returns the interpreter."""
    python = python_of(venv)
    with stamp(venv / f"{name}.stamp", (arguments, state)) as stale:
        if stale:
            print("Running pip install", *arguments, flush=True)
            # Byte-compiling TensorFlow takes longer than unpacking it, and few modules are used.
            run(python, "-m", "pip", "install", "-qq", "--no-compile", *arguments)
    return python
