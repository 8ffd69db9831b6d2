"""The published client, pyronn 0.1.0, on top of this package."""

import numpy as np
import pytest
import tensorflow as tf
from pyronn.ct_reconstruction.geometry.geometry_cone_3d import GeometryCone3D
from pyronn.ct_reconstruction.geometry.geometry_fan_2d import GeometryFan2D
from pyronn.ct_reconstruction.geometry.geometry_parallel_2d import GeometryParallel2D
from pyronn.ct_reconstruction.geometry.geometry_parallel_3d import GeometryParallel3D
from pyronn.ct_reconstruction.helpers.filters import filters
from pyronn.ct_reconstruction.helpers.trajectories import circular_trajectory
from pyronn.ct_reconstruction.layers import (
    backprojection_2d,
    backprojection_3d,
    projection_2d,
    projection_3d,
)

import pyronn_layers as pl
from pyronn_layers._tensorflow import library
from tests.original_support import KINDS, Item, function_name, stacked
from tests.support import noise, relative_error

each_kind = pytest.mark.parametrize("kind", KINDS)
CLIENT = {
    "parallel": (projection_2d.parallel_projection2d, backprojection_2d.parallel_backprojection2d),
    "fan": (projection_2d.fan_projection2d, backprojection_2d.fan_backprojection2d),
    "cone": (projection_3d.cone_projection3d, backprojection_3d.cone_backprojection3d),
}
SID, SDD, PITCH = 100.0, 160.0, 0.6


def client_geometry(kind, views=6, spacing=(0.3, 0.45, 0.35)):
    if kind == "cone":
        geometry = GeometryCone3D(
            (64, 44, 54), spacing, (40, 96), (0.8, PITCH), views, 2 * np.pi, SDD, SID
        )
        geometry.set_trajectory(circular_trajectory.circular_trajectory_3d(geometry))
        return geometry
    planar = ((44, 54), spacing[1:], 128, PITCH, views, 2 * np.pi)
    geometry = GeometryFan2D(*planar, SDD, SID) if kind == "fan" else GeometryParallel2D(*planar)
    geometry.set_trajectory(circular_trajectory.circular_trajectory_2d(geometry))
    return geometry


@each_kind
def test_values_follow_the_formulas_eagerly_and_traced(kind):
    geometry, (project, backproject) = client_geometry(kind), CLIENT[kind]
    item = Item.of_client(kind, geometry)
    volumes = np.stack([item.blob(), 2 * item.blob()])
    sinograms = noise(2, *item.sinogram_shape)

    def both(volumes, sinograms):
        return project(volumes, geometry), backproject(sinograms, geometry)

    for run in (both, tf.function(both)):
        projected, smeared = run(volumes, sinograms)
        assert relative_error(projected[1], 2 * item.blob_projection()) < 5e-3
        assert relative_error(smeared[1], item.backprojection(sinograms[1])) < 2e-5


@each_kind
def test_filtered_backprojection_recovers_the_object(kind, monkeypatch):
    monkeypatch.setattr(np, "alen", len, raising=False)
    geometry, (project, backproject) = client_geometry(kind, 48, (0.3, 0.5, 0.5)), CLIENT[kind]
    blob = Item.of_client(kind, geometry).blob()
    ramp = (filters.ram_lak_3D if kind == "cone" else filters.ram_lak_2D)(geometry)
    spectrum = tf.signal.fft(tf.cast(project(blob[None], geometry), tf.complex64)) * ramp
    volume = backproject(tf.math.real(tf.signal.ifft(spectrum)), geometry)
    # In 2D the projection has one voxel spacing too many, and nothing supplies the filter's pitch.
    scale = 1.0 if kind == "cone" else 0.5 / PITCH
    assert relative_error(volume[0], scale * blob) < 0.03


