"""MkDocs hooks. They add the pages at the repository's root, and the reference."""

from __future__ import annotations

import inspect
import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File

import pyronn_layers as pl
import pyronn_layers.numpy

ROOT = Path(__file__).parents[2]
_LINK = re.compile(r"\[([^\]]*)\]\((?!\w+:|#)([^)]+)\)")


def on_files(files: Any, config: Any) -> None:
    for name, content in {
        "index.md": (ROOT / "README.md").read_text("utf-8"),
        "CONTRIBUTING.md": (ROOT / "CONTRIBUTING.md").read_text("utf-8"),
        "reference.md": _reference(),
    }.items():
        files.append(File.generated(config, name, content=content))


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """Pages link as they lie in the repository. A link to a source file becomes plain text."""
    folder = ROOT if page.file.generated_by else ROOT / "docs"

    def moved(link: re.Match[str]) -> str:
        target = (folder / link[2]).resolve()
        if target.parent == ROOT and target.name == "CONTRIBUTING.md":
            return f"[{link[1]}]({target.name})"
        if target.is_relative_to(ROOT / "docs"):
            return f"[{link[1]}]({target.relative_to(ROOT / 'docs').as_posix()})"
        return link[1] if target.exists() else link[0]  # MkDocs warns of the latter

    return _LINK.sub(moved, markdown)


def _reference() -> str:
    everywhere = [name for name in pyronn_layers.numpy.__all__ if name in pl.__all__]
    everywhere.sort(key=lambda name: name != "Geometry")  # the other classes refer to it
    original = pl._tensorflow.original.__all__
    sections = {
        "In every framework": _entries(pl, everywhere),
        "`preprocess`": _entries(pl.preprocess, pl.preprocess.__all__),
        "`phantoms`": _entries(pl.phantoms, pl.phantoms.__all__),
        "`layers`": _entries(pl.layers, pl.layers.__all__),
        # Named by its path, so that the site builds without PyTorch.
        "`torch`": "::: pyronn_layers.torch._modules\n"
        "    options: {show_root_heading: false, show_root_toc_entry: false}",
        "`torch.radon`": "::: pyronn_layers.torch.radon\n"
        "    options: {show_root_heading: false, inherited_members: true}",
        "`numpy`": _entries(pyronn_layers.numpy, ["linear_operator"]),
        "In TensorFlow only": _entries(pl, sorted({*pl.__all__} - {*everywhere, *original})),
        "PYRO-NN's interface": _entries(pl, original),
    }
    return "# Reference\n\n" + "\n\n".join(f"## {k}\n\n{text}" for k, text in sections.items())


def _entries(module: Any, names: list[str]) -> str:
    members = (getattr(module, name) for name in names)
    return "\n\n".join(
        f"::: {member.__module__}.{member.__name__}"
        + ("\n    options: {inherited_members: [from_vectors]}" * hasattr(member, "from_vectors"))
        for member in members
        if not inspect.ismodule(member)
    )
