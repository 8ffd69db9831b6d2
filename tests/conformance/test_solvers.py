"""The solvers, against dense linear algebra in float64 and closed forms."""

import sys

import numpy as np
import pytest

from pyronn_layers.numpy import ConeBeam, ParallelBeam, phantoms
from tests.conformance.fronts import slow_but_on_numpy
from tests.support import (
    KINDS,
    Gaussian,
    circle,
    in_unit,
    matrix_of,
    noise,
    relative_error,
    small_geometry,
)

FAN = small_geometry("fan", rays_per_pixel=1)


@pytest.fixture(params=["sirt", "cgls", "tv_reconstruct"])
def solve(request, pl):
    def call(sinogram, geometry, *more, **options):
        weight = [0.3] * (request.param == "tv_reconstruct")
        return getattr(pl, request.param)(sinogram, geometry, *weight, *more, **options)

    return call


def run_compiled(front, function, sinogram):
    """For many iterations, where the framework compiles a loop as one."""
    function = front.compiled(function) if getattr(front, "compiles_loops", True) else function
    return front.numpy(function(front.tensor(sinogram)))


@pytest.mark.parametrize("kind", KINDS)
def test_sirt_follows_its_formula(pl, kind):
    geometry = small_geometry(kind, rays_per_pixel=2)
    a, y = matrix_of(geometry), noise(*geometry.sinogram_shape)
    rows, columns = (np.divide(1, s, out=0 * s, where=s > 1e-6) for s in (a.sum(1), a.sum(0)))
    start = noise(*geometry.volume_shape, seed=1)
    x = start.ravel()
    for _ in range(6):
        x = np.clip(x + columns * (a.T @ (rows * (y.ravel() - a @ x))), -0.4, 0.7)
    result = pl.sirt(y, geometry, 6, initial=start, minimum=-0.4, maximum=0.7, extend=False)
    assert relative_error(result.ravel(), x) < 1e-5


@pytest.mark.parametrize("kind", KINDS)
def test_cgls_is_the_best_in_its_krylov_space(pl, kind):
    geometry = small_geometry(kind, rays_per_pixel=2)
    a, y = matrix_of(geometry), noise(*geometry.sinogram_shape)
    start = noise(*geometry.volume_shape, seed=1)
    residual = y.ravel() - a @ start.ravel()
    powers = [a.T @ residual]
    for _ in range(3):
        powers.append(a.T @ (a @ powers[-1]))
    basis = np.linalg.qr(np.transpose(powers))[0]
    expected = start.ravel() + basis @ np.linalg.lstsq(a @ basis, residual, rcond=None)[0]
    result = pl.cgls(y, geometry, 4, initial=start, extend=False)
    assert relative_error(result.ravel(), expected) < 1e-4


def test_cgls_stays_at_the_solution_long_after_it_is_there(front):
    geometry = small_geometry("fan", volume_shape=(4, 5), angles=circle(20))
    y = noise(20, 23)
    expected = np.linalg.lstsq(matrix_of(geometry), y.ravel(), rcond=None)[0]
    result = run_compiled(front, lambda y: front.pl.cgls(y, geometry, 1000), y)
    assert relative_error(result.ravel(), expected) < 1e-4


@pytest.mark.parametrize("kind", KINDS)
@slow_but_on_numpy
def test_the_norm_is_the_largest_singular_value(pl, kind):
    geometry = small_geometry(kind)
    expected = np.linalg.norm(matrix_of(geometry), 2)
    assert pl.operator_norm(geometry, 60) == pytest.approx(expected, rel=1e-4)
    assert 0.98 * expected < pl.operator_norm(geometry) < 1.00001 * expected


def test_each_item_has_its_norm(pl):
    angles = np.stack([circle(7), np.zeros(7)])
    expected = [np.linalg.norm(matrix_of(FAN.replace(angles=a)), 2) for a in angles]
    np.testing.assert_allclose(pl.operator_norm(FAN.replace(angles=angles), 300), expected, 1e-3)


