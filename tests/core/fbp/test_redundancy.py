"""The default weighting on displaced detectors and irregular views, against uniform rods."""

import numpy as np
import pytest

import pyronn_layers.numpy as pl
from tests import real_scans
from tests.real_scans import KINDS, Rod, joined, scan, without_views
from tests.support import circle

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
PLANAR = KINDS[:3]


def error_of(rod, geometry):
    return abs(pl.fbp(rod.sinogram(geometry), geometry)[rod.inside(geometry)] - 1).max()


def half_fan(kind, angles, overlap, side=1):
    """Its voxels match its pixels, so that no blur hides an artefact."""
    return scan(kind, angles, 80, side * (40 - overlap), size=96, volume_spacing=1.0)


def holes(count, degrees):
    return without_views(720, *((11 + 669 * k // count, 2 * degrees) for k in range(count)))


ANGLES = {
    "120 views": circle(120),
    "a hole of 3 degrees": holes(1, 3),
    "eight holes of 12 degrees": holes(8, 12),
    "thirty holes of 4 degrees": holes(30, 4),
    "5% lost": circle(360)[np.random.default_rng(0).random(360) > 0.05],
}


@pytest.mark.parametrize("kind", PLANAR)
@pytest.mark.parametrize("overlap", [4, 12])
@pytest.mark.parametrize("name", ANGLES)
def test_a_half_fan_with_few_or_missing_views(name, overlap, kind):
    assert error_of(Rod(52, (6, -4)), half_fan(kind, ANGLES[name], overlap)) < 0.01


@pytest.mark.parametrize("kind", PLANAR)
def test_a_detector_that_barely_reaches_the_axis(kind):
    assert error_of(Rod(52, (6, -4)), half_fan(kind, circle(240), 1.7)) < 0.02


@pytest.mark.parametrize("shift", [2, -5, 9])
def test_an_object_that_reaches_into_the_long_side_of_a_nearly_centred_detector(shift):
    radius = 256 + abs(shift)
    geometry = scan("parallel", circle(360), 512, shift, size=64, volume_spacing=radius / 32)
    image = pl.fbp(Rod(radius - 1).sinogram(geometry), geometry)
    assert abs(image[Rod(radius * 0.95 / 0.8).inside(geometry)] - 1).max() < 0.01


@pytest.mark.parametrize("kind", PLANAR)
@pytest.mark.parametrize(
    "turns",
    [
        [(circle(180), 12, 1), (circle(100, 200, 40), 12, -1)],
        [(circle(130, 260), 12, 1), (circle(200, 300, 5), 9, -1)],
        [(holes(3, 8), 12, 1), (circle(150), 12, -1)],
        [(circle(150), 10, 1), (circle(140), 40, 1), (circle(90, 240), 10, -1)],
    ],
    ids=["a turn and an arc", "unequal arcs", "holes", "three offsets"],
)
def test_turns_with_different_offsets(turns, kind):
    assert error_of(Rod(52, (6, -4)), joined(*(half_fan(kind, *each) for each in turns))) < 0.01


def test_a_detector_that_slides_during_the_turn():
    geometry = half_fan("fan", circle(360), 40)
    vectors = geometry.vectors.copy()
    vectors[:, 1] += vectors[:, 2] * (20 + 10 * np.sin(3 * circle(360)))[:, None]
    assert error_of(Rod(42, (2, -1)), real_scans.from_vectors(vectors, geometry)) < 0.01


def draw_scan(random):
    """Returns a scan with a random choice of troubles, in any unit, and a rod that it measures."""
    kind, direction = random.choice(KINDS), random.choice([-1, 1])
    shift = random.choice(
        [0, random.uniform(-3, 3), random.uniform(15, 44) * random.choice([-1, 1])]
    )
    degrees = random.choice([360, 360, 720] + [250] * int(abs(shift) < 4))
    per_turn = int(random.integers(100, 400))
    angles = circle(per_turn * degrees // 360, direction * degrees, random.uniform(0, 360))
    is_kept = random.random(len(angles)) > random.choice([0, 0.05])
    for slot in range(random.choice([0, 1, 3, 9])):  # holes of up to 12 degrees, apart
        first = (2 * slot + 1) * len(angles) // 19
        is_kept[first : first + random.integers(0, per_turn // 30 + 1)] = False
    angles = random.permutation(angles[is_kept])
    angles += random.choice([0, 1e-4, 1e-3]) * random.normal(size=len(angles))
    more = {"volume_shape": (24, 24), "volume_spacing": 4}
    if kind in KINDS[3:]:
        more |= {"volume_shape": (2, 24, 24), "volume_spacing": (1, 4, 4)}
        more["detector_roll"] = random.choice([0, 0.01, 0.06]) * random.uniform(-1, 1)
        more["axis_tilt"] = random.choice([0, 0.25]) * random.uniform(-1, 1)
    geometry = scan(kind, angles, 96, shift, rows=40, **more)
    rod = Rod(38 + (abs(shift) > 4) * 10, random.uniform(-3, 3, 2))
    sinogram, inside = rod.sinogram(geometry), rod.inside(geometry)
    if random.random() < 0.5:
        unit = 10.0 ** random.integers(-6, 4)
        spacing = np.multiply(geometry.volume_spacing, unit)
        geometry = real_scans.from_vectors(
            geometry.vectors * unit, geometry, volume_spacing=spacing
        )
        sinogram = sinogram * unit
    return geometry, sinogram, inside


@pytest.mark.parametrize("seeds", [range(30), pytest.param(range(30, 900), marks=pytest.mark.slow)])
def test_any_combination_is_right(seeds):
    for seed in seeds:
        geometry, sinogram, inside = draw_scan(np.random.default_rng(seed))
        values = pl.fbp(sinogram, geometry)[inside]
        assert abs(values.mean() - 1) < 0.01 and abs(values - 1).max() < 0.02, seed
