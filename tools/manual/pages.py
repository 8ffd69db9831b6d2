"""The manual's pages, and the programs that their code blocks add up to."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
import warnings
from pathlib import Path
from typing import Any, NamedTuple

from ..common import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_FRONT = re.compile(r"^(?:import|from) pyronn_layers\.(torch|jax)\b", re.MULTILINE)


class Program(NamedTuple):
    page: Path
    framework: str
    source: str  # with blank lines in place of the prose, so that tracebacks point into the page


def blocks(page: Path, language: str) -> list[tuple[int, str]]:
    """Each block's code, after the number of lines before it."""
    text = page.read_text("utf-8")
    found = (match for match in _BLOCK.finditer(text) if match[1] == language)
    return [(text.count("\n", 0, match.start(2)), match[2]) for match in found]


def programs(page: Path) -> list[Program]:
    """A block goes on from the one before, unless it imports the PyTorch or the JAX front."""
    found: list[Program] = []
    for line, code in blocks(page, "python"):
        if (front := _FRONT.search(code)) or not found:
            found.append(Program(page, front[1] if front else "tensorflow", ""))
        source = found[-1].source
        found[-1] = found[-1]._replace(source=source + "\n" * (line - source.count("\n")) + code)
    return found


def run(program: Program) -> dict[str, Any]:
    """Runs it in an empty folder, and returns its variables. A warning at its lines is an error."""
    variables: dict[str, Any] = {"__name__": "manual"}
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        stack.callback(os.chdir, Path.cwd())
        stack.enter_context(warnings.catch_warnings())
        os.chdir(folder)
        warnings.filterwarnings("error", module="manual")
        warnings.filterwarnings("ignore", "FigureCanvasAgg is non-interactive")
        exec(compile(program.source, program.page, "exec"), variables)
    return variables
