"""`find_axis`, on closed-form sinograms with noise. The examples' tests have the measured scans."""

import numpy as np
import pytest

import pyronn_layers.numpy as pl
from pyronn_layers.preprocess import find_axis, line_integrals, simulate_counts

pytestmark = pytest.mark.filterwarnings("error")

COLUMNS, SPACING = 128, 0.6
KINDS = [
    "parallel",
    "fan",
    *(pytest.param(x, marks=pytest.mark.slow) for x in ("parallel 3D", "cone")),
]


def arc(degrees, count=150):
    return np.radians(10 + np.arange(count) * degrees / count)


def scan(kind, angles, offset=0.0, roll=0.0, width=1.0, **changes):
    """`offset` is in pixels, `roll` in degrees, and `width` is the volume's over the detector's."""
    given = {"angles": angles, "detector_spacing": SPACING, "volume_spacing": SPACING * width}
    if kind in ("parallel", "fan"):
        given |= {"volume_shape": (COLUMNS,) * 2, "detector_shape": COLUMNS}
        given |= {"detector_offset": offset * SPACING}
    else:
        given |= {"volume_shape": (48, COLUMNS, COLUMNS), "detector_shape": (40, COLUMNS)}
        given |= {"detector_offset": (1.5, offset * SPACING), "detector_roll": np.radians(roll)}
    if kind in ("fan", "cone"):
        given |= {"source_isocenter_distance": 160.0, "source_detector_distance": 240.0}
        given["volume_spacing"] /= 1.5
    build = {"fan": pl.FanBeam, "cone": pl.ConeBeam}.get(kind, pl.ParallelBeam)
    return build(**given | changes)


def measure(geometry, photons=3e4):
    """An off-centre ellipsoid with inserts, which attenuates by about e^-2."""
    ndim, random = len(geometry.volume_shape), np.random.default_rng(0)
    phantom = pl.phantoms.Phantom(
        [1, *random.uniform(-0.5, 1.5, 7)],
        np.r_[[[0.05, -0.03, 0]], random.uniform(-0.5, 0.5, (7, 3))][:, :ndim],
        np.r_[[[0.8, 0.7, 1.3]], random.uniform(0.1, 0.3, (7, 3)) * [1, 1, 2]][:, :ndim],
    )
    sinogram = phantom.sinogram(geometry)
    return line_integrals(simulate_counts(2 * sinogram / sinogram.max(), photons, seed=0), photons)


def assert_found(found, truth):
    assert abs(np.subtract(found.detector_offset, truth.detector_offset)).max() < 0.25 * SPACING
    if len(truth.volume_shape) == 3:
        assert abs(np.degrees(found.detector_roll - truth.detector_roll)) < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("is_short", "offset", "roll", "width", "start"),
    [
        pytest.param(False, 3.3, 1.3, 1.0, 12.8, id="full"),
        pytest.param(True, -2.6, -3.0, 1.0, -12.8, id="short"),
        pytest.param(False, -45.4, 0.8, 1.8, 12.8, id="half-fan"),
        pytest.param(False, 5.2, -0.4, 2.0, -12.8, id="truncated"),
        pytest.param(True, 1.2, 2.0, 1.7, 12.8, id="short and truncated"),
    ],
)
def test_from_a_tenth_of_the_detector_away(kind, is_short, offset, roll, width, start):
    angles = arc(360) if not is_short else -arc(180 if "parallel" in kind else 200)
    truth = scan(kind, angles, offset, roll, width)
    assert_found(find_axis(measure(truth), scan(kind, angles, offset + start, 0, width)), truth)


@pytest.mark.parametrize("kind", KINDS)
def test_an_axis_near_the_edge_needs_no_hint(kind):
    truth = scan(kind, arc(360), -50.4, 0.8, 1.8)
    assert_found(find_axis(measure(truth), scan(kind, arc(360), width=1.8)), truth)


@pytest.mark.parametrize("missing", [1, 3])
def test_a_dense_scan_that_just_misses_a_half_turn(missing):
    angles = np.radians(np.linspace(missing / 2, 180 - missing / 2, 1791))
    truth = scan("parallel", angles, 7.3)
    assert_found(find_axis(measure(truth), scan("parallel", angles)), truth)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["fan", "cone"])
def test_a_curved_detector(kind):
    truth = scan(kind, arc(360), -25.3, 2.0, detector="curved")
    assert_found(find_axis(measure(truth), scan(kind, arc(360), -15, detector="curved")), truth)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["parallel", "fan"])
