"""The Keras layers: values, shapes, precision and training."""

import numpy as np
import pytest
import tensorflow as tf

import pyronn_layers as pl
from pyronn_layers._tensorflow import xla
from pyronn_layers.layers import Backprojection, FilteredBackprojection, Projection, RampFilter
from tests.layers.subclassed import Subclassed
from tests.layers_support import (
    FUNCTIONS,
    LAYERS,
    chain,
    fit,
    gain,
    keras,
    needs_keras_3,
    taken_by,
    values,
)
from tests.support import (
    KINDS,
    Gaussian,
    circle,
    matrices_of,
    noise,
    relative_error,
    small_geometry,
)

each_layer = pytest.mark.parametrize("layer", LAYERS)
FAN = small_geometry("fan")
FINE = pl.ParallelBeam(
    volume_shape=(33, 33), detector_shape=48, detector_spacing=0.9, angles=circle(24, 180)
)
BLOB = Gaussian((2.0, -1.5), 4.0)


@pytest.fixture(params=["mixed_float16", "mixed_bfloat16"])
def half(request):
    """Sets a mixed policy, and gives its compute dtype."""
    keras.mixed_precision.set_global_policy(request.param)
    yield request.param.removeprefix("mixed_")
    keras.mixed_precision.set_global_policy("float32")


# Values and shapes.


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("layer", FUNCTIONS)
def test_a_layer_is_its_function_on_each_channel(layer, kind):
    geometry = small_geometry(kind)
    x = noise(2, *taken_by(layer, geometry), 3)
    expected = np.stack([FUNCTIONS[layer](x[..., c], geometry) for c in range(3)], -1)
    assert relative_error(layer(geometry)(x), expected) < 1e-5
    assert relative_error(layer(geometry)(x[..., 1]), expected[..., 1]) < 1e-5
    assert layer(geometry)(x[:0]).shape == expected[:0].shape


def test_channels_reach_the_kernel_as_one_batch():
    graph = tf.function(Projection(FAN)).get_concrete_function(tf.zeros((2, 11, 14, 8))).graph
    (op,) = (op for op in graph.get_operations() if op.type.startswith("Pyronn"))
    assert (op.inputs[0].shape[0], op.inputs[1].shape[0]) == (16, 1)


@pytest.mark.parametrize(("name", "window"), [("ram-lak", 1.0), ("hann", 0.5)])
@pytest.mark.parametrize("kind", ["parallel", "cone"])
def test_the_ramp_filter_multiplies_a_wave_by_its_frequency(kind, name, window):
    shape = (2, 256) if kind == "cone" else 256
    geometry = small_geometry(kind, detector_shape=shape, detector_spacing=0.2)
    u = np.arange(256) - 128
    wave = np.cos(np.pi / 2 * u) * np.exp(-((u / 40) ** 2))  # 0.25 cycles per pixel
    result = RampFilter(geometry, name)(np.broadcast_to(wave, (1, *geometry.sinogram_shape)))
    np.testing.assert_allclose(result[..., 128], window * 0.25 / 0.2, rtol=3e-3)


def test_the_ramp_filter_and_the_transpose_reconstruct():
    geometry = FINE.replace(detector_shape=96, detector_spacing=0.5)
    image = Backprojection(geometry)(RampFilter(geometry)(BLOB.sinogram(geometry)[None]))
    assert relative_error(image[0] * (np.pi / 24 * 0.5), BLOB.volume(geometry)) < 0.03


def test_the_ramp_filter_of_a_curved_detector():
    geometry = small_geometry("fan", detector="curved")
    impulse = np.broadcast_to(np.eye(23)[0], (1, 7, 23))
    lags, arc = np.arange(1, 23, 2), 1.1 / 45
    expected = -((arc / (np.pi * np.sin(lags * arc))) ** 2) / 1.1
    np.testing.assert_allclose(RampFilter(geometry)(impulse)[0, 3, 1::2], expected, rtol=1e-3)


