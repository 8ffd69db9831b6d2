// The XLA plug-in: the only code that needs TensorFlow's C++ API, and so one TensorFlow version.
//
// Each op becomes a custom call whose target is its op type, with its attributes in the backend
// configuration. The handler of that call hands it to the op library.
#pragma once

#include <string>

#include "src/tensorflow/plugin_interface.h"

namespace pyronn::plugin {

constexpr const char* kOpTypes[] = {"PyronnProject", "PyronnBackproject", "PyronnVoxelBackproject",
                                    "PyronnVoxelProject", "PyronnGeometryGradient"};

// Set before anything is registered.
extern const Interface* library;

template <class Container>
auto span_of(const Container& values) {
  return Span<typename Container::value_type>{values.data(), values.size()};
}

// Returns XLA's complaint, or nothing.
std::string register_handlers();
void register_lowering(const char* device);
void* find_stream(TF_OpKernelContext* context);

}  // namespace pyronn::plugin
