"""Our declarations of CUDA's and TensorFlow's C APIs against their headers; and nvcc's report."""

import importlib.util
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from . import fake_driver, harness
from .harness import SETTINGS

pytestmark = pytest.mark.cuda

AGAINST_CUDA = """
#include <cuda.h>
#include <type_traits>
#include "cuda/driver.h"
using namespace pyronn::gpu;
#define SAME(name, parameters) static_assert(std::is_same_v<decltype(name), CUresult parameters>);
PYRONN_DRIVER_FUNCTIONS(SAME, CUresult)
// Each name is the symbol that the header maps its function to.
#define TEXT(name) #name
#define CURRENT(name, parameters) static_assert(sizeof #name == sizeof EXPANDED(name));
#define EXPANDED(name) TEXT(name)
PYRONN_DRIVER_FUNCTIONS(CURRENT, CUresult)
static_assert(sizeof(CUresult) == sizeof(int) && kOutOfMemory == CUDA_ERROR_OUT_OF_MEMORY);
static_assert(kNoBinaryForGpu == CUDA_ERROR_NO_BINARY_FOR_GPU);
static_assert(kUnsupportedPtx == CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
"""

AGAINST_TENSORFLOW = """
#include <type_traits>
#include "tensorflow/c/kernels.h"
#include "tensorflow/c/ops.h"
#define TF_AllocatorAttributes OurAttributes
#include "src/tensorflow/c_api.h"
#undef TF_AllocatorAttributes
#include "src/core/error.h"
template <class T> struct Plain { using Type = std::conditional_t<std::is_enum_v<T>, int, T>; };
template <class R, class... A> struct Plain<R(A...)> {
  using Type = typename Plain<R>::Type(typename Plain<A>::Type...);
};
#define SAME(result, name, parameters) \\
  static_assert(std::is_same_v<Plain<decltype(TF_##name)>::Type, result parameters>);
PYRONN_TF_FUNCTIONS(SAME)
static_assert(offsetof(OurAttributes, on_host) + 1 == TF_ALLOCATOR_ATTRIBUTES_STRUCT_SIZE);
static_assert(pyronn::tf::kFloat == TF_FLOAT && pyronn::tf::kDouble == TF_DOUBLE);
static_assert(int(pyronn::Code::kInvalidArgument) == TF_INVALID_ARGUMENT);
static_assert(int(pyronn::Code::kResourceExhausted) == TF_RESOURCE_EXHAUSTED);
static_assert(int(pyronn::Code::kInternal) == TF_INTERNAL);
"""


@pytest.fixture(scope="module")
def nvcc():
    path = os.environ.get("CUDACXX") or shutil.which("nvcc")
    if not path:
        pytest.skip("nvcc is neither in CUDACXX nor on PATH")
    return [path, "-ccbin", harness.CXX, "-I."]


def test_driver_declarations(nvcc, tmp_path):
    source = tmp_path / "check.cc"
    source.write_text(AGAINST_CUDA)
    harness.run([*nvcc, "-std=c++17", "-c", source, "-o", tmp_path / "check.o"])
    assert (tmp_path / "check.o").exists()


def test_tensorflow_declarations(tmp_path):
    source = tmp_path / "check.cc"
    source.write_text(AGAINST_TENSORFLOW)
    headers = Path(importlib.util.find_spec("tensorflow").origin).with_name("include")
    harness.run(
        [
            harness.CXX,
            "-std=c++17",
            "-I.",
            f"-isystem{headers}",
            "-c",
            source,
            "-o",
            tmp_path / "check.o",
        ]
    )
    assert (tmp_path / "check.o").exists()


def test_no_kernel_spills_or_passes_a_limit(nvcc, tmp_path):
    command = [
        *nvcc,
        *SETTINGS["NVCC_FLAGS"],
        "-arch=sm_90",
        "--resource-usage",
        SETTINGS["CUDA_SOURCE"],
        "-o",
        tmp_path / "out",
    ]
    report = harness.run(["sh", "-c", '"$@" 2>&1', "sh", *command]).decode()
    declared = re.findall(r"F\((\w+)\)", (harness.ROOT / "cuda/arguments.h").read_text())
    assert sorted(re.findall(r"entry function 'pyronn_(\w+)'", report)) == sorted(
        set(declared) - {"F"}
    )
    assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", report)) == {"0"}
    assert max(map(int, re.findall(r"(\d+) bytes smem", report))) <= 48 << 10
    assert max(map(int, re.findall(r"Used (\d+) registers", report))) * 256 <= 64 << 10


def test_the_ops_gpu_kernels():
    files = [
        "tests/native/gpu_ops_on_host.cc",
        *(f"src/tensorflow/{name}.cc" for name in ("c_api", "ops", "wrappers")),
        *harness.kernel_sources(),
    ]
    library = harness.build("ops.so", files, SETTINGS["OPTIMISED_FLAGS"], ["-shared"])
    assert harness.run(
        [sys.executable, "-m", "tests.native.gpu_ops_on_host", fake_driver.build(), library]
    ).split() == [b"checked"]
