// What the op library offers to the XLA plug-in, which holds no kernels and no checks of its own.
//
// The two may come from different compilers, so only plain data crosses, and no exception. This
// header is shipped with the plug-in's sources, and includes nothing else of the project.
#pragma once

#include <cstddef>
#include <cstdint>

struct TF_OpKernelContext;

namespace pyronn::plugin {

// Raise this with every change to the structs below.
constexpr int kInterfaceVersion = 1;
constexpr int kOutputRank = 4;
constexpr size_t kMaxInputs = 3;

template <class T>
struct Span {
  const T* data;
  size_t size;
};

struct Input {
  Span<int64_t> shape;
  const void* data;  // row-major; not read by `output_shape`
};

// An op's type, attributes and inputs. `pair` is empty unless it is the geometry's gradient.
struct Call {
  Span<char> op_type, beam, detector, weighting, pair;
  Span<int64_t> volume_shape, detector_shape;
  Span<Input> inputs;
};

// Given when all of a call's arrays are in the memory of the current CUDA context.
struct Gpu {
  void* stream;
  // Memory for work on that stream, aligned to 16 bytes; null if there is none.
  void* (*allocate)(void* allocator, size_t bytes);
  void* allocator;
};

struct Status {
  int code;  // TensorFlow's and XLA's; 0 is success
  char message[500];
};

struct Interface {
  int version;
  Status (*output_shape)(const Call* call, int64_t* shape);  // fills kOutputRank sizes
  Status (*run)(const Call* call, void* output, const Gpu* gpu);
  void (*set_stream_finder)(void* (*finder)(TF_OpKernelContext*));
};

}  // namespace pyronn::plugin
