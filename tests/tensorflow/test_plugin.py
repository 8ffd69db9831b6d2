"""The native ops under XLA. This loads the plug-in, and first builds it if need be."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework.kernels import get_registered_kernels_for_op

import pyronn_layers as pl
from pyronn_layers._tensorflow import gpu, library, xla
from pyronn_layers._tensorflow.xla import compiler
from tests.compiled_support import (
    GEOMETRIES,
    assert_same,
    data_for,
    learnable,
    original_call,
    value_and_gradients,
)
from tests.native import scans
from tests.original_support import KINDS
from tests.support import ROOT, circle, noise, run_python, small_geometry

pytestmark = pytest.mark.deploy

SETTINGS = {"volume_shape": (1, 6, 6), "detector_shape": (1, 9), "beam": "cone"}
VECTORS = scans.orbit(np.arange(3.0), (1, 1), 20, 30)[None]
# Prints where TensorFlow and the plug-in came from.
USER_PROGRAM = """
import tensorflow as tf
tf.function(tf.square, jit_compile=True)(tf.ones(3))
import pyronn_layers as pl
geometry = pl.ParallelBeam(volume_shape=(3, 5), detector_shape=3, angles=[0.0])
compiled = tf.function(lambda x: pl.project(x, geometry), jit_compile=True)
assert compiled(tf.ones((3, 5))).numpy().tolist() == [[5, 5, 5]]
print(tf.__file__, pl._tensorflow.xla.status())
"""


@pytest.fixture(scope="module", autouse=True)
def plugin():
    """The file. It stays out of the user's cache, where every later run would find it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYRONN_CACHE", os.environ.get("PYRONN_CACHE") or f"{ROOT}/build/plugin-cache")
        yield xla.build()


def compiled(function):
    return tf.function(function, jit_compile=True)


def check_under_xla(function, *arguments):
    """Compares it with the uncompiled function, and returns the custom calls' targets."""
    under_xla = compiled(function)
    assert_same(under_xla(*arguments), function(*arguments), 1e-5)
    text = under_xla.experimental_get_compiler_ir(*arguments)()
    return {part.partition('"')[0] for part in text.split('custom_call_target="Pyronn')[1:]}


@pytest.mark.parametrize("kind", GEOMETRIES)
def test_values_and_gradients(kind):
    geometry = GEOMETRIES[kind]()
    targets = {"project": {"Project", "Backproject"}, "fbp": {"VoxelProject", "VoxelBackproject"}}
    for name in ("project", "fbp") if kind != "helical" else ("project",):
        function = value_and_gradients(name, geometry)
        assert check_under_xla(function, data_for(name, geometry)) == targets[name]


@pytest.mark.parametrize(
    ("kind", "name"), [("per item", "backproject"), ("matrices", "project"), ("curved cone", "fbp")]
)
def test_geometry_gradients(kind, name):
    geometry, variables = learnable(GEOMETRIES[kind]())
    function = value_and_gradients(name, geometry, variables)
    assert "GeometryGradient" in check_under_xla(function, data_for(name, geometry))


