// A stand-in for libcuda.so.1 with two devices, which runs cuda/kernels.cu on the host. This file
// has what our library calls, and fake_runtime.cc adds what TensorFlow calls.
//
// It is as late as CUDA allows: work is only queued until someone waits for it, and a copy reads
// its source only then. It checks launches against CUDA's limits, and their functions and streams
// against the context. Kernels that are not ours do nothing. Host memory may serve as a device's.
// Tests can read the calls it got, switch contexts, make a call fail, and capture and replay a
// graph.
#include "tests/native/fake_driver.h"

#include "tests/native/emulator.h"

#include <sys/mman.h>

#include <deque>
#include <map>
#include <mutex>
#include <vector>

#include "cuda/kernels.cu"

using pyronn::gpu::Arguments;

struct CUfunc_st {
  std::string name;
  void (*entry)(Arguments);
  uintptr_t context;
};

struct CUevent_st {
  CUstream_st* stream = nullptr;
  uint64_t after = 0;  // the number of the last work queued before it
};

struct CUuserObject_st {
  void* data;
  void (*destroy)(void*);
};

struct CUgraph_st {
  std::vector<std::function<bool()>> nodes;
  std::vector<CUuserObject_st*> objects;
};

namespace fake {
namespace {

constexpr int kInvalidValue = 1, kInvalidDevice = 101, kInvalidContext = 201, kInvalidHandle = 400,
              kNotFound = 500, kLaunchFailed = 719, kCaptureUnsupported = 900;
constexpr size_t kDeviceBytes = size_t{16} << 30, kPage = size_t{2} << 20;

struct Work {
  uint64_t number;
  uintptr_t context;
  std::function<bool()> run;
};

// Never destroyed, since TensorFlow's threads call while the process exits.
struct State {
  std::recursive_mutex mutex;
  std::map<CUstream_st*, std::deque<Work>> queues;
  std::map<CUstream_st*, uintptr_t> stream_contexts;  // of those that were created here
  std::deque<CUfunc_st> functions;
  std::deque<CUevent_st> events;
  uint64_t queued = 0;
  char* memory[kDevices] = {};
  size_t used[kDevices] = {};
  std::string calls, taken, failing;
  int failure = 0, calls_until_failure = 0, has_time_limit = 0, skips_kernels = 0;
  CUstream_st* capturing = nullptr;
  CUgraph_st* graph = nullptr;  // that it is captured into
}& state = *new State;

thread_local std::vector<uintptr_t> contexts_below;
thread_local int capture_mode = 0;

std::unique_lock<std::recursive_mutex> locked() { return std::unique_lock(state.mutex); }
int current_device() { return context > 0 && context <= kDevices ? context - 1 : 0; }

// Runs `body` with access to the memory of one device, or of all for -1.
bool with_access(int device, const std::function<bool()>& body) {
  const auto protect = [&](int access) {
    for (int k = 0; k < kDevices; ++k) {
      if (state.memory[k] && (device < 0 || k == device))
        mprotect(state.memory[k], state.used[k], access);
    }
  };
  protect(PROT_READ | PROT_WRITE);
  const bool result = body();
  protect(PROT_NONE);
  return result;
}

uintptr_t context_of(CUstream_st* stream) {
  const auto found = state.stream_contexts.find(stream);
  return found == state.stream_contexts.end() ? context : found->second;
}

void queue(CUstream_st* stream, const std::function<bool()>& run) {
  if (stream && stream == state.capturing) return state.graph->nodes.push_back(run);
  state.queues[stream].push_back({++state.queued, context_of(stream), run});
}

// Runs a stream's work up to that number. False if a kernel failed.
bool drain(CUstream_st* stream, uint64_t last = UINT64_MAX) {
  bool ran = true;
  for (auto& queue = state.queues[stream]; !queue.empty() && queue.front().number <= last;) {
    const Work work = queue.front();
    queue.pop_front();
    ran = ran && work.run();
  }
  return ran;
}

}  // namespace

thread_local uintptr_t context = 0;

int enter(const std::string& name, const std::string& detail, CUstream_st* stream) {
  const auto lock = locked();
  if (state.calls.size() < 1 << 24) {
    state.calls += name + "\t" + detail + "\t" + std::to_string(uintptr_t(stream)) + "\t" +
                   std::to_string(context) + "\n";
  }
  // During a capture, only a thread in the relaxed mode may allocate or wait, and never for the
  // stream that is being captured.
  const auto has = [&](const char* part) { return name.find(part) != name.npos; };
  if (state.capturing && (has("Alloc") || has("Load") || has("Synchronize") || has("Query")) &&
      (capture_mode != pyronn::gpu::kRelaxedCapture || stream == state.capturing)) {
    return kCaptureUnsupported;
  }
  return name == state.failing && state.calls_until_failure-- == 0 ? state.failure : 0;
}

int queue_copy(const std::string& name, size_t bytes, CUstream_st* stream,
               const std::function<void()>& copy) {
  const auto lock = locked();
  if (const int result = enter(name, std::to_string(bytes), stream)) return result;
  queue(stream, [=] { return with_access(-1, [&] { return copy(), true; }); });
  return 0;
}

CUstream_st* create_stream() {
  const auto lock = locked();
  auto* stream = reinterpret_cast<CUstream_st*>(1000 + state.stream_contexts.size());
  state.stream_contexts[stream] = context;
  return stream;
}

int finish_stream(CUstream_st* stream) {
  const auto lock = locked();
  return drain(stream) ? 0 : kLaunchFailed;
}

void* allocate(size_t bytes) {
  const auto lock = locked();
  char*& memory = state.memory[current_device()];
  size_t& used = state.used[current_device()];
  if (!memory) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    memory = static_cast<char*>(mmap(nullptr, kDeviceBytes, PROT_NONE, flags, -1, 0));
  }
  if (memory == MAP_FAILED || bytes > kDeviceBytes - used) return nullptr;
  char* start = memory + used;
  used += (bytes + kPage - 1) / kPage * kPage;
  return start;
}