@each_kind
def test_a_keras_model_trains_through_both_functions(kind):
    geometry, (project, backproject) = client_geometry(kind), CLIENT[kind]
    blob = Item.of_client(kind, geometry).blob()[None]
    target = backproject(project(blob, geometry), geometry)

    class Gain(tf.keras.Model):
        def __init__(self):
            super().__init__()
            self.gain = self.add_weight(name="gain", shape=(), initializer="zeros")

        def call(self, volume):
            return backproject(project(self.gain * volume, geometry), geometry)

    # The loss is (gain - 1)^2 mean(target^2), so with the exact gradient this step is Newton's.
    model = Gain()
    model.compile(tf.keras.optimizers.SGD(0.5 / float(np.mean(target**2))), "mse")
    model.train_on_batch(blob, target)
    assert float(model.gain.numpy()) == pytest.approx(1.0, abs=1e-4)


@each_kind
def test_the_clients_own_gradient_serves_the_originals_op_types(kind):
    items = [Item(kind), Item(kind, 1)]
    given = {name: np.float32(value) for name, value in stacked(items).items()}
    op = getattr(library.ops, function_name(kind, "projection"))
    volumes, upstream = tf.zeros((2, *items[0].volume_shape)), noise(2, *items[0].sinogram_shape)
    with tf.GradientTape() as tape:
        tape.watch(volumes)
        sinograms = op(volumes, items[0].sinogram_shape, **given)
    gradient = tape.gradient(sinograms, volumes, tf.constant(upstream))
    assert relative_error(gradient[1], items[1].backprojection(upstream[1])) < 2e-5


def test_the_exact_gradient_differs_from_the_clients_by_the_documented_factor():
    geometry = client_geometry("parallel", 48, (0.0, 0.8, 0.8))
    project, backproject = CLIENT["parallel"]
    blob = tf.constant(Item.of_client("parallel", geometry).blob()[None])
    with tf.GradientTape() as tape:
        tape.watch(blob)
        sinogram = project(blob, geometry)
    factor = 48 * 0.8**3 / (np.pi * PITCH)
    exact = tape.gradient(sinogram, blob, sinogram)
    assert relative_error(exact, factor * backproject(sinogram, geometry)) < 0.02


@each_kind
def test_from_pyronn_gives_the_same_scan_in_physical_units(kind):
    source = client_geometry(kind, 48)
    source.volume_origin = source.volume_origin + 0.4
    geometry, item = pl.Geometry.from_pyronn(source), Item.of_client(kind, source)
    assert type(geometry) is {"fan": pl.FanBeam, "cone": pl.ConeBeam}.get(kind, pl.ParallelBeam)
    sinogram = pl.layers.Projection(geometry.replace(rays_per_pixel=1))(np.stack([item.blob()] * 2))
    assert relative_error(sinogram[1], item.blob_integrals()[0]) < 5e-3
    assert relative_error(pl.fbp(sinogram[1], geometry), item.blob()) < 0.03
    if kind != "cone":
        np.testing.assert_allclose(geometry.angles, np.arange(48) * np.pi / 24, atol=1e-6)


def test_from_pyronn_takes_a_parallel_scan_in_3d():
    source = GeometryParallel3D((4, 5, 6), (2.0, 1.0, 0.5), (4, 5), (2.0, 1.0), 1, np.pi)
    source.set_trajectory([[1.0, 0.0]])
    volume = noise(4, 5, 6)
    sinogram = pl.project(volume, pl.Geometry.from_pyronn(source).replace(rays_per_pixel=1))
    assert relative_error(sinogram[0], 0.5 * volume.sum(-1)) < 1e-6


def test_from_pyronn_names_what_is_missing():
    with pytest.raises(ValueError, match="call its set_trajectory first"):
        pl.Geometry.from_pyronn(GeometryParallel2D((4, 4), (1, 1), 6, 1.0, 3, np.pi))
    with pytest.raises(TypeError, match="GeometryCone3D from pyronn, got dict"):
        pl.Geometry.from_pyronn({})
