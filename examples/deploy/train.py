"""Trains a small FBP network, and saves it with a sample input and its output.

python -m examples.deploy.train out/deploy
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np

import pyronn_layers as pl


def build(size: int, views: int) -> keras.Model:
    """FBP with a learned filter, then two convolutions that take out streaks."""
    geometry = pl.FanBeam(
        volume_shape=size,
        volume_spacing=2 / size,
        detector_shape=size * 3 // 2,
        detector_spacing=3.2 / size,
        angles=np.linspace(0, 2 * np.pi, views, endpoint=False),
        source_isocenter_distance=4.0,
        source_detector_distance=6.4,
    )
    sinogram = keras.Input((*geometry.sinogram_shape, 1), name="sinogram")
    image = pl.layers.FilteredBackprojection(geometry, trainable_filter=True, name="fbp")(sinogram)
    features = keras.layers.Conv2D(8, 3, padding="same", activation="relu")(image)
    streaks = keras.layers.Conv2D(1, 3, padding="same", kernel_initializer="zeros")(features)
    return keras.Model(sinogram, keras.layers.Subtract(name="image")([image, streaks]))


def phantoms(geometry: pl.Geometry, seeds: range) -> tuple[np.ndarray, np.ndarray]:
    """Sinograms and images, each with one channel."""
    chosen = [pl.phantoms.random_ellipses(seed=seed) for seed in seeds]
    sinograms = np.stack([phantom.sinogram(geometry) for phantom in chosen])
    images = np.stack([phantom.volume(geometry) for phantom in chosen])
    return sinograms[..., None], images[..., None]


def export_portable(model: keras.Model, path: Path, batch: int | None) -> None:
    shape = (batch, *model.input_shape[1:])
    sinogram = keras.InputSpec(shape=shape, dtype="float32", name="sinogram")
    with pl.portable():
        model.export(path, verbose=False, input_signature=[sinogram])


def export(model: keras.Model, sinogram: np.ndarray, folder: Path) -> None:
    """Writes what the targets read: three SavedModels, and a sample with its output."""
    model.export(folder / "native", verbose=False)
    export_portable(model, folder / "portable", batch=None)
    export_portable(model, folder / "portable_one", batch=1)  # ahead of time, all sizes are fixed
    sinogram.tofile(folder / "sinogram.f32")
    model.predict(sinogram, verbose=0).tofile(folder / "image.f32")


def main(argv: Sequence[str] | None = None) -> tuple[float, float]:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--size", type=int, default=128)
    parser.add_argument("--views", type=int, default=60)
    parser.add_argument("--epochs", type=int, default=10)
    options = parser.parse_args(argv)

    keras.utils.set_random_seed(0)
    model = build(options.size, options.views)
    geometry = model.get_layer("fbp").geometry
    model.compile(keras.optimizers.Adam(1e-3), "mse")
    unseen = phantoms(geometry, range(32, 36))
    before = model.evaluate(*unseen, verbose=0)
    model.fit(*phantoms(geometry, range(32)), batch_size=4, epochs=options.epochs, verbose=0)
    after = model.evaluate(*unseen, verbose=0)
    print(f"mean squared error on unseen phantoms: {before:.2e} before training, {after:.2e} after")

    options.folder.mkdir(parents=True, exist_ok=True)
    model.save(options.folder / "network.keras")
    export(model, unseen[0][:1], options.folder)
    print(f"wrote network.keras, three SavedModels, sinogram.f32 and image.f32 to {options.folder}")
    return before, after


if __name__ == "__main__":
    main()