int device_of(const void* address) {
  const auto lock = locked();
  for (int k = 0; k < kDevices; ++k) {
    if (uintptr_t(address) - uintptr_t(state.memory[k]) < state.used[k]) return k;
  }
  return -1;
}

}  // namespace fake

using namespace fake;

// The contexts that tests invent all reuse one handle.
EXPORT int cuCtxGetCurrent(CUctx_st** out) {
  *out = reinterpret_cast<CUctx_st*>(context > kDevices ? 16 : context);
  return enter("cuCtxGetCurrent");
}

EXPORT int cuCtxGetId(CUctx_st*, unsigned long long* id) {
  *id = context;
  return enter("cuCtxGetId");
}

EXPORT int cuCtxGetDevice(int* device) {
  *device = current_device();
  return context ? 0 : kInvalidContext;
}

EXPORT int cuCtxPushCurrent_v2(CUctx_st* pushed) {
  contexts_below.push_back(context);
  context = reinterpret_cast<uintptr_t>(pushed);
  return 0;
}

EXPORT int cuCtxPopCurrent_v2(CUctx_st**) {
  if (contexts_below.empty()) return kInvalidContext;
  context = contexts_below.back();
  contexts_below.pop_back();
  return 0;
}

EXPORT int cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return ordinal < kDevices ? 0 : kInvalidDevice;
}

EXPORT int cuDevicePrimaryCtxRetain(CUctx_st** out, int device) {
  *out = reinterpret_cast<CUctx_st*>(static_cast<uintptr_t>(device + 1));
  return 0;
}

// By the numbers of CUdevice_attribute: a small GPU of compute capability 8.0.
EXPORT int cuDeviceGetAttribute(int* value, int attribute, int) {
  // clang-format off
  static const auto& values = *new std::map<int, int>{
      {1, 1024}, {2, 1024}, {3, 1024}, {4, 64},            // threads in a block
      {5, 2147483647}, {6, 65535}, {7, 65535},             // blocks in a grid
      {8, 49152}, {81, 160000}, {97, 160000},              // shared memory
      {10, 32}, {39, 2048}, {106, 32},                     // a warp; resident threads and blocks
      {12, 65536}, {82, 65536},                            // registers
      {13, 1500000}, {36, 1500000}, {37, 4096}, {38, 1 << 22},  // clocks, bus and cache
      {41, 1}, {102, 1},                                   // unified and virtual addresses
      {75, 8}, {pyronn::gpu::kMultiprocessorCount, kMultiprocessors}};
  // clang-format on
  *value = values.count(attribute) ? values.at(attribute) : 0;
  if (attribute == pyronn::gpu::kKernelExecTimeout) *value = state.has_time_limit;
  return 0;
}

