"""Reconstructs a phantom by FBP, and from few views by gradient descent through the projector."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import tensorflow as tf
from tqdm import trange

import pyronn_layers as pl

SKIP = 12  # the sparse scan keeps one view in so many


def descend(sinogram: tf.Tensor, geometry: pl.Geometry, steps: int) -> tf.Tensor:
    """Least squares with Nesterov's momentum, keeping the image non-negative."""
    image, previous = (tf.Variable(tf.zeros(geometry.volume_shape)) for _ in range(2))
    # The row sums of the normal matrix bound its curvature, so their inverse is a safe step.
    rate = 1 / pl.backproject(pl.project(tf.ones_like(image), geometry), geometry)

    @tf.function
    def step(momentum: tf.Tensor) -> None:
        ahead = image + momentum * (image - previous)
        with tf.GradientTape() as tape:
            tape.watch(ahead)
            loss = tf.nn.l2_loss(pl.project(ahead, geometry) - sinogram)
        previous.assign(image)
        image.assign(tf.nn.relu(ahead - rate * tape.gradient(loss, ahead)))

    for k in trange(steps, desc="gradient descent"):
        step(tf.constant(k / (k + 3)))
    return image.value()


def main(argv: Sequence[str] | None = None) -> dict[str, float]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=256, help="pixels along each side")
    parser.add_argument("--views", type=int, default=720)
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--output", type=Path, default=Path("out/quickstart.png"))
    arguments = parser.parse_args(argv)

    size = arguments.size
    geometry = pl.FanBeam(
        volume_shape=(size, size),
        detector_shape=size * 3,
        detector_spacing=0.75,
        angles=np.linspace(0, 2 * np.pi, arguments.views, endpoint=False),
        source_isocenter_distance=2 * size,
        source_detector_distance=3 * size,
    )
    phantom = pl.phantoms.shepp_logan()
    truth = phantom.volume(geometry, oversample=4)
    sinogram, measured = pl.project(truth, geometry), phantom.sinogram(geometry)
    few, sparse = geometry.select_views(slice(None, None, SKIP)), sinogram[::SKIP]
    results = {
        "Sinogram": (sinogram, measured, len(sinogram)),
        "FBP": (pl.fbp(measured, geometry), truth, len(sinogram)),
        "Sparse FBP": (pl.fbp(sparse, few), truth, len(sparse)),
        "Gradient descent": (descend(sparse, few, arguments.steps), truth, len(sparse)),
    }

    errors = {}
    figure, axes = plt.subplots(1, 4, figsize=(12, 3.4), layout="constrained")
    for axis, (name, (result, exact, views)) in zip(axes, results.items(), strict=True):
        errors[name] = float(np.linalg.norm(result - exact) / np.linalg.norm(exact))
        print(f"{name}, {views} views: {errors[name]:.2%} from the exact one (relative L2)")
        style = {"aspect": "auto"} if name == "Sinogram" else {"vmin": 0, "vmax": 0.5}
        axis.imshow(result, cmap="gray", origin="lower", **style)
        axis.set_title(f"{name}\n{views} views, error {errors[name]:.1%}")
        axis.set_axis_off()
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(arguments.output)
    print(f"wrote {arguments.output}")
    return errors


if __name__ == "__main__":
    main()