def test_tv_shrinks_a_step_by_the_closed_form(front):
    """Rays along x through one column of voxels make A the identity times the chord."""
    geometry = ParallelBeam(
        volume_shape=(10, 1),
        volume_spacing=(0.5, 2),
        detector_shape=10,
        detector_spacing=0.5,
        angles=[0],
    )
    step = np.repeat([1.0, 3.0], [4, 6])
    # Each plateau moves by weight / (spacing * chord^2 * its length).
    expected = step + 0.8 / (0.5 * 2**2) / np.repeat([4, -6], [4, 6])
    result = run_compiled(
        front, lambda y: front.pl.tv_reconstruct(y, geometry, 0.8, 1500), 2 * step[None]
    )
    np.testing.assert_allclose(result[:, 0], expected, atol=1e-4)


@pytest.mark.parametrize(("kind", "minimum"), [("fan", None), ("cone", 0.0)])
@slow_but_on_numpy
def test_tv_finds_the_minimum_that_scipy_finds(front, kind, minimum):
    from scipy.optimize import minimize

    geometry = small_geometry(kind, volume_shape=(3, 4, 5)[-2 - (kind == "cone") :])
    a, shape, weight = matrix_of(geometry), geometry.volume_shape, 1.5
    y = a @ noise(a.shape[1]) + 0.1 * noise(len(a), seed=1)
    cells = np.eye(a.shape[1]).reshape(*shape, -1)
    slopes = np.array(
        [
            np.diff(cells, axis=k, append=cells.take([-1], k)).reshape(-1, a.shape[1]) / size
            for k, size in enumerate(geometry.volume_spacing)
        ]
    )

    def cost(x, smooth):
        gradient, misfit = slopes @ x, a @ x - y
        length = np.sqrt(np.sum(gradient**2, 0) + smooth**2)
        by_x = a.T @ misfit + weight * np.einsum("kij,ki->j", slopes, gradient / length)
        return misfit @ misfit / 2 + weight * length.sum(), by_x

    x, options = np.zeros(a.shape[1]), {"maxiter": 2000, "ftol": 1e-14}
    for smooth in (1e-2, 1e-4):
        limits = [(minimum, None)] * len(x)
        x = minimize(cost, x, (smooth,), "L-BFGS-B", True, bounds=limits, options=options).x
    result = run_compiled(
        front,
        lambda y: front.pl.tv_reconstruct(y, geometry, weight, 1000, minimum=minimum, extend=False),
        y.reshape(geometry.sinogram_shape),
    )
    assert relative_error(result.ravel(), x) < 1e-3


@slow_but_on_numpy
def test_tv_beats_the_others_on_few_noisy_views(pl):
    geometry = ParallelBeam(volume_shape=(64, 64), detector_shape=93, angles=circle(20, 180))
    phantom = phantoms.random_ellipses(seed=1)
    truth, sinogram = phantom.volume(geometry), phantom.sinogram(geometry) + 0.3 * noise(20, 93)
    others = pl.fbp(sinogram, geometry, "hann"), pl.cgls(sinogram, geometry, 8)
    error = relative_error(pl.tv_reconstruct(sinogram, geometry, 1.5, minimum=0), truth)
    assert error < 0.6 * min(relative_error(other, truth) for other in others)


@pytest.mark.parametrize("detector", ["flat", "curved"])
@slow_but_on_numpy
def test_a_helical_scan(pl, detector):
    geometry = ConeBeam(
        volume_shape=(40, 32, 32),
        detector_shape=(14, 56),
        detector_spacing=1.5,
        angles=circle(250, 1440, -720),
        pitch=11,
        source_isocenter_distance=80,
        source_detector_distance=120,
        detector=detector,
    )
    blob = Gaussian([1, -1, 2], 4)
    result = pl.cgls(blob.sinogram(geometry), geometry, 12)
    assert relative_error(result, blob.volume(geometry)) < 0.03


