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
  const Call& call;
  const Operator op;
  const bool is_gradient;
  Scan scan;
  Shape output;

  explicit Work(const Call& call)
      : call(call), op(operator_of(call)), is_gradient(call.pair.size > 0) {
    const size_t count = is_gradient ? 3 : 2;
    require(call.inputs.size == count, "the op must have ", count, " inputs, got ",
            call.inputs.size);
    const Settings settings =
        parse_settings(sizes(call.volume_shape), sizes(call.detector_shape), text(call.beam),
                       text(call.detector), text(call.weighting));
    const auto shape = [&](size_t input) { return sizes(call.inputs.data[input].shape); };
    const auto* vectors = static_cast<const double*>(call.inputs.data[count - 1].data);
    scan = is_gradient ? make_gradient_scan(settings, shape(0), shape(1), shape(2), vectors)
                       : make_scan(op, settings, shape(0), shape(1), vectors);
    output = is_gradient ? shape(2) : output_shape(op, scan);
  }

  const float* floats(int input) const {
    return static_cast<const float*>(call.inputs.data[input].data);
  }
};

void run_on_host(const Work& work, void* output) {
  if (work.is_gradient) {
    geometry_gradient_on_cpu(work.op, work.scan, work.floats(0), work.floats(1),
                             static_cast<double*>(output));
  } else {
    run_on_cpu(work.op, make_plan(work.scan), work.floats(0), static_cast<float*>(output));
  }
}

// XLA keeps every array on the device, and views are set up on the host. So the vectors are copied
// back, which waits for the stream, and their gradient is copied up.
void run_on_device(Work work, void* output, const Gpu& gpu) {
  const auto allocate = [&](int64_t bytes) {
    void* memory = gpu.allocate(gpu.allocator, bytes);
    if (!memory) fail(Code::kResourceExhausted, "XLA has no ", bytes, " bytes of GPU memory left");
    return memory;
  };
  const GpuQueue queue{allocate, gpu.stream};
  Scan& scan = work.scan;
  std::vector<double> vectors(scan.geometries * scan.views * kViewNumbers);
  if (vectors.empty()) return;  // then the output is empty too
  const int64_t bytes = vectors.size() * sizeof(double);
  copy_from_gpu(vectors.data(), scan.vectors, bytes, gpu.stream);
  scan.vectors = vectors.data();
  if (work.is_gradient) {
    std::vector<double> gradient(vectors.size());
    geometry_gradient_on_gpu(work.op, scan, work.floats(0), work.floats(1), gradient.data(), queue);
    copy_to_gpu(output, gradient.data(), bytes, gpu.stream);
  } else {
    run_on_gpu(work.op, make_plan(scan), work.floats(0), static_cast<float*>(output), queue);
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

Status run(const Call* call, void* output, const Gpu* gpu) {
  return status_of(
      [&] { gpu ? run_on_device(Work(*call), output, *gpu) : run_on_host(Work(*call), output); });
}

constexpr Interface kInterface{kInterfaceVersion, find_shape, run, tf::set_stream_finder};

}  // namespace
}  // namespace pyronn::plugin

PYRONN_EXPORT const void* pyronn_plugin_interface() { return &pyronn::plugin::kInterface; }
