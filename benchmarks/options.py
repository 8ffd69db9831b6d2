"""What `rays_per_pixel` and `subsets` cost, and how long the NumPy front takes to import.

python -m benchmarks.options
"""

from __future__ import annotations

import itertools
import os
import subprocess
import sys
from functools import partial

import tensorflow as tf

import pyronn_layers as pl

from .measure import best_times, time_over
from .workloads import standard


def rays() -> None:
    print("| work | voxels to a pixel | `project` over the finer detector's | `backproject` |")
    print("|---|--:|--:|--:|")
    for kind, count in itertools.product(("fan", "cone"), (1.39, 2, 4)):
        fine = standard(kind)
        coarse = fine.replace(
            detector_shape=[round(size / count) for size in fine.detector_shape],
            detector_spacing=fine.detector_spacing * count,
        )
        volume = tf.random.normal(fine.volume_shape)
        projections = [partial(pl.project, volume, each) for each in (coarse, fine)]
        back = [
            partial(pl.backproject, tf.random.normal(each.sinogram_shape), each)
            for each in (coarse, fine)
        ]
        print(f"| {kind} | {count} | {time_over(*projections):.2f} | {time_over(*back):.2f} |")


def subsets() -> None:
    print("| work | a pass of 20 subsets over a plain iteration of `sirt` |\n|---|--:|")
    for name, geometry in (
        ("fan", standard("fan")),
        ("cone, 128³, 360 views", standard("cone", size=128, views=360, bins=192)),
    ):
        sinogram = tf.random.uniform(geometry.sinogram_shape)
        calls = [
            partial(pl.sirt, sinogram, geometry, iterations, subsets=count)
            for count in (20, 1)
            for iterations in (3, 0)  # the difference leaves out the set-up
        ]
        times = best_times(calls)
        print(f"| {name} | {(times[0] - times[1]) / (times[2] - times[3]):.2f} |")


def import_time() -> None:
    program = "import time; t = time.time(); import pyronn_layers.numpy; print(time.time() - t)"
    environment = {**os.environ, "PYRONN_TENSORFLOW": "0"}
    run = partial(subprocess.check_output, [sys.executable, "-c", program], env=environment)
    print(f"import pyronn_layers.numpy: {min(float(run()) for _ in range(3)):.2f} s")


if __name__ == "__main__":
    for table in (rays, subsets, import_time):
        table()
        print()
