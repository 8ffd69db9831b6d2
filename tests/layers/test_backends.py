"""The layers on whichever backend KERAS_BACKEND names, and their files on the others."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest

import pyronn_layers.numpy as pl
from pyronn_layers.layers import Backprojection, FilteredBackprojection, Projection, RampFilter
from pyronn_layers.layers._keras import IS_KERAS_3, keras
from tests.layers.subclassed import Subclassed
from tests.support import Gaussian, circle, noise, relative_error, run_python, small_geometry

pytestmark = pytest.mark.skipif(not IS_KERAS_3, reason="needs Keras 3")

BACKEND = keras.backend.backend()
OTHERS = [n for n in ("tensorflow", "torch", "jax") if n != BACKEND and importlib.util.find_spec(n)]
FIXTURES = Path(__file__).parents[1] / "fixtures" / "release_1"
FAN = small_geometry("fan")
FINE = pl.ParallelBeam(
    volume_shape=(33, 33), detector_shape=48, detector_spacing=0.9, angles=circle(24, 180)
)
BLOB = Gaussian((2.0, -1.5), 4.0)


def array(tensor):
    return keras.ops.convert_to_numpy(tensor)


def chain(shape, *layers):
    return keras.Sequential([keras.Input(shape), *layers])


def fit(model, x, y, rate, batch_size=1, **options):
    model.compile(keras.optimizers.SGD(float(rate)), "mse", **options)
    model.fit(x, y, batch_size, shuffle=False, verbose=0)


def before_and_after_a_step(model, inputs):
    """The output, and the output after a step of gradient descent on mean(output^2)."""
    before = array(model(inputs))
    model.compile(keras.optimizers.SGD(1e-2), "mse")
    model.train_on_batch(inputs, 0 * before)
    return np.stack([before, array(model(inputs))])


def assert_same_step(actual, expected):
    assert relative_error(actual[0], expected[0]) < 1e-4
    assert relative_error(actual[1] - actual[0], expected[1] - expected[0]) < 1e-3


@pytest.mark.parametrize(
    ("layer", "function"),
    [(Projection, pl.project), (Backprojection, pl.backproject), (FilteredBackprojection, pl.fbp)],
)
def test_a_layer_is_its_function_on_each_channel(layer, function):
    cone = small_geometry("cone")
    x = noise(2, 3, *(cone.volume_shape if layer is Projection else cone.sinogram_shape))
    result = array(layer(cone)(np.moveaxis(x, 1, -1)))
    assert relative_error(np.moveaxis(result, -1, 1), function(x, cone)) < 1e-5


@pytest.mark.parametrize("build", [chain, lambda _, *layers: Subclassed(*layers)])
def test_fit_with_a_short_last_batch_takes_the_exact_steps(build):
    layers = [layer(FAN) for layer in (Projection, RampFilter, FilteredBackprojection)]
    x = noise(5, 11, 14, 1)
    y = array(chain((11, 14, 1), *layers)(x))
    gain = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
    model, rate = build((11, 14, 1), gain, *layers), 0.1 / np.mean(y**2)
    fit(model, x, y, rate, batch_size=3)
    # A batch's loss is (gain - 1)^2 mean(y^2).
    expected = 1 - np.prod([1 - 2 * rate * np.mean(part**2) for part in (y[:3], y[3:])])
    assert relative_error(model.predict(x, batch_size=3, verbose=0), expected * y) < 1e-4


def own_variable(value):
    if BACKEND == "jax":
        pytest.skip("JAX has no variables")
    framework = importlib.import_module(BACKEND)
    if BACKEND == "tensorflow":
        return framework.Variable(value)
    return framework.nn.Parameter(keras.ops.convert_to_tensor(value))


@pytest.mark.parametrize("variable", [lambda x: keras.Variable(x, dtype="float32"), own_variable])
def test_fit_finds_a_detectors_offset(variable):
    offset = variable(0.0)
    geometry = FINE.replace(detector_offset=offset)
    x, y = BLOB.volume(FINE), BLOB.sinogram(FINE.replace(detector_offset=1.3))
    fit(chain(x.shape, Projection(geometry)), np.stack([x] * 30), np.stack([y] * 30), 1.0)
    assert float(array(offset)) == pytest.approx(1.3, abs=0.03)


def test_a_users_own_layer_builds_a_geometry_from_its_weight():
    front = importlib.import_module(f"pyronn_layers.{BACKEND}".removesuffix(".tensorflow"))

    class Calibration(keras.layers.Layer):
        def build(self, shape):
            self.offset = self.add_weight(shape=(), initializer="zeros")

        def call(self, x):
            return front.project(x, FINE.replace(detector_offset=self.offset))

    x, y = BLOB.volume(FINE), BLOB.sinogram(FINE.replace(detector_offset=1.3))
    model = chain(x.shape, Calibration())
    fit(model, np.stack([x] * 30), np.stack([y] * 30), 1.0)
    assert model.get_weights() == [pytest.approx(1.3, abs=0.03)]


def test_a_detector_on_its_side_stays_so_in_fit():
    cone = small_geometry("cone", detector_shape=(17, 7), detector_roll=np.pi / 2)
    roll = keras.Variable(np.pi / 2, dtype="float32")
    layer = FilteredBackprojection(cone.replace(detector_roll=roll), weighting="uniform")
    x = noise(1, 7, 17, 7)
    result = chain(x.shape[1:], layer).predict(x, verbose=0)
    assert relative_error(result, pl.fbp(x, cone, weighting="uniform")) < 1e-4


def test_fit_trains_a_layer_that_computes_the_views():
    angles = np.float32([circle(24, 180, start) for start in range(0, 300, 10)])
    y = np.stack([BLOB.sinogram(FINE.replace(angles=a + 0.2)) for a in angles])
    inputs = [keras.Input((33, 33)), keras.Input((24, 1))]
    shift = keras.layers.Dense(1, kernel_initializer="zeros")  # of zeros, so only its bias learns
    views = inputs[1] + shift(0 * inputs[1])
    model = keras.Model(inputs, Projection(FINE)([inputs[0], views[..., 0]]))
    fit(model, [np.stack([BLOB.volume(FINE)] * 30), angles[..., None]], y, 0.2)
    assert shift.bias.numpy().item() == pytest.approx(0.2, abs=0.005)


@pytest.mark.parametrize("half", ["float16", "bfloat16"])
def test_half_precision_data_is_summed_in_float32_and_such_views_are_refused(half):
    x = 4096 * np.float32(np.random.default_rng(0).integers(8, 16, (1, 11, 14)))
    layer = Projection(FAN, dtype=f"mixed_{half}")
    assert relative_error(array(layer(keras.ops.cast(x, half))), pl.project(x, FAN)) < 1e-6
    with pytest.raises(TypeError, match=f"got {half}; .* give autocast=False"):
        layer([x, keras.ops.cast(np.float32([FAN.angles]), half)])


def with_weights():
    """A model with a trainable filter, and a geometry's variable that two layers share."""
    geometry = FAN.replace(detector_offset=keras.Variable(0.4, dtype="float32"))
    filtering = RampFilter(geometry, "hann", trainable_filter=True)
    return chain((11, 14), Projection(geometry), filtering, Backprojection(FAN))


