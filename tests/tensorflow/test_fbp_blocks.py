"""In blocks of views `fbp` has a gradient of its own. It must equal TensorFlow's for the whole."""

import numpy as np
import pytest
import tensorflow as tf

import pyronn_layers as pl
from pyronn_layers._core import blocks
from pyronn_layers._tensorflow.backend import TensorFlowBackend
from tests.support import circle, input_for, matrices_of, noise, relative_error, small_geometry

FAN, CONE = small_geometry("fan", angles=circle(9, 230)), small_geometry("cone", angles=circle(9))
HALF_FAN = small_geometry(
    "cone", angles=np.delete(circle(62), [30, 31]), detector_offset=(0, 3), detector_roll=0.05
)
GEOMETRIES = {
    "short fan": FAN,
    "per item": FAN.replace(detector="curved", source_detector_distance=[45.0, 50.0]),
    "gapped half-fan": HALF_FAN,
    "curved and rolled": CONE.replace(detector="curved", detector_roll=0.12),
    "on its side": pl.ConeBeam.from_matrices(
        matrices_of(CONE)[:, [1, 0, 2]], volume_shape=(5, 9, 8), detector_shape=(17, 7)
    ),
}
MODES = {"eager": lambda function: function, "graph": tf.function}


@pytest.fixture(params=["product", "fft"])
def method(request, monkeypatch):
    monkeypatch.setattr(TensorFlowBackend, "filter_method", lambda self: request.param)


@pytest.fixture
def cut(monkeypatch):
    """From its call on, `fbp` works in three groups of three blocks."""

    def size(backend, views, *_):
        return -(-views // 3) if views > 1 else None

    return lambda: monkeypatch.setattr(blocks, "views_per_block", size)


def gradients(function, *sources):
    with tf.GradientTape() as tape:
        tape.watch(sources)
        loss = tf.reduce_sum((function(*sources) + 1) ** 2)
    return tape.gradient(loss, sources)


def sinogram_for(geometry):
    return tf.constant(3 + noise(2, *geometry.sinogram_shape))


@pytest.mark.slow
@pytest.mark.parametrize("extrapolate", [False, True])
@pytest.mark.parametrize("name", GEOMETRIES)
def test_the_gradient_by_the_data(name, extrapolate, method, cut):
    geometry = GEOMETRIES[name]
    case = lambda y: pl.fbp(y, geometry, extrapolate=extrapolate), sinogram_for(geometry)
    whole = gradients(*case)
    cut()
    assert relative_error(gradients(*case), whole) < 1e-5


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("short fan", "eager"),
        pytest.param("gapped half-fan", "eager", marks=pytest.mark.slow),
        pytest.param("curved and rolled", "graph", marks=pytest.mark.slow),
    ],
)
def test_the_gradients_by_the_filter_and_the_geometry(name, mode, method, cut):
    fixed = GEOMETRIES[name]

    def reconstruct(sinogram, response, angles, offset):
        return pl.fbp(sinogram, fixed.replace(angles=angles, detector_offset=offset), response)

    angles, offset = tf.constant(fixed.angles), tf.constant(fixed.detector_offset)
    response = tf.constant(pl.filter_response("hann", fixed.replace(angles=angles)))
    case = reconstruct, sinogram_for(fixed), response, angles, offset
    whole = gradients(*case)
    cut()
    for found, expected in zip(MODES[mode](gradients)(*case), whole, strict=True):
        assert relative_error(found, expected) < 1e-4


