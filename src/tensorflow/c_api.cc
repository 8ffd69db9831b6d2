#include "src/tensorflow/c_api.h"

#include "src/core/error.h"
#include "src/core/shared_library.h"

namespace pyronn::tf {
namespace {

constexpr const char* kLibraries[] = {
#if defined(_WIN32)
    "_pywrap_tensorflow_common.dll",
    "_pywrap_tensorflow_internal.pyd",
    "tensorflow.dll",
#elif defined(__APPLE__)
    // The loader matches these with the install names of the libraries that it has loaded.
    "@rpath/libtensorflow_framework.2.dylib",
    "@rpath/libtensorflow_cc.2.dylib",
    "@rpath/libtensorflow.2.dylib",
#else
    "libtensorflow_framework.so.2",
    "libtensorflow_cc.so.2",
    "libtensorflow.so.2",
#endif
};

void* find(const char* name) {
  for (const char* library : kLibraries) {
    if (void* address = find_symbol(loaded_library(library), name)) return address;
  }
  fail(Code::kInternal, "no loaded TensorFlow library has ", name);
}

}  // namespace

const Api& api() {
#define PYRONN_FIND(result, name, parameters) \
  reinterpret_cast<result(*) parameters>(find("TF_" #name)),
  static const Api functions{PYRONN_TF_FUNCTIONS(PYRONN_FIND)};
#undef PYRONN_FIND
  return functions;
}

}  // namespace pyronn::tf
