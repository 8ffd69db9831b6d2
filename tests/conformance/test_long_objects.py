"""Solvers on an object that is longer than the volume."""

import numpy as np
import pytest

import pyronn_layers.numpy as reference
from pyronn_layers._core.geometry import scan_of
from pyronn_layers._core.solvers.extension import extra_length
from pyronn_layers.numpy._backend import BACKEND
from tests.conformance.test_solvers import solve  # noqa: F401
from tests.support import circle, noise, relative_error, small_geometry

CONE = reference.ConeBeam(
    volume_shape=(12, 32, 32),
    detector_shape=(24, 48),
    detector_spacing=1.5,
    angles=circle(60),
    source_isocenter_distance=80.0,
    source_detector_distance=120.0,
)
SCANS = {
    "cone": CONE,
    "tall detector": CONE.replace(detector_shape=(48, 48), volume_offset=(3, 0, 0)),
    "helix": CONE.replace(detector_shape=(8, 48), pitch=8.0, angles=circle(288, 2160, -1080)),
    "curved and rolled": CONE.replace(detector="curved", detector_roll=0.05),
    "one slice": CONE.replace(volume_shape=(1, 32, 32)),
    "tall rows": CONE.replace(detector_shape=(12, 48), detector_spacing=(3.3, 1.5)),
    "tilted parallel": reference.ParallelBeam(
        volume_shape=(12, 32, 32), detector_shape=(24, 32), angles=circle(60), axis_tilt=0.1
    ),
}
ROD = reference.phantoms.Phantom([1.0], [[0, 0, 0]], [[0.8, 0.8, 1000]])
SMALL = small_geometry("cone", detector_shape=(15, 17))
LEVEL = reference.ParallelBeam(volume_shape=(4, 6, 6), detector_shape=(8, 9), angles=circle(5))


def worst(volume):
    return abs(volume[:, 10:22, 10:22] - 1).max()


@pytest.mark.parametrize("solver", ["cgls", "sirt"])
@pytest.mark.parametrize("name", SCANS)
def test_a_long_rod_is_right_in_every_slice(name, solver):
    geometry = SCANS[name]
    assert worst(getattr(reference, solver)(ROD.sinogram(geometry), geometry)) < 0.05


def test_slices_that_only_some_views_see_do_not_take_the_mass_of_the_added_ones():
    geometry = CONE.replace(volume_shape=(24, 32, 32))  # as tall as the detector at the axis
    volume = reference.cgls(ROD.sinogram(geometry), geometry)
    assert worst(volume) < 0.2 and worst(volume[4:-4]) < 0.05


def test_total_variation_needs_the_added_slices_too():
    sinogram = ROD.sinogram(CONE)
    assert worst(reference.tv_reconstruct(sinogram, CONE, 1.0, 60)) < 0.05
    assert worst(reference.tv_reconstruct(sinogram, CONE, 1.0, 60, extend=False)) > 0.5


def test_a_volume_that_is_continued_at_its_ends_is_a_solution(solve):  # noqa: F811
    """So `initial` must be continued in that way, and the callback must see the asked slices."""
    sinogram = reference.project(np.ones((25, 9, 8)), SMALL.replace(volume_shape=(25, 9, 8)))
    ones, calls = np.ones((5, 9, 8)), []
    result = solve(sinogram, SMALL, 2, initial=ones, callback=lambda *given: calls.append(given))
    np.testing.assert_allclose(result, ones, atol=1e-4)
    np.testing.assert_array_equal(calls[-1][1], result)
    assert calls[-1][2] < 1e-5 * np.linalg.norm(sinogram)
    assert abs(solve(sinogram, SMALL, 2, initial=ones, extend=False) - 1).max() > 0.1


@pytest.mark.parametrize(
    "geometry",
    [
        LEVEL,
        LEVEL.replace(detector_shape=(4, 9), detector_spacing=(2, 1)),
        small_geometry("cone", volume_shape=(9, 9, 8)),
        small_geometry(
            "cone",
            volume_shape=(1, 9, 8),
            detector_shape=(1, 17),
            volume_offset=0,
            detector_offset=0,
        ),
        small_geometry("cone", axis_tilt=0.5),
    ],
    ids=["parallel", "two slices to a row", "tall volume", "one row", "laminography"],
)
def test_no_slice_is_added_without_need(geometry):
    assert extra_length(BACKEND, scan_of(geometry)).slices == 0


def test_each_item_is_extended_as_it_would_be_alone(solve):  # noqa: F811
    offsets, y = [[0.0, 0.0], [0.4, 0.0]], noise(2, *LEVEL.sinogram_shape)
    alone = [solve(y[k], LEVEL.replace(detector_offset=offsets[k]), 4) for k in range(2)]
    assert relative_error(solve(y, LEVEL.replace(detector_offset=offsets), 4), alone) < 1e-4


OPTIONS = {
    "sirt": {"subsets": 2, "minimum": -0.1},
    "cgls": {"damping": 2.0, "prior": noise(5, 9, 8, seed=2)},
    "tv_reconstruct": {"weight": 0.3, "weights": abs(noise(7, 15, 17, seed=3))},
}


@pytest.mark.parametrize(
    ("solver", "name", "value"),
    [
        ("sirt", "angles", circle(7, 300, 9)),
        ("cgls", "pitch", 3.0),
        ("tv_reconstruct", "source_isocenter_distance", 31.0),
    ],
)
def test_a_traced_geometry_gives_the_eager_result(autodiff, solver, name, value):
    front, y = autodiff, noise(*SMALL.sinogram_shape)
    options = {"iterations": 2, "initial": noise(5, 9, 8, seed=1), **OPTIONS[solver]}

    def call(y, value, pl=front.pl):
        return getattr(pl, solver)(y, SMALL.replace(**{name: value}), **options)

    traced = front.compiled(call)(front.tensor(y), front.tensor(np.float32(value)))
    assert relative_error(front.numpy(traced), call(y, np.float32(value), reference)) < 1e-4


def test_a_traced_geometry_whose_rays_are_far_steeper_is_refused(autodiff):
    front, y = autodiff, noise(*LEVEL.sinogram_shape)
    call = front.compiled(lambda y, tilt: front.pl.sirt(y, LEVEL.replace(axis_tilt=tilt), 1))
    level = front.numpy(call(front.tensor(y), front.tensor(np.float32(0))))
    assert relative_error(level, reference.sirt(y, LEVEL, 1, extend=False)) < 1e-5
    with pytest.raises(Exception, match="pass extend=False"):
        front.numpy(call(front.tensor(y), front.tensor(np.float32(0.6))))


def test_the_gradient_by_the_sinogram(autodiff):
    """`sirt` is linear in the sinogram, so its gradient is its transpose."""
    front, y, upstream = autodiff, noise(*SMALL.sinogram_shape), noise(5, 9, 8, seed=1)
    (gradient,) = front.vjp(
        lambda y: front.pl.sirt(y, SMALL, 2), [front.tensor(y)], front.tensor(upstream)
    )
    expected = np.vdot(reference.sirt(y, SMALL, 2), upstream)
    assert np.vdot(front.numpy(gradient), y) == pytest.approx(expected, rel=1e-4)
