import itertools
import os
import shutil

import pytest

from pyronn_layers._native import library

from . import fake_driver, harness

_contexts = itertools.count(100)


@pytest.fixture(scope="session")
def module():
    return harness.Library(library.PATH) if harness.ON_REAL_GPU else harness.load()


@pytest.fixture(scope="session", params=["avx512", "avx2", "portable"])
def cpu(request, module):
    if request.param not in module.instruction_sets():
        pytest.skip(f"this CPU cannot run {request.param}")
    return harness.Kernels(module, request.param)


@pytest.fixture(scope="session")
def fastest_cpu(module):
    return harness.Kernels(module, module.instruction_sets()[0])


@pytest.fixture(scope="session")
def nvcc():
    path = os.environ.get("CUDACXX") or shutil.which("nvcc")
    if not path:
        pytest.skip("nvcc is neither in CUDACXX nor on PATH")
    return [path, "-ccbin", harness.CXX, "-I."]


@pytest.fixture(scope="session")
def driver_path():
    return fake_driver.build()


@pytest.fixture
def new_context():
    return lambda: next(_contexts)


@pytest.fixture
def driver(driver_path, new_context):
    """The stand-in for CUDA, in a context that has not loaded the kernels."""
    driver = fake_driver.FakeDriver(driver_path)
    driver.set_context(new_context())
    driver.set_time_limit(False)
    driver.fail("")
    driver.take_calls()
    return driver


@pytest.fixture
def gpu(module, request):
    """The CUDA kernels: behind the stand-in, or those of the built library on a side stream."""
    if not harness.ON_REAL_GPU:
        request.getfixturevalue("driver")
        yield harness.Kernels(module, "gpu")
        return
    import torch

    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        memory = harness.TorchMemory(torch, "cuda")
        yield harness.Kernels(module, "gpu", memory, stream.cuda_stream, stream.device_index)
