// From an op to its custom call, and from an op to its stream. TensorFlow's headers make this file
// slow to compile, so everything that needs them is here, and nothing else.
#include <sstream>
#include <vector>

#include "src/plugin/plugin.h"
#include "tensorflow/compiler/tf2xla/xla_op_kernel.h"
#include "xla/stream_executor/stream.h"

namespace pyronn::plugin {
namespace {

class CustomCallKernel : public tensorflow::XlaOpKernel {
 public:
  explicit CustomCallKernel(tensorflow::OpKernelConstruction* op) : XlaOpKernel(op) {
    OP_REQUIRES_OK(op, op->GetAttr("volume_shape", &volume_shape_));
    OP_REQUIRES_OK(op, op->GetAttr("detector_shape", &detector_shape_));
    OP_REQUIRES_OK(op, op->GetAttr("beam", &beam_));
    OP_REQUIRES_OK(op, op->GetAttr("detector", &detector_));
    OP_REQUIRES_OK(op, op->GetAttr("weighting", &weighting_));
    if (op->HasAttr("pair")) OP_REQUIRES_OK(op, op->GetAttr("pair", &pair_));
  }

  void Compile(tensorflow::XlaOpKernelContext* context) override {
    std::vector<xla::XlaOp> operands;
    std::vector<xla::Shape> layouts;
    for (int k = 0; k < context->num_inputs(); ++k) {
      const auto shape = context->InputXlaShape(k);
      OP_REQUIRES_OK(context, shape.status());
      OP_REQUIRES(
          context, shape->is_static(),
          absl::InvalidArgumentError(type_string() +
                                     " needs input shapes that do not depend on values under XLA, "
                                     "got " +
                                     shape->ToString()));
      operands.push_back(context->Input(k));
      layouts.push_back(xla::ShapeUtil::MakeShapeWithDescendingLayout(shape->element_type(),
                                                                      shape->dimensions()));
    }
    std::vector<Input> inputs;
    for (const xla::Shape& shape : layouts)
      inputs.push_back({span_of(shape.dimensions()), nullptr});

    const Call call{span_of(type_string()),   span_of(beam_), span_of(detector_),
                    span_of(weighting_),      span_of(pair_), span_of(volume_shape_),
                    span_of(detector_shape_), span_of(inputs)};
    int64_t sizes[kOutputRank];
    const Status status = library->output_shape(&call, sizes);
    OP_REQUIRES_OK(context,
                   absl::Status(static_cast<absl::StatusCode>(status.code), status.message));

    const xla::Shape output =
        xla::ShapeUtil::MakeShapeWithDescendingLayout(context->output_xla_type(0), sizes);
    context->SetOutput(
        0, xla::CustomCallWithLayout(context->builder(), type_string(), operands, output, layouts,
                                     configuration(), /*has_side_effect=*/false, {}, nullptr,
                                     xla::SCHEDULE_NONE, xla::API_VERSION_TYPED_FFI));
  }

 private:
  // The attributes as an MLIR dictionary. They have been checked, so none needs escaping.
  std::string configuration() const {
    std::ostringstream text;
    text.imbue(std::locale::classic());
    text << "{op_type = \"" << type_string() << '"';
    const auto add_text = [&](const char* name, const std::string& value) {
      text << ", " << name << " = \"" << value << '"';
    };
    const auto add_sizes = [&](const char* name, const std::vector<int64_t>& sizes) {
      text << ", " << name << " = array<i64";
      for (size_t k = 0; k < sizes.size(); ++k) text << (k == 0 ? ": " : ", ") << sizes[k];
      text << '>';
    };
    add_text("beam", beam_);
    add_text("detector", detector_);
    add_text("weighting", weighting_);
    add_text("pair", pair_);
    add_sizes("volume_shape", volume_shape_);
    add_sizes("detector_shape", detector_shape_);
    return text.str() + "}";
  }

  std::vector<int64_t> volume_shape_, detector_shape_;
  std::string beam_, detector_, weighting_, pair_;
};

}  // namespace

// REGISTER_XLA_OP does nothing once any op has run. Kernels for the compiler's own devices can be
// added at any time.
void register_lowering(const char* device) {
  for (const char* op_type : kOpTypes) {
    tensorflow::kernel_factory::OpKernelRegistrar(
        tensorflow::KernelDefBuilder(op_type).Device(device).Build(), "CustomCallKernel",
        [](tensorflow::OpKernelConstruction* op) -> tensorflow::OpKernel* {
          return new CustomCallKernel(op);
        });
  }
}

void* find_stream(TF_OpKernelContext* context) {
  const auto* device = reinterpret_cast<tensorflow::OpKernelContext*>(context)->op_device_context();
  const auto* stream = device ? device->stream() : nullptr;
  return stream ? stream->platform_specific_handle().stream : nullptr;
}

}  // namespace pyronn::plugin
