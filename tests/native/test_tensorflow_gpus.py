"""TensorFlow on two stand-in GPUs. .ci/steps/gpus runs this with the plug-in and without.

TensorFlow's own kernels do nothing there, so every value that a test reads comes from ours.
"""

import functools
import os
import sys

import numpy as np
import pytest

from . import scans
from .fake_driver import FakeDriver
from .harness import OPERATORS, settings_of
from .stand_in_gpus import VARIABLE

if VARIABLE not in os.environ:
    pytest.skip("it runs under tests.native.stand_in_gpus", allow_module_level=True)

import tensorflow as tf

import pyronn_layers as pl

from ..original_support import KINDS, Item, function_name, stacked

pytestmark = pytest.mark.cuda
PLUGIN = os.environ.get("PYRONN_PLUGIN") != "0"
MODES = {"eager": lambda function: function, "graph": tf.function}
if PLUGIN:
    MODES["xla"] = functools.partial(tf.function, jit_compile=True)
SCANS = {kind: scans.random_scan(kind, 0, 2, 14) for kind in ("fan", "cone", "tilted")}
BATCH = 4
# The wrappers of every op type, which tf.load_op_library has made.
(OPS,) = (m for m in sys.modules.copy().values() if "pyronn_project" in getattr(m, "__dict__", ()))

every_mode = pytest.mark.parametrize("mode", MODES)
both_gpus = pytest.mark.parametrize("gpu", [0, 1])


def on(device, *arrays):
    with tf.device(device):
        tensors = [tf.identity(array) for array in arrays]
    assert all(tensor.backing_device.endswith(device) for tensor in tensors)
    return tensors


def observe(function, gpu, *tensors):
    """A call's result, and what it asked of the driver once it was warm."""
    driver = FakeDriver(os.environ[VARIABLE])
    with tf.device(f"GPU:{gpu}"):
        tf.nest.map_structure(np.asarray, function(*tensors))
        driver.take_calls()
        result = function(*tensors)
    return result, driver.take_calls()


def check_queueing(calls, gpu, downloads=0):
    """Our work is in one context and on one stream, and waits only where it must."""
    launches = [call for call in calls if call.is_our_launch]
    assert {call.context for call in launches} == {gpu + 1}
    (stream,) = {call.stream for call in launches}
    names = [call.name for call in calls]
    assert names.count("DtoH") == downloads
    assert names.count("cuStreamSynchronize") == downloads
    assert "peer" not in names
    if PLUGIN:
        assert stream != 0 and "cuCtxSynchronize" not in names
    else:
        assert names[0] == names[-1] == "cuCtxSynchronize"


def uploaded(calls):
    return sum(int(call.detail) for call in calls if call.name == "HtoD")


def raw_op(operation, scan):
    """A function of the op's inputs. Unless it is given the vectors, they are a constant."""
    attributes = vars(settings_of(scan))
    if operation.endswith("gradient"):
        op, count = functools.partial(OPS.pyronn_geometry_gradient, pair=operation.split("_")[0]), 2
    else:
        op, count = getattr(OPS, f"pyronn_{operation}"), 1

    def function(*inputs):
        with tf.device("CPU:0"):
            vectors = inputs[count:] or [tf.constant(scan.vectors)]
        return op(*inputs[:count], *vectors, **attributes)

    return function


def on_cpu(function, *arrays):
    with tf.device("CPU:0"):
        return tf.nest.map_structure(np.asarray, function(*on("CPU:0", *arrays)))


def test_there_are_two_gpus():
    assert len(tf.config.list_logical_devices("GPU")) == 2


@every_mode
@pytest.mark.parametrize("kind", SCANS)
@pytest.mark.parametrize("operator", OPERATORS)
def test_operators_with_a_fixed_geometry(operator, kind, mode):
    scan = SCANS[kind]
    function, data = raw_op(operator, scan), scan.noise(operator, BATCH)
    for gpu in (0, 1):
        result, calls = observe(MODES[mode](function), gpu, *on(f"GPU:{gpu}", data))
        assert result.backing_device.endswith(f"GPU:{gpu}")
        assert scans.distance(result, on_cpu(function, data)) < 1e-4
        check_queueing(calls, gpu)
        assert uploaded(calls) == 0


@every_mode
@both_gpus
def test_vectors_on_the_device_are_copied_back_once(mode, gpu):
    scan = SCANS["cone"]
    function, data = raw_op("project", scan), scan.noise("project", BATCH)
    result, calls = observe(MODES[mode](function), gpu, *on(f"GPU:{gpu}", data, scan.vectors))
    assert scans.distance(result, on_cpu(function, data)) < 1e-4
    assert [int(call.detail) for call in calls if call.name == "DtoH"] == [scan.vectors.nbytes]


