"""`fbp` of a helical scan in every front."""

import numpy as np
import pytest

import pyronn_layers.numpy as reference
from tests.helical_support import irregular, small_helix
from tests.support import noise, relative_error

GEOMETRY = small_helix(-1.4, "flat")
FLYING = irregular(small_helix(0.6), u=6.0, z=1.0, radius=5.0, drift=0.03)
SINOGRAM, UPSTREAM = noise(2, *GEOMETRY.sinogram_shape), noise(2, *GEOMETRY.volume_shape)


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize("geometry", [GEOMETRY, FLYING], ids=["steep", "slow and flying"])
def test_values_and_the_gradient_by_the_data(autodiff, is_compiled, geometry):
    front, data = autodiff, noise(2, *geometry.sinogram_shape)
    expected = reference.fbp(data, geometry)

    def call(sinogram):
        return front.pl.fbp(sinogram, geometry)

    call = front.compiled(call) if is_compiled else call
    assert relative_error(front.numpy(call(front.tensor(data))), expected) < 1e-4
    (gradient,) = front.vjp(call, [front.tensor(data)], front.tensor(UPSTREAM))
    miss = np.vdot(front.numpy(gradient), data) - np.vdot(expected, UPSTREAM)
    assert abs(miss) < 1e-4 * np.linalg.norm(expected)


def test_a_geometry_of_tensors_serves_but_has_no_gradient(autodiff):
    front, pitch = autodiff, np.float32(-53)
    sinogram, upstream = front.tensor(SINOGRAM), front.tensor(UPSTREAM)

    def call(pitch):
        return front.pl.fbp(sinogram, GEOMETRY.replace(pitch=pitch))

    expected = reference.fbp(SINOGRAM, GEOMETRY.replace(pitch=pitch))
    assert relative_error(front.numpy(call(front.tensor(pitch))), expected) < 1e-4
    with pytest.raises(
        Exception, match="helical scan has no gradient with respect to the geometry"
    ):
        front.numpy(front.vjp(call, [front.tensor(pitch)], upstream)[0])
