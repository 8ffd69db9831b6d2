"""`DataConsistency` against a dense solve, and `extrapolate`, on whichever backend Keras has."""

import keras
import numpy as np
import pytest

import pyronn_layers.numpy as pn
from pyronn_layers import layers

GEOMETRY = pn.FanBeam(
    volume_shape=(6, 6),
    detector_shape=11,
    detector_offset=0.7,
    angles=[0.1, 0.9, 2.0, 2.4, 4.4],
    source_isocenter_distance=20.0,
    source_detector_distance=30.0,
)


def inputs(*channels):
    random = np.random.default_rng(0)
    shapes = (6, 6), (5, 11), (5, 11)
    return [random.uniform(0.2, 1, (2, *shape, *channels)).astype("float32") for shape in shapes]


def dense_solve(image, sinogram, weights, damping, geometry=GEOMETRY):
    a = pn.project(np.eye(36).reshape(36, 6, 6), geometry).reshape(36, -1).T.astype(float)
    weighted = a.T * weights.ravel()
    right = weighted @ sinogram.ravel() + damping * image.ravel()
    return np.linalg.solve(weighted @ a + damping * np.eye(36), right).reshape(6, 6)


def model_of(layer, data):
    entries = [keras.Input(x.shape[1:]) for x in data]
    return keras.Model(entries, layer(entries))


@pytest.mark.parametrize("count", [2, 3])
def test_each_item_and_channel_is_the_dense_solution(count):
    data = inputs(3)[:count]
    result = model_of(layers.DataConsistency(GEOMETRY, 30, 2.0), data).predict(data, verbose=0)
    for item, channel in np.ndindex(2, 3):
        image, sinogram, *weights = (x[item, ..., channel] for x in data)
        expected = dense_solve(image, sinogram, weights[0] if weights else np.ones(55), 2.0)
        np.testing.assert_allclose(result[item, ..., channel], expected, atol=1e-4)


def test_each_item_may_have_its_own_angles():
    data = [*inputs(), np.float32([[0, 1, 2, 3, 4], [0.5, 0.7, 2, 5, 6]])]
    result = model_of(layers.DataConsistency(GEOMETRY, 30, 2.0), data).predict(data, verbose=0)
    for solved, *item, angles in zip(result, *data, strict=True):
        expected = dense_solve(*item, 2.0, GEOMETRY.replace(angles=angles))
        np.testing.assert_allclose(solved, expected, atol=1e-4)


def test_the_damping_trains_to_that_of_the_targets_and_is_saved(tmp_path):
    data = inputs()
    targets = np.stack([dense_solve(*item, 5.0) for item in zip(*data, strict=True)])
    model = model_of(layers.DataConsistency(GEOMETRY, 20, 2.0, trainable_damping=True), data)
    model.compile(keras.optimizers.Adam(0.1, beta_1=0.5, epsilon=1e-12), "mse")
    model.fit(data, targets, epochs=50, verbose=0)
    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras")
    assert float(loaded.layers[-1].damping) == pytest.approx(5.0, rel=0.01)
    np.testing.assert_allclose(loaded.predict(data, verbose=0), targets, atol=2e-3)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(6, 6)], "inputs must be .image, sinogram.* got a list of 1"),
        ([(6, 6, 1), (5, 11)], r"image must have shape .batch, 6, 6., got"),
        ([(6, 6), (5, 11), (5, 10)], r"weights must have shape .batch, 5, 11., got"),
        ([(6, 6), (4, 11)], "sinogram must have shape"),
    ],
)
def test_a_wrong_input_is_named(shapes, message):
    with pytest.raises(ValueError, match=message):
        layers.DataConsistency(GEOMETRY)([keras.Input(shape) for shape in shapes])


def test_a_copy_of_the_fbp_layer_extrapolates():
    geometry = pn.ParallelBeam(volume_shape=(6, 6), detector_shape=11, angles=np.arange(5) * 0.6)
    layer = layers.FilteredBackprojection(geometry, extrapolate=True)
    sinogram = 3 + inputs()[1]  # The rows end far above air.
    copy = keras.Sequential([keras.Input((5, 11)), type(layer).from_config(layer.get_config())])
    expected = pn.fbp(sinogram, geometry, extrapolate=True)
    assert np.abs(expected - pn.fbp(sinogram, geometry)).max() > 0.01
    np.testing.assert_allclose(copy.predict(sinogram, verbose=0), expected, atol=1e-5)
