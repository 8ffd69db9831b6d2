"""The op types themselves: against the plain reference, and with input that Python would refuse."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from pyronn_layers._core.kernels import Operator, Settings
from pyronn_layers._tensorflow import library, ops, portable
from tests.native import scans
from tests.support import run_python


def settings_of(scan, learnable=False):
    return Settings(scan.volume, scan.detector, scan.beam, scan.surface, scan.weighting, learnable)


@pytest.mark.slow
@pytest.mark.parametrize("kind", scans.KINDS)
@settings(max_examples=8)
@given(
    seed=st.integers(0, 2**31),
    awkward=st.booleans(),
    geometries=st.integers(1, 2),
    items=st.sampled_from([1, 3, 17]),
)
def test_fast_paths_match_the_reference(kind, seed, awkward, geometries, items):
    """The dot tests carry this over to the two transposes."""
    scan = scans.random_scan(kind, seed, geometries, 16, awkward)
    batch = geometries * (items if scan.volume[0] == 1 else 1)
    for operator in (Operator.PROJECT, Operator.VOXEL_BACKPROJECT):
        name = operator.name.lower()
        arguments = operator, tf.constant(scan.noise(name, batch)), scan.vectors, settings_of(scan)
        assert (
            scans.distance(
                ops.apply(*arguments),
                portable.apply(*arguments),
                scans.floor_of(name, scan),
            )
            < 1e-4
        )


@pytest.mark.parametrize("kind", scans.KINDS)
@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.slow
def test_geometry_gradients_match_the_references_autodiff(kind, seed):
    scan = scans.random_scan(kind, seed, 2, 14)
    if scan.beam == "cone":
        scan.surface, scan.weighting = [("curved", "depth"), ("flat", "distance")][seed]
    # A 2D scan lies on a kink along z, so only the plane is compared there.
    part = np.s_[:, :, [0, 1, 2, 4], :2] if scan.volume[0] == 1 else np.s_[:]
    volume, upstream_sinogram = map(tf.constant, scans.gradient_inputs("project", scan, 2))
    upstream_volume, sinogram = map(tf.constant, scans.gradient_inputs("voxel_project", scan, 2))
    vectors = tf.constant(scan.vectors)
    for operator, data, upstream in (
        (Operator.PROJECT, volume, upstream_sinogram),
        (Operator.VOXEL_BACKPROJECT, sinogram, upstream_volume),
    ):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(vectors)
            results = [
                apply(operator, data, vectors, settings_of(scan, True))
                for apply in (ops.apply, portable.apply)
            ]
        native, plain = (
            tape.gradient(result, vectors, upstream).numpy()[part] for result in results
        )
        errors = np.sort(np.linalg.norm(native - plain, axis=(2, 3)), None) / np.linalg.norm(plain)
        # One view may have a sample on a cell's edge, where rounding picks one of two slopes.
        assert errors[-2] < 1e-5 and errors[-1] < 0.01


VECTORS = scans.orbit(np.arange(3.0), (1, 1), 20, 30)[None]


def changed(index, value):
    vectors = VECTORS.copy()
    vectors[index] = value
    return vectors


def project(volume=None, vectors=VECTORS, **changes):
    attributes = {"volume_shape": [2, 4, 4], "detector_shape": [3, 5], "beam": "cone", **changes}
    return library.ops.pyronn_project(
        tf.ones([2, 2, 4, 4]) if volume is None else volume, vectors, **attributes
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"volume": np.ones((2, 4, 4), np.float32)},
            r"volume must have rank 4, got shape \[2, 4, 4\]",
        ),
        ({"volume_shape": [2, 4, 5]}, r"volume must have shape \[2, 2, 4, 5\], got \[2, 2, 4, 4\]"),
        ({"volume_shape": []}, r"volume_shape must hold 3 sizes from 1 to 65000, got \[\]"),
        ({"detector_shape": [-1, 5]}, "detector_shape must hold 2 sizes"),
        ({"detector_shape": [2**62, 2**62]}, "detector_shape must hold 2 sizes"),
        (
            {"detector_shape": [65000, 65000], "vectors": np.tile(VECTORS, (1, 99, 1, 1))},
            r"sinogram must have at most 2\^40 elements",
        ),
        ({"beam": "fan"}, "beam"),
        ({"beam": "parallel", "detector": "curved"}, "detector must be 'flat' for a parallel beam"),
        (
            {"detector": "curved", "detector_shape": [3, 500]},
            "curved detector of under 3.1 radians",
        ),
        (
            {"vectors": VECTORS[0]},
            r"vectors must have shape \[geometries, views, 5, 3\], got \[3, 5, 3\]",
        ),
        ({"vectors": VECTORS[:, :0]}, "vectors must hold 1 to 16777216 views, got 0"),
        ({"vectors": VECTORS[:0]}, "divides the batch of 2, got 0"),
        ({"vectors": VECTORS[[0, 0, 0]]}, "divides the batch of 2, got 3"),
        (
            {"vectors": changed((0, 1, 0, 0), np.nan)},
            "vectors must be finite, got nan in view 1 of geometry 0",
        ),
        ({"vectors": changed((0, 2, 4, 1), 0)}, "voxel sizes from 1e-30 to 1e30, got 0 in view 2"),
        ({"vectors": changed((0, 2, 4, 1), -1)}, "voxel sizes from 1e-30 to 1e30, got -1"),
        ({"vectors": changed((0, 0, 2), 0)}, "got a singular or far-off view in view 0"),
        ({"vectors": changed((0, 0, 0, 1), 1e300)}, "got a singular or far-off view"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        project(**arguments)


def test_the_gradient_op_checks_both_arrays():
    with pytest.raises(
        tf.errors.InvalidArgumentError,
        match=r"sinogram must have shape \[1, 3, 3, 5\], got \[2, 3, 3, 5\]",
    ):
        library.ops.pyronn_geometry_gradient(
            tf.ones([1, 2, 4, 4]),
            tf.ones([2, 3, 3, 5]),
            VECTORS,
            volume_shape=[2, 4, 4],
            detector_shape=[3, 5],
            beam="cone",
            pair="ray",
        )


PROCESS = """
import os, resource
import numpy as np, tensorflow as tf
tf.config.threading.set_intra_op_parallelism_threads(1)
tf.ones(3) + 1  # an op runs before the import
import pyronn_layers as pl
from pyronn_layers._tensorflow.library import exports

