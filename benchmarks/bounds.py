"""How near each CPU kernel comes to the rate at which a core can issue its instructions.

    python -m benchmarks.bounds --ghz 3.2

Valgrind counts a call's instructions, which takes a quarter of an hour. The call is then timed on
one thread.
"""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from pyronn_layers import _native

from .kernels import OPERATORS, chosen_kernels, kernel_call
from .measure import measure
from .workloads import scan, updates

IMAGE, CONE = (256, 180, 384), (128, 45, 192)
WORKLOADS = {
    "parallel": (scan("parallel", *IMAGE), 1),
    "fan": (scan("fan", *IMAGE), 1),
    "fan, batch 16": (scan("fan", *IMAGE), 16),
    "cone": (scan("cone", *CONE), 1),
    "tilted": (scan("tilted", *CONE), 1),
}


def calls() -> Iterator[Callable[[], object]]:
    """Every operator on every workload."""
    _native.set_thread_limit(1)
    fastest = _native.instruction_set()
    with chosen_kernels("avx2" if fastest == "avx512" else fastest):  # Valgrind lacks AVX-512
        for geometry, batch in WORKLOADS.values():
            for operator in OPERATORS:
                yield kernel_call(operator, geometry, batch)


def count() -> list[int]:
    """The instructions of each of `calls()`."""
    entry = "pyronn::run_on_cpu(pyronn::Operator, pyronn::PreparedPlan const&, float const*, "
    entry += "float*, pyronn::Kernels const&)"
    code = "from benchmarks.bounds import calls\nfor call in calls(): call()"
    with tempfile.TemporaryDirectory() as folder:
        command = ["valgrind", "-q", "--tool=callgrind"]
        command += [f"--zero-before={entry}", f"--dump-after={entry}"]
        command += [f"--callgrind-out-file={folder}/counts", sys.executable, "-c", code]
        subprocess.run(command, check=True, env={**os.environ, "PYRONN_TENSORFLOW": "0"})
        dumps = sorted(Path(folder).glob("counts.*"), key=lambda path: int(path.suffix[1:]))
        return [int(re.findall(r"totals: (\d+)", dump.read_text())[0]) for dump in dumps]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ghz", type=float, required=True, help="the core's clock under load")
    parser.add_argument("--issue", type=float, default=6, help="instructions in a cycle")
    core = parser.parse_args()

    cells = [
        (issued / core.issue, measure(call, 0.5).seconds)
        for issued, call in zip(count(), calls(), strict=True)
    ]
    print("Cycles for an update: taken / least.\n")
    print("| work |", " | ".join(OPERATORS), "|\n|---|--:|--:|--:|--:|")
    for k, (name, (geometry, batch)) in enumerate(WORKLOADS.items()):
        work = updates(geometry, batch)
        row = (
            f"{seconds * core.ghz * 1e9 / work:.2f} / {least / work:.2f}"
            for least, seconds in cells[4 * k : 4 * k + 4]
        )
        print(f"| {name} |", " | ".join(row), "|")


if __name__ == "__main__":
    main()
