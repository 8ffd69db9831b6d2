"""Learns the reconstruction filter from pairs of sinograms and images, starting at a plain ramp.

Sampling |f| on the FFT's grid gives no gain at f = 0, and the image sinks by an offset. Ram-Lak,
which is sampled in space, has a small gain there. Training moves the ramp towards it, unaided.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import tensorflow as tf
from tqdm.keras import TqdmCallback

import pyronn_layers as pl


def draw(filters: dict[str, np.ndarray], errors: dict[str, np.ndarray], path: Path) -> None:
    figure, axes = plt.subplots(1, 4, figsize=(16, 3.9), layout="constrained")
    for (name, response), style in zip(filters.items(), ("C0s-", "C1o-", "k+--"), strict=True):
        frequencies = np.linspace(0, 0.5, len(response))
        axes[0].plot(frequencies, response, style, markersize=0, label=name)
        axes[1].plot(frequencies[:4], response[:4], style, label=name)
    for axis, title in zip(axes, ("Gain", "Gain at the lowest frequencies"), strict=False):
        axis.set(title=title, xlabel="cycles per pixel")
        axis.legend()
    for axis, name in zip(axes[2:], errors, strict=False):
        shown = axis.imshow(errors[name][0], cmap="RdBu_r", vmin=-0.03, vmax=0.03, origin="lower")
        axis.set_title(f"Error of an unseen image, {name}")
    figure.colorbar(shown, ax=axes[2:])
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)
    print(f"wrote {path}")


def main(argv: Sequence[str] | None = None) -> dict[str, dict[str, float]]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=128, help="pixels along each side")
    parser.add_argument("--views", type=int, default=180)
    parser.add_argument("--phantoms", type=int, default=128, help="to train on")
    parser.add_argument("--epochs", type=int, default=100)
    parser.add_argument("--output", type=Path, default=Path("out/learn_filter.png"))
    arguments = parser.parse_args(argv)

    tf.keras.utils.set_random_seed(0)
    size = arguments.size
    geometry = pl.ParallelBeam(
        volume_shape=(size, size),
        detector_shape=size,
        angles=np.linspace(0, np.pi, arguments.views, endpoint=False),
    )
    ram_lak = pl.filter_response("ram-lak", geometry)
    ramp = np.linspace(0, 0.5, len(ram_lak))
    layer = pl.layers.FilteredBackprojection(geometry, ramp, trainable_filter=True)
    model = tf.keras.Sequential([tf.keras.Input(geometry.sinogram_shape), layer])

    # The sinograms are closed forms, so they owe nothing to the projector.
    count = arguments.phantoms
    phantoms = [pl.phantoms.random_ellipses(seed=seed) for seed in range(count + 16)]
    sinograms = np.stack([phantom.sinogram(geometry) for phantom in phantoms])
    images = np.stack([phantom.volume(geometry) for phantom in phantoms])

    # The loss's curvature grows with the square of the line integrals, and so of the size.
    seen = np.hypot(*(np.indices((size, size)) - (size - 1) / 2)) < size / 2 - 1  # by every view
    model.compile(
        tf.keras.optimizers.SGD(10 / size**2, momentum=0.95),
        lambda truth, image: tf.reduce_mean(tf.square((image - truth) * seen)),
    )
    progress = {"verbose": 0, "callbacks": [TqdmCallback(verbose=0, desc="training")]}
    model.fit(sinograms[:count], images[:count], 16, arguments.epochs, **progress)

    sinograms, images = sinograms[count:], images[count:]
    filters = {"plain ramp": ramp, "learned": layer.filter.numpy(), "Ram-Lak": ram_lak}
    errors, figures = {}, {}
    for name, response in filters.items():
        errors[name] = np.where(seen, pl.fbp(sinograms, geometry, response) - images, np.nan)
        offset, distance = np.nanmean(errors[name]), np.abs(response / ram_lak - 1).max()
        print(f"{name}: offset {offset:+.5f}; every gain is within {distance:.1%} of Ram-Lak's")
        figures[name] = {"offset": float(offset), "distance": float(distance)}
    draw(filters, errors, arguments.output)
    return figures


if __name__ == "__main__":
    main()
