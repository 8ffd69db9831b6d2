"""`original_gradients`, and what other versions of PYRO-NN pass."""

import types

import numpy as np
import pytest
import tensorflow as tf

import pyronn_layers as pl
from tests.original_support import KINDS, Item, function_name, stacked
from tests.support import circle, matrices_of, noise, relative_error

each_kind = pytest.mark.parametrize("kind", KINDS)


def gradient_of(function, data, upstream):
    """The block has closed by the time the gradient is taken."""
    with pl.original_gradients(), tf.GradientTape() as tape:
        tape.watch(data)
        result = function(data)
    return tape.gradient(result, data, tf.cast(upstream, tf.float32))


@each_kind
@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "graph"])
def test_each_functions_gradient_is_its_partner(kind, wrap):
    items = [Item(kind), Item(kind, 1)]
    item, given = items[1], stacked(items)
    project, backproject = (
        getattr(pl, function_name(kind, d)) for d in ("projection", "backprojection")
    )
    sinograms, volumes = noise(2, *item.sinogram_shape), np.stack([item.blob()] * 2)

    by_volume = wrap(gradient_of)(
        lambda x: project(x, item.sinogram_shape, **given), tf.constant(volumes), sinograms
    )
    assert relative_error(by_volume[1], item.backprojection(sinograms[1])) < 2e-5
    by_sinogram = wrap(gradient_of)(
        lambda y: backproject(y, item.volume_shape, **given), tf.constant(sinograms), volumes
    )
    assert relative_error(by_sinogram[1], item.blob_projection()) < 5e-3


def test_fine_voxels_get_a_flat_gradient():
    cone = pl.ConeBeam(
        volume_shape=32,
        detector_shape=24,
        angles=circle(36),
        source_isocenter_distance=750,
        source_detector_distance=1200,
    )
    scan = [[-3.875] * 3], [[0.25] * 3], matrices_of(cone)[None], [0.2], [1.0]
    volume, ones = tf.zeros((1, 32, 32, 32)), np.ones((1, 36, 24, 24))

    def project(volume):
        return pl.cone_projection3d(volume, (36, 24, 24), *scan)

    smooth = gradient_of(project, volume, ones).numpy()
    np.testing.assert_allclose(smooth, smooth.mean(), rtol=1e-3)


@pytest.mark.parametrize("convert", [np.asarray, tf.constant])
def test_a_2d_detector_may_come_with_two_entries(convert):
    """As in PYRO-NN 1.1's fan example."""
    item = Item("fan")
    given = stacked([item] * 3)
    for name in ("detector_origin", "detector_spacing"):
        given[name] = np.concatenate([given[name], [[5.0]] * 3], 1)
    given = {name: convert(value) for name, value in given.items()}
    project = tf.function(lambda x, given: pl.fan_projection2d(x, item.sinogram_shape, **given))
    assert (
        relative_error(project(np.stack([item.blob()] * 3), given)[2], item.blob_projection())
        < 5e-3
    )


@each_kind
@pytest.mark.parametrize("is_older", [False, True])
def test_from_pyronn_takes_the_objects_of_version_1_1(kind, is_older):
    """They keep any views in `trajectory`, and have None for the distances of a parallel beam.

    The PyTorch client's older class has zeros there, and keeps everything in `parameter_dict`.
    """
    item = Item(kind)
    members = dict.fromkeys(
        ["source_isocenter_distance", "source_detector_distance"], 0.0 if is_older else None
    )
    members |= {name.replace("_2", ""): np.float32(value) for name, value in item.given.items()}
    (views,) = (name for name in members if name.endswith(("vectors", "matrices")))
    members["trajectory"] = members.pop(views)
    if kind == "fan":
        members["detector_spacing"] = np.append(members["detector_spacing"], 3)
        members["detector_origin"] = np.append(members["detector_origin"], 3)
    shapes = {name: np.array(getattr(item, name)) for name in ("volume_shape", "sinogram_shape")}
    members = {"parameter_dict": members | shapes} if is_older else members | shapes
    geometry = pl.Geometry.from_pyronn(types.SimpleNamespace(**members)).replace(rays_per_pixel=1)
    assert relative_error(pl.project(item.blob(), geometry), item.blob_integrals()[0]) < 5e-3


def test_the_arguments_of_version_0_0_are_named():
    item = Item("parallel")
    protos = {name: tf.make_tensor_proto(np.float32(x)) for name, x in item.given.items()}
    shapes = {"volume_shape": item.volume_shape, "projection_shape": item.sinogram_shape}
    with pytest.raises(TypeError, match=r"got volume_shape and a TensorProto, as in 0\.0\.x"):
        pl.parallel_projection2d(item.blob(), **shapes, **protos)
    with pytest.raises(TypeError, match=r"got sinogram_shape, as in 0\.0\.x; .* not served"):
        pl.parallel_backprojection2d(0, sinogram_shape=(5, 21), volume_shape=(4, 4), **item.given)
