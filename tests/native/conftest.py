import pytest

from . import harness


@pytest.fixture(scope="session")
def module():
    return harness.load()


@pytest.fixture(scope="session", params=["avx512", "avx2", "portable"])
def cpu(request, module):
    if request.param not in module.instruction_sets():
        pytest.skip(f"this CPU cannot run {request.param}")
    return harness.Kernels(module, request.param)


@pytest.fixture(scope="session")
def fastest_cpu(module):
    return harness.Kernels(module, module.instruction_sets()[0])
