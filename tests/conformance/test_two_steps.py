"""`filter_sinogram` and `weighted_backproject`, the two halves of `fbp`."""

import numpy as np
import pytest

import pyronn_layers.numpy as reference
from tests.helical_support import small_helix
from tests.real_scans import Rod, from_vectors, scan, without_views
from tests.support import circle, noise, relative_error, small_geometry

CENTRED = {
    "parallel": scan("parallel", circle(60, 180), size=32),
    "short fan": scan("curved fan", circle(90, 240), size=64),
    "cone with holes": scan("cone", without_views(120, (9, 5), (40, 5)), rows=16, size=32),
}
OTHERS = {
    "gapped half-fan": scan("fan", without_views(120, (9, 3)), 80, 32, size=32),
    "rolled": scan("cone", circle(60), 140, rows=24, size=32, detector_roll=0.08),
    "helix": scan("cone", circle(270, 1080, -540), 140, rows=16, size=32, pitch=12.0),
}


@pytest.mark.parametrize("name", CENTRED | OTHERS)
def test_together_they_invert_the_projection(pl, name):
    geometry, rod = (CENTRED | OTHERS)[name], Rod(45)
    sinogram = rod.sinogram(geometry)[None]
    filtered = pl.filter_sinogram(sinogram, geometry, "hann")
    assert name in OTHERS or filtered.shape == sinogram.shape
    volume = pl.weighted_backproject(filtered, geometry)
    assert abs(volume[0][rod.inside(geometry)] - 1).max() < 0.01
    assert relative_error(volume, pl.fbp(sinogram, geometry, "hann")) < 1e-5


@pytest.mark.parametrize("geometry", [small_geometry("fan"), small_helix()], ids=["fan", "helix"])
def test_the_gradient_of_each_is_its_transpose(autodiff, geometry):
    front, data = autodiff, noise(*geometry.sinogram_shape)
    for name in ("filter_sinogram", "weighted_backproject"):
        result = getattr(reference, name)(data, geometry)
        upstream = noise(*result.shape, seed=1)

        def call(x, name=name):
            return getattr(front.pl, name)(x, geometry)

        (gradient,) = front.vjp(call, [front.tensor(data)], front.tensor(upstream))
        miss = np.vdot(front.numpy(gradient), data) - np.vdot(upstream, result)
        assert abs(miss) < 1e-4 * np.linalg.norm(result)
        data = result


def test_a_free_trajectory_takes_the_shape_of_its_sinogram(pl):
    """At the origin, each view's distance weight is (source-detector / source-origin) squared."""
    turn = scan("cone", circle(12), 9, rows=9, volume_shape=(1, 1, 1))
    tilted = turn.moved(rotation=np.random.default_rng(0).uniform(-1, 1, (12, 3)))
    free, ones = from_vectors(tilted.vectors, turn), np.ones(turn.sinogram_shape)
    with pytest.raises(ValueError, match="reconstruct with sirt"):
        pl.filter_sinogram(ones, free)
    assert pl.weighted_backproject(ones, free).item() == pytest.approx(12 * 1.6**2, rel=1e-4)


def test_a_wrong_shape_is_named(pl):
    geometry = OTHERS["gapped half-fan"]
    with pytest.raises(ValueError, match=r"filtered must have shape \[\.\.\., \d+, 208\], got"):
        pl.weighted_backproject(np.ones(geometry.sinogram_shape), geometry)
