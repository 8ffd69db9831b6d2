"""Runs the ops' GPU kernels in TensorFlow, in a process of its own, given two libraries."""

import ctypes
import sys

import pytest
import tensorflow as tf

from . import harness, scans
from .fake_driver import FakeDriver


def main(driver_path, library_path):
    driver, ops, module = FakeDriver(driver_path), tf.load_op_library(library_path), harness.load()
    cpu, scan = harness.Kernels(module, "portable"), scans.random_scan("cone", 0, 2)
    attributes = {
        "volume_shape": scan.volume,
        "detector_shape": scan.detector,
        "beam": scan.beam,
        "detector": scan.surface,
        "weighting": scan.weighting,
    }
    for operator in harness.OPERATORS:
        data = scan.noise(operator, 4)
        result = getattr(ops, f"pyronn_{operator}")(data, scan.vectors, **attributes)
        assert scans.distance(result, cpu.apply(operator, scan, data)) < 1e-4
    assert driver.take_calls().count("cuCtxSynchronize") == 8

    arrays = [scans.smooth(shape, 0) for shape in scan.shapes("project", 2)]
    for error, expected in ((2, tf.errors.ResourceExhaustedError), (719, tf.errors.InternalError)):
        driver.fail("cuLaunchKernel", error=error)
        with pytest.raises(expected, match="cuLaunchKernel failed with CUDA_ERROR"):
            ops.pyronn_project(arrays[0], scan.vectors, **attributes)

    ctypes.CDLL(library_path).use_stream_48()
    driver.take_calls()
    gradient = ops.pyronn_geometry_gradient(*arrays, scan.vectors, pair="voxel", **attributes)
    assert scans.distance(gradient, cpu.differentiate("voxel_project", scan, *arrays)) < 1e-3
    assert {call[-5:] for call in driver.take_calls()} == {"on 48"}
    print("checked")


if __name__ == "__main__":
    tf.config.list_physical_devices()  # TensorFlow must look for the real driver first
    main(*sys.argv[1:])