@every_mode
@pytest.mark.parametrize("kind", SCANS)
@pytest.mark.parametrize(("pair", "gpu"), [("ray", 1), ("voxel", 0)])
def test_geometry_gradients(pair, gpu, kind, mode):
    scan = SCANS[kind]
    function = raw_op(f"{pair}_gradient", scan)
    arrays = [scans.smooth(shape, 0) for shape in scan.shapes("project", BATCH)]
    result, calls = observe(MODES[mode](function), gpu, *on(f"GPU:{gpu}", *arrays))
    assert scans.distance(result, on_cpu(function, *arrays)) < 1e-3
    assert {call.context for call in calls if call.is_our_launch} == {gpu + 1}
    assert sum(call.name == "DtoH" for call in calls) == 1  # the blocks' sums


@pytest.mark.parametrize("mode", ["eager", "graph"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("direction", ["projection", "backprojection"])
def test_the_originals_op_types_take_gpu_tensors_and_run_on_the_cpu(direction, kind, mode):
    item, op = Item(kind), getattr(OPS, function_name(kind, direction))
    given = {name: np.float32(value) for name, value in stacked([item]).items()}
    shapes = [item.volume_shape, item.sinogram_shape][:: 1 if direction == "projection" else -1]
    data = np.random.default_rng(0).standard_normal((1, *shapes[0]), np.float32)

    def function(data):
        return op(data, shapes[1], **given)

    result, calls = observe(MODES[mode](function), 1, *on("GPU:1", data))
    np.testing.assert_array_equal(result, on_cpu(function, data))
    assert not any(call.is_our_launch for call in calls)


def geometry_of(ndim, size=12, views=7):
    return (pl.FanBeam if ndim == 2 else pl.ConeBeam)(
        volume_shape=(size,) * ndim,
        detector_shape=(size + size // 2,) * (ndim - 1),
        detector_spacing=1.5,
        angles=np.linspace(0, 2 * np.pi, views, endpoint=False),
        source_isocenter_distance=4.0 * size,
        source_detector_distance=6.0 * size,
    )


@every_mode
@pytest.mark.parametrize(("ndim", "gpu"), [(2, 1), (3, 0)])
def test_the_public_function_and_its_gradient_stay_on_the_device(ndim, gpu, mode):
    geometry, random = geometry_of(ndim), np.random.default_rng(0)
    shapes = geometry.volume_shape, geometry.sinogram_shape
    arrays = [random.standard_normal((3, *shape), np.float32) for shape in shapes]

    def function(volume, upstream):
        with tf.GradientTape() as tape:
            tape.watch(volume)
            sinogram = pl.project(volume, geometry)
        return sinogram, tape.gradient(sinogram, volume, upstream)

    results, calls = observe(MODES[mode](function), gpu, *on(f"GPU:{gpu}", *arrays))
    for result, expected in zip(results, on_cpu(function, *arrays), strict=True):
        assert scans.distance(result, expected) < 1e-4
    check_queueing(calls, gpu)
    assert uploaded(calls) < arrays[0].nbytes + arrays[1].nbytes


@every_mode
@pytest.mark.parametrize("operator", [pl.project, pl.backproject], ids=lambda f: f.__name__)
def test_peak_memory_is_the_output_and_one_padded_input(operator, mode):
    geometry = geometry_of(3, size=64, views=24)
    shapes = [geometry.volume_shape, geometry.sinogram_shape]
    given, made = (4 * np.prod(s) for s in shapes[:: 1 if operator is pl.project else -1])
    (data,) = on("GPU:1", np.ones(shapes[operator is pl.backproject], np.float32))
    function = MODES[mode](lambda data: operator(data, geometry))
    before = tf.config.experimental.get_memory_info("GPU:1")["current"]
    for device in ("GPU:0", "GPU:1"):
        tf.config.experimental.reset_memory_stats(device)
    with tf.device("GPU:1"):
        function(data).numpy()
    other, used = map(tf.config.experimental.get_memory_info, ("GPU:0", "GPU:1"))
    assert other["peak"] <= other["current"]
    assert made + given < used["peak"] - before < made + 1.5 * given


@pytest.mark.parametrize("mode", ["eager", "graph"])
@pytest.mark.parametrize("name", ["fbp", "project", "backproject"])
def test_memory_follows_the_data(name, mode):
    """With several rays for each pixel, which `fbp` ignores."""
    geometry = geometry_of(3, size=192, views=300).replace(rays_per_pixel=2)
    shapes = [geometry.volume_shape, geometry.sinogram_shape]
    volume, sinogram = (4 * np.prod(shape) for shape in shapes)
    function = MODES[mode](lambda data: getattr(pl, name)(data, geometry))
    with tf.device("GPU:0"), FakeDriver(os.environ[VARIABLE]).skipping_kernels():
        data = tf.ones(shapes[name != "project"])
        tf.config.experimental.reset_memory_stats("GPU:0")
        before = tf.config.experimental.get_memory_info("GPU:0")["current"]
        assert function(data).backing_device.endswith("GPU:0")
    peak = tf.config.experimental.get_memory_info("GPU:0")["peak"] - before
    assert volume < peak < sinogram + 2 * volume + 128 * 2**20


@pytest.mark.parametrize("mode", ["eager", "graph"])
def test_the_gradient_of_fbp_keeps_no_blocks(mode):
    geometry = geometry_of(3, size=192, views=300)
    volume, sinogram = (4 * np.prod(s) for s in (geometry.volume_shape, geometry.sinogram_shape))

    def function(data):
        with tf.GradientTape() as tape:
            tape.watch(data)
            value = pl.fbp(data, geometry)
        return tape.gradient(value, data, value)

    with tf.device("GPU:0"), FakeDriver(os.environ[VARIABLE]).skipping_kernels():
        data = tf.ones(geometry.sinogram_shape)
        tf.config.experimental.reset_memory_stats("GPU:0")
        before = tf.config.experimental.get_memory_info("GPU:0")["current"]
        assert MODES[mode](function)(data).backing_device.endswith("GPU:0")
    extra = tf.config.experimental.get_memory_info("GPU:0")["peak"] - before - sinogram
    assert volume < extra < sinogram + 2 * volume + 128 * 2**20


def test_slabs_are_planned_for_what_the_device_has_free():
    backend = pl._tensorflow.backend.NATIVE
    with tf.device("GPU:1"):
        before = backend.free_device_bytes()
        (held,) = on("GPU:1", np.ones(2**22, np.float32))
        assert 2**24 <= before - backend.free_device_bytes() <= 2**25 < before
    with tf.device("CPU:0"):
        assert backend.free_device_bytes() is None
    del held


@pytest.mark.parametrize("mode", ["eager", "graph"])
def test_a_view_split_sums_its_volumes_on_the_devices(mode):
    geometry = geometry_of(3, size=16)
    split = pl.ViewSplit(geometry, tf.distribute.MirroredStrategy(["GPU:0", "GPU:1"]))
    shares = split.scatter(np.ones(geometry.sinogram_shape, np.float32))
    function, driver = MODES[mode](split.backproject), FakeDriver(os.environ[VARIABLE])
    function(shares).numpy()
    driver.take_calls()
    volume = function(shares)
    tf.test.experimental.sync_devices()
    calls, size = driver.take_calls(), str(4 * 16**3)
    assert {call.context for call in calls if call.is_our_launch} == {1, 2}
    assert volume.backing_device.endswith("GPU:0")
    assert not any(call.name in ("DtoH", "HtoD") and call.detail == size for call in calls)


@every_mode
def test_errors_are_raised_and_the_next_call_works(mode):
    scan, driver = SCANS["fan"], FakeDriver(os.environ[VARIABLE])
    function, data = raw_op("project", scan), scan.noise("project", BATCH)
    wrapped, tensors = MODES[mode](function), on("GPU:0", data)
    observe(wrapped, 0, *tensors)
    for error, expected in ((2, tf.errors.ResourceExhaustedError), (719, tf.errors.InternalError)):
        driver.fail("cuLaunchKernel", error=error)
        with pytest.raises(expected, match="cuLaunchKernel failed with CUDA_ERROR"):
            observe(wrapped, 0, *tensors)
    assert scans.distance(observe(wrapped, 0, *tensors)[0], on_cpu(function, data)) < 1e-4


@pytest.mark.skipif(PLUGIN, reason="the plug-in gives XLA the ops")
def test_without_the_plug_in_xla_refuses():
    function = tf.function(raw_op("project", SCANS["fan"]), jit_compile=True)
    with pytest.raises(tf.errors.InvalidArgumentError, match="OpKernel for XLA_GPU_JIT"):
        observe(function, 0, *on("GPU:0", SCANS["fan"].noise("project", BATCH)))
