"""The examples of examples/deploy, each against the output of the Keras model."""

import subprocess

import numpy as np
import pytest
import tensorflow as tf

import pyronn_layers as pl
from examples.deploy import ahead_of_time, common, saved_model, train

from .compiled_support import GEOMETRIES, assert_same
from .support import noise, run_python

pytestmark = pytest.mark.deploy

# Those that we need, of the operators that docs/operators.md of onnx/onnx-tensorrt marks as
# supported in TensorRT 10.15.
TENSORRT = """
    Abs Add And Atan Cast Ceil Concat Conv Cos Div Expand Floor Gather Greater GreaterOrEqual Less
    Loop MatMul Max Min Mul Neg Not Pad Reciprocal ReduceSum Relu Reshape Shape Sign Sin Slice Split
    Sqrt Squeeze Sub Transpose Unsqueeze
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The size is such that the portable back projector loops over the views."""
    folder = tmp_path_factory.mktemp("deploy") / "a folder"
    before, after = train.main([str(folder), "--size=96", "--views=60", "--epochs=3"])
    assert after < 0.9 * before
    return folder


def onnx_operators(path):
    def within(graph):
        bodies = (a.g for node in graph.node for a in node.attribute if a.HasField("g"))
        return {node.domain + node.op_type for node in graph.node}.union(*map(within, bodies))

    return within(pytest.importorskip("onnx").load(path).graph)


def litert_example():
    pytest.importorskip("ai_edge_litert")
    from examples.deploy import litert

    return litert


def test_the_saved_model_runs_in_cpp_without_python(folder):
    assert common.distance(saved_model.run(folder).image, folder) < 1e-6
    assert b"PyronnVoxelBackproject" in (folder / "native/saved_model.pb").read_bytes()
    libraries = subprocess.check_output(["ldd", folder / "saved_model"], text=True)
    assert "libtensorflow_cc" in libraries and "libpython" not in libraries

    model = folder / "native"
    command = [folder / "saved_model", saved_model.op_library(), model]
    command += [*saved_model.tensor_names(model), folder / "image.f32", folder / "unused", "1"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert f"must be a file of {60 * 144 * 4} bytes" in done.stderr


def test_the_portable_export_runs_without_this_package(folder):
    program = """
import runpy, sys
sys.modules["pyronn_layers"] = None  # so that importing it fails
runpy.run_module("examples.deploy.plain_tensorflow", run_name="__main__")
"""
    assert float(run_python(program, folder, "--repeats=1").split()[0]) < 1e-4


def test_the_portable_export_has_the_native_gradient(folder):
    sinogram, upstream = tf.constant(noise(2, 60, 144, 1)), tf.constant(noise(2, 96, 96, 1))
    gradients = []
    for name in ("portable", "native"):
        model = tf.saved_model.load(str(folder / name))
        with tf.GradientTape() as tape:
            tape.watch(sinogram)
            image = model.serve(sinogram)
        gradients.append(tape.gradient(image, sinogram, upstream))
    assert_same(*gradients)


def test_it_compiles_ahead_of_time_and_runs_in_cpp(folder):
    assert common.distance(ahead_of_time.run(folder).image, folder) < 1e-4


def test_it_runs_in_litert_with_built_in_ops(folder):
    assert common.distance(litert_example().run(folder).image, folder) < 1e-4
    from ai_edge_litert import schema_py_generated as schema

    model = schema.ModelT.InitFromPackedBuf((folder / "network.tflite").read_bytes())
    codes = {code.builtinCode for code in model.operatorCodes}
    assert schema.BuiltinOperator.WHILE in codes and schema.BuiltinOperator.CUSTOM not in codes


def test_it_runs_as_onnx_with_operators_that_tensorrt_lists(folder):
    pytest.importorskip("tf2onnx")
    from examples.deploy import onnx_runtime

    assert common.distance(onnx_runtime.run(folder).image, folder) < 1e-4
    assert {"Loop"} < onnx_operators(folder / "network.onnx") <= set(TENSORRT.split())


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["curved cone", "matrices", "displaced fan", "learned"])
def test_every_layer_converts(kind, tmp_path):
    litert, runtime = litert_example(), pytest.importorskip("onnxruntime")
    if kind == "learned":
        geometry = GEOMETRIES["fan"]().replace(detector_offset=tf.keras.Variable(0.3))
    else:
        geometry = GEOMETRIES[kind]()
    names = ["Projection", "FilteredBackprojection", "Projection", "RampFilter", "Backprojection"]
    layers = [getattr(pl.layers, name)(geometry) for name in names]
    model = tf.keras.Sequential([tf.keras.Input(geometry.volume_shape, name="x"), *layers])
    volume = noise(2, *geometry.volume_shape)
    expected = np.asarray(model(volume))
    with pl.portable():
        model.export(tmp_path, verbose=False)
        model.export(tmp_path / "model.onnx", "onnx", verbose=False, opset_version=17)
    network = litert.Interpreter(model_content=litert.convert(tmp_path)).get_signature_runner()
    assert_same(network(x=volume), expected)
    assert_same(
        runtime.InferenceSession(tmp_path / "model.onnx").run(None, {"x": volume}), expected
    )
    assert onnx_operators(tmp_path / "model.onnx") <= set(TENSORRT.split())
