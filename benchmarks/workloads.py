"""The scans that the CPU benchmarks time. At the axis a detector pixel is `pixel` voxels wide."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

import pyronn_layers.numpy as pl


def turned(geometry: pl.Geometry, degrees: float) -> pl.Geometry:
    """A cone from projection matrices, with each view turned about a random axis by up to this."""
    views, rows, columns = geometry.sinogram_shape
    axes = np.random.default_rng(0).uniform(-1, 1, (views, 3)) / np.sqrt(3)
    turns = Rotation.from_rotvec(axes * np.radians(degrees)).as_matrix()
    source, centre, u, v = np.moveaxis(geometry.vectors @ turns, 1, 0)
    corner = centre - u * (columns - 1) / 2 - v * (rows - 1) / 2
    camera = np.linalg.inv(np.stack([u, v, corner - source], -1))
    return pl.ConeBeam.from_matrices(
        np.concatenate([camera, -camera @ source[..., None]], -1),
        volume_shape=geometry.volume_shape,
        volume_spacing=geometry.volume_spacing,
        detector_shape=(rows, columns),
    )


def c_arm(size: int) -> pl.Geometry:
    """A calibrated short scan of a cube of 256 mm, whose pixels are much finer than its voxels."""
    ideal = pl.ConeBeam(
        volume_shape=size,
        volume_spacing=256 / size,
        detector_shape=(960, 1248),
        detector_spacing=0.308,
        angles=np.radians(np.linspace(0, 200, 62)),
        source_isocenter_distance=785,
        source_detector_distance=1200,
    )
    return turned(ideal, 0.5)


def scan(
    kind: str, size: int, views: int, bins: int, pixel: float = 1.0, **more: Any
) -> pl.Geometry:
    """Return a scan of this `kind`: parallel, slices (16), fan, cone, helical, rolled or tilted.

    Views are evenly spaced. An "uneven fan" has each moved at random, by up to a tenth of a step.
    """
    turn = np.linspace(0, 2 * np.pi, views, endpoint=False)
    if kind == "uneven fan":
        kind, turn = "fan", turn + np.random.default_rng(0).uniform(-0.1, 0.1, views) * turn[1]
    if kind == "parallel":
        return pl.ParallelBeam(
            volume_shape=(size, size), detector_shape=bins, detector_spacing=pixel, angles=turn / 2
        )
    if kind == "slices":
        return pl.ParallelBeam(
            volume_shape=(16, size, size), detector_shape=(16, bins), angles=turn / 2
        )
    given = {
        "volume_shape": size,
        "detector_shape": bins,
        "detector_spacing": 1.6 * pixel,
        "angles": turn,
        "source_isocenter_distance": 2 * size,
        "source_detector_distance": 3.2 * size,
        **more,
    }
    if kind == "fan":
        return pl.FanBeam(**given)
    if kind == "helical":
        return pl.ConeBeam(**{**given, "angles": turn - np.pi}, pitch=size / 4)
    if kind == "rolled":
        return pl.ConeBeam(**given, detector_roll=np.radians(2))
    return pl.ConeBeam(**given) if kind == "cone" else turned(pl.ConeBeam(**given), 2)


def standard(kind: str, **changes: Any) -> pl.Geometry:
    flat = kind in ("parallel", "slices", "fan", "uneven fan")
    sizes = (
        {"size": 512, "views": 720, "bins": 768}
        if flat
        else {"size": 256, "views": 90, "bins": 384}
    )
    return scan(kind, **{**sizes, **changes})


def updates(geometry: pl.Geometry, batch: int) -> int:
    return batch * int(np.prod(geometry.volume_shape)) * geometry.sinogram_shape[0]
