#include "src/tensorflow/plugin_interface.h"

#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

#include "cuda/launcher.h"
#include "src/core/error.h"
#include "src/cpu/cpu.h"
#include "src/tensorflow/ops.h"

namespace pyronn::plugin {
namespace {

std::string text(Span<char> span) { return std::string(span.data, span.data + span.size); }
Shape sizes(Span<int64_t> span) { return Shape(span.data, span.data + span.size); }

Operator operator_of(const Call& call) {
  const std::string type = text(call.op_type), pair = text(call.pair);
  if (type == "PyronnProject" || pair == "ray") return Operator::kProject;
  if (type == "PyronnVoxelProject" || pair == "voxel") return Operator::kVoxelProject;
  if (type == "PyronnBackproject") return Operator::kBackproject;
  require(type == "PyronnVoxelBackproject", "the op type must be one of ours, got '", type, "'");
  return Operator::kVoxelBackproject;
}

// A call that has been checked.
struct Work {
  Operator op;
  bool is_gradient;
  Scan scan;
  Shape output;

  explicit Work(const Call& call) : op(operator_of(call)), is_gradient(call.pair.size > 0) {
    const size_t count = is_gradient ? 3 : 2;
    require(call.inputs.size == count, "the op must have ", count, " inputs, got ",
            call.inputs.size);
    const Input *inputs = call.inputs.data, &vectors = inputs[count - 1];
    const Settings settings =
        parse_settings(sizes(call.volume_shape), sizes(call.detector_shape), text(call.beam),
                       text(call.detector), text(call.weighting));
    scan = make_scan(op, settings, sizes(inputs[0].shape), sizes(vectors.shape),
                     static_cast<const double*>(vectors.data));
    output = is_gradient ? sizes(vectors.shape) : output_shape(op, scan);
    if (is_gradient) {
      require(sizes(inputs[1].shape) == scan.sinogram_shape(), "sinogram must have shape ",
              describe(scan.sinogram_shape()), ", got ", describe(sizes(inputs[1].shape)));
    }
  }
};

const float* floats(const Call& call, int input) {
  return static_cast<const float*>(call.inputs.data[input].data);
}

void run_on_host(const Call& call, void* output) {
  const Work work(call);
  if (work.is_gradient) {
    fail(Code::kInternal, "the gradient of a geometry does not run under XLA yet");
  } else {
    run_on_cpu(work.op, make_plan(work.scan), floats(call, 0), static_cast<float*>(output));
  }
}

template <class Body>
Status status_of(const Body& body) {
  Status status{};
  guarded(body, [&](Code code, const char* message) {
    status.code = static_cast<int>(code);
    std::snprintf(status.message, sizeof status.message, "%s", message);
  });
  return status;
}

Status find_shape(const Call* call, int64_t* shape) {
  return status_of([&] { std::copy_n(Work(*call).output.begin(), kOutputRank, shape); });
}

Status run(const Call* call, void* output, const Gpu*) {
  return status_of([&] { run_on_host(*call, output); });
}

constexpr Interface kInterface{kInterfaceVersion, find_shape, run,
                               [](void* (*)(TF_OpKernelContext*)) {}};

}  // namespace
}  // namespace pyronn::plugin

PYRONN_EXPORT const void* pyronn_plugin_interface() { return &pyronn::plugin::kInterface; }