print(exports.pyronn_thread_count())
exports.pyronn_set_thread_limit(0)
print(exports.pyronn_thread_count() == len(os.sched_getaffinity(0)))
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
print(exports.pyronn_thread_count())

small = pl.ParallelBeam(volume_shape=(3, 5), detector_shape=1, angles=[0])
pl.project(np.ones((3, 5)), small)
volume = tf.ones((8000, 8000))
with open("/proc/self/statm") as file:
    used = int(file.read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (100 << 20), -1))
for call in (
    lambda: pl.backproject(np.ones((1, 1)), small.replace(volume_shape=(60000, 60000))),  # output
    lambda: pl.project(volume, small.replace(volume_shape=(8000, 8000))),  # scratch
):
    try:
        call()
    except tf.errors.ResourceExhaustedError:
        print("exhausted")
print(float(pl.project(np.ones((3, 5)), small)[0, 0]))
"""


@pytest.mark.skipif("sys.platform != 'linux'")
@pytest.mark.slow
def test_threads_and_memory_limits_in_a_new_process():
    printed = run_python(PROCESS, TF_NUM_INTRAOP_THREADS="0", CUDA_VISIBLE_DEVICES="")
    assert printed.split() == ["1", "True", "1", "exhausted", "exhausted", "5.0"]
