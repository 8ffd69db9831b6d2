"""Blocks, slabs, batches and the two steps must give `fbp`'s image for any mixture of troubles."""

import numpy as np
import pytest

import pyronn_layers.numpy as pl
from pyronn_layers._core import blocks
from tests.helical_support import helix, irregular
from tests.real_scans import KINDS, from_vectors, joined, scan
from tests.support import circle, least_memory, noise, relative_error

pytestmark = pytest.mark.filterwarnings("ignore:this (scan|helical scan)")


def draw_circle(random):
    kind, shift = random.choice(KINDS), random.choice([0, 0.25, 2, -9, 12])
    angles = circle(int(random.integers(20, 60)), random.choice([360, -360, 230]), 17.0)
    angles = random.permutation(angles[random.random(len(angles)) > random.choice([0, 0.15])])
    axes = 3 if kind in KINDS[3:] else 2
    more = {"volume_shape": (3, 5, 6)[-axes:], "volume_spacing": random.choice([0.8, 1.6, 4], axes)}
    if axes == 3:
        more["detector_roll"] = random.choice([0, 0.01, -0.1])
        more["axis_tilt"] = random.choice([0, 0, 0.2])
    geometry = scan(kind, angles, 32, shift, rows=20, **more)
    if random.random() < 0.2 and shift:
        return joined(geometry, scan(kind, angles + 0.05, 32, -shift, rows=20, **more))
    return from_vectors(geometry.vectors, geometry) if random.random() < 0.3 else geometry


def draw_helix(random):
    feed, detector = random.choice([0.5, -0.9, 1.3]), random.choice(["flat", "curved"]).item()
    shape = random.choice([2, 9]), random.choice([5, 14]), random.choice([6, 22])
    geometry = helix(feed, detector, shape, (8, 24), 24, 20.0)
    return irregular(geometry, u=5.0, z=0.7) if random.random() < 0.4 else geometry


def draw(seed):
    random = np.random.default_rng(seed)
    geometry = draw_helix(random) if seed % 4 == 3 else draw_circle(random)
    return geometry, {"extrapolate": random.random() < 0.3, "antialias": random.random() < 0.8}


@pytest.mark.parametrize("seeds", [range(24), pytest.param(range(24, 600), marks=pytest.mark.slow)])
def test_every_route_gives_the_same_image(seeds, monkeypatch):
    for seed in seeds:
        geometry, options = draw(seed)
        sinograms = 1 + noise(2, *geometry.sinogram_shape, seed=seed)
        expected = pl.fbp(sinograms, geometry, **options)
        filtered = pl.filter_sinogram(sinograms, geometry, **options)
        found = {"two steps": pl.weighted_backproject(filtered, geometry)}
        found["one by one"] = [pl.fbp(each, geometry, **options) for each in sinograms]
        if expected.ndim == 4:
            found["slabs"] = np.empty_like(expected)
            memory = least_memory(geometry, **options) + 30_000
            for sinogram, out in zip(sinograms, found["slabs"], strict=True):
                pl.fbp_in_slabs(sinogram, geometry, out, memory=memory, **options)
        with monkeypatch.context() as patch:
            patch.setattr(blocks, "LEAST_BYTES", sinograms.nbytes // 2)
            found["blocks"] = pl.fbp(sinograms, geometry, **options)
        for route, volumes in found.items():
            assert relative_error(np.asarray(volumes), expected) < 1e-4, (seed, route)
