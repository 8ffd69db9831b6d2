"""Recovers the rigid motion of a known volume in every view of a simulated cone scan.

Each view has its own turn of up to 1 degree and shift of up to 2 voxels, along all three axes.

    python examples/motion.py
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

import keras
import matplotlib.pyplot as plt
import numpy as np
import tensorflow as tf
from scipy.ndimage import gaussian_filter
from tqdm import trange

import pyronn_layers as pl


def main(argv: Sequence[str] | None = None) -> dict[str, float]:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=64, help="voxels along each side")
    parser.add_argument("--views", type=int, default=60)
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--output", type=Path, default=Path("out/motion.png"))
    arguments = parser.parse_args(argv)

    size, views = arguments.size, arguments.views
    geometry = pl.ConeBeam(
        volume_shape=size,
        detector_shape=size * 5 // 4,
        detector_spacing=1.5,
        angles=np.linspace(0, 2 * np.pi, views, endpoint=False),
        source_isocenter_distance=2 * size,
        source_detector_distance=3 * size,
    )
    volume = gaussian_filter(pl.phantoms.shepp_logan(3).volume(geometry), 1)
    random = np.random.default_rng(0)
    truth = {
        "degrees": random.uniform(-1, 1, (views, 3)),
        "voxels": random.uniform(-2, 2, (views, 3)),
    }
    moved = geometry.moved(rotation=np.radians(truth["degrees"]), translation=truth["voxels"])
    measured = pl.project(volume, moved)
    measured += random.normal(0, 0.001 * np.max(measured), measured.shape)

    # A degree moves the object's edge about as far as a voxel does, so one step size suits both.
    found = {unit: tf.Variable(np.zeros((views, 3))) for unit in truth}
    schedule = keras.optimizers.schedules.CosineDecay(0.3, arguments.steps)
    optimizer = keras.optimizers.Adam(schedule, beta_1=0.8, beta_2=0.9)

    def estimate() -> pl.ConeBeam:
        return geometry.moved(
            rotation=found["degrees"] * (np.pi / 180), translation=found["voxels"]
        )

    @tf.function
    def step() -> None:
        with tf.GradientTape() as tape:
            loss = tf.nn.l2_loss(pl.project(volume, estimate()) - measured)
        variables = list(found.values())
        optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))

    for _ in trange(arguments.steps, desc="gradient descent"):
        step()

    errors = {}
    figure, axes = plt.subplots(1, 4, figsize=(15, 3.9), layout="constrained")
    for axis, unit in zip(axes, truth, strict=False):
        errors[unit] = float(np.max(abs(found[unit] - truth[unit])))
        print(f"largest error in any view: {errors[unit]:.3f} {unit}")
        axis.plot(truth[unit], found[unit].numpy(), ".", label=["x", "y", "z"])
        axis.set(xlabel=f"true, {unit}", ylabel=f"found, {unit}")
        axis.legend()
    for axis, title, scan in ((axes[2], "ignored", geometry), (axes[3], "corrected", estimate())):
        axis.imshow(
            pl.fbp(measured, scan)[size // 2], cmap="gray", vmin=0, vmax=0.5, origin="lower"
        )
        axis.set_title(f"FDK, motion {title}")
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(arguments.output)
    print(f"wrote {arguments.output}")
    return errors


if __name__ == "__main__":
    main()
