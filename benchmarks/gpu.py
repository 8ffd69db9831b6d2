"""Times whole calls of the PyTorch front on a GPU, beside each peer that is installed.

    python -m benchmarks.gpu

Times are in milliseconds, with the arrays on the device. Each library runs in a process of its own.
The column "sum" is that of a library's projection over ours, which shows that the scans agree. It
needs no TensorFlow.
"""

from __future__ import annotations

import argparse
import functools
import importlib.util
import multiprocessing
import warnings
from concurrent.futures import ProcessPoolExecutor

import torch
from torch import Tensor, nn

import pyronn_layers.torch as pl

from .gpu_peers import PEERS, Calls
from .gpu_workloads import WORKLOADS, Workload, milliseconds

COLUMNS = ("project", "backproject", "fbp", "fbp + gradient", "by angles", "sum")
TRAINED = "fan 256^2 x 60, batch 4"


def ours(work: Workload, x: Tensor, y: Tensor) -> Calls:
    geometry, learned = work.geometry(), y.detach().requires_grad_()
    angles = torch.tensor(geometry.angles, requires_grad=True)
    return {
        "project": lambda: pl.project(x, geometry),
        "backproject": lambda: pl.backproject(y, geometry),
        "fbp": lambda: pl.fbp(y, geometry),
        "fbp + gradient": lambda: torch.autograd.grad(pl.fbp(learned, geometry), learned, x),
        "by angles": lambda: torch.autograd.grad(
            pl.project(x, geometry.replace(angles=angles)), angles, y
        ),
    }


def measure(
    library: str, works: dict[str, Workload], device: torch.device
) -> dict[str, dict[str, float]]:
    """One library's figures for each workload."""
    warnings.simplefilter("ignore")  # our advice about sparse scans
    rows = {}
    for name, work in works.items():
        calls = PEERS.get(library, ours)(work, *work.arrays(device))
        rows[name] = {column: milliseconds(call, device) for column, call in calls.items()}
        if "project" in calls:
            rows[name]["sum"] = float(calls["project"]().sum())
    return rows


def training_steps(work: Workload, device: torch.device) -> dict[str, float]:
    """The time of a step of ten unrolled stages, each a gradient step and three convolutions."""
    geometry, (x, y) = work.geometry(), (array[:, None] for array in work.arrays(device))
    convolution = functools.partial(nn.Conv2d, kernel_size=3, padding=1, device=device)
    stages = nn.ModuleList(
        nn.Sequential(
            convolution(2, 32), nn.ReLU(), convolution(32, 32), nn.ReLU(), convolution(32, 1)
        )
        for _ in range(10)
    )

    def step(with_projectors: bool = True) -> None:
        image = x
        for stage in stages:
            update = image
            if with_projectors:
                update = 1e-5 * pl.backproject(pl.project(image, geometry) - y, geometry)
            image = image + stage(torch.cat([image, update], 1))
        torch.autograd.grad(image.square().mean(), list(stages.parameters()))

    times = {
        "without projectors": milliseconds(lambda: step(False), device),
        "with them": milliseconds(step, device),
    }
    if device.type == "cuda":
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            step()
        times["with them, as a CUDA graph"] = milliseconds(graph.replay, device)
    return times


def main() -> None:
    installed = [name for name in PEERS if importlib.util.find_spec(name)]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="time the workloads whose names hold this")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=installed)
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--shrink", type=int, default=1, help="divide every size by this")
    options = parser.parse_args()
    works = {
        name: w.shrunk(options.shrink) for name, w in WORKLOADS.items() if options.only in name
    }
    on_gpu = options.device.type == "cuda"
    tables = {}
    for library in ["ours", *(options.peers if on_gpu else [])]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            tables[library] = process.submit(measure, library, works, options.device).result()

    title = torch.cuda.get_device_name(options.device) if on_gpu else "CPU"
    print(f"{title:24}" + "".join(f"{column:>15}" for column in COLUMNS))
    for name, work in works.items():
        print(f"{name} ({work.updates / 1e9:.3g} billion updates)")
        for library, table in tables.items():
            if row := dict(table[name]):
                if "sum" in row:
                    row["sum"] /= tables["ours"][name]["sum"]
                cells = (
                    f"{row[column]:15.4g}" if column in row else 15 * " " for column in COLUMNS
                )
                print(f"  {library:22}" + "".join(cells))
    if TRAINED in works:
        for name, time in training_steps(works[TRAINED], options.device).items():
            print(f"A training step on {TRAINED}, {name}: {time:.3g}")


if __name__ == "__main__":
    main()
