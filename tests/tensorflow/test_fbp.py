"""What `fbp` does in TensorFlow's graphs alone."""

import numpy as np
import pytest
import tensorflow as tf

import pyronn_layers as pl
from pyronn_layers._core.fbp.convolution import Convolution
from pyronn_layers._tensorflow.backend import TensorFlowBackend
from tests.core.fbp.test_textbook_scans import BLOB, planar
from tests.support import circle, noise, relative_error


@pytest.mark.parametrize("method", ["fft", "product", "portable"])
@pytest.mark.parametrize(("columns", "margin"), [(1, 0), (32, 0), (33, 7), (20, 20)])
def test_every_convolution_pads_with_zeros(method, columns, margin):
    backend = TensorFlowBackend()
    backend.filter_method = lambda: method
    rows, kernels = noise(2, 1, columns), noise(2, columns + margin, seed=1)
    lags = abs(np.arange(columns)[:, None] - np.arange(-margin, columns + margin))
    convolution = Convolution(backend, tf.constant(kernels), columns, margin)
    result = convolution(tf.constant(rows[:, None, None]), convolution.factor)
    assert relative_error(result[:, 0, 0], rows @ kernels[:, lags]) < 1e-5


def test_one_graph_weighs_any_angles_and_offset_as_numbers_are_weighed():
    fan, offset = planar("flat", circle(40)), tf.Variable(0.0, dtype=tf.float64)
    learnable = fan.replace(detector_offset=offset)
    response = pl.filter_response("ram-lak", learnable)

    @tf.function(
        input_signature=[tf.TensorSpec([None, None, 301]), tf.TensorSpec([None, None], tf.float64)]
    )
    def reconstruct(sinogram, angles):
        return pl.fbp(sinogram, learnable.replace(angles=angles), response)

    gapped = np.delete(circle(60), 9)
    for angles, shift in [
        (circle(40), 0),
        (circle(40, 230), 0),
        (circle(40), 60),
        (gapped, 60),
        (circle(2), 0),
    ]:
        offset.assign(shift)
        fixed = fan.replace(angles=angles, detector_offset=shift)
        sinogram = BLOB.sinogram(fixed)[None]
        assert relative_error(reconstruct(sinogram, angles[None]), pl.fbp(sinogram, fixed)) < 1e-4