@each_layer
@pytest.mark.parametrize("channels", [(), (3,), (None,)])
def test_static_shapes_under_an_unknown_batch(layer, channels):
    geometry = small_geometry("cone")
    gives_sinogram = layer in (Projection, RampFilter)
    item = geometry.sinogram_shape if gives_sinogram else geometry.volume_shape
    shape = (*taken_by(layer, geometry), *channels)
    assert tuple(layer(geometry)(keras.Input(shape)).shape) == (None, *item, *channels)
    traced = tf.function(layer(geometry)).get_concrete_function(tf.TensorSpec((None, *shape)))
    assert tuple(traced.output_shapes) == (None, *item, *channels)


def test_a_convolution_after_a_projection_builds_and_trains():
    geometry = pl.ParallelBeam(volume_shape=(8, 8), detector_shape=12, angles=circle(5, 180))
    image = keras.Input((8, 8))
    sinogram = Projection(geometry)(image)
    assert tuple(sinogram.shape) == (None, 5, 12)
    convolution = keras.layers.Conv2D(1, 3, padding="same", kernel_initializer="zeros")
    model = keras.Model(image, convolution(keras.layers.Reshape((5, 12, 1))(sinogram)))
    x = noise(8, 8, 8)
    fit(model, x, 2 * pl.project(x, geometry)[..., None], 0.04, epochs=10, batch_size=2)
    np.testing.assert_allclose(values(model.weights)[0][..., 0, 0], np.pad([[2]], 1), atol=0.02)


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(2, 14, 11)], r"volume must have shape \[batch, 11, 14\] or .*channels\], got"),
        ([(11, 14)], "volume must have shape"),
        ([(2, 11, 14, 1, 1)], "volume must have shape"),
        ([(2, 11, 14), (2, 7, 3)], r"second input must be angles of shape \[batch, views\]"),
        ([(2, 11, 14)] * 3, r"inputs must be a volume or \[volume, angles\], got a list of 3"),
    ],
)
def test_bad_inputs_are_named(shapes, message, symbolic):
    inputs = [keras.Input(shape[1:]) if symbolic else tf.ones(shape) for shape in shapes]
    with pytest.raises(ValueError, match=message):
        Projection(FAN)(inputs if len(inputs) > 1 else inputs[0])


def test_a_built_layer_still_checks_its_input():
    layer = Backprojection(FAN)
    layer(tf.ones((1, 7, 23)))
    with pytest.raises(ValueError, match=r"sinogram must have shape \[batch, 7, 23\]"):
        layer(tf.ones((1, 7, 24)))
    with pytest.raises(ValueError, match="one entry for each of the geometry's 3 items"):
        layer([tf.ones((2, 7, 23)), tf.ones((3, 7))])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"geometry": {}}, TypeError, "geometry must be a ParallelBeam, .* got dict"),
        ({"filter": "sharp"}, ValueError, "filter must be one of 'ram-lak'"),
        ({"filter": np.ones(5)}, ValueError, r"filter must be .* n above 23 .* got shape \[5\]"),
        ({"filter": np.full(33, np.nan)}, ValueError, "filter must be finite"),
        ({"weighting": "short"}, ValueError, "weighting must be one of"),
        ({"trainable_filter": "hann"}, TypeError, "trainable_filter must be True or False"),
        ({"geometry": small_geometry("cone", pitch=2.0)}, ValueError, "helical.*a gap of"),
    ],
)
def test_bad_arguments_are_named_at_once(arguments, error, message):
    with pytest.raises(error, match=message):
        FilteredBackprojection(**{"geometry": FAN, **arguments})


# Training.


def functional(shape, *layers):
    x = start = keras.Input(shape)
    for layer in layers:
        x = layer(x)
    return keras.Model(start, x)


