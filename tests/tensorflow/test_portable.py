"""The operators in standard TensorFlow ops, against the native ones."""

import numpy as np
import pytest
import tensorflow as tf

import pyronn_layers as pl
from pyronn_layers._core.kernels import Operator
from pyronn_layers._tensorflow import ops
from pyronn_layers._tensorflow.portable import operators
from tests.compiled_support import (
    GEOMETRIES,
    OPERATORS,
    assert_same,
    data_for,
    learnable,
    nodes_of,
    original_call,
    settings_of,
    value_and_gradients,
)
from tests.native import scans
from tests.original_support import KINDS
from tests.support import allocated_mib, circle, noise, small_geometry


def portable(function, *arguments):
    with pl.portable():
        return function(*arguments)


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(0, marks=pytest.mark.slow),
        *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 10)),
    ],
)
@pytest.mark.parametrize("kind", scans.KINDS)
def test_the_transposes_on_random_scans(kind, seed):
    """test_raw_ops.py compares their partners."""
    scan = scans.random_scan(kind, seed, 1 + seed % 2, 12, awkward=seed % 3 != 1)
    for operator in (Operator.BACKPROJECT, Operator.VOXEL_PROJECT):
        name = operator.name.lower()
        given = operator, tf.constant(scan.noise(name, 2)), scan.vectors, settings_of(scan)
        results = operators.apply(*given), ops.apply(*given)
        assert scans.distance(*results, scans.floor_of(name, scan)) < 1e-4


@pytest.mark.parametrize("kind", GEOMETRIES)
def test_values_and_gradients(kind):
    geometry = GEOMETRIES[kind]()
    for name in ("project", "fbp") if kind != "helical" else ("project",):
        call = value_and_gradients(name, geometry), data_for(name, geometry)
        assert_same(portable(*call), call[0](call[1]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("parallel", "backproject"),
        ("per item", "project"),
        ("curved fan", "fbp"),
        ("curved cone", "project"),
        ("matrices", "fbp"),
    ],
)
def test_geometry_gradients(kind, name):
    geometry, variables = learnable(GEOMETRIES[kind]())
    call = value_and_gradients(name, geometry, variables), data_for(name, geometry)
    assert_same(portable(*call), call[0](call[1]))


@pytest.mark.parametrize(
    ("kind", "name", "learn"),
    [
        pytest.param("curved cone", "fbp", False, marks=pytest.mark.slow),
        pytest.param("per item", "project", False, marks=pytest.mark.slow),
        pytest.param("parallel", "project", True, marks=pytest.mark.deploy),
        pytest.param("curved fan", "fbp", True, marks=pytest.mark.slow),
    ],
)
def test_under_xla(kind, name, learn, monkeypatch):
    monkeypatch.setattr(operators, "_STEP_CELLS", 1)  # one view a step, so that there is a loop
    geometry, variables = learnable(GEOMETRIES[kind]()) if learn else (GEOMETRIES[kind](), [])
    function, data = value_and_gradients(name, geometry, variables), data_for(name, geometry)
    compiled = tf.function(function, jit_compile=True)
    assert_same(portable(compiled, data), function(data))
    assert not any("Pyronn" in node.op for node in nodes_of(compiled.get_concrete_function(data)))


