// The part of CUDA's driver API that the library uses, opened at run time.
//
// The host code thus links no CUDA library and reads no CUDA header. A test compares these
// declarations with cuda.h.
#pragma once

#include <cstddef>
#include <cstdint>

struct CUctx_st;
struct CUevent_st;
struct CUfunc_st;
struct CUgraph_st;
struct CUgraphNode_st;
struct CUmod_st;
struct CUstream_st;
struct CUuserObject_st;

// The parameters after F stand for the header's enums. The first list is that of CUDA 10, and is
// enough to run a call on the CPU instead. The second is complete from driver 525 on.
// clang-format off
#define PYRONN_DRIVER_FUNCTIONS(F, Result, Attribute, CaptureStatus)                             \
  F(cuCtxGetCurrent, (CUctx_st**))                                                               \
  F(cuCtxGetDevice, (int*))                                                                      \
  F(cuCtxPopCurrent_v2, (CUctx_st**))                                                            \
  F(cuCtxPushCurrent_v2, (CUctx_st*))                                                            \
  F(cuCtxSynchronize, ())                                                                        \
  F(cuDeviceGet, (int*, int))                                                                    \
  F(cuDeviceGetAttribute, (int*, Attribute, int))                                                \
  F(cuDevicePrimaryCtxRetain, (CUctx_st**, int))                                                 \
  F(cuEventCreate, (CUevent_st**, unsigned))                                                     \
  F(cuEventRecord, (CUevent_st*, CUstream_st*))                                                  \
  F(cuEventSynchronize, (CUevent_st*))                                                           \
  F(cuGetErrorName, (Result, const char**))                                                      \
  F(cuLaunchKernel, (CUfunc_st*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,     \
                     unsigned, CUstream_st*, void**, void**))                                    \
  F(cuMemAlloc_v2, (unsigned long long*, size_t))                                                \
  F(cuMemHostAlloc, (void**, size_t, unsigned))                                                  \
  F(cuMemcpyDtoHAsync_v2, (void*, unsigned long long, size_t, CUstream_st*))                     \
  F(cuMemcpyHtoDAsync_v2, (unsigned long long, const void*, size_t, CUstream_st*))               \
  F(cuModuleGetFunction, (CUfunc_st**, CUmod_st*, const char*))                                  \
  F(cuModuleLoadData, (CUmod_st**, const void*))                                                 \
  F(cuStreamCreate, (CUstream_st**, unsigned))                                                   \
  F(cuStreamIsCapturing, (CUstream_st*, CaptureStatus*))                                         \
  F(cuStreamQuery, (CUstream_st*))                                                               \
  F(cuStreamSynchronize, (CUstream_st*))                                                         \
  F(cuStreamWaitEvent, (CUstream_st*, CUevent_st*, unsigned))
#define PYRONN_NEWER_DRIVER_FUNCTIONS(F, CaptureStatus, CaptureMode)                             \
  F(cuCtxGetId, (CUctx_st*, unsigned long long*))                                                \
  F(cuGraphRetainUserObject, (CUgraph_st*, CUuserObject_st*, unsigned, unsigned))                \
  F(cuStreamGetCaptureInfo_v2, (CUstream_st*, CaptureStatus*, uint64_t*, CUgraph_st**,           \
                                CUgraphNode_st* const**, size_t*))                               \
  F(cuStreamGetId, (CUstream_st*, unsigned long long*))                                          \
  F(cuThreadExchangeStreamCaptureMode, (CaptureMode*))                                           \
  F(cuUserObjectCreate, (CUuserObject_st**, void*, void (*)(void*), unsigned, unsigned))
// clang-format on

// Calls a function of the driver, and throws Error if it fails.
#define PYRONN_CALL(name, ...) pyronn::gpu::check(pyronn::gpu::driver().name(__VA_ARGS__), #name)

namespace pyronn::gpu {

// These are values of CUresult, of CUdevice_attribute, of CUstreamCaptureMode, and flags.
constexpr int kOutOfMemory = 2, kInvalidImage = 200, kNoBinaryForGpu = 209, kUnsupportedPtx = 222;
constexpr int kMultiprocessorCount = 16, kKernelExecTimeout = 17;
constexpr int kRelaxedCapture = 2;
constexpr unsigned kEventDisableTiming = 2, kStreamNonBlocking = 1, kNoDestructorSync = 1,
                   kMoveReference = 1;

struct Driver {
#define PYRONN_DECLARE(name, parameters) int(*name) parameters;
  PYRONN_DRIVER_FUNCTIONS(PYRONN_DECLARE, int, int, int)
  PYRONN_NEWER_DRIVER_FUNCTIONS(PYRONN_DECLARE, int, int)
#undef PYRONN_DECLARE
};

// In a driver before version 525, cuCtxGetId and the other newer functions are null. Both throw
// Error.
const Driver& driver();
void check(int result, const char* call);

}  // namespace pyronn::gpu
