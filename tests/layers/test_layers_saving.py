"""Configs and saved files of the Keras layers."""

import json

import numpy as np
import pytest
import tensorflow as tf

import pyronn_layers as pl
from pyronn_layers.layers import FilteredBackprojection, Projection, RampFilter
from tests import saved_models
from tests.layers_support import KERAS_3, LAYERS, chain, fit, keras, needs_keras_3, taken_by, values
from tests.support import noise, relative_error, run_python, small_geometry

FAN = small_geometry("fan")
SUFFIX = ".keras" if KERAS_3 else ".h5"
FILES = [f"model{SUFFIX}", "saved_model"]

LOADER = """
import sys, pathlib, numpy as np
from tests.saved_models import load_and_train
for index, path in enumerate(sys.argv[1:]):
    np.savez(str(index), *load_and_train(pathlib.Path(path)))
"""


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    """What each file gives in a new process."""
    folder = tmp_path_factory.mktemp("saved")
    saved_models.write(folder)
    run_python(LOADER, *FILES, cwd=folder)
    return {file: folder / f"{index}.npz" for index, file in enumerate(FILES)}


@pytest.mark.parametrize("file", FILES)
def test_a_file_loads_in_a_new_process_and_trains_on(loaded, file):
    with np.load(loaded[file]) as results:
        for actual, expected in zip(results.values(), saved_models.expected(), strict=True):
            assert relative_error(actual, expected) < 1e-3


def through_json(layer):
    return type(layer).from_config(json.loads(json.dumps(layer.get_config())))


def through_file(model, folder):
    model.save(folder / f"model{SUFFIX}")
    return keras.models.load_model(folder / f"model{SUFFIX}")


@pytest.mark.parametrize("layer", LAYERS)
def test_configs_are_json(layer):
    cone = small_geometry("cone", detector="curved")
    original, x = layer(cone, name="scan"), noise(1, *taken_by(layer, cone))
    copy = through_json(original)
    assert (copy.name, copy.geometry) == ("scan", cone)
    np.testing.assert_array_equal(copy(x), original(x))


@pytest.mark.parametrize("layer", [FilteredBackprojection, RampFilter])
@pytest.mark.parametrize("filter", ["hann", np.linspace(0, 0.5, 40) ** 2])
@pytest.mark.parametrize("trainable", [False, True])
def test_a_config_holds_the_filter(layer, filter, trainable):
    copy, x = through_json(layer(FAN, filter, trainable_filter=trainable)), noise(1, 7, 23)
    assert len(copy.trainable_weights) == trainable
    assert relative_error(copy(x), layer(FAN, filter)(x)) < 1e-5


@pytest.mark.parametrize("weighting", ["auto", "parker"])
def test_a_config_holds_the_weighting_that_was_given(weighting):
    layer = FilteredBackprojection(FAN, weighting=weighting)
    assert layer.get_config()["weighting"] == through_json(layer).weighting == weighting


def test_a_config_without_antialias_takes_point_samples():
    coarse, x = FAN.replace(volume_spacing=4.0), noise(1, 7, 23)
    config = FilteredBackprojection(coarse).get_config()
    assert config.pop("antialias") is True
    layer = FilteredBackprojection.from_config(config)
    assert relative_error(layer(x), pl.fbp(x, coarse, antialias=False)) < 1e-5
    assert relative_error(layer(x), pl.fbp(x, coarse)) > 0.1


def test_the_two_steps_are_saved(tmp_path):
    half_fan, x = FAN.replace(detector_offset=8.0), noise(1, 7, 23)
    first = pl.layers.SinogramFilter(half_fan, "hann", trainable_filter=True)
    model = chain((7, 23), first, pl.layers.WeightedBackprojection(half_fan))
    assert relative_error(through_file(model, tmp_path)(x), pl.fbp(x, half_fan, "hann")) < 1e-4


@pytest.mark.parametrize("start", [0.0, 8.0])
def test_a_geometry_that_has_moved_gets_the_weighting_of_fbp(start, tmp_path):
    offset, x = tf.Variable(start), noise(1, 7, 23)
    layer = FilteredBackprojection(FAN.replace(detector_offset=offset), trainable_filter=True)
    model = chain((7, 23), layer)
    offset.assign(8.0 - start)
    expected = pl.fbp(x, FAN.replace(detector_offset=8.0 - start), layer.filter.numpy())
    assert relative_error(through_file(model, tmp_path)(x), expected) < 1e-4


