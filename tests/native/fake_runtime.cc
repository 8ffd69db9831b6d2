// What the stand-in for CUDA needs beyond fake_driver.cc for TensorFlow to create its GPU devices:
// more of the driver, the runtime, and a little of the libraries. fake_driver.py makes every other
// function succeed and do nothing, which is also what TensorFlow's own kernels do.
//
// Trailing parameters that are not read are left out. Only the runtime's structs come from CUDA.
#include <driver_types.h>
#include <library_types.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <thread>

#include "tests/native/fake_driver.h"

using namespace fake;

EXPORT int cuDeviceGetAttribute(int* value, int attribute, int device);
EXPORT int cuCtxGetDevice(int* device);
EXPORT int cuEventSynchronize(CUevent_st* event);
EXPORT int cuMemAlloc_v2(unsigned long long* memory, size_t bytes);

namespace {

constexpr int kVersion = 12090;
constexpr size_t kTotalBytes = size_t{4} << 30;

template <class T, class Value>
int give(T* out, Value value) {
  if (out) *out = static_cast<T>(value);
  return 0;
}

int copy(const char* name, void* to, const void* from, size_t bytes, CUstream_st* stream) {
  return queue_copy(name, bytes, stream, [=] { std::memmove(to, from, bytes); });
}

int copy_now(const char* name, void* to, const void* from, size_t bytes) {
  copy(name, to, from, bytes, nullptr);
  return finish_stream(nullptr);
}

template <class T>
int fill(T* cells, T value, size_t count, CUstream_st* stream) {
  return queue_copy("fill", count * sizeof(T), stream, [=] { std::fill_n(cells, count, value); });
}

int attribute(int number) {
  int value = 0;
  cuDeviceGetAttribute(&value, number, 0);
  return value;
}

}  // namespace

// Devices and contexts.
EXPORT int cuDriverGetVersion(int* version) { return give(version, kVersion); }
EXPORT int cuDeviceGetCount(int* count) { return give(count, kDevices); }
EXPORT int cuDeviceGetName(char* name, int size) {
  return std::snprintf(name, size, "Stand-in") < 0;
}
EXPORT int cuDeviceGetPCIBusId(char* id, int size, int device) {
  return std::snprintf(id, size, "0000:0%d:00.0", device + 1) < 0;
}
EXPORT int cuDeviceCanAccessPeer(int* can) { return give(can, 1); }
EXPORT int cuDevicePrimaryCtxGetState(int, unsigned* flags, int* active) {
  return give(flags, 0) | give(active, 0);
}
EXPORT int cuCtxSetCurrent(uintptr_t handle) { return give(&context, handle); }
EXPORT int cuGetErrorString(int, const char** text) { return give(text, "a stand-in's error"); }

// Streams and events.
EXPORT int cuCtxGetStreamPriorityRange(int* least, int* most) {
  return give(least, 0) | give(most, -1);
}
EXPORT int cuStreamCreateWithPriority(CUstream_st** stream) {
  return give(stream, create_stream());
}
EXPORT int cuEventQuery(CUevent_st* event) { return cuEventSynchronize(event); }
EXPORT int cuLaunchHostFunc(CUstream_st* stream, void (*function)(void*), void* data) {
  std::thread([=] {
    finish_stream(stream);
    function(data);
  }).detach();
  return 0;
}

// Memory.
EXPORT int cuDeviceTotalMem_v2(size_t* bytes) { return give(bytes, kTotalBytes); }
EXPORT int cuMemGetInfo_v2(size_t* free, size_t* total) {
  return give(free, kTotalBytes) | give(total, kTotalBytes);
}
EXPORT int cuMemAddressReserve(unsigned long long* memory, size_t bytes) {
  return cuMemAlloc_v2(memory, bytes);
}
EXPORT int cuMemGetAllocationGranularity(size_t* bytes) { return give(bytes, 2 << 20); }
EXPORT int cuMemCreate(uintptr_t* handle) { return give(handle, 1); }
EXPORT int cuPointerGetAttribute(void* out, int which, const void* address) {
  constexpr int kContext = 1, kMemoryType = 2, kHost = 1, kDevice = 2;
  const int device = device_of(address);
  if (which == kContext)
    return give(static_cast<uintptr_t*>(out), device < 0 ? context : device + 1);
  return give(static_cast<int*>(out), which != kMemoryType ? 0 : device < 0 ? kHost : kDevice);
}
EXPORT int cuMemcpyDtoDAsync_v2(void* to, void* from, size_t bytes, CUstream_st* stream) {
  return copy(device_of(to) == device_of(from) ? "DtoD" : "peer", to, from, bytes, stream);
}
EXPORT int cuMemcpyPeerAsync(void* to, void*, void* from, void*, size_t bytes,
                             CUstream_st* stream) {
  return copy("peer", to, from, bytes, stream);
}
EXPORT int cuMemcpyHtoD_v2(void* to, void* from, size_t bytes) {
  return copy_now("HtoD", to, from, bytes);
}
EXPORT int cuMemcpyDtoH_v2(void* to, void* from, size_t bytes) {
  return copy_now("DtoH", to, from, bytes);
}
EXPORT int cuMemsetD8Async(uint8_t* cells, uint8_t value, size_t count, CUstream_st* stream) {
  return fill(cells, value, count, stream);
}
EXPORT int cuMemsetD32Async(uint32_t* cells, uint32_t value, size_t count, CUstream_st* stream) {
  return fill(cells, value, count, stream);
}

