"""Derivatives through blocks of views, against the linear map that NumPy computes in one piece."""

import numpy as np
import pytest

import pyronn_layers.numpy as reference
from pyronn_layers._core import blocks
from tests.helical_support import helix, irregular
from tests.support import circle, input_for, noise, relative_error, small_geometry

# No other test has these scans, so no front has compiled them without blocks.
HELIX = helix(-1.3, "flat", (3, 12, 14), (6, 20), 16, 12.0)
SHUFFLED = HELIX.replace(angles=np.random.default_rng(0).permutation(HELIX.angles))
FLYING = irregular(helix(0.7, "curved", (3, 12, 14), (8, 20), 16, 12.0), u=6.0, z=1.0)
ROLLED = small_geometry("cone", detector_roll=0.11, detector_offset=(0.2, 0.7), rays_per_pixel=2)
HALF_FAN = small_geometry("cone", angles=np.delete(circle(41), [20]), detector_offset=(0, 6))
CASES = {  # the operator, the scan, and the bytes of a block
    "helix": ("fbp", HELIX, 60_000),
    "shuffled helix": ("fbp", SHUFFLED, 60_000),
    "slow, flying helix": ("fbp", FLYING, 60_000),
    "rolled": ("fbp", ROLLED, 20_000),
    "rolled and curved": ("fbp", ROLLED.replace(detector="curved"), 20_000),
    "gapped half-fan": ("fbp", HALF_FAN, 2_000),
    "coarse voxels": ("fbp", small_geometry("cone", volume_spacing=(2.1, 3.2, 4.3)), 20_000),
    "project with rays": ("project", ROLLED, 12_000),
    "backproject with rays": ("backproject", ROLLED, 12_000),
}


@pytest.fixture
def cut(monkeypatch):
    """From its call on, blocks have so many bytes. The test fails if that cuts nothing."""
    sizes, views_per_block = [], blocks.views_per_block

    def counted(*given):
        sizes.append(views_per_block(*given))
        return sizes[-1]

    def start(room):
        monkeypatch.setattr(blocks, "LEAST_BYTES", room)
        monkeypatch.setattr(blocks, "views_per_block", counted)

    yield start
    assert any(sizes)


def assert_transposed(gradient, change, upstream, change_of_value):
    miss = np.vdot(gradient, change) - np.vdot(upstream, change_of_value)
    assert abs(miss) < 1e-4 * np.linalg.norm(change_of_value)


@pytest.mark.parametrize("case", CASES)
def test_first_second_and_forward_derivatives_by_the_data(autodiff, case, cut):
    front, (name, geometry, room) = autodiff, CASES[case]
    data = input_for(name, geometry, 2)
    whole = getattr(reference, name)(data, geometry)
    upstream = noise(*whole.shape, seed=1)
    x, y = front.tensor(data), front.tensor(upstream)
    cut(room)

    def call(x):
        return getattr(front.pl, name)(x, geometry)

    def transposed(y):
        return front.vjp(call, [x], y)[0]

    assert_transposed(front.numpy(transposed(y)), data, upstream, whole)
    assert relative_error(front.numpy(front.vjp(transposed, [y], x)[0]), whole) < 1e-4
    assert relative_error(front.numpy(front.jvp(call, 0 * x, x)), whole) < 1e-4


@pytest.mark.parametrize("case", ["helix", "rolled"])
def test_the_gradients_by_a_filter_and_by_extrapolated_data(autodiff, case, cut):
    front, (_, geometry, room) = autodiff, CASES[case]
    data = 3 + noise(*geometry.sinogram_shape)
    response = np.float32(reference.filter_response("hann", geometry))
    change = response * noise(*response.shape)

    def call(data, response, pl=front.pl):
        return pl.fbp(data, geometry, response, extrapolate=True)

    whole, changed = (call(data, each, reference) for each in (response, response + change))
    upstream = noise(*whole.shape, seed=1)
    cut(room)
    gradients = front.vjp(call, [*map(front.tensor, (data, response))], front.tensor(upstream))
    by_data, by_filter = map(front.numpy, gradients)
    assert_transposed(by_data, data, upstream, whole)  # twice the data give twice the volume
    assert_transposed(by_filter, change, upstream, changed - whole)