def test_items_are_solved_on_their_own(solve):
    angles = np.stack([circle(7), circle(7, 200, 3)])
    sinograms = noise(2, 3, 7, 23) * np.array([1, 0, 50])[:, None, None]
    sinograms[1, 0, 2, 11] = np.nan
    geometry = FAN.replace(angles=angles, volume_spacing=[[0.9, 0.7], [0.5, 1.1]])
    result = solve(sinograms, geometry, 4)
    assert np.isnan(result[1, 0]).any() and not result[:, 1].any()
    for item, channel in [(0, 0), (0, 2), (1, 2)]:
        alone = FAN.replace(angles=angles[item], volume_spacing=geometry.volume_spacing[item])
        expected = solve(sinograms[item, channel], alone, 4)
        assert relative_error(result[item, channel], expected) < 1e-4
    assert solve(np.zeros((0, 7, 23)), FAN, 2).shape == (0, 11, 14)


def test_each_item_may_have_its_weight(pl):
    y = noise(7, 23)
    expected = [pl.tv_reconstruct(y, FAN, weight, 5) for weight in (0.1, 2.0)]
    assert relative_error(pl.tv_reconstruct([y, y], FAN, [0.1, 2.0], 5), expected) < 1e-5


@pytest.mark.parametrize("unit", [1e-9, 1e7])
def test_any_length_unit(pl, unit):
    scaled, y = in_unit(FAN, unit), abs(noise(7, 23))
    for solve in (pl.sirt, pl.cgls):
        assert relative_error(solve(y * unit, scaled, 5), solve(y, FAN, 5)) < 1e-4
    result = pl.tv_reconstruct(y * unit, scaled, 0.3 * unit**3, 5)
    assert relative_error(result, pl.tv_reconstruct(y, FAN, 0.3, 5)) < 1e-4
    assert relative_error(pl.operator_norm(scaled) / unit, pl.operator_norm(FAN)) < 1e-5


def test_a_scan_that_misses_warns_and_gives_zeros(solve):
    with pytest.warns(UserWarning, match="no ray"):
        result = solve(np.ones((7, 23)), FAN.replace(detector_offset=500), 2)
    np.testing.assert_array_equal(result, 0)


@pytest.mark.parametrize("has_tqdm", [True, False])
def test_progress(pl, has_tqdm, capsys, monkeypatch):
    if not has_tqdm:
        monkeypatch.setitem(sys.modules, "tqdm.auto", None)
    pl.sirt(noise(7, 23), FAN, 3)
    assert not capsys.readouterr().err
    pl.sirt(noise(7, 23), FAN, 3, progress=True)
    shown = capsys.readouterr().err
    assert "sirt" in shown and "3/3" in shown and ("100%" in shown) == has_tqdm


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"sinogram": np.ones((7, 22))}, ValueError, r"sinogram must have shape \[..., 7, 23\]"),
        ({"geometry": "fan"}, TypeError, "geometry must be a ParallelBeam"),
        ({"iterations": -1}, ValueError, "iterations must be at least 0, got -1"),
        ({"iterations": 2.5}, TypeError, "iterations must be an integer, got 2.5"),
        (
            {"initial": np.ones((3, 11, 14))},
            ValueError,
            r"initial must have shape \[11, 14\] or \[2, 11, 14\], got \[3, 11, 14\]",
        ),
        ({"minimum": 2, "maximum": 1}, ValueError, "minimum must be at most maximum, got 2.0 and"),
        ({"minimum": np.nan}, ValueError, "minimum must be finite, got nan"),
        ({"maximum": [1, 2]}, ValueError, r"maximum must be a scalar or None, got shape \[2\]"),
        ({"weight": 0}, ValueError, "weight must be positive and finite, got 0.0"),
        ({"weight": [1, 2, 3]}, ValueError, r"weight must have shape \[\] or \[2\], got \[3\]"),
        ({"progress": "yes"}, TypeError, "progress must be True or False, got 'yes'"),
    ],
)
def test_bad_arguments(pl, change, error, message):
    with pytest.raises(error, match=message):
        pl.tv_reconstruct(**{"sinogram": noise(2, 7, 23), "geometry": FAN, "weight": 1, **change})
