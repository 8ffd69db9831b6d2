"""Weights, damping, subsets, early stops and callbacks, against dense solutions in float64."""

import numpy as np
import pytest

from pyronn_layers.numpy import ParallelBeam, phantoms
from tests.conformance.fronts import slow_but_on_numpy
from tests.conformance.test_solvers import run_compiled, solve  # noqa: F401
from tests.support import KINDS, circle, matrix_of, noise, relative_error, small_geometry

FAN = small_geometry("fan", rays_per_pixel=1)
SMALL = small_geometry("fan", volume_shape=(3, 4), angles=circle(12), volume_spacing=2.0)


def weights_for(geometry, *batch):
    """Over a hundredfold range, and zero for a tenth of the pixels."""
    weights = np.exp(1.2 * noise(*batch, *geometry.sinogram_shape, seed=5))
    return weights * (noise(*weights.shape, seed=6) < 1.3)


def dense_solution(geometry, y, weights=1.0, prior=0.0, damping=0.0):
    a, w = matrix_of(geometry), np.broadcast_to(weights, y.shape).ravel().astype(float)
    normal = a.T @ (w[:, None] * a) + damping * np.eye(a.shape[1])
    right = a.T @ (w * y.ravel()) + damping * np.broadcast_to(prior, geometry.volume_shape).ravel()
    return np.linalg.solve(normal, right).reshape(geometry.volume_shape)


@pytest.mark.parametrize("kind", KINDS)
def test_cgls_with_weights_a_prior_and_damping(pl, kind):
    geometry, damping = small_geometry(kind, rays_per_pixel=1), [8.0, 30.0]
    y, weights = noise(2, *geometry.sinogram_shape), weights_for(geometry, 2)
    prior = noise(*geometry.volume_shape, seed=1)
    result = pl.cgls(y, geometry, 30, weights=weights, prior=prior, damping=damping, extend=False)
    expected = [dense_solution(geometry, y[k], weights[k], prior, damping[k]) for k in range(2)]
    assert relative_error(result, expected) < 1e-4


def test_sirt_with_weights_finds_the_weighted_solution(front):
    y, weights = noise(*SMALL.sinogram_shape), weights_for(SMALL)
    result = run_compiled(front, lambda y: front.pl.sirt(y, SMALL, 400, weights=weights), y)
    assert relative_error(result, dense_solution(SMALL, y, weights)) < 1e-3


def test_tv_with_weights_has_its_closed_form(front):
    """A is the identity, so each plateau is its weighted mean, moved by weight / its weights."""
    geometry = ParallelBeam(volume_shape=(6, 1), detector_shape=6, angles=[0])
    y, weights = np.array([[1, 1.1, 0.9, 3, 3.1, 9]]), np.array([[1, 2, 3, 4, 1, 0.0]])
    means = [np.average(y[0, part], weights=weights[0, part]) for part in np.s_[:3, 3:]]
    result = run_compiled(
        front, lambda y: front.pl.tv_reconstruct(y, geometry, 1.5, 600, weights=weights), y
    )
    expected = np.repeat([means[0] + 1.5 / 6, means[1] - 1.5 / 5], 3)
    np.testing.assert_allclose(result[:, 0], expected, atol=1e-3)


@pytest.mark.filterwarnings("error")
def test_a_pixel_of_weight_zero_has_no_effect(solve):  # noqa: F811
    y, weights = noise(2, 7, 23), weights_for(FAN)
    expected = solve(y, FAN, 4, weights=weights)
    for value in (np.nan, np.inf, 1e6):
        np.testing.assert_array_equal(
            solve(np.where(weights > 0, y, np.float32(value)), FAN, 4, weights=weights), expected
        )


@pytest.mark.parametrize("scale", [1e-30, 1e18])
def test_only_the_ratios_of_the_weights_and_penalties_matter(pl, scale):
    y, weights = noise(2, 7, 23), weights_for(FAN, 2)
    scales = np.float32([scale, 1])
    scaled = weights * scales[:, None, None]
    pairs = [
        (pl.cgls(y, FAN, 4, weights=np.full_like(y, scale)), pl.cgls(y, FAN, 4)),
        (pl.sirt(y, FAN, 4, weights=scaled), pl.sirt(y, FAN, 4, weights=weights)),
        (
            pl.cgls(y, FAN, 4, weights=scaled, damping=9 * scales),
            pl.cgls(y, FAN, 4, weights=weights, damping=9),
        ),
        (
            pl.tv_reconstruct(y, FAN, 0.3 * scales, 4, weights=scaled),
            pl.tv_reconstruct(y, FAN, 0.3, 4, weights=weights),
        ),
    ]
    for result, expected in pairs:
        assert relative_error(result, expected) < 1e-4


def test_one_mask_serves_items_with_their_own_geometries(pl):
    angles, y, mask = np.stack([circle(7), circle(7, 200)]), noise(2, 7, 23), weights_for(FAN) > 0
    expected = [pl.cgls(y[k], FAN.replace(angles=angles[k]), 3, weights=mask) for k in range(2)]
    assert relative_error(pl.cgls(y, FAN.replace(angles=angles), 3, weights=mask), expected) < 1e-5