// Other code's modules.
EXPORT int cuModuleLoadFatBinary(uintptr_t* module) { return give(module, context); }
EXPORT int cuModuleLoadDataEx(uintptr_t* module) { return give(module, context); }
EXPORT int cuModuleGetGlobal_v2(unsigned long long* memory, size_t* bytes) {
  constexpr size_t kEnough = 1 << 20;
  return give(bytes, kEnough) | cuMemAlloc_v2(memory, kEnough);
}
EXPORT int cuFuncGetAttribute(int* value) { return give(value, 32); }
EXPORT int cuOccupancyMaxPotentialBlockSize(int* blocks, int* threads) {
  return give(blocks, kMultiprocessors) | give(threads, 1024);
}

// The runtime.
EXPORT int cudaRuntimeGetVersion(int* version) { return give(version, kVersion); }
EXPORT int cudaDriverGetVersion(int* version) { return give(version, kVersion); }
EXPORT int cudaGetDeviceCount(int* count) { return give(count, kDevices); }
EXPORT int cudaGetDevice(int* device) { return cuCtxGetDevice(device), 0; }
EXPORT int cudaSetDevice(int device) { return give(&context, device + 1); }
EXPORT int cudaDeviceGetAttribute(int* value, int number) { return give(value, attribute(number)); }
EXPORT int cudaGetDeviceProperties_v2(cudaDeviceProp* properties) {
  *properties = {};
  properties->major = attribute(cudaDevAttrComputeCapabilityMajor);
  properties->multiProcessorCount = attribute(cudaDevAttrMultiProcessorCount);
  properties->maxThreadsPerBlock = attribute(cudaDevAttrMaxThreadsPerBlock);
  properties->maxThreadsPerMultiProcessor = attribute(cudaDevAttrMaxThreadsPerMultiProcessor);
  properties->warpSize = attribute(cudaDevAttrWarpSize);
  properties->sharedMemPerBlock = attribute(cudaDevAttrMaxSharedMemoryPerBlock);
  for (int k = 0; k < 3; ++k) {
    properties->maxGridSize[k] = attribute(cudaDevAttrMaxGridDimX + k);
    properties->maxThreadsDim[k] = attribute(cudaDevAttrMaxBlockDimX + k);
  }
  return 0;
}
EXPORT int cudaFuncGetAttributes(cudaFuncAttributes* attributes) {
  *attributes = {};
  attributes->maxThreadsPerBlock = attribute(cudaDevAttrMaxThreadsPerBlock);
  attributes->ptxVersion = 80;
  return 0;
}
EXPORT int cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks) {
  return give(blocks, 2);
}
EXPORT int cudaLaunchKernel() { return enter("cuLaunchKernel", "other"); }
EXPORT const char* cudaGetErrorString() { return "a stand-in's error"; }
EXPORT void* __cudaRegisterFatBinary() {
  static void* handle[4];
  return handle;
}

// The libraries.
EXPORT int cublasCreate_v2(uintptr_t* handle) { return give(handle, 1); }
EXPORT int cublasGetProperty(int, int* value) { return give(value, 12); }
EXPORT int cublasSscal_v2(void*, int count) { return enter("cublasSscal", std::to_string(count)); }
EXPORT int cudnnCreate(uintptr_t* handle) { return give(handle, 1); }
EXPORT int cudnnGetProperty(int part, int* value) {
  return give(value, part == MAJOR_VERSION ? 9 : part == MINOR_VERSION ? 20 : 0);
}
EXPORT int cufftCreate(int* handle) { return give(handle, 1); }
EXPORT int cufftMakePlanMany(int, int, int*, int*, int, int, int*, int, int, int, int,
                             size_t* work) {
  return give(work, 0);
}
EXPORT int cufftMakePlanMany64(int, int, long*, long*, long, long, long*, long, long, int, long,
                               size_t* work) {
  return give(work, 0);
}
