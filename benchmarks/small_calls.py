"""Times PyTorch calls with next to no arithmetic, in units of a tiny `Conv2d`.

    python -m benchmarks.small_calls

These are the fixed costs that a training loop pays at every step. All calls run on one thread.
"""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import pyronn_layers.torch as pl

from .measure import best_times

SIZE, BINS, VIEWS, CHOSEN, ITEMS = 4, 6, 500, 40, 4
UNIT, REPEATS = "Conv2d", 10


def candidates() -> dict[str, Callable[[], Any]]:
    angles, random = np.linspace(0, 2 * np.pi, VIEWS, endpoint=False), np.random.default_rng(0)
    scan = pl.FanBeam(
        volume_shape=(SIZE, SIZE),
        detector_shape=BINS,
        detector_spacing=1.5,
        angles=angles,
        source_isocenter_distance=4 * SIZE,
        source_detector_distance=6 * SIZE,
    )
    learnable = scan.replace(angles=torch.tensor(angles, requires_grad=True))
    convolution = torch.nn.Conv2d(1, 1, 3, padding=1)
    image, sinogram = torch.rand(1, 1, SIZE, SIZE), torch.rand(1, 1, VIEWS, BINS)
    few = sinogram[:, :, :CHOSEN].clone()
    images, sinograms = torch.cat([image] * ITEMS), torch.cat([few] * ITEMS)
    projection, reconstruction = pl.Projection(scan), pl.FilteredBackprojection(scan)

    def chosen() -> np.ndarray:
        return random.permutation(VIEWS)[:CHOSEN]

    def per_item() -> torch.Tensor:
        return torch.from_numpy(np.stack([angles[chosen()] for _ in range(ITEMS)]))

    return {
        UNIT: lambda: convolution(image),
        "project": lambda: pl.project(image, scan),
        "backproject": lambda: pl.backproject(sinogram, scan),
        "fbp": lambda: pl.fbp(sinogram, scan),
        "project after select_views": lambda: pl.project(image, scan.select_views(chosen())),
        "fbp after select_views": lambda: pl.fbp(few, scan.select_views(chosen())),
        "project, views per item": lambda: projection(images, views=per_item()),
        "fbp, views per item": lambda: reconstruction(sinograms, views=per_item()),
        "project, step that learns angles": lambda: pl.project(image, learnable).sum().backward(),
        "fbp, step that learns angles": lambda: pl.fbp(sinogram, learnable).sum().backward(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="run the rows whose names match this pattern")
    only = parser.parse_args().only
    torch.set_num_threads(1)
    calls = {n: call for n, call in candidates().items() if n == UNIT or re.search(only, n)}
    rounds = [lambda call=call: [call() for _ in range(REPEATS)] for call in calls.values()]
    times = best_times(rounds)
    print(f"| call | microseconds | over {UNIT} |\n|---|--:|--:|")
    for name, time in zip(calls, times, strict=True):
        print(f"| {name} | {time / REPEATS * 1e6:.0f} | {time / times[0]:.1f} |")


if __name__ == "__main__":
    main()