@pytest.mark.parametrize(
    "angles",
    [
        pytest.param(np.arange(200) * np.pi * (5**0.5 - 1) / 2, id="golden"),
        pytest.param(np.random.default_rng(0).uniform(0, 2 * np.pi, 200), id="random"),
        pytest.param(np.linspace(0, np.pi, 121), id="both ends"),
        pytest.param(np.repeat(arc(720, 120), 2), id="repeated"),
        pytest.param(arc(360, 36), id="sparse"),
    ],
)
def test_views_in_any_order_and_spacing(kind, angles):
    truth = scan(kind, angles, 3.3)
    assert_found(find_axis(measure(truth), scan(kind, angles)), truth)


@pytest.mark.slow
def test_a_detector_that_is_binned_first():
    fine = {"detector_shape": (131, 1101), "detector_spacing": (0.2, 0.07)}
    truth = scan("parallel 3D", arc(360, 12), 3.3, 1.3, **fine)
    found = find_axis(measure(truth), scan("parallel 3D", arc(360, 12), **fine))
    assert_found(found, truth)
    assert abs(found.detector_offset[1] - truth.detector_offset[1]) < 0.25 * 0.07


@pytest.mark.parametrize("degrees", [360, 200])
def test_the_opposite_sense_is_reported(degrees):
    truth = scan("fan", arc(degrees), 3.3)
    with pytest.warns(UserWarning, match="opposite sense of rotation"):
        found = find_axis(measure(truth), scan("fan", -arc(degrees)))
    assert_found(found, truth)
    np.testing.assert_array_equal(found.angles, -truth.angles)


def test_a_centred_cylinder_has_an_axis_but_no_sense():
    truth = scan("fan", arc(360), 3.3)
    sinogram = 0.05 * pl.phantoms.Phantom([1], [[0, 0]], [[0.7, 0.7]]).sinogram(truth)
    noisy = line_integrals(simulate_counts(sinogram, 1e4, seed=0), 1e4)
    assert_found(find_axis(noisy, scan("fan", arc(360))), truth)


@pytest.mark.parametrize(("rows", "seed"), [(2, 0), (40, 1), (40, 2), (40, 3)])
@pytest.mark.slow
def test_a_roll_that_the_data_does_not_decide_stays(rows, seed):
    """A ball on the axis, in front of the detector's centre, looks the same at any roll."""
    truth = scan("parallel 3D", arc(360, 40), detector_shape=(rows, COLUMNS), detector_offset=0.0)
    ball = pl.phantoms.Phantom([0.1], [[0, 0, 0]], [np.array([1, 1, COLUMNS / 48]) * 0.25])
    noisy = line_integrals(simulate_counts(ball.sinogram(truth), 1e4, seed=seed), 1e4)
    with pytest.warns(UserWarning, match="does not decide the detector's roll"):
        found = find_axis(noisy, truth.replace(detector_offset=(0, 3.0), detector_roll=0.01))
    assert found.detector_roll == 0.01 and abs(found.detector_offset[1]) < 0.25 * SPACING


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "degrees"), [("parallel", 180), ("fan", 360), ("fan", 200)])
@pytest.mark.parametrize("seed", range(3))
def test_noise_decides_nothing(kind, degrees, seed):
    geometry = scan(kind, arc(degrees))
    with pytest.raises(ValueError, match="does not decide where the axis is"):
        find_axis(np.random.default_rng(seed).normal(size=geometry.sinogram_shape), geometry)


@pytest.mark.parametrize(
    ("degrees", "offset", "message"),
    [(120, 0, "must cover half a turn"), (360, 60, "detector's edge"), (360, 70, "nowhere")],
)
def test_too_short_a_scan_and_too_far_an_axis(degrees, offset, message):
    with pytest.raises(ValueError, match=message):
        find_axis(measure(scan("fan", arc(degrees), offset)), scan("fan", arc(degrees)))


CONE = scan("cone", arc(360, 8))
SHAPES = {"volume_shape": CONE.volume_shape, "detector_shape": CONE.detector_shape}


@pytest.mark.parametrize(
    ("geometry", "message"),
    [
        (CONE, "does not decide"),
        (CONE.replace(pitch=3.0), "got a helix"),
        (CONE.replace(axis_tilt=0.3), "got one with axis_tilt"),
        (CONE.moved(translation=[1, 0, 0]), "got a moved one"),
        (CONE.replace(angles=[CONE.angles] * 2), "got one for each batch item"),
        (pl.ConeBeam.from_vectors(CONE.vectors, **SHAPES), "got one from vectors"),
        (CONE.replace(angles=arc(360, 9)), r"sinogram must be one scan of the shape \[9, 40, 128"),
    ],
)
def test_bad_arguments(geometry, message):
    with pytest.raises(ValueError, match=message):
        find_axis(np.zeros(CONE.sinogram_shape), geometry)
