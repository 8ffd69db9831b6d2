"""The fixed cost of a call in `tf.function`, against a `tf.nn.conv2d` of the same image.

python -m benchmarks.overhead
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

import pyronn_layers as pl

from .measure import measure

SIZE, VIEWS, BINS = 32, 16, 48
CALLS, ROUNDS = 100, 5
PEER = "tf.nn.conv2d"


def candidates() -> dict[str, tuple[Callable[[tf.Tensor], Any], tf.Tensor]]:
    geometry = pl.FanBeam(
        volume_shape=(SIZE, SIZE),
        detector_shape=BINS,
        detector_spacing=1.5,
        angles=np.linspace(0, 2 * np.pi, VIEWS, endpoint=False),
        source_isocenter_distance=2 * SIZE,
        source_detector_distance=3 * SIZE,
    )
    image, sinogram = tf.random.normal((1, SIZE, SIZE)), tf.random.normal((1, VIEWS, BINS))
    kernel = tf.random.normal((3, 3, 1, 1))
    return {
        PEER: (lambda x: tf.nn.conv2d(x, kernel, 1, "SAME"), image[..., None]),
        "project": (lambda x: pl.project(x, geometry), image),
        "backproject": (lambda x: pl.backproject(x, geometry), sinogram),
        "fbp": (lambda x: pl.fbp(x, geometry), sinogram),
        "layers.Projection": (pl.layers.Projection(geometry), image[..., None]),
    }


def seconds(function: Callable[[tf.Tensor], Any], data: tf.Tensor) -> float:
    # Reading the result waits for a GPU.
    return measure(lambda: [function(data).numpy() for _ in range(CALLS)], 0.2).seconds / CALLS


def main() -> None:
    argparse.ArgumentParser(description=__doc__.splitlines()[0]).parse_args()
    calls = {name: (tf.function(call), data) for name, (call, data) in candidates().items()}
    for function, data in calls.values():
        function(data)
    # Taking turns lets a busy moment of the machine hit all alike.
    rounds = [{name: seconds(*call) for name, call in calls.items()} for _ in range(ROUNDS)]
    best = {name: min(times[name] for times in rounds) for name in calls}
    print(f"| {SIZE} x {SIZE}, {VIEWS} views | microseconds | over conv2d |\n|---|--:|--:|")
    for name, time in best.items():
        print(f"| `{name}` | {time * 1e6:.0f} | {time / best[PEER]:.2f} |")


if __name__ == "__main__":
    main()