@pytest.mark.parametrize("build", [chain, functional, lambda _, *layers: Subclassed(*layers)])
def test_fit_with_a_short_last_batch_takes_the_exact_steps(build):
    layers = [layer(FAN) for layer in (Projection, RampFilter, Backprojection)]
    layers += [Projection(FAN), FilteredBackprojection(FAN)]
    x = y = noise(5, 11, 14, 1)
    for layer in layers:
        y = layer(y).numpy()
    model, rate = build((11, 14, 1), gain(0.0), *layers), 0.1 / np.mean(y**2)
    fit(model, x, y, rate, batch_size=3)
    # A batch's loss is (gain - 1)^2 mean(y^2).
    expected = 1 - np.prod([1 - 2 * rate * np.mean(part**2) for part in (y[:3], y[3:])])
    assert values(model.weights)[0].item() == pytest.approx(expected, rel=1e-4)
    assert relative_error(model.predict(x, batch_size=3, verbose=0), expected * y) < 1e-4


@pytest.mark.parametrize("layer", [FilteredBackprojection, RampFilter])
def test_a_trainable_filter_starts_as_the_named_one_and_learns_another(layer):
    x = 10 * noise(8, 7, 23)
    assert not layer(FAN).weights
    student = layer(FAN, "hann", trainable_filter=True)
    assert [id(weight) for weight in student.trainable_weights] == [id(student.filter)]
    assert relative_error(student(x), layer(FAN, "hann")(x)) < 1e-5
    y = layer(FAN)(x)
    fit(chain((7, 23), student), x, y, 0.5 / np.mean(y**2), epochs=8, batch_size=1)
    assert relative_error(student(x), y) < 0.2 * relative_error(layer(FAN, "hann")(x), y)


def test_a_frozen_layer_keeps_its_weights_until_it_is_thawed():
    geometry = FAN.replace(detector_offset=tf.Variable(0.3))
    layer = FilteredBackprojection(geometry, trainable_filter=True, trainable=False)
    assert (len(layer.trainable_weights), len(layer.weights)) == (0, 2)
    layer.trainable = True
    assert len(layer.trainable_weights) == 2


def test_one_variable_in_two_layers_is_one_weight():
    response = tf.Variable(pl.filter_response("hann", FAN))
    model = chain((7, 23), RampFilter(FAN, response), FilteredBackprojection(FAN, response))
    x, before = noise(2, 7, 23), response.numpy()
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(model(x) ** 2)
    step = tape.gradient(loss, model.trainable_weights)
    assert len(step) == 1
    fit(model, x, np.zeros((2, 11, 14)), 10.0)
    assert relative_error(before - response.numpy(), 10 * step[0]) < 1e-3


@pytest.mark.parametrize(
    ("layer", "owner"),
    [
        (FilteredBackprojection, "tensorflow"),
        pytest.param(Projection, "keras", marks=needs_keras_3),
    ],
)
def test_fit_finds_a_detectors_offset(layer, owner):
    offset = tf.Variable(0.0) if owner == "tensorflow" else keras.Variable(0.0, dtype="float32")
    image, sinogram = BLOB.volume(FINE), BLOB.sinogram(FINE.replace(detector_offset=1.3))
    x, y, rate = (image, sinogram, 1.0) if layer is Projection else (sinogram, image, 100.0)
    model = chain(x.shape, layer(FINE.replace(detector_offset=offset)))
    fit(model, np.stack([x] * 30), np.stack([y] * 30), rate, batch_size=1)
    assert float(offset.numpy()) == pytest.approx(1.3, abs=0.03)


def test_a_models_own_weight_in_a_geometry_trains_unrounded(half):
    class Calibration(keras.Model):
        def build(self, shape):
            start = keras.initializers.Constant(0.3001)
            self.offset = self.add_weight(name="offset", shape=(), initializer=start)
            self.projection = Projection(FAN.replace(detector_offset=self.offset))

        def call(self, x):
            return self.projection(x)

    x, offset, model = tf.cast(noise(1, 11, 14), half), tf.Variable(0.3001), Calibration()
    model(x)
    gradients = []
    for run, weight in (
        (model, model.offset),
        (lambda x: pl.project(x, FAN.replace(detector_offset=offset)), offset),
    ):
        with tf.GradientTape() as tape:
            loss = tf.nn.l2_loss(run(x))
        gradients.append(tape.gradient(loss, weight))
    assert len(model.trainable_weights) == 1
    assert relative_error(*gradients) < 1e-5


