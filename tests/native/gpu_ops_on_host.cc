// An op library whose "CPU" kernels are the GPU ones, to run them behind the stand-in for the
// driver.
#include "src/tensorflow/ops.h"

namespace {

const bool registered = [] {
  pyronn::tf::register_ops();
  pyronn::tf::register_gpu_kernels("CPU");
  return true;
}();

}  // namespace

PYRONN_EXPORT void use_stream_48() {
  pyronn::tf::set_stream_finder([](TF_OpKernelContext*) { return reinterpret_cast<void*>(48); });
}
