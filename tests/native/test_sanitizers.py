"""Absurd scans under AddressSanitizer and UBSan, and the thread pool under ThreadSanitizer."""

import platform

import pytest

from . import fake_driver, harness

SANITIZE = ["-O1", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]


@pytest.fixture(scope="module")
def fuzzer():
    return harness.build(
        "fuzz", ["tests/native/fuzz.cc", *harness.kernel_sources()], SANITIZE, compiler="g++"
    )


@pytest.mark.sanitizer
def test_cpu_kernels(fuzzer):
    assert int(harness.run([fuzzer, 3000])) > 1500  # scans that were not refused


@pytest.mark.cuda
@pytest.mark.sanitizer
def test_cuda_kernels(fuzzer):
    # LeakSanitizer crashes on the thread-local variables of a library that is opened later.
    folder = fake_driver.build([*SANITIZE, "-ftls-model=initial-exec"]).parent
    assert int(harness.run(["env", f"LD_LIBRARY_PATH={folder}", fuzzer, 120, "gpu"])) > 60


@pytest.mark.sanitizer
def test_thread_pool():
    program = harness.build(
        "pool",
        ["tests/native/pool_stress.cc", "src/core/thread_pool.cc", "src/core/interruption.cc"],
        ["-O1", "-fsanitize=thread"],
        compiler="g++",
    )
    # ThreadSanitizer cannot place its shadow memory under the address randomisation of new kernels.
    assert harness.run(["setarch", platform.machine(), "-R", program]).split() == [b"32000", b"800"]
