"""Environments of programs from conda-forge."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from .common import BuildError, run

CLIENTS = ("micromamba", "mamba", "conda")


def client() -> str | None:
    return next((name for name in CLIENTS if shutil.which(name)), None)


def command(prefix: Path, packages: Iterable[str]) -> list[str]:
    verb = "install" if (prefix / "conda-meta").is_dir() else "create"
    options = ["-y", "-q", "-p", str(prefix), "--override-channels", "-c", "conda-forge"]
    return [client() or CLIENTS[0], verb, *options, *packages]


def install(prefix: Path, packages: Iterable[str], subdir: str | None = None) -> None:
    """Installs packages, for another platform if `subdir` names one, such as win-64."""
    if not client():
        raise BuildError(
            "this needs programs from conda-forge: put micromamba, mamba or conda on PATH"
        )
    packages = list(packages)
    print(f"Installing {' '.join(packages)} into {prefix}", flush=True)
    environment = dict(os.environ)
    if subdir:
        environment |= {"CONDA_SUBDIR": subdir, "CONDA_OVERRIDE_GLIBC": "2.28"}
    run(*command(prefix, packages), env=environment, capture_output=True)
