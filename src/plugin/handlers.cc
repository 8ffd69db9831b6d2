// What XLA runs for the custom calls, on the host and on CUDA.
#include <string_view>

#include "src/plugin/plugin.h"
#include "xla/ffi/api/ffi.h"

namespace xla::ffi {
// tensorflow-cpu exports this, but not XLA_FFI_GetApi.
const XLA_FFI_Api* GetXlaFfiApi();
}  // namespace xla::ffi

namespace pyronn::plugin {
namespace {

namespace ffi = xla::ffi;
using Sizes = ffi::Span<const int64_t>;
using Output = ffi::Result<ffi::AnyBuffer>;

ffi::Error run(ffi::RemainingArgs arguments, Output output, ffi::Dictionary attributes,
               const Gpu* gpu) {
  // The library rejects whatever is missing here, as an empty value.
  const auto text = [&](const char* name) {
    const auto value = attributes.get<std::string_view>(name);
    return value.has_value() ? span_of(*value) : Span<char>{};
  };
  const auto integers = [](Sizes sizes) { return Span<int64_t>{sizes.begin(), sizes.size()}; };
  const auto sizes = [&](const char* name) {
    const auto value = attributes.get<Sizes>(name);
    return value.has_value() ? integers(*value) : Span<int64_t>{};
  };
  Input inputs[kMaxInputs] = {};
  size_t count = 0;
  for (; count < kMaxInputs && count < arguments.size(); ++count) {
    const auto buffer = arguments.get<ffi::AnyBuffer>(count);
    if (buffer.has_value())
      inputs[count] = {integers(buffer->dimensions()), buffer->untyped_data()};
  }
  const Call call{text("op_type"),         text("beam"),   text("detector"),
                  text("weighting"),       text("pair"),   sizes("volume_shape"),
                  sizes("detector_shape"), {inputs, count}};
  const Status status = library->run(&call, output->untyped_data(), gpu);
  return ffi::Error(static_cast<ffi::ErrorCode>(status.code), status.message);
}

ffi::Error run_on_host(ffi::RemainingArgs arguments, Output output, ffi::Dictionary attributes) {
  return run(arguments, output, attributes, nullptr);
}

// XLA's allocator is ordered by the stream, so scratch memory outlasts the work that is queued.
ffi::Error run_on_cuda(ffi::RemainingArgs arguments, Output output, ffi::Dictionary attributes,
                       void* stream, ffi::ScratchAllocator scratch) {
  const auto allocate = [](void* allocator, size_t bytes) {
    return static_cast<ffi::ScratchAllocator*>(allocator)->Allocate(bytes, 16).value_or(nullptr);
  };
  const Gpu gpu{stream, allocate, &scratch};
  return run(arguments, output, attributes, &gpu);
}

auto bind() { return ffi::Ffi::Bind().RemainingArgs().Ret<ffi::AnyBuffer>().Attrs(); }

XLA_FFI_DEFINE_HANDLER(kHostHandler, run_on_host, bind());
XLA_FFI_DEFINE_HANDLER(kCudaHandler, run_on_cuda,
                       bind().Ctx<ffi::PlatformStream<void*>>().Ctx<ffi::ScratchAllocator>());

}  // namespace

std::string register_handlers() {
  const XLA_FFI_Api* api = ffi::GetXlaFfiApi();
  for (const char* op_type : kOpTypes) {
    for (const auto& [platform, handler] :
         {std::pair{"Host", kHostHandler}, {"CUDA", kCudaHandler}}) {
      if (XLA_FFI_Error* error = ffi::Ffi::RegisterStaticHandler(api, op_type, platform, handler)) {
        const std::string message = ffi::internal::GetErrorMessage(api, error);
        ffi::internal::DestroyError(api, error);
        return message;
      }
    }
  }
  return "";
}

}  // namespace pyronn::plugin
