"""This module prints the lines of the doctor's report."""

from __future__ import annotations

import sys
from typing import NamedTuple


class Problem(NamedTuple):
    cause: str
    remedy: str


def show(name: str, value: object) -> None:
    text = f"{name:17}{value}"
    encoding = sys.stdout.encoding or "ascii"  # a Windows pipe cannot take every path
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
