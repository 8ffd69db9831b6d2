#include "cuda/context.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <memory>

#include "cuda/fatbin.h"
#include "src/core/error.h"

namespace pyronn::gpu {
namespace {

constexpr int64_t kMaxBlocks = 2147483647;

// The most updates that a launch gives each multiprocessor. A GPU that drives a display is reset
// when a launch takes two seconds, which leaves room down to 0.07 billion updates a second.
// Elsewhere launches may be longer, so that fewer end with a partly idle GPU.
constexpr double kUpdatesWithTimeLimit = 1 << 27, kUpdatesWithoutTimeLimit = 1 << 30;

CUstream_st* as_stream(void* stream) { return static_cast<CUstream_st*>(stream); }
uintptr_t as_address(const void* device) { return reinterpret_cast<uintptr_t>(device); }

// Retained once and never released, so that it outlives whatever is queued in it.
CUctx_st* primary_context(int device) {
  static std::mutex& mutex = *new std::mutex;
  static auto& retained = *new std::map<int, CUctx_st*>;
  const std::lock_guard<std::mutex> lock(mutex);
  CUctx_st*& context = retained[device];
  if (!context) PYRONN_CALL(cuDevicePrimaryCtxRetain, &context, device);
  return context;
}

}  // namespace

// Contexts are never destroyed here: the driver may be gone by the time the process exits.
Context& Context::current() {
  if (!fatbin()) {
    fail(Code::kInternal,
         "this build has no CUDA kernels; install a release wheel, or build with nvcc on PATH");
  }
  CUctx_st* handle = nullptr;
  PYRONN_CALL(cuCtxGetCurrent, &handle);
  if (!handle) fail(Code::kInternal, "no CUDA context is current");
  if (!driver().cuCtxGetId) {
    static Context& too_old = *new Context("the NVIDIA driver is older than version 525");
    return too_old;
  }
  unsigned long long id = 0;  // a context's handle may be reused, but its id is not
  PYRONN_CALL(cuCtxGetId, handle, &id);

  static std::mutex& mutex = *new std::mutex;
  static auto& loaded = *new std::map<unsigned long long, Context*>;
  const std::lock_guard<std::mutex> lock(mutex);
  Context*& context = loaded[id];
  if (!context) context = load();
  return *context;
}

Context* Context::load() {
  std::unique_ptr<Context> context(new Context);
  CUmod_st* module = nullptr;
  const char* call = "cuModuleLoadData";
  int result = driver().cuModuleLoadData(&module, fatbin());
  // A driver that loads lazily finds out only here that it has no code for a kernel.
  const auto find = [&](Kernel kernel, const char* name) {
    if (result != 0) return;
    call = "cuModuleGetFunction";
    result = driver().cuModuleGetFunction(&context->functions_[size_t(kernel)], module, name);
  };
#define PYRONN_FIND(name, ...) find(Kernel::name, "pyronn_" #name);
#define PYRONN_FIND_HELPER(name) PYRONN_FIND(name, )
  PYRONN_HELPER_KERNELS(PYRONN_FIND_HELPER)
  PYRONN_OPERATOR_KERNELS(PYRONN_FIND)
#undef PYRONN_FIND_HELPER
#undef PYRONN_FIND
  if (result == kNoBinaryForGpu) {
    return new Context("this build has no code for this GPU (the wheels need sm_60 or later)");
  }
  if (result == kInvalidImage) {
    return new Context("the NVIDIA driver is too old to read this build's code");
  }
  if (result == kUnsupportedPtx) {
    return new Context("the NVIDIA driver is too old to compile this build's code for this GPU");
  }
  check(result, call);

  int device = 0;
  PYRONN_CALL(cuCtxGetDevice, &device);
  PYRONN_CALL(cuDeviceGetAttribute, &context->multiprocessors_, kMultiprocessorCount, device);
  PYRONN_CALL(cuDeviceGetAttribute, &context->has_time_limit_, kKernelExecTimeout, device);
  for (CUevent_st*& event : context->slot_free_) {
    PYRONN_CALL(cuEventCreate, &event, kEventDisableTiming);
  }
  PYRONN_CALL(cuMemHostAlloc, &context->ring_, kSlots * kSlotBytes, 0);
  return context.release();
}

// Each block owns its output, so spreading them over launches changes no result.
void Context::launch(Kernel kernel, int64_t blocks, double updates, Arguments arguments,
                     void* stream) const {
  if (blocks > kMaxBlocks) {
    fail(Code::kResourceExhausted, "a kernel needs ", blocks, " blocks, and CUDA allows ",
         kMaxBlocks);
  }
  const double allowed = has_time_limit_ ? kUpdatesWithTimeLimit : kUpdatesWithoutTimeLimit;
  const int64_t multiprocessors = std::max(multiprocessors_, 1);
  // With fewer blocks than multiprocessors a launch would get no shorter.
  const int64_t part = std::max(
      multiprocessors,
      static_cast<int64_t>(std::ceil(blocks / std::ceil(updates / allowed / multiprocessors))));
  void* parameters[] = {&arguments};
  for (int64_t first = 0; first < blocks; first += part) {
    // Windows submits launches in batches and times each batch whole. A query ends the batch.
    if (first > 0 && has_time_limit_ && !is_capturing(stream))
      driver().cuStreamQuery(as_stream(stream));
    arguments.first_block = static_cast<unsigned>(first);
    PYRONN_CALL(cuLaunchKernel, functions_[static_cast<size_t>(kernel)],
                static_cast<unsigned>(std::min(part, blocks - first)), 1, 1, kThreads, 1, 1, 0,
                as_stream(stream), parameters, nullptr);
  }
}

void Context::upload(void* device, const void* host, int64_t bytes, void* stream) {
  const std::lock_guard<std::mutex> lock(ring_mutex_);
  for (int64_t done = 0; done < bytes; done += kSlotBytes) {
    const int64_t index = next_slot_++ % kSlots, size = std::min(kSlotBytes, bytes - done);
    char* slot = static_cast<char*>(ring_) + index * kSlotBytes;
    PYRONN_CALL(cuEventSynchronize, slot_free_[index]);  // waits only if the whole ring is queued
    std::memcpy(slot, static_cast<const char*>(host) + done, size);
    PYRONN_CALL(cuMemcpyHtoDAsync_v2, as_address(device) + done, slot, size, as_stream(stream));
    PYRONN_CALL(cuEventRecord, slot_free_[index], as_stream(stream));
  }
}

std::shared_ptr<const void> Context::place(const void* host, int64_t bytes, void* spare,
                                           void* stream) {
  const auto unowned = [](const void* address) {
    return std::shared_ptr<const void>(std::shared_ptr<const void>(), address);
  };
  if (is_capturing(stream)) return unowned(tables_.for_graph(host, bytes, as_stream(stream)));
  const auto upload_to = [&](void* device) { upload(device, host, bytes, stream); };
  if (auto kept = tables_.for_stream(host, bytes, as_stream(stream), upload_to)) return kept;
  upload_to(spare);
  return unowned(spare);
}

void RelaxedCapture::exchange() {
  if (const auto call = driver().cuThreadExchangeStreamCaptureMode) call(&other_mode_);
}

DeviceScope::DeviceScope(int ordinal) {
  if (ordinal < 0) return;
  int wanted = 0, current = 0;
  PYRONN_CALL(cuDeviceGet, &wanted, ordinal);
  // This call fails if no context is current.
  if (driver().cuCtxGetDevice(&current) == 0 && current == wanted) return;
  PYRONN_CALL(cuCtxPushCurrent_v2, primary_context(wanted));
  pushed_ = true;
}

DeviceScope::~DeviceScope() {
  CUctx_st* popped = nullptr;
  if (pushed_) driver().cuCtxPopCurrent_v2(&popped);
}

void copy_to_host(void* host, const void* device, int64_t bytes, void* stream) {
  PYRONN_CALL(cuMemcpyDtoHAsync_v2, host, as_address(device), bytes, as_stream(stream));
  PYRONN_CALL(cuStreamSynchronize, as_stream(stream));
}

void copy_to_device(void* device, const void* host, int64_t bytes, void* stream) {
  PYRONN_CALL(cuMemcpyHtoDAsync_v2, as_address(device), host, bytes, as_stream(stream));
  PYRONN_CALL(cuStreamSynchronize, as_stream(stream));
}

void synchronise_context() { check(driver().cuCtxSynchronize(), "cuCtxSynchronize"); }

bool is_capturing(void* stream) {
  int status = 0;
  PYRONN_CALL(cuStreamIsCapturing, as_stream(stream), &status);
  return status != 0;
}

}  // namespace pyronn::gpu
