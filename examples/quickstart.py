"""Projects a phantom, and reconstructs it by FBP and by gradient descent through the projector."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import tensorflow as tf
from tqdm import trange

import pyronn_layers as pl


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
    parser.add_argument("--views", type=int, default=180)
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--output", type=Path, default=Path("out/quickstart.png"))
    arguments = parser.parse_args(argv)

    size = arguments.size
    geometry = pl.FanBeam(
        volume_shape=(size, size),
        detector_shape=size * 3 // 2,
        detector_spacing=1.5,
        angles=np.linspace(0, 2 * np.pi, arguments.views, endpoint=False),
        source_isocenter_distance=2 * size,
        source_detector_distance=3 * size,
    )
    phantom = pl.phantoms.shepp_logan()
    truth = phantom.volume(geometry)
    sinogram = pl.project(truth, geometry)
    results = {
        "Sinogram": (sinogram, phantom.sinogram(geometry)),
        "FBP": (pl.fbp(sinogram, geometry), truth),
        "Gradient descent": (descend(sinogram, geometry, arguments.steps), truth),
    }

    errors = {}
    figure, axes = plt.subplots(1, 4, figsize=(14, 3.9), layout="constrained")
    axes[0].imshow(truth, cmap="gray", vmin=0, vmax=0.5, origin="lower")
    axes[0].set_title("Phantom")
    for axis, (name, (result, exact)) in zip(axes[1:], results.items(), strict=True):
        errors[name] = float(np.linalg.norm(result - exact) / np.linalg.norm(exact))
        print(f"{name}: {errors[name]:.2%} from the exact one (relative L2)")
        style = {"aspect": "auto"} if name == "Sinogram" else {"vmin": 0, "vmax": 0.5}
        axis.imshow(result, cmap="gray", origin="lower", **style)
        axis.set_title(f"{name}, error {errors[name]:.1%}")
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(arguments.output)
    print(f"wrote {arguments.output}")
    return errors


if __name__ == "__main__":
    main()