@pytest.mark.parametrize("direction", ["projection", "backprojection"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_originals_functions(kind, direction):
    function, data, given = original_call(kind, direction)
    if kind == "fan":  # the scan as arguments, whose values XLA does not know
        given = {name: tf.constant(value) for name, value in given.items()}
        assert len(check_under_xla(function, data, given)) == 2
    else:
        assert len(check_under_xla(lambda data: function(data, given), data)) == 2


def test_the_kernel_gives_the_same_bits_for_any_batch():
    geometry = small_geometry("cone", rays_per_pixel=1)  # XLA's own arithmetic would bin the rays.
    spec = tf.TensorSpec([None, *geometry.volume_shape])
    function = tf.function(lambda x: pl.project(x, geometry), [spec], jit_compile=True)
    for batch in (0, 1, 17):
        volume = noise(batch, *geometry.volume_shape)
        np.testing.assert_array_equal(function(volume), pl.project(volume, geometry))


def test_a_loop_and_its_gradient():
    geometry = small_geometry("fan")

    def unrolled(sinogram):
        with tf.GradientTape() as tape:
            tape.watch(sinogram)
            (image,) = tf.while_loop(
                lambda _: True,
                lambda x: (
                    x + 0.01 * pl.backproject(sinogram - pl.project(x, geometry), geometry),
                ),
                (tf.zeros(geometry.volume_shape),),
                maximum_iterations=3,
            )
        return image, tape.gradient(image, sinogram)

    assert check_under_xla(unrolled, tf.constant(noise(7, 23))) == {"Project", "Backproject"}


def test_keras_trains_the_same_with_and_without_xla():
    images, sinograms = noise(5, 11, 14, 2), noise(5, 7, 23, 2)

    def changes(jit_compile):
        geometry = small_geometry("fan")
        moving = geometry.replace(detector_offset=tf.keras.Variable(0.3))
        layers = [
            tf.keras.Input(images.shape[1:]),
            pl.layers.Projection(moving),
            pl.layers.FilteredBackprojection(geometry, trainable_filter=True),
            tf.keras.layers.Lambda(lambda x: x + 1),
            pl.layers.Projection(geometry),
        ]
        model = tf.keras.Sequential(layers)
        model.compile(tf.keras.optimizers.SGD(1e-4), "mse", jit_compile=jit_compile)
        assert model.jit_compile == jit_compile
        before = model.get_weights()
        model.fit(images, sinograms, batch_size=3, shuffle=False, verbose=0)
        return [new - old for new, old in zip(model.get_weights(), before, strict=True)]

    assert_same(changes(True), changes(False), 1e-3)


def test_an_error_in_the_handler_is_raised_and_the_next_call_works():
    geometry, volume = small_geometry("fan"), tf.constant(noise(11, 14))
    function = compiled(lambda angles: pl.project(volume, geometry.replace(angles=angles)))
    angles = circle(7, start=5.0)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"must be finite, got .* in view 4"):
        function(tf.constant(np.where(np.arange(7) == 4, np.nan, angles))).numpy()
    assert_same(function(tf.constant(angles)), pl.project(volume, geometry))


@pytest.mark.parametrize(
    ("shape", "changes", "message"),
    [
        ((1, 1, 6, 7), {}, r"volume must have shape \[1, 1, 6, 6\], got \[1, 1, 6, 7\]"),
        ((6, 6), {}, "volume must have rank 4"),
        ((1, 1, 6, 6), {"detector_shape": ()}, "detector_shape must"),
        ((1, 1, 6, 6), {"detector_shape": (1, 2**40)}, "detector_shape must"),
    ],
)
def test_bad_sizes_are_refused_when_compiling(shape, changes, message):
    function = compiled(lambda x: library.ops.pyronn_project(x, VECTORS, **SETTINGS | changes))
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        function(tf.ones(shape))


def test_a_size_that_depends_on_values_is_refused():
    geometry = small_geometry("fan")
    function = compiled(lambda x, chosen: pl.project(tf.boolean_mask(x, chosen), geometry))
    with pytest.raises(tf.errors.InvalidArgumentError, match="shapes that do not depend on values"):
        function(tf.ones((2, 11, 14)), tf.constant([True, False]))


def test_xla_gets_the_gpu_only_with_the_cuda_kernels():
    devices = {each.device_type for each in get_registered_kernels_for_op("PyronnProject").kernel}
    assert ("XLA_GPU_JIT" in devices) == gpu.is_registered()


def test_the_wheels_file_loads_after_ops_have_run(plugin, tmp_path):
    package = shutil.copytree(Path(pl.__file__).parent, tmp_path / "pyronn_layers")
    if compiler.source_root() == ROOT:
        for name in ("api", "xla"):
            shutil.copytree(ROOT / "src" / name, package / "_tensorflow/xla/sources/src" / name)
    carried = shutil.copy(plugin, package / "_tensorflow/xla")
    (package / "_tensorflow/gpu.py").write_text("def is_registered(): return True")
    program = f"""{USER_PROGRAM}
from tensorflow.python.framework.kernels import get_registered_kernels_for_op
print(get_registered_kernels_for_op("PyronnGeometryGradient"))
"""
    output = run_python(program, cwd=tmp_path, PYRONN_CACHE=str(tmp_path / "empty"))
    assert "XLA_GPU_JIT" in output
    assert f"loaded from {carried}" in output


def test_the_same_file_serves_tensorflow_cpu(plugin):
    if not (folder := os.environ.get("PYRONN_TENSORFLOW_CPU")):
        pytest.skip("PYRONN_TENSORFLOW_CPU names no folder with a matching tensorflow-cpu")
    output = run_python(USER_PROGRAM + "assert not tf.test.is_built_with_cuda()", PYTHONPATH=folder)
    assert f"{folder}/tensorflow/__init__.py loaded from {plugin}" in output


def test_two_processes_that_build_at_once_compile_once(plugin, tmp_path):
    """The compiler is a script that copies the code, once a second process waits for the lock."""
    cache, log, code, script = (tmp_path / name for name in ("cache", "log", "code", "c++"))
    code.write_bytes(plugin.read_bytes()[:-32])
    script.write_text(f"""#!/bin/sh
        case "$*" in *plugin.cc*) ;; *) exit 0;; esac
        echo compiling >> "{log}"
        head -c 1000 "{code}" > plugin
        for _ in $(seq 600); do
          if grep -q -- "-> FLOCK.*:$(stat -c %i ../lock) " /proc/locks; then
            echo awaited >> "{log}"
            break
          fi
          sleep 0.1
        done
        cp "{code}" plugin
    """)
    script.chmod(0o755)
    abandoned = cache / f"{compiler.SCRATCH_PREFIX}killed"
    abandoned.mkdir(parents=True)
    (cache / plugin.name).write_bytes(code.read_bytes()[:1000])
    environment = {**os.environ, "PYRONN_CACHE": str(cache), "CXX": str(script)}
    command = [sys.executable, "-m", "pyronn_layers", "build-plugin"]
    both = [subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) for _ in range(2)]
    outputs = {process.communicate(timeout=300)[0].decode() for process in both}
    assert outputs == {f"The XLA plug-in is at {cache / plugin.name}\n"}
    assert log.read_text().split() == ["compiling", "awaited"]
    assert (cache / plugin.name).read_bytes() == plugin.read_bytes()
    assert {path.name for path in cache.iterdir()} == {"lock", plugin.name}