def test_variables_that_do_not_train_are_still_read_at_every_call():
    angles, height = tf.Variable(FAN.angles, trainable=False), tf.Variable(0.0)
    layer = Projection(FAN.replace(angles=angles, volume_offset=(height, 0.2)))
    assert (len(layer.trainable_weights), len(layer.weights)) == (1, 2)
    x, traced = noise(2, 11, 14), tf.function(layer)
    traced(x)
    angles.assign_add(np.full(7, 0.5))
    moved = FAN.replace(angles=FAN.angles + 0.5, volume_offset=(0.0, 0.2))
    assert relative_error(traced(x), pl.project(x, moved)) < 1e-5


def test_tensors_in_a_geometry_become_numbers_and_symbolic_ones_are_refused():
    assert Projection(FAN.replace(angles=tf.constant(FAN.angles))).geometry == FAN
    with pytest.raises(ValueError, match=r"as a second input: layer\(\[data, views\]\)"):
        tf.function(lambda angles: Projection(FAN.replace(angles=angles)))(tf.zeros(7))


# A geometry for each item.


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("form", ["angles", "vectors", "matrices"])
def test_a_second_input_gives_each_item_its_own_views(layer, form):
    cones = [small_geometry("cone", angles=circle(7, start=start)) for start in (0, 20, 33)]
    views = np.stack([matrices_of(c) if form == "matrices" else getattr(c, form) for c in cones])
    sizes = {"volume_shape": (5, 9, 8), "detector_shape": (7, 17), "volume_spacing": 0.8}
    build = getattr(pl.ConeBeam, f"from_{form}", lambda a, **_: cones[0].replace(angles=a))
    geometries = [build(item, **sizes) for item in views]
    x = noise(3, *taken_by(layer, cones[0]), 2)
    result = layer(geometries[0])([x, views])
    for k, geometry in enumerate(geometries):
        assert relative_error(result[k], layer(geometry)(x[k : k + 1])[0]) < 1e-4


def test_the_number_of_views_may_change_between_calls():
    inputs = [keras.Input((33, 33)), keras.Input((None,))]
    sinogram = Projection(FINE)(inputs)
    assert tuple(sinogram.shape) == (None, None, 48)
    model = keras.Model(inputs, FilteredBackprojection(FINE)([sinogram, inputs[1]]))
    specs = [tf.TensorSpec((None, 33, 33)), tf.TensorSpec((None, None))]
    traced, image = tf.function(model, input_signature=[specs]), BLOB.volume(FINE)[None]
    for count in (20, 30):
        assert relative_error(traced([image, np.float32([circle(count, 180)])]), image) < 0.03


def test_fit_trains_a_layer_that_computes_the_views():
    angles = np.float32([circle(24, 180, start) for start in range(0, 300, 10)])
    y = np.stack([BLOB.sinogram(FINE.replace(angles=a + 0.2)) for a in angles])
    inputs = [keras.Input((33, 33)), keras.Input((24, 1))]
    shift = keras.layers.Dense(1, kernel_initializer="zeros")  # of zeros, so only its bias learns
    views = inputs[1] + shift(0 * inputs[1])
    model = keras.Model(inputs, Projection(FINE)([inputs[0], views[..., 0]]))
    fit(model, [np.stack([BLOB.volume(FINE)] * 30), angles[..., None]], y, 0.2, batch_size=1)
    assert shift.bias.numpy().item() == pytest.approx(0.2, abs=0.005)


# Mixed precision.


