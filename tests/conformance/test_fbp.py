"""`fbp` of real scans in every front, from numbers and from tensors."""

import numpy as np
import pytest

import pyronn_layers.numpy as reference
from tests import real_scans
from tests.real_scans import ANY_BEAM, TILTED, Ball, Rod
from tests.support import Gaussian, circle, noise, relative_error, small_geometry

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
SCANS = ANY_BEAM | TILTED
SOME = [
    ("half-fan less 2 of 72 views", "curved fan"),
    ("half-fan over 349 degrees", "parallel"),
    ("three holes", "fan"),
    ("two turns, displaced to either side", "fan"),
    ("twelve angles after a step of training", "parallel"),
    ("five frames at six angles", "cone"),
    ("gapped, displaced, rolled and tilted", "cone"),
    ("rolled by 14 degrees", "curved cone"),
    ("short laminography", "parallel3d"),
]


def learnable_arguments(geometry):
    names = ["angles", "detector_offset", "detector_roll", "axis_tilt", "vectors"]
    stated = geometry.get_config()["arguments"]
    return {name: np.float32(stated[name]) for name in names if name in stated}


@pytest.mark.parametrize(("name", "kind"), SOME)
def test_a_rod_has_its_value(pl, name, kind):
    geometry, rod = SCANS[name](kind), Rod(51 if name in ANY_BEAM else 35)
    values = pl.fbp(rod.sinogram(geometry), geometry)[rod.inside(geometry)]
    assert abs(values.mean() - 1) < 0.01 and abs(values - 1).max() < 0.02


@pytest.mark.parametrize(
    ("name", "kind", "is_compiled"),
    [
        pytest.param(*each, is_compiled, marks=[pytest.mark.slow] * (each not in quick))
        for is_compiled, quick in ((False, SOME[::2]), (True, SOME[1::5]))
        for each in SOME
    ],
)
def test_tensors_get_the_weights_of_numbers(autodiff, name, kind, is_compiled):
    front, geometry = autodiff, SCANS[name](kind)
    given = learnable_arguments(geometry)
    sinogram = front.tensor(Ball(30, (5, -9, 0)).sinogram(geometry))

    def reconstruct(*values):
        return front.pl.fbp(sinogram, geometry.replace(**dict(zip(given, values, strict=True))))

    call = front.compiled(reconstruct) if is_compiled else reconstruct
    result = call(*map(front.tensor, given.values()))
    expected = front.pl.fbp(sinogram, geometry.replace(**given))
    assert relative_error(front.numpy(result), front.numpy(expected)) < 2e-4


def test_items_may_need_different_rules(pl):
    turns = [circle(70), circle(70, 230), real_scans.without_views(72, (10, 2))]
    shifts = [0.0, 0.0, -44.8]
    geometry = real_scans.scan("fan", np.stack(turns), 80, size=32)
    geometry = geometry.replace(detector_offset=np.array(shifts)[:, None])
    sinograms = noise(3, 2, 70, 80)
    expected = [
        pl.fbp(each, geometry.replace(angles=angles, detector_offset=shift))
        for each, angles, shift in zip(sinograms, turns, shifts, strict=True)
    ]
    assert relative_error(pl.fbp(sinograms, geometry), expected) < 1e-5


@pytest.mark.parametrize(
    "kind",
    ["cone", *(pytest.param(x, marks=pytest.mark.slow) for x in ("parallel3d", "curved cone"))],
)
@pytest.mark.parametrize(
    ("name", "start", "shift"),
    [("detector_roll", 0.15, 0), ("detector_roll", 0.02, 12), ("axis_tilt", 0.3, 0)],
)
def test_the_gradient_by_roll_and_tilt(autodiff, kind, name, start, shift):
    front = autodiff
    geometry = real_scans.scan(kind, circle(40, start=3), 64, shift, rows=56, **{name: start})
    geometry = geometry.replace(volume_shape=(17, 19, 21), volume_spacing=1.3)
    blob, weights = Gaussian([4, -3, 5], 5), Gaussian([-3, 2, 3], 6).volume(geometry)
    truth = geometry.replace(**{name: start + 0.2})
    sinogram = front.tensor(blob.integrals(*real_scans.rays(truth)).astype(np.float32))

    def call(value):
        return front.pl.fbp(sinogram, geometry.replace(**{name: value}))

    (gradient,) = front.vjp(call, [front.tensor(np.float32(start))], front.tensor(weights))
    above, below = (front.numpy(call(start + h)).astype(float) for h in (5e-4, -5e-4))
    assert front.numpy(gradient) == pytest.approx(np.vdot(above - below, weights) / 1e-3, rel=0.02)


def test_extrapolation_and_its_gradient(autodiff):
    """Some rows are cut off, and others end in air."""
    front, geometry = autodiff, real_scans.scan("fan", circle(24), 100, size=16)
    sinogram, weights = Rod(45, (18, 0)).sinogram(geometry), Gaussian([35, 0], 15).volume(geometry)

    def call(sinogram):
        return front.pl.fbp(sinogram, geometry, cutoff=0.5, extrapolate=True)

    (gradient,) = front.vjp(call, [front.tensor(sinogram)], front.tensor(weights))
    step = (2e-3 * sinogram * np.cos(np.arange(100) / 20)).astype(np.float32)
    above, below = (front.numpy(call(front.tensor(sinogram + h))) for h in (step, -step))
    expected = np.vdot(above - below, weights) / 2
    assert np.vdot(front.numpy(gradient), step) == pytest.approx(expected, rel=0.02)


def test_slabs_with_a_filter_and_a_geometry_of_tensors(front):
    geometry = small_geometry("cone", angles=circle(24), detector_roll=0.05)
    sinogram, out = noise(*geometry.sinogram_shape), np.empty(geometry.volume_shape, np.float32)
    response = front.tensor(np.float32(reference.filter_response("hann", geometry)))
    given = geometry.replace(detector_roll=front.tensor(np.float32(0.05)))
    front.pl.fbp_in_slabs(sinogram, given, out, memory=2**27, filter=response)
    assert relative_error(out, reference.fbp(sinogram, geometry, "hann")) < 1e-4
