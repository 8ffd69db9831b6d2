import numpy as np
import pytest

import pyronn_layers as pl

from .support import KINDS, circle, rays_of, relative_error, small_geometry


@pytest.mark.parametrize("kind", KINDS)
def test_chords_of_a_ball(kind):
    geometry = small_geometry(kind, volume_offset=0)
    half = (np.array(geometry.volume_shape) * geometry.volume_spacing / 2)[::-1]
    centre = np.array([1.0, -0.5, 0.3])[: len(half)]
    start, direction = (x[..., : len(half)] for x in rays_of(geometry))
    miss = np.sum((centre - start) ** 2, -1) - np.sum((centre - start) * direction, -1) ** 2
    expected = 3 * 2 * np.sqrt(np.maximum(2.5**2 - miss, 0)).reshape(geometry.sinogram_shape)
    assert (
        relative_error(
            pl.phantoms.Phantom([3], [centre / half], [2.5 / half]).sinogram(geometry), expected
        )
        < 1e-6
    )


@pytest.mark.parametrize("ndim", [2, 3])
def test_volume_and_sinogram_show_the_same_shapes(ndim):
    size = {2: 256, 3: 64}[ndim]
    geometry = pl.ParallelBeam(
        volume_shape=(size,) * ndim,
        volume_spacing=(0.9, 1.1, 1)[:ndim],
        volume_offset=2,
        detector_shape=size,
        angles=circle(5),
        rays_per_pixel=1,
    )
    phantom = pl.phantoms.random_ellipses(ndim, seed=3)
    volume = phantom.volume(geometry)
    measure = np.pi * {2: 1, 3: 4 / 3}[ndim] * phantom.radii.prod(1)
    assert volume.mean() * 2**ndim == pytest.approx(measure @ phantom.values, rel=0.005)
    assert relative_error(pl.project(volume, geometry), phantom.sinogram(geometry)) < 3 / size


@pytest.mark.parametrize("ndim", [2, 3])
def test_shepp_logan(ndim):
    geometry = pl.ParallelBeam(volume_shape=(3, 101, 101)[-ndim:], detector_shape=1, angles=[0])
    head = pl.phantoms.shepp_logan(ndim).volume(geometry, oversample=1)
    head = head if ndim == 2 else head[1]
    # The brain, the skull, a ventricle, the upper blob and the air, as [y, x].
    np.testing.assert_allclose(
        head[[50, 95, 50, 68, 0], [50, 50, 61, 50, 0]], [0.2, 1, 0, 0.3, 0], atol=1e-6
    )


def test_seeds():
    a, b, c = (pl.phantoms.random_ellipses(seed=seed, count=50) for seed in (1, 1, 2))
    np.testing.assert_array_equal(a.centers, b.centers)
    assert not np.array_equal(a.centers, c.centers)
    assert (np.linalg.norm(a.centers, axis=1) + a.radii.max(1)).max() < 1


def test_bad_arguments():
    with pytest.raises(ValueError, match="ndim must be 2 or 3, got 4"):
        pl.phantoms.shepp_logan(4)
    with pytest.raises(ValueError, match="geometry must be 2D like the phantom, got a 3D one"):
        pl.phantoms.shepp_logan().volume(small_geometry("cone"))
    with pytest.raises(ValueError, match=r"radii must have shape \[1, 2\], got \[2\]"):
        pl.phantoms.Phantom([1], [[0, 0]], [1, 1])
