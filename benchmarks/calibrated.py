"""Calibrated, helical and wide cones, beside the upright one and beside the general kernels.

    PYRONN_TENSORFLOW=0 python -m benchmarks.calibrated --instruction-set avx2

These are whole calls of the NumPy front. The sides of each ratio take turns.
"""

from __future__ import annotations

import argparse
import os
import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

import pyronn_layers.numpy as pl
from pyronn_layers import _native

from .kernels import GENERAL_LAYOUT, chosen_kernels, kernel_call
from .workloads import c_arm, standard, turned, updates

Call = Callable[[], object]


def whole_call(name: str, geometry: pl.Geometry) -> Call:
    if name == "voxel_backproject":
        return kernel_call(name, geometry)
    shape = geometry.volume_shape if name == "project" else geometry.sinogram_shape
    return partial(getattr(pl, name), np.ones(shape, np.float32), geometry)


def in_turns(calls: Sequence[Call], rounds: int, clock: Callable[[], float]) -> list[float]:
    def seconds(call: Call) -> float:
        start = clock()
        call()
        return clock() - start

    return list(np.min([[seconds(call) for call in calls] for _ in range(rounds)], 0))


def over_upright(timed: Callable[[Sequence[Call]], list[float]]) -> None:
    cone = standard("cone")
    # Eight turns, in which the beam crosses the volume once.
    angles = np.linspace(-8 * np.pi, 8 * np.pi, 360)
    helix = cone.replace(angles=angles, pitch=28, detector_shape=(32, 384))
    works = {
        "rolled by 0.5°": cone.replace(detector_roll=np.radians(0.5)),
        "rolled by 2°": standard("rolled"),
        "each view turned by up to 0.5°": turned(cone, 0.5),
        "each view turned by up to 2°": standard("tilted"),
        "helical, 360 views of 32 rows": helix,
    }
    names = ("project", "backproject", "voxel_backproject", "fbp")
    cells = {}
    for name in names:
        chosen = [cone, *(work for work in works.values() if name != "fbp" or work is not helix)]
        times = timed([whole_call(name, work) for work in chosen])
        rates = [updates(work, 1) / seconds for work, seconds in zip(chosen, times, strict=True)]
        cells[name] = [f"{rate / rates[0]:.2f}" for rate in rates[1:]] + [""]
    print(
        "| rate over the upright cone's | `project` | `backproject` | last step of `fbp` | `fbp` |"
    )
    print("|---|--:|--:|--:|--:|")
    for k, label in enumerate(works):
        print(f"| {label} |", " | ".join(cells[name][k] for name in names), "|")


def over_general(timed: Callable[[Sequence[Call]], list[float]], instruction_set: str) -> None:
    def in_general_layout(call: Call) -> None:
        with chosen_kernels(instruction_set, GENERAL_LAYOUT):
            call()

    wide = standard("cone", pixel=2, rays_per_pixel=1)
    print("| work | call | GUPS | over the general layout |\n|---|---|--:|--:|")
    for label, geometry, name in (
        ("C-arm, 256³", c_arm(256), "voxel_backproject"),
        ("C-arm, 512³", c_arm(512), "voxel_backproject"),
        ("cone of 74°", wide, "project"),
        ("cone of 74°", wide, "backproject"),
    ):
        call = whole_call(name, geometry)
        fast, general = timed([call, partial(in_general_layout, call)])
        called = "last step of `fbp`" if name == "voxel_backproject" else f"`{name}`"
        rate = updates(geometry, 1) / fast / 1e9
        print(f"| {label} | {called} | {rate:.2f} | {general / fast:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--instruction-set", default=_native.instruction_set())
    parser.add_argument("--rounds", type=int, default=3, help="the best of which counts")
    parser.add_argument("--cpu-time", action="store_true", help="of all threads, on a busy machine")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    timed = partial(in_turns, rounds=arguments.rounds, clock=clock)
    with chosen_kernels(arguments.instruction_set):
        over_upright(timed)
        print()
        over_general(timed, arguments.instruction_set)
    print(f"\nLoad average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
