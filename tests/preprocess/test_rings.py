"""`remove_rings`, judged in the reconstruction of closed-form sinograms."""

import numpy as np
import pytest

import pyronn_layers.numpy as pl
from pyronn_layers.preprocess import remove_rings

SIZE, VALUE = 256, 0.01
ANGLES = np.linspace(0, 2 * np.pi, 180, endpoint=False)
PARALLEL = pl.ParallelBeam(volume_shape=(SIZE, SIZE), detector_shape=SIZE, angles=ANGLES[:90])
FAN = pl.FanBeam(
    volume_shape=SIZE,
    detector_shape=300,
    detector_spacing=1.5,
    detector_offset=4.4,
    angles=ANGLES,
    source_isocenter_distance=500,
    source_detector_distance=750,
)
RADIUS = np.hypot(*np.indices((SIZE, SIZE)) - (SIZE - 1) / 2) / (SIZE / 2)
CYLINDER = pl.phantoms.Phantom([VALUE], [[0, 0]], [[0.7, 0.7]])
PARTS = pl.phantoms.Phantom(
    VALUE * np.array([1, 3, -0.5]),
    [[0.05, 0], [0.4, 0.1], [-0.2, -0.2]],
    [[0.8, 0.65], [0.03, 0.03], [0.2, 0.1]],
)


def stripes(geometry, seed, spread=0.02):
    gains = np.random.default_rng(seed).normal(1, spread, geometry.detector_shape)
    return np.broadcast_to(-np.log(gains), geometry.sinogram_shape)


def amplitude(error, geometry):
    """The rms of a sinogram's error in the image, outlines included."""
    return np.sqrt(np.mean(pl.fbp(error, geometry)[RADIUS < 0.95] ** 2))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("phantom", [CYLINDER, PARTS], ids=["cylinder", "parts"])
@pytest.mark.parametrize("geometry", [PARALLEL, FAN], ids=["parallel", "fan"])
def test_rings_fall_fivefold(geometry, phantom, seed):
    sinogram, errors = phantom.sinogram(geometry), stripes(geometry, seed)
    left = remove_rings(sinogram + errors) - sinogram
    assert amplitude(left, geometry) < amplitude(errors, geometry) / 5


def test_strong_stripes_among_weak_ones_and_noise():
    counts = pl.preprocess.simulate_counts(PARTS.sinogram(FAN), 1e5, seed=0)
    sinogram, errors = pl.preprocess.line_integrals(counts, 1e5), stripes(FAN, 0, 0.01).copy()
    errors[:, [70, 131, 132, 201]] += [0.3, -0.2, -0.2, 0.1]
    left = remove_rings(sinogram + errors) - sinogram
    assert amplitude(left, FAN) < amplitude(errors, FAN) / 5


@pytest.mark.parametrize("pixels", [5, 8, 12])
def test_a_stripe_of_up_to_a_tenth_of_the_width_goes(pixels):
    sinogram, broad = PARTS.sinogram(FAN), abs(np.arange(300) - 180 - pixels / 2 + 0.5) < pixels / 2
    left = remove_rings(sinogram + stripes(FAN, 0, 0.005) + 0.08 * broad, width=10 * pixels)
    assert abs((left - sinogram)[:, broad].mean(0)).max() < 0.08 / 4


@pytest.mark.parametrize("spread", [0, 0.02])
@pytest.mark.parametrize("radius", [0.3, 0.5, 0.9])
def test_a_centred_cylinder_keeps_its_value_and_its_edge(radius, spread):
    sinogram = pl.phantoms.Phantom([VALUE], [[0, 0]], [[radius, radius]]).sinogram(FAN)
    change = pl.fbp(remove_rings(sinogram + stripes(FAN, 0, spread)) - sinogram, FAN) / VALUE
    assert abs(change[0.9 * radius > RADIUS].mean()) < 0.01
    assert abs(change[abs(RADIUS - radius) < 0.02]).mean() < 0.05


def test_a_scan_without_stripes_is_hardly_changed():
    sinogram = pl.phantoms.shepp_logan().sinogram(FAN)
    assert amplitude(remove_rings(sinogram) - sinogram, FAN) < 0.002  # the skull is 1


def test_rows_and_items_are_independent_and_the_input_stays():
    rows = [CYLINDER.sinogram(FAN) + stripes(FAN, 0), np.zeros(FAN.sinogram_shape)]
    stack = np.float32(np.stack(rows, 1))
    before = stack.copy()
    (result,) = remove_rings(stack[None])
    np.testing.assert_array_equal(result, np.stack([remove_rings(row) for row in rows], 1))
    np.testing.assert_array_equal(remove_rings(stack), result)
    np.testing.assert_array_equal(stack, before)
    assert not result[:, 1].any()


@pytest.mark.parametrize(
    ("sinogram", "width", "message"),
    [
        (np.ones(20), 35, r"sinogram must be \[view, u\]"),
        (np.ones((3, 20, 20)), 35, "at least 7 views"),
        (np.full((9, 9), np.inf), 35, "sinogram must be finite, got 81"),
        (np.ones((9, 9)), 3, "width must be at least 7"),
    ],
)
def test_bad_arguments(sinogram, width, message):
    with pytest.raises(ValueError, match=message):
        remove_rings(sinogram, width=width)
