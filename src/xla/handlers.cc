#include "src/xla/handlers.h"

#include <string_view>

#include "src/api/operation.h"

namespace pyronn::ffi {
namespace {

class Attributes {
 public:
  explicit Attributes(const Attrs& attrs) : attrs_(attrs) {}

  std::string text(const char* name) const {
    const auto* span = static_cast<const ByteSpan*>(find(name, kStringAttribute));
    require(span, "the attribute ", name, " must be a string");
    return {span->ptr, span->len};
  }

  Shape sizes(const char* name) const {
    const Array* found = array(name);
    require(found && found->dtype == kS64, "the attribute ", name, " must be an array of int64");
    const auto* first = static_cast<const int64_t*>(found->data);
    return Shape(first, first + found->size);
  }

  // Null if there is none.
  const Array* array(const char* name) const {
    return static_cast<const Array*>(find(name, kArrayAttribute));
  }

 private:
  const void* find(std::string_view name, int type) const {
    for (int64_t k = 0; k < attrs_.size; ++k) {
      const std::string_view given(attrs_.names[k]->ptr, attrs_.names[k]->len);
      if (given == name && attrs_.types[k] == type) return attrs_.attrs[k];
    }
    return nullptr;
  }

  const Attrs& attrs_;
};

Shape shape_of_floats(const char* name, const Buffer& buffer) {
  require(buffer.dtype == kF32, name, " must be float32, got XLA's element type ", buffer.dtype);
  return Shape(buffer.dims, buffer.dims + buffer.rank);
}

Shape shape_of_doubles(const char* name, const Buffer& buffer) {
  Shape shape(buffer.dims, buffer.dims + buffer.rank);
  const bool in_pairs = buffer.dtype == kU32 && !shape.empty() && shape.back() == 2;
  require(in_pairs || buffer.dtype == kF64, name,
          " must be float64 or pairs of uint32, got XLA's element type ", buffer.dtype,
          " with shape ", describe(shape));
  if (in_pairs) shape.pop_back();
  return shape;
}

// The stream and the scratch memory of a call on CUDA. XLA's allocator is ordered by the stream,
// so the memory may go back as soon as the work is queued. A CUDA graph would go on using it, so a
// call that may be captured gets its scratch memory as a second result instead.
class XlaDevice {
 public:
  explicit XlaDevice(const CallFrame& frame)
      : api_(*frame.api),
        given_(frame.rets.size > 1 ? frame.rets.rets[1] : nullptr),
        scratch_{sizeof scratch_, nullptr, frame.ctx, 0, 16, nullptr} {}
  XlaDevice(const XlaDevice&) = delete;
  ~XlaDevice() {
    DeviceMemory_Free_Args args{sizeof args, nullptr, scratch_.ctx, scratch_.size, scratch_.data};
    if (scratch_.data) succeeded(api_.XLA_FFI_DeviceMemory_Free(&args));
  }

  PyronnGpu gpu(bool vectors_on_device) {
    Stream_Get_Args args{sizeof args, nullptr, scratch_.ctx, nullptr};
    if (!succeeded(api_.XLA_FFI_Stream_Get(&args))) {
      fail(Code::kInternal, "XLA has no CUDA stream for this call");
    }
    return {args.stream, true, -1, allocate, this, vectors_on_device, true};
  }

 private:
  static void* allocate(void* self, size_t bytes) {
    XlaDevice& device = *static_cast<XlaDevice*>(self);
    if (const Buffer* given = device.given_) {
      const bool fits = given->dtype == kU32 && given->rank == 2 &&
                        static_cast<size_t>(given->dims[0] * given->dims[1]) * 4 >= bytes;
      return fits ? given->data : nullptr;
    }
    device.scratch_.size = bytes;
    device.succeeded(device.api_.XLA_FFI_DeviceMemory_Allocate(&device.scratch_));
    return device.scratch_.data;
  }

  bool succeeded(Error* error) const {
    Error_Destroy_Args args{sizeof args, nullptr, error};
    if (error) api_.XLA_FFI_Error_Destroy(&args);
    return !error;
  }

