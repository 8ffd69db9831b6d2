#include "cuda/driver.h"

#include "src/core/error.h"
#include "src/core/shared_library.h"

namespace pyronn::gpu {
namespace {

#ifdef _WIN32
constexpr const char* kDriver = "nvcuda.dll";
#else
constexpr const char* kDriver = "libcuda.so.1";
#endif

}  // namespace

const Driver& driver() {
  static const Driver functions = [] {
    void* library = open_system_library(kDriver);
    if (!library) fail(Code::kInternal, "cannot open the CUDA driver, ", kDriver);
    const auto find = [&](const char* name) {
      void* address = find_symbol(library, name);
      if (!address) {
        fail(Code::kInternal, "the CUDA driver lacks ", name, ": it must be 525 or newer");
      }
      return address;
    };
    Driver found{};
#define PYRONN_FIND(name, parameters) found.name = reinterpret_cast<int(*) parameters>(find(#name));
    PYRONN_DRIVER_FUNCTIONS(PYRONN_FIND, int, int, int)
    if (find_symbol(library, "cuCtxGetId")) {
      PYRONN_NEWER_DRIVER_FUNCTIONS(PYRONN_FIND, int, int)
    }
#undef PYRONN_FIND
    return found;
  }();
  return functions;
}

void check(int result, const char* call) {
  if (result == 0) return;
  const char* name = nullptr;
  if (driver().cuGetErrorName(result, &name) != 0 || !name) name = "an unknown error";
  fail(result == kOutOfMemory ? Code::kResourceExhausted : Code::kInternal, call, " failed with ",
       name, " (", result, ")");
}

}  // namespace pyronn::gpu