@pytest.mark.parametrize("mode", ["eager", pytest.param("graph", marks=pytest.mark.slow)])
@pytest.mark.parametrize("filter", ["hann", "a variable"])
def test_second_and_forward_derivatives_by_the_data(filter, mode, method, cut):
    filter = filter if filter == "hann" else tf.Variable(pl.filter_response("hann", FAN))
    sinogram, change = sinogram_for(FAN), tf.constant(noise(2, *FAN.sinogram_shape, seed=1))

    def reconstruct(y):
        return pl.fbp(y, FAN, filter)

    def derivatives(y):
        with tf.autodiff.ForwardAccumulator(y, change) as forward:
            volume = reconstruct(y)
        with tf.GradientTape() as tape:
            tape.watch(y)
            (slope,) = gradients(reconstruct, y)
        return forward.jvp(volume), tape.gradient(slope, y, change)

    # The map is linear, and so its loss' gradient is affine.
    slopes = [gradients(reconstruct, y)[0] for y in (sinogram + change, sinogram)]
    expected = reconstruct(change), slopes[0] - slopes[1]
    cut()
    for found, right in zip(MODES[mode](derivatives)(sinogram), expected, strict=True):
        assert relative_error(found, right) < 1e-4


def test_a_tape_on_the_filter_inside_one_on_the_data(cut):
    sinogram, response = sinogram_for(FAN), tf.constant(pl.filter_response("hann", FAN))

    def slope(y):
        return gradients(lambda response: pl.fbp(y, FAN, response), response)[0]

    whole = gradients(slope, sinogram)
    cut()
    assert relative_error(gradients(slope, sinogram), whole) < 1e-4


def test_a_saved_model_with_any_batch_fills_a_sinogram_in_blocks(monkeypatch, tmp_path):
    geometry, model = FAN.replace(rays_per_pixel=2), tf.Module()
    volume = tf.constant(noise(3, *FAN.volume_shape))
    whole = pl.project(volume, geometry), gradients(lambda x: pl.project(x, geometry), volume)
    monkeypatch.setattr(blocks, "LEAST_BYTES", 600)
    model.call = tf.function(
        lambda x: pl.project(x, geometry), [tf.TensorSpec([None, *FAN.volume_shape])]
    )
    ops = [op.type for op in model.call.get_concrete_function().graph.get_operations()]
    assert ops.count("PyronnProject") == 1 and {"While", "StatelessWhile"} & set(ops)
    tf.saved_model.save(model, tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    first, second = loaded.call(volume), loaded.call(2 * volume)
    assert relative_error(first, whole[0]) < 1e-5 and relative_error(second, 2 * whole[0]) < 1e-5
    assert relative_error(gradients(loaded.call, volume), whole[1]) < 1e-5


@pytest.mark.slow
@pytest.mark.parametrize("name", ["project", "fbp"])
def test_blocks_under_xla(name, monkeypatch):
    geometry = FAN.replace(rays_per_pixel=2)
    case = lambda x: getattr(pl, name)(x, geometry), tf.constant(input_for(name, FAN, 2))
    whole = gradients(*case)
    monkeypatch.setattr(blocks, "LEAST_BYTES", 2000)
    with pl.portable():
        assert relative_error(tf.function(gradients, jit_compile=True)(*case), whole) < 1e-4


def test_forward_mode_around_a_graph(cut):
    sinogram, change = sinogram_for(FAN), tf.constant(noise(2, *FAN.sinogram_shape, seed=1))
    expected = pl.fbp(change, FAN)
    cut()
    with tf.autodiff.ForwardAccumulator(sinogram, change) as forward:
        volume = tf.function(lambda y: pl.fbp(y, FAN))(sinogram)
    assert relative_error(forward.jvp(volume), expected) < 1e-5


@pytest.mark.slow
def test_a_saved_model_with_any_batch_trains_on(cut, tmp_path):
    model, sinogram = tf.Module(), sinogram_for(FAN)
    model.response = tf.Variable(pl.filter_response("hann", FAN))
    whole = gradients(lambda y, response: pl.fbp(y, FAN, response), sinogram, model.response)
    cut()
    model.call = tf.function(
        lambda y: pl.fbp(y, FAN, model.response), [tf.TensorSpec([None, *FAN.sinogram_shape])]
    )
    tf.saved_model.save(model, tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    found = gradients(lambda y, _: loaded.call(y), sinogram, loaded.response)
    assert max(map(relative_error, found, whole)) < 1e-5
