"""What the tests of the Keras layers share. All of it works with Keras 2 and Keras 3."""

import numpy as np
import pytest
import tensorflow as tf

import pyronn_layers as pl

keras = tf.keras
KERAS_3 = hasattr(keras, "ops")
needs_keras_3 = pytest.mark.skipif(not KERAS_3, reason="needs Keras 3")

FUNCTIONS = {
    pl.layers.Projection: pl.project,
    pl.layers.Backprojection: pl.backproject,
    pl.layers.FilteredBackprojection: pl.fbp,
}
LAYERS = (*FUNCTIONS, pl.layers.RampFilter)


def taken_by(layer, geometry):
    """The shape of one item of a layer class's input."""
    return geometry.volume_shape if layer is pl.layers.Projection else geometry.sinogram_shape


def gain(value, **more):
    """A layer that multiplies its one channel by a weight."""
    start = keras.initializers.Constant(value)
    return keras.layers.Dense(1, use_bias=False, kernel_initializer=start, **more)


def chain(shape, *layers):
    return keras.Sequential([keras.Input(shape), *layers])


def fit(model, x, y, rate, **more):
    """Plain gradient descent on the mean squared error. Returns each epoch's loss."""
    model.compile(keras.optimizers.SGD(float(rate)), "mse")
    return model.fit(x, y, shuffle=False, verbose=0, **more).history["loss"]


def values(weights):
    return [np.array(weight.numpy()) for weight in weights]
