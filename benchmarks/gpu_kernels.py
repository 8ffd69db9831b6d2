"""Times each row of cuda/kernel_table.h on every workload that it can serve.

    python -m benchmarks.gpu_kernels

Times are in milliseconds on the GPU, repacking included. The calls are replayed from a CUDA graph,
so the host plays no part. A kernel is marked if its result differs from that of the usual one.
"""

from __future__ import annotations

import argparse
import functools
import re
from collections.abc import Callable
from pathlib import Path

import torch

from pyronn_layers._core.kernels import Operator, Settings
from pyronn_layers.torch import _kernels

from .gpu_workloads import WORKLOADS, milliseconds
from .kernels import OPERATORS, chosen_kernels, native_scan

TABLE = Path(__file__).parents[1] / "cuda" / "kernel_table.h"
DEVICE = torch.device("cuda")


def replayed(call: Callable[[], torch.Tensor], repeats: int) -> tuple[float, torch.Tensor]:
    """The time of one call, and its result."""
    result = call()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        for _ in range(repeats):
            call()
    return milliseconds(graph.replay, DEVICE) / repeats, result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="a pattern for the names of the workloads")
    parser.add_argument("--kernels", default="", help="a pattern for the names of the kernels")
    options = parser.parse_args()
    rows = re.findall(r"F\((\w+), +k(\w+),", TABLE.read_text())
    for name, work in WORKLOADS.items():
        if not re.search(options.only, name):
            continue
        print(name, flush=True)
        (settings, vectors), arrays = native_scan(work.geometry()), work.arrays(DEVICE)
        for operator in OPERATORS:
            data = arrays["back" in operator]
            data = data.unsqueeze(1 + ("back" in operator)) if data.ndim == 3 else data
            call = functools.partial(
                _kernels.apply, Operator(operator), data, vectors, Settings(**vars(settings))
            )
            repeats = 10 if work.updates < 1e9 else 1
            time, expected = replayed(call, repeats)
            figures = [f"{operator}: {time:.4g}"]
            for kernel, task in rows:
                if task.lower() != operator.replace("_", "") or not re.search(
                    options.kernels, kernel
                ):
                    continue
                try:
                    with chosen_kernels(kernel):
                        time, result = replayed(call, repeats)
                except ValueError:  # it does not serve this scan
                    continue
                agrees = (result - expected).norm() < 2e-4 * expected.norm()
                figures.append(f"{kernel.split('_')[0]} {time:.4g}{'' if agrees else ' DIFFERS'}")
            print("  " + ", ".join(figures), flush=True)


if __name__ == "__main__":
    main()
