// The C interface of the library. Every caller goes through it: TensorFlow's ops, XLA's handlers,
// and Python by ctypes. Only plain data crosses, no exception does, and any thread may call.
//
// This header is shipped with the XLA plug-in's sources, and includes nothing else of the project.
#ifndef PYRONN_H_
#define PYRONN_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define PYRONN_LINKAGE extern "C"
#else
#define PYRONN_LINKAGE extern
#endif
#ifdef _WIN32
#define PYRONN_EXPORT PYRONN_LINKAGE __declspec(dllexport)
#else
#define PYRONN_EXPORT PYRONN_LINKAGE __attribute__((visibility("default")))
#endif

enum {
  PYRONN_VERSION = 2,  // raise it with every change to the structs below
  PYRONN_RANK = 4,     // of every input and output
  PYRONN_MAX_INPUTS = 3,
};

// The values are those of TensorFlow's and XLA's status codes.
enum {
  PYRONN_OK = 0,
  PYRONN_CANCELLED = 1,
  PYRONN_INVALID_ARGUMENT = 3,
  PYRONN_OUT_OF_MEMORY = 8,
  PYRONN_INTERNAL = 13,
};

typedef struct {
  int code;
  char message[500];
} PyronnStatus;

typedef struct {
  const int64_t* sizes;
  size_t rank;
} PyronnShape;

// Lets tests and benchmarks choose among kernels that compute the same.
typedef struct {
  const char* instruction_set;  // or on a GPU a kernel in cuda/kernel_table.h; null for the fastest
  // 0 is planar, 1 upright, 2 leaning and 3 general. No layout before this one is taken, and an
  // operator leaves here the one that it took.
  int layout;
} PyronnKernelChoice;

// All of a call but its arrays' addresses. Arrays are dense and row-major:
//
//   volume    float  [batch, z, y, x]
//   sinogram  float  [batch, views, v, u]
//   vectors   double [geometries, views, 5, 3]; each geometry serves batch / geometries items
//
//   operation                             inputs                     output
//   "project", "voxel_project"            volume, vectors            sinogram
//   "backproject", "voxel_backproject"    sinogram, vectors          volume
//   "ray_gradient", "voxel_gradient"      volume, sinogram, vectors  like the vectors
//
// The last two are the derivative of <sinogram, A volume> by the vectors, where A is "project" or
// "voxel_project". src/core/scan.h says what the vectors hold.
typedef struct {
  const char* operation;
  const char* beam;            // "parallel" or "cone"; or "wedge", as in src/core/wedge.h
  const char* detector;        // "flat" or "curved"
  const char* weighting;       // "depth" or "distance"
  PyronnShape volume_shape;    // z, y, x
  PyronnShape detector_shape;  // v, u
  size_t input_count;
  PyronnShape input_shapes[PYRONN_MAX_INPUTS];
  PyronnKernelChoice* choice;  // null for the fastest
} PyronnCall;

// Given when a call's volume and sinogram are in the memory of a CUDA device.
typedef struct {
  // With a stream, an operator only queues work on it. Without one, a call waits for the whole
  // context before it starts and again before it returns.
  void* stream;
  int has_stream;
  // -1 for the current context. Otherwise a device's ordinal: unless a context of that device is
  // current, its primary one is made so for the length of the call.
  int device;
  // Device memory, aligned to 16 bytes, or null if there is none. It is asked for at most once,
  // before any kernel is queued, and must not be reused ahead of the work on the stream.
  void* (*allocate)(void* allocator, size_t bytes);
  void* allocator;
  // Views are set up on the host, so vectors on the device are copied back, which waits for the
  // stream. So does every geometry gradient, wherever it goes.
  int vectors_on_device, gradient_on_device;
} PyronnGpu;

// Checks a call, and fills the PYRONN_RANK sizes of its output.
PYRONN_EXPORT PyronnStatus pyronn_output_shape(const PyronnCall* call, int64_t* sizes);

// Checks a call of an operator, and fills in the most that it allocates on any GPU. `vectors` are
// on the host. This does not open the driver.
PYRONN_EXPORT PyronnStatus pyronn_scratch_bytes(const PyronnCall* call, const double* vectors,
                                                int64_t* bytes);

// Checks and runs a call: on the CPU if `gpu` is null. The output must not overlap an input. Host
// memory is not read after this returns. Where the driver or the GPU is too old for the kernels,
// this says so once on stderr, and runs the CPU's on copies of the arrays.
PYRONN_EXPORT PyronnStatus pyronn_run(const PyronnCall* call, const void* const* inputs,
                                      void* output, const PyronnGpu* gpu);

// Like pyronn_run() on the CPU, but about ten times a second it calls `should_stop` on the calling
// thread. If that returns other than 0, the call ends early with PYRONN_CANCELLED, and leaves its
// output unfinished.
PYRONN_EXPORT PyronnStatus pyronn_run_until(const PyronnCall* call, const void* const* inputs,
                                            void* output, int (*should_stop)(void));

// Caps the CPU threads of later calls. 0 allows one for each CPU that the caller may run on.
PYRONN_EXPORT void pyronn_set_thread_limit(int limit);
PYRONN_EXPORT int pyronn_thread_count(void);

// The instruction sets that this CPU can run, fastest first, and then null.
PYRONN_EXPORT const char* pyronn_instruction_set_at(size_t index);

// Whether this build holds CUDA kernels. It does not open the driver.
PYRONN_EXPORT int pyronn_has_cuda_kernels(void);

#endif  // PYRONN_H_
