"""The examples of examples/deploy, on a model with every layer, against its output in Keras."""

import subprocess

import pytest
import tensorflow as tf

import pyronn_layers as pl
from examples.deploy import ahead_of_time, common, saved_model, train
from tests.compiled_support import GEOMETRIES, assert_same
from tests.deploy_support import with_every_layer
from tests.support import noise, run_python

pytestmark = pytest.mark.deploy

# Those that we need, of the operators that docs/operators.md of onnx/onnx-tensorrt marks as
# supported in TensorRT 10.15.
TENSORRT = """
    Abs Add And Atan Cast Ceil Concat Conv Cos Div Expand Floor Gather Greater GreaterOrEqual Less
    Loop MatMul Max Min Mul Neg Not Pad Reciprocal ReduceSum Relu Reshape Round Shape Sign Sin Slice
    Split Sqrt Squeeze Sub Sum Transpose Unsqueeze
"""


def trained_network(folder):
    """The examples' network, at a size where the portable operators loop over the views."""
    before, after = train.main([str(folder), "--size=96", "--views=60", "--epochs=3"])
    assert after < 0.9 * before
    return tf.keras.models.load_model(folder / "network.keras")


@pytest.fixture(
    scope="module",
    params=[
        "trained",
        *(
            pytest.param(kind, marks=pytest.mark.slow)
            for kind in ("curved cone", "matrices", "displaced fan", "learned")
        ),
    ],
)
def model(request, tmp_path_factory):
    if request.param == "trained":
        network = trained_network(tmp_path_factory.mktemp("trained"))
        return with_every_layer(network.get_layer("fbp").geometry, network)
    if request.param == "learned":
        offset = tf.keras.Variable(0.3)
        return with_every_layer(GEOMETRIES["fan"]().replace(detector_offset=offset))
    return with_every_layer(GEOMETRIES[request.param]())


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("deploy") / "a folder"
    train.export(model, noise(1, *model.input_shape[1:]), folder)
    return folder


def onnx_operators(path):
    def within(graph):
        bodies = (a.g for node in graph.node for a in node.attribute if a.HasField("g"))
        return {node.domain + node.op_type for node in graph.node}.union(*map(within, bodies))

    return within(pytest.importorskip("onnx").load(path).graph)


def test_the_saved_model_runs_in_cpp_without_python(folder):
    assert common.distance(saved_model.run(folder).image, folder) < 1e-6
    graph = (folder / "native/saved_model.pb").read_bytes()
    assert all(
        f"Pyronn{op}".encode() in graph for op in ("Project", "Backproject", "VoxelBackproject")
    )
    libraries = subprocess.check_output(["ldd", folder / "saved_model"], text=True)
    assert "libtensorflow_cc" in libraries and "libpython" not in libraries

    model = folder / "native"
    command = [folder / "saved_model", saved_model.op_library(), model]
    command += [
        *saved_model.tensor_names(model),
        folder / "native/saved_model.pb",
        folder / "unused",
        "1",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert f"must be a file of {(folder / 'sinogram.f32').stat().st_size} bytes" in done.stderr


def test_the_portable_export_runs_without_this_package(folder):
    program = """
import runpy, sys
sys.modules["pyronn_layers"] = None  # so that importing it fails
runpy.run_module("examples.deploy.plain_tensorflow", run_name="__main__")
"""
    assert float(run_python(program, folder, "--repeats=1").split()[0]) < 1e-4


def test_the_portable_export_has_the_native_gradient(model, folder):
    sinogram, upstream = (tf.constant(noise(2, *x.shape[1:])) for x in (model.input, model.output))
    gradients = []
    for name in ("portable", "native"):
        loaded = tf.saved_model.load(str(folder / name))
        with tf.GradientTape() as tape:
            tape.watch(sinogram)
            image = loaded.serve(sinogram)
        gradients.append(tape.gradient(image, sinogram, upstream))
    assert_same(*gradients)


def test_the_portable_operators_run_under_xla(model, folder):
    with pl.portable():
        compiled = tf.function(lambda x: model(x), jit_compile=True)
        image = compiled(common.sinogram(folder, model.input_shape))
    assert common.distance(image.numpy(), folder) < 1e-4


def test_it_compiles_ahead_of_time_and_runs_in_cpp(folder):
    assert common.distance(ahead_of_time.run(folder).image, folder) < 1e-4


def test_it_runs_in_litert_with_built_in_ops(folder):
    schema = pytest.importorskip("ai_edge_litert.schema_py_generated")
    from examples.deploy import litert

    assert common.distance(litert.run(folder).image, folder) < 1e-4
    model = schema.ModelT.InitFromPackedBuf((folder / "network.tflite").read_bytes())
    codes = {code.builtinCode for code in model.operatorCodes}
    assert schema.BuiltinOperator.WHILE in codes and schema.BuiltinOperator.CUSTOM not in codes


def test_it_runs_as_onnx_with_operators_that_tensorrt_lists(folder):
    pytest.importorskip("tf2onnx")
    from examples.deploy import onnx_runtime

    assert common.distance(onnx_runtime.run(folder).image, folder) < 1e-4
    assert {"Loop"} < onnx_operators(folder / "network.onnx") <= set(TENSORRT.split())