EXPORT int cuCtxSynchronize() {
  const auto lock = locked();
  bool ran = true;
  for (auto& [stream, queue] : state.queues) {
    while (!queue.empty() && queue.front().context == context) {
      ran &= drain(stream, queue.front().number);
    }
  }
  const int injected = enter("cuCtxSynchronize");
  return injected ? injected : ran ? 0 : kLaunchFailed;
}

EXPORT int cuStreamSynchronize(CUstream_st* stream) {
  const int result = finish_stream(stream), injected = enter("cuStreamSynchronize", "", stream);
  return injected ? injected : result;
}

EXPORT int cuStreamQuery(CUstream_st* stream) {
  if (const int result = enter("cuStreamQuery", "", stream)) return result;
  return finish_stream(stream);
}

EXPORT int cuStreamIsCapturing(CUstream_st* stream, int* status) {
  *status = stream && stream == state.capturing;
  return 0;
}

EXPORT int cuStreamGetCaptureInfo_v2(CUstream_st* stream, int* status, uint64_t*,
                                     CUgraph_st** graph, CUgraphNode_st* const**, size_t*) {
  *graph = state.graph;
  return cuStreamIsCapturing(stream, status);
}

EXPORT int cuThreadExchangeStreamCaptureMode(int* mode) {
  std::swap(*mode, capture_mode);
  return 0;
}

EXPORT int cuUserObjectCreate(CUuserObject_st** object, void* data, void (*destroy)(void*),
                              unsigned, unsigned) {
  *object = new CUuserObject_st{data, destroy};
  return 0;
}

EXPORT int cuGraphRetainUserObject(CUgraph_st* graph, CUuserObject_st* object, unsigned, unsigned) {
  graph->objects.push_back(object);
  return 0;
}

EXPORT int cuStreamCreate(CUstream_st** stream, unsigned) {
  *stream = create_stream();
  return 0;
}

EXPORT int cuStreamGetId(CUstream_st* stream, unsigned long long* id) {
  *id = reinterpret_cast<uintptr_t>(stream);
  return 0;
}

EXPORT int cuStreamWaitEvent(CUstream_st* stream, CUevent_st* event, unsigned) {
  const auto lock = locked();
  queue(stream, [recorded = *event] { return drain(recorded.stream, recorded.after); });
  return 0;
}

// Device memory is never given back.
EXPORT int cuMemAlloc_v2(unsigned long long* memory, size_t bytes) {
  if (const int result = enter("cuMemAlloc", std::to_string(bytes))) return result;
  *memory = reinterpret_cast<uintptr_t>(allocate(bytes));
  return *memory ? 0 : pyronn::gpu::kOutOfMemory;
}

EXPORT int cuEventCreate(CUevent_st** event, unsigned) {
  const auto lock = locked();
  *event = &state.events.emplace_back();
  return 0;
}

EXPORT int cuEventRecord(CUevent_st* event, CUstream_st* stream) {
  const auto lock = locked();
  *event = {stream, state.queued};
  return 0;
}

EXPORT int cuEventSynchronize(CUevent_st* event) {
  const auto lock = locked();
  return drain(event->stream, event->after) ? 0 : kLaunchFailed;
}

EXPORT int cuGetErrorName(int error, const char** name) {
  *name = error == pyronn::gpu::kOutOfMemory ? "CUDA_ERROR_OUT_OF_MEMORY"
          : error == kInvalidDevice          ? "CUDA_ERROR_INVALID_DEVICE"
          : error == kLaunchFailed           ? "CUDA_ERROR_LAUNCH_FAILED"
                                             : nullptr;
  return *name ? 0 : kInvalidValue;
}

// A module is no more than its context.
EXPORT int cuModuleLoadData(CUmod_st** module, const void*) {
  *module = reinterpret_cast<CUmod_st*>(context);
  return enter("cuModuleLoadData");
}

