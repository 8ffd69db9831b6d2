"""Finds the rotation axis of the tooth's scan by gradient descent.

With the axis in the right place, and only then, the reconstruction projects back onto the
measurement. The scan is TomoPy's `tooth.h5` (UChicago Argonne, LLC).

    python -m examples.rotation_axis path/to/tooth.h5
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

import keras
import matplotlib.pyplot as plt
import tensorflow as tf
from tqdm import trange

import pyronn_layers as pl
from examples.tooth import load


def main(argv: Sequence[str] | None = None) -> float:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scan", type=Path, help="tooth.h5")
    parser.add_argument("--start", type=float, default=306, help="the first guess, as a column")
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--output", type=Path, default=Path("out/rotation_axis.png"))
    arguments = parser.parse_args(argv)

    sinogram, angles = load(arguments.scan)
    sinogram = sinogram[:, 0]
    middle = (sinogram.shape[1] - 1) / 2
    offset = tf.Variable(middle - arguments.start)
    geometry = pl.ParallelBeam(
        volume_shape=(400, 400),
        detector_shape=sinogram.shape[1],
        detector_offset=offset,
        angles=angles,
    )
    schedule = keras.optimizers.schedules.CosineDecay(1.0, arguments.steps)
    optimizer = keras.optimizers.Adam(schedule, beta_1=0.5)

    def reconstruct() -> tf.Tensor:
        return pl.fbp(sinogram, geometry, "hann", weighting="uniform")

    @tf.function
    def step() -> None:
        with tf.GradientTape() as tape:
            loss = tf.nn.l2_loss(pl.project(reconstruct(), geometry) - sinogram)
        optimizer.apply_gradients([(tape.gradient(loss, offset), offset)])

    before, columns = reconstruct(), [arguments.start]
    for _ in trange(arguments.steps, desc="gradient descent"):
        step()
        columns.append(middle - float(offset))
    print(f"the rotation axis meets column {columns[-1]:.2f}")

    figure, axes = plt.subplots(1, 3, figsize=(13, 4.4), layout="constrained")
    for axis, image, column in (
        (axes[0], before, columns[0]),
        (axes[1], reconstruct(), columns[-1]),
    ):
        axis.imshow(image, cmap="gray")
        axis.set_title(f"Axis at column {column:.1f}")
    axes[2].plot(columns)
    axes[2].set(xlabel="step", ylabel="column")
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(arguments.output)
    print(f"wrote {arguments.output}")
    return columns[-1]


if __name__ == "__main__":
    main()
