"""How near each CPU kernel comes to the rate at which a core can issue its instructions.

    python -m benchmarks.bounds --ghz 3.2

Valgrind counts a call's instructions, which takes a quarter of an hour. The call is then timed on
one thread.
"""

from __future__ import annotations

import argparse
import functools
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from tests.native import harness
from tests.native.scans import regular_scan

from .measure import measure

IMAGE, CONE = ((1, 256, 256), 180, (1, 384)), ((128,) * 3, 45, (192, 192))
WORKLOADS = {
    "parallel": (regular_scan(*IMAGE, cone=False), 1),
    "fan": (regular_scan(*IMAGE), 1),
    "fan, batch 16": (regular_scan(*IMAGE), 16),
    "cone": (regular_scan(*CONE), 1),
    "tilted": (regular_scan(*CONE, degrees=2), 1),
}


def calls() -> Iterator[Callable[[], None]]:
    """Every operator on every workload."""
    module = harness.load()
    module.set_thread_limit(1)
    names = [name for name in module.instruction_sets() if name != "avx512"]  # Valgrind lacks it
    kernels = harness.Kernels(module, names[0])
    for scan, batch in WORKLOADS.values():
        for operator in harness.OPERATORS:
            arrays = [np.ones(shape, np.float32) for shape in scan.shapes(operator, batch)]
            yield functools.partial(kernels.apply_into, operator, scan, *arrays)


def count() -> list[int]:
    """The instructions of each of `calls()`."""
    harness.load()  # compiles, which Valgrind need not watch
    entry = "pyronn::run_on_cpu(pyronn::Operator, pyronn::Plan const&, float const*, float*, "
    entry += "pyronn::Kernels const&)"
    code = "from benchmarks.bounds import calls\nfor call in calls(): call()"
    with tempfile.TemporaryDirectory() as folder:
        command = ["valgrind", "-q", "--tool=callgrind"]
        command += [f"--zero-before={entry}", f"--dump-after={entry}"]
        command += [f"--callgrind-out-file={folder}/counts", sys.executable, "-c", code]
        subprocess.run(command, check=True)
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
    print("| work |", " | ".join(harness.OPERATORS), "|\n|---|--:|--:|--:|--:|")
    for k, (name, (scan, batch)) in enumerate(WORKLOADS.items()):
        updates = batch * np.prod(scan.volume) * scan.vectors.shape[1]
        row = (
            f"{seconds * core.ghz * 1e9 / updates:.2f} / {least / updates:.2f}"
            for least, seconds in cells[4 * k : 4 * k + 4]
        )
        print(f"| {name} |", " | ".join(row), "|")


if __name__ == "__main__":
    main()
