"""Wide pixels in TensorFlow's graphs. tests/conformance/test_rays_per_pixel.py has the rest."""

import numpy as np
import tensorflow as tf

import pyronn_layers as pl
import pyronn_layers.numpy as reference
from tests.support import noise, relative_error, small_geometry

CONE = small_geometry("cone", detector_spacing=2.1)


def test_xla_drops_the_check_but_gives_no_wrong_image():
    spacing, volume = tf.Variable(2.1), noise(5, 9, 8)
    geometry = CONE.replace(detector_spacing=spacing)
    project = tf.function(lambda volume: pl.project(volume, geometry), jit_compile=True)
    with pl.portable():
        assert relative_error(project(volume), reference.project(volume, CONE)) < 1e-4
        spacing.assign(4.0)
        assert np.isnan(project(volume)).all()


def test_a_solver_takes_vectors_for_an_unknown_number_of_items_and_views():
    kept = ("volume_shape", "detector_shape", "volume_spacing")
    nominal = pl.ConeBeam.from_vectors(CONE.vectors, **{name: getattr(CONE, name) for name in kept})
    vectors = np.stack([CONE.vectors, CONE.replace(detector_spacing=1.6).vectors])
    sinograms = noise(2, *CONE.sinogram_shape)

    @tf.function(
        input_signature=[
            tf.TensorSpec((None, None, 7, 17)),
            tf.TensorSpec((None, None, 4, 3), tf.float64),
        ]
    )
    def solve(sinograms, vectors):
        return pl.cgls(sinograms, nominal.replace(vectors=vectors), 2)

    expected = reference.cgls(sinograms, nominal.replace(vectors=vectors), 2)
    assert relative_error(solve(sinograms, vectors), expected) < 1e-4