@each_layer
def test_sums_and_outputs_stay_float32(layer, half):
    # Neither half type can hold these sums; the data itself is exact in both.
    x = 4096 * np.random.default_rng(0).integers(8, 16, (2, *taken_by(layer, FAN), 1))
    expected = layer(FAN, dtype="float32")(np.float32(x))
    for data in (np.float32(x), tf.cast(x, half)):
        result = layer(FAN)(data)
        assert result.dtype == tf.float32
        np.testing.assert_array_equal(result, expected)
    assert tf.as_dtype(layer(FAN)(keras.Input(x.shape[1:], dtype=half)).dtype) == tf.float32


@pytest.mark.slow
def test_a_mixed_model_trains_and_rounds_neither_views_nor_weights(half):
    angles = np.float32([circle(24, 180, start) for start in (360, 721)])
    x, offset = np.stack([BLOB.volume(FINE)] * 2)[..., None], tf.Variable(0.3001)
    geometry = FINE.replace(detector_offset=offset)
    inputs = [keras.Input((33, 33, 1)), keras.Input((24,))]
    scale, fbp = gain(1.0), FilteredBackprojection(FINE, trainable_filter=True)
    model = keras.Model(inputs, fbp(Projection(geometry)([scale(inputs[0]), inputs[1]])))

    sinogram = pl.project(tf.cast(x[..., 0], half), geometry.replace(angles=angles))
    expected = pl.fbp(sinogram, FINE)
    assert relative_error(model([x, angles])[..., 0], expected) < 1e-5

    before = values(model.weights)
    losses = fit(model, [x, angles], 0.5 * x, 0.003, epochs=30)
    assert losses[-1] < 0.2 * losses[0]
    assert len(before) == 3
    assert not any(map(np.array_equal, before, values(model.weights)))


@pytest.mark.filterwarnings("ignore:Layer .* looks like it has unbuilt state")
def test_views_that_an_outer_model_has_rounded_are_refused(half):
    class Outer(keras.Model):
        def __init__(self, **more):
            super().__init__(**more)
            self.projection = Projection(FAN)

        def call(self, inputs):
            return self.projection(inputs)

    inputs = [tf.constant(noise(1, 11, 14)), tf.constant(FAN.angles[None], tf.float32)]
    with pytest.raises(TypeError, match=f"got {half}; .* give autocast=False"):
        Outer()(inputs)
    assert relative_error(Outer(autocast=False)(inputs), pl.project(inputs[0], FAN)) < 1e-5


# XLA and other backends.


@needs_keras_3
def test_auto_keeps_a_model_off_xla_without_the_plugin(monkeypatch):
    monkeypatch.setattr(xla, "is_loaded", lambda: False)
    x, nested = noise(2, 11, 14, 1), Subclassed(gain(0.0), chain((11, 14, 1), Projection(FAN)))
    plain = chain((11, 14, 1), gain(0.0))
    with monkeypatch.context() as machine:  # Keras chooses XLA when it sees a GPU
        gpu = tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU")
        machine.setattr(tf.config, "list_physical_devices", lambda *_: [gpu])
        for model in (plain, nested):
            model.compile("sgd", "mse", jit_compile="auto")
    assert (plain.jit_compile, nested.jit_compile) == (True, False)
    nested.train_on_batch(x, Projection(FAN)(x))
    assert values(nested.weights)[0].item() > 0

    with pytest.warns(UserWarning, match="jit_compile"):
        nested.compile("sgd", "mse", jit_compile=True)
    assert not nested.jit_compile
    with pl.portable():
        nested.compile("sgd", "mse", jit_compile=True)
    assert nested.jit_compile


@each_layer
def test_another_backend_is_refused(layer, monkeypatch):
    monkeypatch.setattr(keras.backend, "backend", lambda: "numpy")
    with pytest.raises(RuntimeError, match="'torch' or 'jax', got 'numpy'; set KERAS_BACKEND"):
        layer(FAN)
