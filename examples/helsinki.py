"""Reconstructs a laboratory fan-beam scan, whole and as a 200-degree short scan.

The scan is from Meaney, Silva de Moura and Siltanen (2022), Helsinki Tomography Challenge 2022 open
tomographic dataset, doi:10.5281/zenodo.6984868, CC BY 4.0. The folder must hold
`htc2022_ta_full.mat` and the authors' own reconstruction, `htc2022_ta_full_recon_fbp.mat`.

    python examples/helsinki.py path/to/folder
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.io import loadmat
from scipy.ndimage import gaussian_filter

import pyronn_layers as pl

PIXEL = 0.1483223  # mm


def main(argv: Sequence[str] | None = None) -> dict[str, float]:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--output", type=Path, default=Path("out/helsinki.png"))
    arguments = parser.parse_args(argv)

    scan = loadmat(arguments.folder / "htc2022_ta_full.mat", simplify_cells=True)["CtDataFull"]
    published = loadmat(arguments.folder / "htc2022_ta_full_recon_fbp.mat")["reconFullFbp"]
    sinogram = scan["sinogram"]
    angles = -np.radians(np.linspace(0, 360, len(sinogram)))  # this scanner turns the other way
    geometry = pl.FanBeam(
        volume_shape=(512, 512),
        volume_spacing=PIXEL,
        detector_shape=sinogram.shape[1],
        detector_spacing=0.2,
        angles=angles,
        source_isocenter_distance=410.66,
        source_detector_distance=553.74,
    )

    def reconstruct(views: int) -> np.ndarray:
        """Turned and scaled like the published image, which is in attenuation per pixel."""
        image = pl.fbp(sinogram[:views], geometry.replace(angles=angles[:views]))
        return np.rot90(image) * PIXEL

    full, short = reconstruct(len(angles)), reconstruct(401)
    inside = np.hypot(*(np.indices(full.shape) - 255.5)) < 256
    blurred_full, blurred_short = (gaussian_filter(image, 2)[inside] for image in (full, short))
    errors = {
        "full against published": np.linalg.norm(full - published) / np.linalg.norm(published),
        "short against full": np.linalg.norm(blurred_short - blurred_full)
        / np.linalg.norm(blurred_full),
    }
    for name, error in errors.items():
        print(f"{name}: {error:.2%}")

    figure, axes = plt.subplots(1, 3, figsize=(13, 4.6), layout="constrained")
    panels = {"Published": published, "FBP, 360 degrees": full, "FBP, 200 degrees": short}
    for axis, (title, image) in zip(axes, panels.items(), strict=True):
        axis.imshow(image, cmap="gray", vmin=0, vmax=published.max())
        axis.set(title=title, xticks=[], yticks=[])
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(arguments.output)
    print(f"wrote {arguments.output}")
    return errors


if __name__ == "__main__":
    main()
