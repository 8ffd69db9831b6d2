// What happens when the library is loaded, and the few functions that it exports to Python.
#include <string>

#include "cuda/launcher.h"
#include "src/core/error.h"
#include "src/core/thread_pool.h"
#include "src/cpu/cpu.h"
#include "src/tensorflow/ops.h"
#include "src/tensorflow/original_ops.h"

namespace {

// Empty if `body` succeeds.
std::string error_of(void (*body)()) {
  std::string error;
  pyronn::guarded(body, [&](pyronn::Code, const char* message) { error = message; });
  return error;
}

const std::string load_error = error_of([] {
  pyronn::tf::register_ops();
  pyronn::tf::register_cpu_kernels();
  pyronn::tf::register_original_ops();
});

}  // namespace

PYRONN_EXPORT const char* pyronn_load_error() { return load_error.c_str(); }
PYRONN_EXPORT const char* pyronn_instruction_set() { return pyronn::available_kernels()[0]->name; }
PYRONN_EXPORT int pyronn_thread_count() { return pyronn::thread_count(); }
PYRONN_EXPORT void pyronn_set_thread_limit(int limit) { pyronn::set_thread_limit(limit); }
PYRONN_EXPORT int pyronn_has_cuda_kernels() { return pyronn::has_cuda_kernels(); }

// Returns an error message, which is empty on success. Later calls only repeat it.
PYRONN_EXPORT const char* pyronn_register_gpu_kernels() {
  static const std::string error = error_of([] { pyronn::tf::register_gpu_kernels("GPU"); });
  return error.c_str();
}
