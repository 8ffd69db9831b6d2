"""Our declarations of C interfaces against their headers; and nvcc's report on the kernels."""

import ctypes
import importlib.util
import re
from pathlib import Path

import pytest

from pyronn_layers._native import interface

from . import harness
from .harness import SETTINGS

pytestmark = pytest.mark.cuda

AGAINST_CUDA = """
#include <cuda.h>
#include <cudaTypedefs.h>
#include <type_traits>
#include "cuda/driver.h"
using namespace pyronn::gpu;
#define SAME(name, parameters) static_assert(std::is_same_v<decltype(name), CUresult parameters>);
PYRONN_DRIVER_FUNCTIONS(SAME, CUresult, CUdevice_attribute, CUstreamCaptureStatus)
// CUDA 13's header keeps only the type of this version, which drivers before 545 need.
std::remove_pointer_t<PFN_cuStreamGetCaptureInfo_v11030> cuStreamGetCaptureInfo_v2;
PYRONN_NEWER_DRIVER_FUNCTIONS(SAME, CUstreamCaptureStatus, CUstreamCaptureMode)
// Each name is the symbol that the header maps its function to.
#define TEXT(name) #name
#define CURRENT(name, parameters) static_assert(sizeof #name == sizeof EXPANDED(name));
#define EXPANDED(name) TEXT(name)
PYRONN_DRIVER_FUNCTIONS(CURRENT, CUresult, CUdevice_attribute, CUstreamCaptureStatus)
PYRONN_NEWER_DRIVER_FUNCTIONS(CURRENT, CUstreamCaptureStatus, CUstreamCaptureMode)
static_assert(kInvalidImage == CUDA_ERROR_INVALID_IMAGE);
static_assert(kRelaxedCapture == CU_STREAM_CAPTURE_MODE_RELAXED);
static_assert(kStreamNonBlocking == CU_STREAM_NON_BLOCKING);
static_assert(kNoDestructorSync == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
static_assert(kMoveReference == CU_GRAPH_USER_OBJECT_MOVE);
static_assert(sizeof(CUresult) == sizeof(int) && kOutOfMemory == CUDA_ERROR_OUT_OF_MEMORY);
static_assert(kNoBinaryForGpu == CUDA_ERROR_NO_BINARY_FOR_GPU);
static_assert(kUnsupportedPtx == CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
static_assert(kMultiprocessorCount == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
static_assert(kKernelExecTimeout == CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT);
static_assert(kEventDisableTiming == CU_EVENT_DISABLE_TIMING && !CU_STREAM_CAPTURE_STATUS_NONE);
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

AGAINST_XLA = """
#include "xla/ffi/api/c_api.h"
#include "src/xla/ffi.h"
namespace ffi = pyronn::ffi;
using Extension = decltype(XLA_FFI_Metadata_Extension::extension_base);  // its name has changed
#define SAME(ours, theirs, member) \\
  static_assert(offsetof(ffi::ours, member) == offsetof(theirs, member) && \\
                sizeof(ffi::ours::member) == sizeof(theirs::member));
static_assert(ffi::kMajorVersion == XLA_FFI_API_MAJOR);
static_assert(ffi::kMetadataExtension == XLA_FFI_Extension_Metadata);
static_assert(ffi::kExecuteStage == XLA_FFI_ExecutionStage_EXECUTE);
static_assert(ffi::kCommandBufferCompatible == XLA_FFI_HANDLER_TRAITS_COMMAND_BUFFER_COMPATIBLE);
static_assert(ffi::kArrayAttribute == XLA_FFI_AttrType_ARRAY);
static_assert(ffi::kStringAttribute == XLA_FFI_AttrType_STRING);
static_assert(ffi::kS64 == XLA_FFI_DataType_S64 && ffi::kU32 == XLA_FFI_DataType_U32);
static_assert(ffi::kF32 == XLA_FFI_DataType_F32 && ffi::kF64 == XLA_FFI_DataType_F64);
"""


def compiles(source, tmp_path, *command, suffix=".cc"):
    path = tmp_path / f"check{suffix}"
    path.write_text(source)
    harness.run([*command, "-c", path, "-o", tmp_path / "check.o"])
    return (tmp_path / "check.o").exists()


def headers_of(package):
    found = importlib.util.find_spec(package)
    if not found:
        pytest.skip(f"{package} is not installed")
    return [harness.CXX, "-std=c++17", "-I.", f"-isystem{Path(found.origin).with_name('include')}"]


def test_driver_declarations(nvcc, tmp_path):
    assert compiles(AGAINST_CUDA, tmp_path, *nvcc, "-std=c++17")


def test_tensorflow_declarations(tmp_path):
    assert compiles(AGAINST_TENSORFLOW, tmp_path, *headers_of("tensorflow"))


@pytest.mark.parametrize("package", ["jaxlib", "tensorflow"])
def test_xla_declarations(package, tmp_path):
    lines, ours = [AGAINST_XLA], (harness.ROOT / "src/xla/ffi.h").read_text()
    structs = re.findall(r"struct (\w+) \{(.*?)\};", ours, re.DOTALL)
    assert len(structs) > 15
    for name, body in structs:
        theirs = "Extension" if name == "Extension" else f"XLA_FFI_{name}"
        members = re.findall(
            r"(\w+)(?:[;,]|\)\()", body.replace("PYRONN_FFI_HEADER", "struct_size")
        )
        lines += [f"SAME({name}, {theirs}, {m})" for m in members if not m.startswith("unused")]
        if name.endswith("Args"):  # we create these, so they must be whole
            lines.append(f"static_assert(sizeof(ffi::{name}) == sizeof({theirs}));")
    assert compiles("\n".join(lines), tmp_path, *headers_of(package))


def test_the_c_interface_is_plain_c_and_ctypes_agrees(tmp_path):
    lines = ['#include "src/api/pyronn.h"']
    for name in ("Status", "Shape", "KernelChoice", "Call", "Gpu"):
        struct = getattr(interface, name)
        facts = [f"sizeof(Pyronn{name}) == {ctypes.sizeof(struct)}"] + [
            f"offsetof(Pyronn{name}, {member}) == {getattr(struct, member).offset}"
            for member, _ in struct._fields_
        ]
        lines += [f'_Static_assert({fact}, "");' for fact in facts]
    command = [harness.CXX, "-xc", "-std=c11", "-pedantic-errors", "-I."]
    assert compiles("\n".join(lines), tmp_path, *command, suffix=".c")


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
    compiled = set(re.findall(r"entry function 'pyronn_(\w+)'", report))
    assert compiled == {name for name, *_ in harness.GPU_KERNELS} | {
        "pack",
        "line_table",
        "add_parts",
    }
    assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", report)) == {"0"}
    assert max(map(int, re.findall(r"(\d+) bytes smem", report))) <= 48 << 10
    assert max(map(int, re.findall(r"Used (\d+) registers", report))) * 256 <= 64 << 10