@pytest.mark.parametrize("weighted", [False, True])
@slow_but_on_numpy
def test_three_passes_of_20_subsets_match_40_iterations(pl, weighted):
    geometry = ParallelBeam(volume_shape=(48, 48), detector_shape=70, angles=circle(120, 180))
    phantom = phantoms.shepp_logan()
    y, truth = phantom.sinogram(geometry), phantom.volume(geometry)
    options = {"weights": np.exp(-y / 10)} if weighted else {}
    quick, plain = (
        pl.sirt(y, geometry, 3, subsets=20, **options),
        pl.sirt(y, geometry, 40, **options),
    )
    assert relative_error(quick, truth) < relative_error(plain, truth) < 0.5


@slow_but_on_numpy
def test_subsets_of_a_helix_stay_stable_where_few_of_them_see_a_voxel(pl):
    geometry = small_geometry("cone", angles=circle(40, 720, -360), pitch=6.0, rays_per_pixel=1)
    y = pl.project(np.ones(geometry.volume_shape), geometry)
    assert abs(pl.sirt(y, geometry, 4, subsets=20) - 1).max() < 0.2


def test_each_item_stops_on_its_own(solve):  # noqa: F811
    y = np.stack([noise(12, 23), matrix_of(SMALL).sum(1).reshape(12, 23), np.zeros((12, 23))])
    volumes = [np.zeros((3, 3, 4))]
    solve(y, SMALL, 40, callback=lambda _, volume, __: volumes.append(np.array(volume)))
    sizes, changes = (
        np.linalg.norm(x, axis=(2, 3)) for x in (volumes[1:], np.diff(volumes, axis=0))
    )
    last = np.argmax(changes <= 0.02 * sizes, axis=0) + 1
    assert len(set(last)) > 1 and last.max() < 40

    calls = []
    result = solve(y, SMALL, 40, tolerance=0.02, callback=lambda count, *_: calls.append(count))
    np.testing.assert_allclose(result, [volumes[k][item] for item, k in enumerate(last)], atol=1e-6)
    assert calls == list(range(1, last.max() + 1))


def test_a_tolerance_stops_a_compiled_loop_alike(front, pl):
    y = noise(2, 12, 23)
    result = run_compiled(front, lambda y: front.pl.sirt(y, SMALL, 50, tolerance=0.02), y)
    assert relative_error(result, pl.sirt(y, SMALL, 50, tolerance=0.02)) < 1e-5
    assert relative_error(result, pl.sirt(y, SMALL, 50)) > 1e-3


def test_the_callback_gets_the_weighted_residual(solve):  # noqa: F811
    y, weights, calls = noise(2, 7, 23), weights_for(FAN), []
    result = solve(y, FAN, 3, weights=weights, callback=lambda *given: calls.append(given))
    count, volume, norm = calls[-1]
    residual = (matrix_of(FAN) @ result.reshape(2, -1).T).T.reshape(y.shape) - y
    assert count == len(calls) == 3
    np.testing.assert_array_equal(volume, result)
    np.testing.assert_allclose(norm, np.sqrt(np.sum(weights * residual**2, (1, 2))), rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "options"),
    [("sirt", {"subsets": 3}), ("cgls", {"damping": 2.0}), ("tv_reconstruct", {"weight": 0.3})],
)
def test_gradients_reach_the_sinogram_the_weights_and_the_first_guess(autodiff, name, options):
    front, upstream = autodiff, noise(3, 4, seed=9)
    given = [noise(12, 23), weights_for(SMALL) + 0.5, noise(3, 4, seed=1)]

    def call(y, weights, initial):
        solver = getattr(front.pl, name)
        return solver(y, SMALL, iterations=3, weights=weights, initial=initial, **options)

    gradients = front.vjp(call, list(map(front.tensor, given)), front.tensor(upstream))
    for k, gradient in enumerate(map(front.numpy, gradients)):
        step = 0.01 * gradient / abs(gradient).max()
        above, below = (
            front.numpy(call(*(front.tensor(x + h if n == k else x) for n, x in enumerate(given))))
            for h in (step, -step)
        )
        assert np.vdot(gradient, step) == pytest.approx(
            np.vdot(above - below, upstream) / 2, rel=0.02
        )


@pytest.mark.parametrize(
    ("name", "change", "error", "message"),
    [
        (
            "cgls",
            {"weights": -np.ones((7, 23))},
            ValueError,
            "weights must be .* at least 0, got -1",
        ),
        ("sirt", {"weights": np.full((7, 23), np.nan)}, ValueError, "weights must be finite"),
        (
            "sirt",
            {"weights": np.ones(23)},
            ValueError,
            r"weights must have shape \[\.\.\., 7, 23\]",
        ),
        ("cgls", {"weights": np.ones((3, 7, 23))}, ValueError, r"\[2, 7, 23\], got \[3, 7, 23\]"),
        ("cgls", {"damping": -1}, ValueError, "damping must be at least 0, got -1"),
        ("cgls", {"prior": np.ones(14)}, ValueError, r"prior must have shape \[11, 14\] or"),
        ("sirt", {"subsets": 8}, ValueError, "subsets must be at most the 7 views at hand, got 8"),
        ("sirt", {"subsets": 0}, ValueError, "subsets must be at least 1, got 0"),
        ("sirt", {"tolerance": 2}, ValueError, "tolerance must be a number from 0 to 1, .* got 2"),
        ("cgls", {"callback": 3}, TypeError, "callback must be a function or None, got 3"),
    ],
)
def test_bad_options(pl, name, change, error, message):
    with pytest.raises(error, match=message):
        getattr(pl, name)(noise(2, 7, 23), FAN, **change)
