"""`fbp` of a helical scan with what only TensorFlow has."""

import numpy as np
import pytest
import tensorflow as tf

import pyronn_layers as pl
from pyronn_layers._core.fbp.reconstruction import fbp_of_views
from pyronn_layers._core.geometry import scan_of
from pyronn_layers._tensorflow.backend import NATIVE
from tests.helical_support import small_helix
from tests.support import noise, relative_error

GEOMETRY = small_helix()
SINOGRAM = noise(2, *GEOMETRY.sinogram_shape)


@pytest.mark.slow
@pytest.mark.parametrize(("feed", "detector"), [(0.7, "curved"), (-1.4, "flat")])
def test_the_portable_form_matches_the_kernels(feed, detector):
    geometry = small_helix(feed, detector).replace(volume_offset=(1, 5, -8))
    sinogram = tf.constant(noise(2, *geometry.sinogram_shape))

    def value_and_gradient(sinogram):
        with tf.GradientTape() as tape:
            tape.watch(sinogram)
            volume = pl.fbp(sinogram, geometry)
        return volume, tape.gradient(volume, sinogram, tf.constant(noise(*volume.shape)))

    expected = value_and_gradient(sinogram)
    with pl.portable():
        results = tf.function(value_and_gradient)(sinogram)
    assert max(map(relative_error, results, expected)) < 1e-4


def test_a_layer_takes_any_batch_and_trains_its_filter():
    layer = pl.layers.FilteredBackprojection(GEOMETRY, trainable_filter=True)
    call = tf.function(layer, input_signature=[tf.TensorSpec([None, *GEOMETRY.sinogram_shape])])
    assert relative_error(layer(SINOGRAM), pl.fbp(SINOGRAM, GEOMETRY)) < 1e-3
    with tf.GradientTape() as tape:
        total = tf.reduce_sum(call(SINOGRAM) ** 2)
    (response,), (gradient,) = (
        layer.trainable_weights,
        tape.gradient(total, layer.trainable_weights),
    )
    assert np.vdot(gradient, response.numpy()) == pytest.approx(2 * total.numpy(), rel=1e-3)


def test_a_graph_refuses_a_variable_that_has_changed():
    pitch = tf.Variable(40.0)
    call = tf.function(lambda y: pl.fbp(y, GEOMETRY.replace(pitch=pitch).fixed()))
    assert relative_error(call(SINOGRAM), pl.fbp(SINOGRAM, GEOMETRY.replace(pitch=40))) < 1e-5
    pitch.assign(41.0)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"traced with|must describe a wedge"):
        call(SINOGRAM)


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_the_shares_of_a_view_split_add_up(is_shuffled):
    angles = (
        np.random.default_rng(0).permutation(GEOMETRY.angles) if is_shuffled else GEOMETRY.angles
    )
    geometry, data = GEOMETRY.replace(angles=angles), tf.constant(SINOGRAM + 3)
    total = sum(
        fbp_of_views(NATIVE, data[:, part], scan_of(geometry), part, "hann", "auto", 1, True, True)
        for part in (slice(0, 1), slice(1, 20), slice(20, len(angles)))
    )
    assert relative_error(total, pl.fbp(data, geometry, "hann", extrapolate=True)) < 1e-5
    split = pl.ViewSplit(geometry, tf.distribute.OneDeviceStrategy("/CPU:0"))
    assert relative_error(split.fbp(data), pl.fbp(data, geometry)) < 1e-5