EXPORT int cuModuleGetFunction(CUfunc_st** out, CUmod_st* module, const char* name) {
  const auto lock = locked();
  CUfunc_st function{"other", nullptr, reinterpret_cast<uintptr_t>(module)};
#define MATCH(kernel, ...) \
  if (strcmp(name, "pyronn_" #kernel) == 0) function = {#kernel, pyronn_##kernel, function.context};
#define MATCH_HELPER(kernel) MATCH(kernel, )
  PYRONN_HELPER_KERNELS(MATCH_HELPER)
  PYRONN_OPERATOR_KERNELS(MATCH)
  if (!function.entry && strncmp(name, "pyronn_", 7) == 0) return kNotFound;
  *out = &state.functions.emplace_back(function);
  return enter("cuModuleGetFunction");
}

EXPORT int cuMemHostAlloc(void** memory, size_t bytes, unsigned) {
  const auto lock = locked();
  if (const int result = enter("cuMemHostAlloc")) return result;
  *memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return *memory == MAP_FAILED ? pyronn::gpu::kOutOfMemory : 0;
}

EXPORT int cuMemcpyHtoDAsync_v2(unsigned long long device, const void* host, size_t bytes,
                                CUstream_st* stream) {
  return queue_copy("HtoD", bytes, stream,
                    [=] { memcpy(reinterpret_cast<void*>(device), host, bytes); });
}

EXPORT int cuMemcpyDtoHAsync_v2(void* host, unsigned long long device, size_t bytes,
                                CUstream_st* stream) {
  return queue_copy("DtoH", bytes, stream,
                    [=] { memcpy(host, reinterpret_cast<void*>(device), bytes); });
}

EXPORT int cuLaunchKernel(CUfunc_st* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                          unsigned block_x, unsigned block_y, unsigned block_z,
                          unsigned shared_bytes, CUstream_st* stream, void** parameters,
                          void** extra) {
  static_assert(sizeof(Arguments) <= 4096);
  const auto lock = locked();
  if (const int result = enter("cuLaunchKernel", function ? function->name : "other", stream))
    return result;
  if (!function || !function->entry) return 0;
  if (function->context != context || context_of(stream) != context) return kInvalidHandle;
  if (grid_x < 1 || grid_x > 2147483647 || block_x != pyronn::gpu::kThreads || block_x > 1024)
    return kInvalidValue;
  if (grid_y * grid_z * block_y * block_z != 1 || shared_bytes || extra) return kInvalidValue;
  const Arguments arguments = *static_cast<Arguments*>(parameters[0]);
  if (state.skips_kernels) return 0;
  queue(stream, [=, device = current_device()] {
    return with_access(
        device, [&] { return run_grid(grid_x, block_x, [&] { function->entry(arguments); }); });
  });
  return 0;
}

#define CHECK_SIGNATURE(name, parameters) \
  static_assert(std::is_same_v<decltype(name), int parameters>);
PYRONN_DRIVER_FUNCTIONS(CHECK_SIGNATURE, int, int, int)
PYRONN_NEWER_DRIVER_FUNCTIONS(CHECK_SIGNATURE, int, int)

// The calls since this was last called, a line each: name, detail, stream and context.
EXPORT const char* fake_take_calls() {
  const auto lock = locked();
  state.taken = std::move(state.calls);
  state.calls.clear();
  return state.taken.c_str();
}

EXPORT void fake_fail(const char* name, int after, int error) {
  const auto lock = locked();
  state.failing = name;
  state.calls_until_failure = after;
  state.failure = error;
}

EXPORT int fake_queued() {
  const auto lock = locked();
  size_t count = 0;
  for (const auto& [stream, queue] : state.queues) count += queue.size();
  return static_cast<int>(count);
}

EXPORT CUgraph_st* fake_begin_capture(CUstream_st* stream) {
  state.capturing = stream;
  return state.graph = new CUgraph_st;
}

EXPORT void fake_end_capture() { state.capturing = nullptr; }

EXPORT void fake_replay(CUgraph_st* graph, CUstream_st* stream) {
  const auto lock = locked();
  for (const auto& node : graph->nodes) queue(stream, node);
}

EXPORT void fake_destroy_graph(CUgraph_st* graph) {
  for (CUuserObject_st* object : graph->objects) {
    object->destroy(object->data);
    delete object;
  }
  delete graph;
}

EXPORT int fake_context() { return static_cast<int>(context); }
EXPORT void fake_set_context(int id) { context = id; }
EXPORT void fake_set_time_limit(int present) { state.has_time_limit = present; }
EXPORT void fake_skip_kernels(int skip) { state.skips_kernels = skip; }