def test_a_frozen_layer_loads_frozen_and_thaws(tmp_path):
    height = tf.Variable(0.1, trainable=False, name="height")  # Keras 2 saves weights by name
    geometry = FAN.replace(detector_offset=tf.Variable(0.5), volume_offset=(height, 0.2))
    layer = RampFilter(geometry, trainable_filter=True)
    layer.filter.assign(2 * layer.filter.numpy())
    model = chain((7, 23), layer)
    model.trainable = False
    copy = through_file(model, tmp_path).layers[-1]
    assert not copy.trainable_weights
    copy.trainable = True
    np.testing.assert_array_equal(copy.filter.numpy(), layer.filter.numpy())
    assert 0.5 in [weight.tolist() for weight in values(copy.trainable_weights)]
    assert copy.geometry.volume_offset[0].numpy() == np.float32(0.1)


def test_a_variable_keeps_its_constraint(tmp_path):
    offset = tf.Variable(-0.5, constraint=keras.constraints.NonNeg())
    model = through_file(chain((11, 14), Projection(FAN.replace(detector_offset=offset))), tmp_path)
    assert values(model.weights) == [-0.5]
    fit(model, noise(1, 11, 14), noise(1, 7, 23), 0.0)
    assert values(model.weights) == [0.0]


@needs_keras_3
def test_a_keras_variable_keeps_its_regularizer(tmp_path):
    offset = keras.Variable(3.0, dtype="float32")
    offset.regularizer = keras.regularizers.L2(0.5)
    model = chain((11, 14), Projection(FAN.replace(detector_offset=offset)))
    assert list(map(float, through_file(model, tmp_path).losses)) == [4.5]


def test_training_resumes_with_the_optimizers_state(tmp_path):
    model, x = two_weights(), noise(1, 7, 23)
    model.compile(keras.optimizers.Adam(0.01), "mse")
    model.train_on_batch(x, x)
    copy = through_file(model, tmp_path)
    for each in (model, copy):
        each.train_on_batch(x, -x)
    assert relative_error(copy(x), model(x)) < 1e-6


def two_weights():
    layer = RampFilter(FAN.replace(detector_spacing=tf.Variable(0.8)), trainable_filter=True)
    return chain((7, 23), layer)


@pytest.mark.parametrize("route", ["get_weights", "save_weights", "tf.train.Checkpoint"])
def test_a_clone_has_its_own_weights_and_takes_the_originals(route, tmp_path):
    model, x, path = two_weights(), noise(1, 7, 23), str(tmp_path / "model.weights.h5")
    clone = keras.models.clone_model(model)
    model.set_weights([1 + weight for weight in model.get_weights()])
    assert relative_error(clone(x), model(x)) > 0.5
    if route == "get_weights":
        clone.set_weights(model.get_weights())
    elif route == "save_weights":
        model.save_weights(path)
        clone.load_weights(path)
    else:
        tf.train.Checkpoint(model=clone).read(tf.train.Checkpoint(model=model).write(path))
    assert relative_error(clone(x), model(x)) < 1e-6


def test_a_motion_is_saved(tmp_path):
    shifts, x = noise(7, 2), noise(1, 11, 14)
    moved = FAN.moved(rotation=0.1, translation=tf.Variable(shifts))
    copy = through_file(chain((11, 14), Projection(moved)), tmp_path)
    assert [tuple(weight.shape) for weight in copy.trainable_weights] == [(7, 2)]
    assert (
        relative_error(copy(x), pl.project(x, FAN.moved(rotation=0.1, translation=shifts))) < 1e-5
    )


@keras.utils.register_keras_serializable("tests")
class Normal(keras.layers.Layer):
    """A user's layer, with a geometry in its config."""

    def __init__(self, geometry, **more):
        super().__init__(**more)
        self.geometry = geometry

    def call(self, x):
        return pl.backproject(pl.project(x, self.geometry), self.geometry)

    def get_config(self):
        return {**super().get_config(), "geometry": self.geometry.get_config()}

    @classmethod
    def from_config(cls, config):
        return cls(**{**config, "geometry": pl.Geometry.from_config(config["geometry"])})


def test_a_users_own_layer_saves_a_geometry(tmp_path):
    assert through_file(chain((11, 14), Normal(FAN)), tmp_path).layers[-1].geometry == FAN


@pytest.mark.parametrize("layer", LAYERS)
def test_an_unknown_format_version_is_refused(layer):
    config = layer(FAN).get_config()
    config["geometry"]["format_version"] = 3
    with pytest.raises(ValueError, match="from 1 to 2, got 3; if a newer release wrote it"):
        layer.from_config(config)
