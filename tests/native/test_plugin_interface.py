"""What XLA's CUDA handler calls in the op library, behind the stand-in for the driver."""

import ctypes as c

import numpy as np
import pytest

from . import fake_driver, harness, scans

pytestmark = pytest.mark.cuda
STREAM = 48
Allocate = c.CFUNCTYPE(c.c_void_p, c.c_void_p, c.c_size_t)


# These follow src/tensorflow/plugin_interface.h. A span is two words, so a call is an array.
class Gpu(c.Structure):
    _fields_ = (("stream", c.c_void_p), ("allocate", Allocate), ("allocator", c.c_void_p))


class Status(c.Structure):
    _fields_ = (("code", c.c_int), ("message", c.c_char * 500))


class Interface(c.Structure):
    _fields_ = (
        ("version", c.c_int),
        ("output_shape", c.c_void_p),
        ("run", c.CFUNCTYPE(Status, c.c_void_p, c.c_void_p, c.POINTER(Gpu))),
    )


@pytest.fixture(scope="module")
def driver():
    return fake_driver.FakeDriver(fake_driver.build())


@pytest.fixture(scope="module")
def run(driver):
    files = [
        f"src/tensorflow/{name}.cc" for name in ("c_api", "ops", "plugin_interface", "wrappers")
    ]
    flags = harness.SETTINGS["OPTIMISED_FLAGS"]
    path = harness.build("interface.so", files + harness.kernel_sources(), flags, ["-shared"])
    find = c.CDLL(str(path)).pyronn_plugin_interface
    find.restype = c.POINTER(Interface)

    def run(op_type, scan, data, output, pair="", memory=True):
        held = []

        def address(array):
            held.append(np.ascontiguousarray(array))
            return held[-1].ctypes.data

        def span(values, dtype=np.int64):
            return [address(np.array(values, dtype)), len(values)]

        texts = (op_type, scan.beam, scan.surface, scan.weighting, pair)
        call = [span(list(text.encode()), np.uint8) for text in texts]
        inputs = [[*span(array.shape), address(array)] for array in (*data, scan.vectors)]
        call += [span(scan.volume), span(scan.detector), span(inputs)]
        allocate = Allocate(lambda _, size: address(np.empty(size, np.uint8)) if memory else None)
        driver.set_context(48)
        driver.fail("")
        driver.take_calls()
        status = find().contents.run(address(call), output.ctypes.data, Gpu(STREAM, allocate, None))
        calls = [each for each in driver.take_calls() if each != "cuModuleLoadData"]
        driver.wait(STREAM)
        assert calls[0] == f"cuMemcpyDtoHAsync_v2 on {STREAM}"
        assert all(each.endswith(f"on {STREAM}") for each in calls)
        return status.code, status.message.decode()

    return run


@pytest.mark.parametrize("operator", harness.OPERATORS)
def test_operators(run, fastest_cpu, operator):
    scan = scans.random_scan("cone", 0, 2)
    data = scan.noise(operator, 4)
    expected = fastest_cpu.apply(operator, scan, data)
    output = np.full_like(expected, np.nan)
    assert run("Pyronn" + operator.title().replace("_", ""), scan, [data], output) == (0, "")
    assert scans.distance(output, expected) < 1e-4


@pytest.mark.parametrize(("pair", "operator"), [("ray", "project"), ("voxel", "voxel_project")])
def test_geometry_gradients(run, fastest_cpu, pair, operator):
    scan = scans.random_scan("cone", 0, 2)
    arrays = [scans.smooth(shape, 0) for shape in scan.shapes("project", 2)]
    output = np.full(scan.vectors.shape, np.nan)
    assert run("PyronnGeometryGradient", scan, arrays, output, pair) == (0, "")
    assert scans.distance(output, fastest_cpu.differentiate(operator, scan, *arrays)) < 1e-3


def test_no_scratch_memory_is_an_error(run):
    scan = scans.random_scan("fan", 0)
    output = np.empty(scan.shapes("project", 1)[1], np.float32)
    code, message = run("PyronnProject", scan, [scan.noise("project", 1)], output, memory=False)
    assert code == 8 and "bytes of GPU memory left" in message