@pytest.mark.skipif(BACKEND != "torch", reason="the other backends compile by default")
def test_fit_under_torch_compile(monkeypatch):
    import torch

    compile, x = torch.compile, noise(4, 11, 14)
    monkeypatch.setattr(torch, "compile", lambda step: compile(step, backend="aot_eager"))
    models = with_weights(), with_weights()
    for model, compiled in zip(models, (False, True), strict=True):
        fit(model, x, x, 1e-4, batch_size=2, jit_compile=compiled)
    assert models[1].jit_compile
    for start, *weights in zip(*(m.get_weights() for m in (with_weights(), *models)), strict=True):
        assert relative_error(weights[1] - start, weights[0] - start) < 1e-3


@pytest.mark.skipif(BACKEND == "tensorflow", reason="tests/test_release_1.py has these")
@pytest.mark.parametrize("file", ["keras_3.0.keras", "fan.keras", "cone.keras"])
def test_the_first_releases_files_give_the_same_output_and_train_on(file):
    model = keras.models.load_model(FIXTURES / file)
    with np.load(FIXTURES / "models.npz") as stored:
        inputs = [stored[each.name] for each in model.inputs]
        assert_same_step(before_and_after_a_step(model, inputs), stored[file])


LOADER = """
import numpy as np
from tests.layers.test_backends import before_and_after_a_step, keras, noise
model = keras.models.load_model("model.keras")
assert len(model.trainable_weights) == 2
np.save("results", before_and_after_a_step(model, noise(2, 11, 14)))
"""


@pytest.mark.parametrize("other", OTHERS)
def test_a_file_moves_to_another_backend(other, tmp_path):
    model = with_weights()
    model.set_weights([1.5 * weight for weight in model.get_weights()])
    model.save(tmp_path / "model.keras")
    run_python(LOADER, cwd=tmp_path, KERAS_BACKEND=other)
    expected = before_and_after_a_step(model, noise(2, 11, 14))
    assert_same_step(np.load(tmp_path / "results.npy"), expected)


@pytest.mark.skipif(BACKEND == "tensorflow", reason="there the layers are imported at once")
def test_a_variable_is_kept_before_the_layers_are_imported():
    run_python(
        """
import keras, pyronn_layers as pl
offset = keras.Variable(0.5)
scan = pl.ParallelBeam(volume_shape=(4, 4), detector_shape=6, angles=[0], detector_offset=offset)
assert [id(weight) for weight in pl.layers.Projection(scan).trainable_weights] == [id(offset)]
""",
        PYRONN_TENSORFLOW="0",
    )


def test_the_layers_name_the_remedy_when_keras_would_need_tensorflow():
    code = "import pyronn_layers as pl\ntry: pl.layers\nexcept ImportError as error: print(error)"
    printed = run_python(code, PYRONN_TENSORFLOW="0", KERAS_BACKEND="tensorflow")
    assert "set KERAS_BACKEND to 'torch' or 'jax'" in printed
