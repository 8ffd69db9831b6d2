"""The scans that the CPU benchmarks time. At the axis a detector pixel is `pitch` voxels wide."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

import pyronn_layers as pl


def scan(
    kind: str, size: int, views: int, bins: int, pitch: float = 1.0, **more: Any
) -> pl.Geometry:
    """`kind` is "parallel", "slices" (16 of them), "fan", "cone", "helical" or "tilted"."""
    turn = np.linspace(0, 2 * np.pi, views, endpoint=False)
    if kind == "parallel":
        return pl.ParallelBeam(
            volume_shape=(size, size), detector_shape=bins, detector_spacing=pitch, angles=turn / 2
        )
    if kind == "slices":
        return pl.ParallelBeam(
            volume_shape=(16, size, size), detector_shape=(16, bins), angles=turn / 2
        )
    given = {
        "volume_shape": size,
        "detector_shape": bins,
        "detector_spacing": 1.6 * pitch,
        "angles": turn,
        "source_isocenter_distance": 2 * size,
        "source_detector_distance": 3.2 * size,
        **more,
    }
    if kind == "fan":
        return pl.FanBeam(**given)
    if kind == "helical":
        return pl.ConeBeam(**{**given, "angles": turn - np.pi}, pitch=size / 4)
    if kind == "cone":
        return pl.ConeBeam(**given)
    turns = Rotation.from_rotvec(
        np.random.default_rng(0).uniform(-1, 1, (views, 3)) * np.radians(2) / np.sqrt(3)
    )
    source, centre, u, v = np.moveaxis(pl.ConeBeam(**given).vectors @ turns.as_matrix(), 1, 0)
    camera = np.linalg.inv(np.stack([u, v, centre - source - (u + v) * (bins - 1) / 2], -1))
    matrices = np.concatenate([camera, -camera @ source[..., None]], -1)
    return pl.ConeBeam.from_matrices(matrices, volume_shape=size, detector_shape=bins)


def standard(kind: str, **changes: Any) -> pl.Geometry:
    flat = kind in ("parallel", "slices", "fan")
    sizes = (
        {"size": 512, "views": 720, "bins": 768}
        if flat
        else {"size": 256, "views": 90, "bins": 384}
    )
    return scan(kind, **{**sizes, **changes})


def updates(geometry: pl.Geometry, batch: int) -> int:
    return batch * int(np.prod(geometry.volume_shape)) * geometry.sinogram_shape[0]
