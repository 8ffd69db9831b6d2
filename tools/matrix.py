"""Tests the wheels in dist/ on several platforms and versions, and prints a table.

Run it as `python -m tools.matrix`, on x86-64 Linux. It needs micromamba or conda, Wine and QEMU.
"""

from __future__ import annotations

import argparse
import re
import shutil
import sys
import time
from pathlib import Path

from .common import ROOT, BuildError
from .environments import AARCH64, ENVIRONMENTS, WINDOWS, X86_64, installed, prepare

SYSTEMS = {WINDOWS: "Windows (Wine)", X86_64: "Linux x86-64", AARCH64: "Linux aarch64 (QEMU)"}
HEADINGS = ["system", "Python", "framework", "Keras", "NumPy", "kernels", "tests"]
# Values, gradients, the Keras layers and the original's client.
TESTS = ["@tests/on_every_platform.txt"]
# QEMU is slow, and what differs there is the kernels.
KERNEL_TESTS = ["tests/conformance/test_values.py", "tests/tensorflow/test_geometry_gradients.py"]

# Under Wine 8, PyTorch can crash on an exception that passes through its C++ code. These tests
# raise one in a backward pass, or crash after a solver was compiled.
CRASHING = ["a_second_derivative_raises", "has_no_gradient", "a_traced_geometry"]
PYTORCH_TESTS = ["tests/conformance", "tests/torch/test_modules.py"]
PYTORCH_TESTS += ["-k", " and not ".join(["torch", *CRASHING])]


def examine(name: str, wheels: Path, refresh: bool, tests: list[str] | None) -> list[str]:
    """Returns a row of the table. Raises BuildError if anything fails."""
    with installed(name, wheels, refresh) as installation:
        report = installation.command_line("doctor")
        print(report, flush=True)
        facts = {line[:17].strip(): line[17:].strip() for line in report.splitlines()}
        platform, kernels = installation.platform, facts["instruction set"]
        flags = [] if platform == AARCH64 else Path("/proc/cpuinfo").read_text().split()
        best = "avx512" if "avx512vl" in flags else "avx2" if "avx2" in flags else "portable"
        if kernels.split()[0] != best:
            raise BuildError(f"this CPU suits the {best} kernels, but those in use are {kernels}")

        # Copies, so that the checkout's package cannot stand in for the installed one.
        for folder in ("tests", "examples"):
            ignore = shutil.ignore_patterns("__pycache__")
            shutil.copytree(ROOT / folder, installation.folder / folder, ignore=ignore)
        for file in ("conftest.py", "pyproject.toml"):
            shutil.copy(ROOT / file, installation.folder)
        usual = KERNEL_TESTS if platform == AARCH64 else TESTS
        tests = tests or (PYTORCH_TESTS if "torch" in facts else usual)
        output = installation.python("-m", "pytest", "-q", "--tb=short", "-rs", *tests)
        print(output, flush=True)
    counts = re.findall(r"\d+ (?:passed|skipped)", output.strip().splitlines()[-1])
    if not counts:
        raise BuildError("pytest ended without a summary")
    package = next(each for each in ("tensorflow", "tensorflow-cpu", "torch") if each in facts)
    framework = facts[package] + ("" if package == "tensorflow" else f" (`{package}`)")
    python = facts["Python"].split()[0]
    versions = [python, framework, facts.get("keras", "none"), facts["numpy"]]
    return [SYSTEMS[platform], *versions, kernels, ", ".join(counts)]


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.matrix", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(ENVIRONMENTS)} (default: all)")
    parser.add_argument("--wheels", type=Path, default=ROOT / "dist", help="(default: dist)")
    parser.add_argument("--refresh", action="store_true", help="download the environments again")
    parser.add_argument("--prepare", action="store_true", help="only download the environments")
    parser.add_argument("--pytest", nargs=argparse.REMAINDER, help="replaces the choice of tests")
    options = parser.parse_args(argv)
    for name in set(options.names) - set(ENVIRONMENTS):
        parser.error(f"{name!r} is not one of {', '.join(ENVIRONMENTS)}")

    rows, failed = [HEADINGS, ["---"] * len(HEADINGS)], []
    for name in options.names or ENVIRONMENTS:
        if options.prepare:
            prepare(name, options.refresh)
            continue
        print(f"===== {name}", flush=True)
        start = time.monotonic()
        try:
            rows.append(examine(name, options.wheels, options.refresh, options.pytest))
        except BuildError as error:
            print(error, flush=True)
            failed.append(name)
        print(f"===== {name} took {time.monotonic() - start:.0f} s\n", flush=True)
    for row in rows if len(rows) > 2 else []:
        print("|", " | ".join(row), "|")
    if failed:
        print("Failed:", ", ".join(failed), file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
