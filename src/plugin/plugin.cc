// The plug-in's entry point. Opening the file registers nothing.
#include "src/plugin/plugin.h"

const pyronn::plugin::Interface* pyronn::plugin::library = nullptr;

// Returns an empty text on success. Only the first call does anything. `with_gpu` says whether the
// library's CUDA kernels may be used.
extern "C" const char* pyronn_plugin_install(const pyronn::plugin::Interface* offered,
                                             bool with_gpu) {
  using namespace pyronn::plugin;
  if (offered->version != kInterfaceVersion) {
    return "the op library was built from other sources than the plug-in; reinstall the package";
  }
  static const std::string error = [&] {
    library = offered;
    const std::string complaint = register_handlers();
    if (complaint.empty()) {
      register_lowering("XLA_CPU_JIT");
      if (with_gpu) register_lowering("XLA_GPU_JIT");
      library->set_stream_finder(find_stream);
    }
    return complaint;
  }();
  return error.c_str();
}
