"""`geometry.rays()`, against the conventions' formulas."""

import numpy as np
import pytest

from tests.support import circle, noise, rays_of, small_geometry

SCANS = [
    ("parallel", {}),
    ("fan", {"detector": "curved"}),
    ("parallel3d", {}),
    ("cone", {}),
    ("cone", {"detector": "curved", "pitch": 4.0}),
]


@pytest.mark.parametrize(("kind", "changes"), SCANS)
def test_the_rays_follow_the_conventions(front, kind, changes):
    geometry = small_geometry(kind, **changes)
    shape = (*geometry.sinogram_shape, len(geometry.volume_shape))
    expected = [x[..., : shape[-1]].reshape(shape) for x in rays_of(geometry)]
    learnable = geometry.replace(angles=front.tensor(geometry.angles))
    for rays in geometry.rays(), [front.numpy(x) for x in learnable.rays()]:
        assert rays[0].dtype == rays[1].dtype == np.float32
        np.testing.assert_allclose(rays, expected, atol=1e-5)


def test_each_item_has_its_rays_and_they_may_be_changed():
    angles = np.stack([circle(3), circle(3, start=20)])
    origins, directions = small_geometry("fan", angles=angles).rays()
    np.testing.assert_array_equal(
        (origins[1], directions[1]), small_geometry("fan", angles=angles[1]).rays()
    )
    assert origins.flags.writeable


def test_gradients_reach_the_geometry(autodiff):
    geometry = small_geometry("parallel")
    upstream, angles = noise(*geometry.sinogram_shape, 2), np.float32(geometry.angles)
    (gradient,) = autodiff.vjp(
        lambda a: geometry.replace(angles=a).rays()[1],
        [autodiff.tensor(angles)],
        autodiff.tensor(upstream),
    )
    expected = upstream[..., 1].sum(1) * np.cos(angles) - upstream[..., 0].sum(1) * np.sin(angles)
    np.testing.assert_allclose(autodiff.numpy(gradient), expected, atol=1e-4)