  const Api& api_;
  const Buffer* given_;
  DeviceMemory_Allocate_Args scratch_;
};

enum class Handler { kHost, kCuda, kCudaGraph };

void execute(const CallFrame& frame, Handler handler) {
  require(frame.stage == kExecuteStage, "the handler must be registered to execute, got stage ",
          frame.stage);
  const int results = handler == Handler::kCudaGraph ? 2 : 1;
  require(frame.rets.size == results, "the call must have ", results, " results, got ",
          frame.rets.size);
  const Attributes attributes(frame.attrs);
  const Operation operation{attributes.text("operation"),     attributes.text("beam"),
                            attributes.text("detector"),      attributes.text("weighting"),
                            attributes.sizes("volume_shape"), attributes.sizes("detector_shape")};

  const Array* fixed_vectors = attributes.array("vectors");
  std::vector<Shape> shapes;
  std::vector<const void*> inputs;
  for (int64_t k = 0; k < frame.args.size; ++k) {
    const Buffer& operand = *frame.args.args[k];
    const bool is_vectors = !fixed_vectors && k == frame.args.size - 1;
    shapes.push_back(is_vectors ? shape_of_doubles("vectors", operand)
                                : shape_of_floats("a volume or a sinogram", operand));
    inputs.push_back(operand.data);
  }
  if (fixed_vectors) {
    shapes.push_back(attributes.sizes("vectors_shape"));
    inputs.push_back(fixed_vectors->data);
  }

  const PyronnCall call = operation.call(shapes);
  const Shape expected = checked_output_shape(call);
  const Buffer& result = *frame.rets.rets[0];
  const bool is_gradient = shapes.size() == PYRONN_MAX_INPUTS;
  const Shape given = (is_gradient ? shape_of_doubles : shape_of_floats)("the result", result);
  require(given == expected, "the result must have shape ", describe(expected), ", got ",
          describe(given));
  if (fixed_vectors) {
    const size_t count = element_count(shapes.back());
    require(fixed_vectors->dtype == kF64 && fixed_vectors->size == count,
            "the attribute vectors must hold ", count, " float64 numbers, got ",
            fixed_vectors->size, " of XLA's element type ", fixed_vectors->dtype);
  }

  const bool on_cuda = handler != Handler::kHost;
  XlaDevice device(frame);
  const PyronnGpu gpu = on_cuda ? device.gpu(!fixed_vectors) : PyronnGpu{};
  check(pyronn_run(&call, inputs.data(), result.data, on_cuda ? &gpu : nullptr));
}

// Every minor version has all that ffi.h declares, so the handlers speak the caller's. The oldest
// passes no API with this question.
void describe_handler(const Api* api, Handler handler, Metadata& metadata) {
  const int minor = api ? api->api_version.minor_version : kOldestMinorVersion;
  metadata.api_version = {sizeof(Api_Version), nullptr, kMajorVersion, minor};
  metadata.traits = handler == Handler::kCudaGraph ? kCommandBufferCompatible : 0;
}

Error* handle(CallFrame& frame, Handler handler) {
  if (frame.extension_start && frame.extension_start->type == kMetadataExtension) {
    describe_handler(frame.api, handler,
                     *reinterpret_cast<Metadata_Extension*>(frame.extension_start)->metadata);
    return nullptr;
  }
  Error* error = nullptr;
  guarded([&] { execute(frame, handler); },
          [&](Code code, const char* message) {
            Error_Create_Args args{offsetof(Error_Create_Args, errc) + sizeof args.errc, nullptr,
                                   message, static_cast<int>(code)};
            error = frame.api->XLA_FFI_Error_Create(&args);
          });
  return error;
}

}  // namespace
}  // namespace pyronn::ffi

pyronn::ffi::Error* pyronn_xla_host(pyronn::ffi::CallFrame* frame) {
  return pyronn::ffi::handle(*frame, pyronn::ffi::Handler::kHost);
}

pyronn::ffi::Error* pyronn_xla_cuda(pyronn::ffi::CallFrame* frame) {
  return pyronn::ffi::handle(*frame, pyronn::ffi::Handler::kCuda);
}

pyronn::ffi::Error* pyronn_xla_cuda_graph(pyronn::ffi::CallFrame* frame) {
  return pyronn::ffi::handle(*frame, pyronn::ffi::Handler::kCudaGraph);
}