@pytest.mark.parametrize("direction", ["projection", "backprojection"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_originals_functions(kind, direction):
    function, data, given = original_call(kind, direction)
    assert_same(portable(function, data, given), function(data, given))


def test_unknown_batch_size_and_views_from_an_argument():
    geometry = small_geometry("fan")

    def scan(volume, angles):
        return pl.project(volume, geometry.replace(angles=angles))

    specs = tf.TensorSpec([None, 11, 14]), tf.TensorSpec([None, None], tf.float64)
    traced = portable(tf.function(scan).get_concrete_function, *specs)
    assert traced.structured_outputs.shape.as_list() == [None, None, 23]
    for batch, views in ((3, 5), (1, 2)):
        given = tf.constant(noise(batch, 11, 14)), tf.constant(noise(batch, views), tf.float64)
        assert_same(traced(*given), scan(*given))


@pytest.mark.parametrize("name", OPERATORS)
def test_an_empty_batch(name):
    geometry = small_geometry("cone")
    function, data = getattr(pl, name), data_for(name, geometry)[:0]
    assert portable(function, data, geometry).shape == function(data, geometry).shape


@pytest.mark.parametrize("name", OPERATORS)
def test_a_nan_stays_in_its_item(name):
    geometry = GEOMETRIES["per item"]()
    data = data_for(name, geometry).numpy()
    data[0] = np.nan
    result = portable(getattr(pl, name), data, geometry)
    assert_same(result[1], getattr(pl, name)(data, geometry)[1])


def test_second_and_forward_derivatives_by_the_data():
    geometry, x, direction = (
        small_geometry("fan"),
        tf.constant(noise(11, 14)),
        noise(11, 14, seed=1),
    )
    with pl.portable():
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                loss = tf.nn.l2_loss(pl.project(x, geometry))
            gradient = inner.gradient(loss, x)
        second = outer.gradient(gradient, x, tf.constant(direction))
        with tf.autodiff.ForwardAccumulator(x, tf.constant(direction)) as forward:
            sinogram = pl.project(x, geometry)
    along = pl.project(direction, geometry)
    assert_same([forward.jvp(sinogram), second], [along, pl.backproject(along, geometry)])


def test_higher_derivatives_by_the_geometry_raise():
    geometry, (angles, *_) = learnable(small_geometry("fan"))
    with pl.portable(), tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            sinogram = pl.project(noise(11, 14), geometry)
        gradient = inner.gradient(sinogram, angles)
    with pytest.raises(NotImplementedError, match="first-order, reverse-mode derivatives only"):
        outer.gradient(gradient, angles)


@pytest.mark.parametrize(
    ("name", "value"),
    [("source_isocenter_distance", np.nan), ("detector_spacing", 0.0), ("volume_spacing", -1.0)],
)
def test_a_variable_that_goes_bad_is_an_error(name, value):
    variable = tf.Variable(1.0)
    geometry = small_geometry("fan", **{name: variable}, rays_per_pixel=1)
    variable.assign(value)
    with pytest.raises(ValueError, match="the geometry must be finite, with positive voxel sizes"):
        portable(pl.project, noise(11, 14), geometry)


def test_too_many_samples_are_refused():
    geometry = pl.ParallelBeam(volume_shape=(1300,) * 3, detector_shape=(1300, 1300), angles=[0.0])
    function = tf.function(lambda volume: pl.project(volume, geometry))
    with pytest.raises(ValueError, match=r"need under 2\^31 voxels.* got 2197000000"):
        portable(function.get_concrete_function, tf.TensorSpec(geometry.volume_shape))


@pytest.mark.slow
def test_eager_memory_does_not_grow_with_the_views():
    """A tape that held on to the steps would need dozens of floats for each view and pixel."""
    size, views = 192, 24

    def held_mib(count):
        angles = tf.Variable(circle(count))
        geometry = pl.ParallelBeam(volume_shape=(size, size), detector_shape=size, angles=angles)
        volume, before = tf.ones((size, size)), allocated_mib()
        with pl.portable(), tf.GradientTape() as tape:
            sinogram = pl.project(volume, geometry)
        held = allocated_mib() - before
        assert tape.gradient(sinogram, angles).shape == (count,)
        return held

    held_mib(3)
    assert held_mib(views) < 4 * views * size**2 / 2**20


@pytest.mark.parametrize("name", ["project", "fbp"])
def test_a_graph_does_not_grow_with_the_views(name):
    """One step runs at a time, none is stored, and only whole sinograms are larger than a step."""
    views = 4096
    geometry = pl.ParallelBeam(volume_shape=(256, 256), detector_shape=64, angles=circle(views))
    spec = tf.TensorSpec.from_tensor(data_for(name, geometry))
    traced = portable(tf.function(value_and_gradients(name, geometry)).get_concrete_function, spec)
    nodes = nodes_of(traced)
    assert len(nodes) < views
    assert not any("TensorList" in node.op for node in nodes)
    assert {node.attr["parallel_iterations"].i for node in nodes if "While" in node.op} == {1}
    shapes = [shape for node in nodes for shape in node.attr["_output_shapes"].list.shape]
    sizes = {tf.TensorShape(shape).num_elements() for shape in shapes}
    assert 2 * views * 64 <= max(sizes) <= 2 * views * 65
