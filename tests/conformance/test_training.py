"""What training loops draw at each step: noise, and a subset of the views for each item."""

import numpy as np
import pytest

import pyronn_layers.numpy as reference
from pyronn_layers.preprocess import simulate_counts
from tests.support import circle, noise, relative_error, small_geometry

SAMPLES = 100_000


def random_state(front):
    """Return the arguments that a graph needs for noise, after seeding the framework."""
    if front.__name__.endswith("jax"):
        return [front.jax.random.key(0)]
    is_torch = front.__name__.endswith("torch")
    (front.torch.manual_seed if is_torch else front.tf.random.set_seed)(0)
    return []


@pytest.mark.parametrize("in_graph", [False, True])
def test_the_first_three_moments_of_counts(autodiff, in_graph):
    photons = np.array([3, 100, 6000, 1e4, 1e7, 1e11])
    sinogram = np.full((SAMPLES, len(photons)), 2, np.float32)

    def draw(sinogram, *seed):
        return simulate_counts(sinogram, photons, 1.5, *seed)

    counts = (autodiff.compiled(draw) if in_graph else draw)(
        autodiff.tensor(sinogram), *random_state(autodiff)
    )
    assert autodiff.is_tensor(counts) and autodiff.numpy(counts).dtype == np.float32
    mean = photons * np.exp(-2)
    deviation = autodiff.numpy(counts) - mean
    for power, expected in enumerate([0, mean + 1.5**2, mean], 1):
        values = deviation**power
        assert np.all(abs(values.mean(0) - expected) < 4 * values.std(0) / SAMPLES**0.5)


def test_a_seed_repeats_the_counts_and_a_graph_does_not(autodiff):
    sinogram = autodiff.tensor(np.ones((4, 9), np.float32))
    first, again, other, free = (
        autodiff.numpy(simulate_counts(sinogram, 5000, seed=seed)) for seed in (1, 1, 2, None)
    )
    assert np.array_equal(first, again) and np.array_equal(first, first.round())
    assert not np.array_equal(first, other) and not np.array_equal(first, free)
    graph = autodiff.compiled(lambda sinogram: simulate_counts(sinogram, 5000))
    if random_state(autodiff):
        with pytest.raises(ValueError, match="seed must be a key"):
            graph(sinogram)
    else:
        assert not np.array_equal(autodiff.numpy(graph(sinogram)), autodiff.numpy(graph(sinogram)))


@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        (np.nan, {}, "sinogram must be finite"),
        (1, {"photons": [1, 2]}, "photons must broadcast"),
        (1, {"electronic_noise": -1}, "electronic_noise must be at least 0"),
        (1, {"seed": -1}, "seed must be at least 0"),
    ],
)
def test_bad_arguments_for_counts(autodiff, value, options, message):
    sinogram = autodiff.tensor(np.full((2, 3), value, np.float32))
    with pytest.raises(ValueError, match=message):
        simulate_counts(sinogram, **{"photons": 100, **options})


FAN = small_geometry("fan")
SCANS = {
    "angles": FAN,
    "one item": FAN.replace(angles=circle(7)[None]),
    "moved items": FAN.replace(angles=circle(7) + noise(2, 1)).moved(translation=noise(7, 2)),
    "vectors": reference.FanBeam.from_vectors(
        FAN.vectors, volume_shape=(11, 14), detector_shape=23
    ),
}


@pytest.mark.parametrize("name", SCANS)
@pytest.mark.parametrize("rows", [[[6, 0, 2], [1, -2, 1]], [[3, 1]]])
def test_each_item_has_its_own_views(front, name, rows):
    geometry, x, indices = SCANS[name], noise(2, 11, 14), np.array(rows, np.int32)
    expected = np.take_along_axis(reference.project(x, geometry), indices[..., None], 1)

    def project(x, indices):
        return front.pl.project(x, geometry.select_views(indices))

    for function in (project, front.compiled(project))[: len(rows)]:
        result = function(front.tensor(x), front.tensor(indices))
        assert relative_error(front.numpy(result), expected) < 1e-5


def test_subsets_must_match_the_items():
    with pytest.raises(ValueError, match="one row for each of the geometry's 2 items, got 3"):
        SCANS["moved items"].select_views(np.zeros((3, 2), int))
