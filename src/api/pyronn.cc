// Checks a call, and chooses the operator and the device that run it.
#include "src/api/pyronn.h"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <string>
#include <vector>

#include "cuda/context.h"
#include "cuda/fatbin.h"
#include "cuda/launcher.h"
#include "src/core/error.h"
#include "src/core/interruption.h"
#include "src/core/plan_cache.h"
#include "src/core/thread_pool.h"
#include "src/cpu/cpu.h"
#include "src/cpu/wedge.h"

namespace pyronn {
namespace {

static_assert(static_cast<int>(Code::kCancelled) == PYRONN_CANCELLED &&
              static_cast<int>(Code::kInvalidArgument) == PYRONN_INVALID_ARGUMENT &&
              static_cast<int>(Code::kResourceExhausted) == PYRONN_OUT_OF_MEMORY &&
              static_cast<int>(Code::kInternal) == PYRONN_INTERNAL);

struct NamedOperator {
  const char* name;
  Operator op;
  bool is_gradient;
};

constexpr NamedOperator kOperations[] = {
    {"project", Operator::kProject, false},
    {"backproject", Operator::kBackproject, false},
    {"voxel_backproject", Operator::kVoxelBackproject, false},
    {"voxel_project", Operator::kVoxelProject, false},
    {"ray_gradient", Operator::kProject, true},
    {"voxel_gradient", Operator::kVoxelProject, true},
};

std::string text(const char* given) { return given ? given : ""; }
Shape sizes(PyronnShape shape) { return Shape(shape.sizes, shape.sizes + shape.rank); }

const NamedOperator& find_operation(const char* given) {
  const std::string name = text(given);
  for (const NamedOperator& operation : kOperations) {
    if (name == operation.name) return operation;
  }
  std::string known;
  for (const NamedOperator& operation : kOperations) known += "'" + text(operation.name) + "', ";
  fail(Code::kInvalidArgument, "operation must be one of ", known, "got '", name, "'");
}

const Kernels& find_kernels(const char* instruction_set) {
  for (const Kernels* kernels : available_kernels()) {
    if (!instruction_set || text(instruction_set) == kernels->name) return *kernels;
  }
  fail(Code::kInvalidArgument, "instruction_set must be one that this CPU can run, got '",
       instruction_set, "'");
}

GpuQueue queue_of(const PyronnGpu& gpu) {
  GpuQueue queue;
  queue.allocate = [&gpu](int64_t bytes) {
    void* memory = gpu.allocate(gpu.allocator, bytes);
    if (!memory)
      fail(Code::kResourceExhausted, "there are no ", bytes, " bytes of GPU memory left");
    return memory;
  };
  if (gpu.has_stream) queue.stream = gpu.stream;
  return queue;
}

void say_once(const char* obstacle) {
  static std::atomic<bool> said{false};
  if (said.exchange(true)) return;
  std::fprintf(stderr, "pyronn-layers: %s, so the projectors run on the CPU.\n", obstacle);
}

class CheckedCall {
 public:
  explicit CheckedCall(const PyronnCall& call)
      : operation_(find_operation(call.operation)),
        choice_(call.choice),
        has_wedges_(text(call.beam) == "wedge"),
        vectors_index_(operation_.is_gradient ? 2 : 1) {
    require(call.input_count == vectors_index_ + 1, operation_.name, " must have ",
            vectors_index_ + 1, " inputs, got ", call.input_count);
    require(!choice_ || (choice_->layout >= 0 && choice_->layout <= int(Layout::kGeneral)),
            "layout must be from 0 to ", int(Layout::kGeneral));
    require(
        !has_wedges_ || !operation_.is_gradient,
        "fbp of a helical scan has no gradient with respect to the geometry; use geometry.fixed()");
    require(!has_wedges_ || !is_ray_driven(operation_.op), "beam must be 'parallel' or 'cone' for ",
            operation_.name, ", got 'wedge'");
    const Settings settings = parse_settings(sizes(call.volume_shape), sizes(call.detector_shape),
                                             has_wedges_ ? "cone" : text(call.beam),
                                             text(call.detector), text(call.weighting));
    const auto input = [&](int index) { return sizes(call.input_shapes[index]); };
    scan_ = operation_.is_gradient
                ? make_gradient_scan(settings, input(0), input(1), input(2), nullptr)
                : make_scan(operation_.op, settings, input(0), input(1), nullptr);
  }

  Shape output_shape() const {
    return operation_.is_gradient ? vectors_shape() : pyronn::output_shape(operation_.op, scan_);
  }

  int64_t scratch_bytes(const double* vectors) {
    require(!operation_.is_gradient, "operation must be an operator, got ", operation_.name);
    scan_.vectors = vectors;
    return has_wedges_ ? most_scratch_bytes(operation_.op, make_wedge_plan(scan_))
                       : most_scratch_bytes(operation_.op, *plan());
  }

  void run_on_host(const void* const* inputs, void* output) {
    const Kernels& kernels = find_kernels(choice_ ? choice_->instruction_set : nullptr);
    scan_.vectors = static_cast<const double*>(inputs[vectors_index_]);
    if (operation_.is_gradient) {
      geometry_gradient_on_cpu(operation_.op, scan_, floats(inputs[0]), floats(inputs[1]),
                               static_cast<double*>(output), kernels);
    } else if (has_wedges_) {
      run_on_cpu(operation_.op, make_wedge_plan(scan_), floats(inputs[0]),
                 static_cast<float*>(output), kernels);
    } else {
      run_on_cpu(operation_.op, *plan(), floats(inputs[0]), static_cast<float*>(output), kernels);
    }
  }

  void run_on_device(const void* const* inputs, void* output, const PyronnGpu& target) {
    const int64_t count = element_count(vectors_shape()), bytes = count * sizeof(double);
    if (element_count(output_shape()) == 0) return;
    require(target.has_stream || !(target.vectors_on_device || target.gradient_on_device),
            "vectors or their gradient on the device need a stream, got none");
    const gpu::DeviceScope scope(target.device);
    const gpu::RelaxedCapture relaxed;
    gpu::Context& context = gpu::Context::current();
    const char* waits = context.obstacle()         ? "a call that falls back to the CPU"
                        : operation_.is_gradient   ? "a gradient with respect to the geometry"
                        : target.vectors_on_device ? "a geometry that is computed on the GPU"
                                                   : nullptr;
    if (waits && target.has_stream && gpu::is_capturing(target.stream))
      fail(Code::kInternal, waits, " cannot be captured in a CUDA graph, as it needs the host");
    GpuQueue queue = queue_of(target);
    if (choice_) queue.kernel = choice_->instruction_set;
    void* stream = queue.stream.value_or(nullptr);

    scan_.vectors = static_cast<const double*>(inputs[vectors_index_]);
    std::vector<double> vectors(target.vectors_on_device ? count : 0);
    if (target.vectors_on_device) {
      gpu::copy_to_host(vectors.data(), scan_.vectors, bytes, stream);
      scan_.vectors = vectors.data();
    }
    if (context.obstacle()) {
      say_once(context.obstacle());
      if (!target.has_stream) gpu::synchronise_context();
      return run_on_host_copies(inputs, output, target.gradient_on_device, stream);
    }
    if (has_wedges_) {
      return run_on_gpu(operation_.op, make_wedge_plan(scan_), floats(inputs[0]),
                        static_cast<float*>(output), queue);
    }
    if (!operation_.is_gradient) {
      return run_on_gpu(operation_.op, *plan(), floats(inputs[0]), static_cast<float*>(output),
                        queue);
    }
    std::vector<double> gradient(target.gradient_on_device ? count : 0);
    geometry_gradient_on_gpu(
        operation_.op, scan_, floats(inputs[0]), floats(inputs[1]),
        target.gradient_on_device ? gradient.data() : static_cast<double*>(output), queue);
    if (target.gradient_on_device) context.upload(output, gradient.data(), bytes, stream);
  }

 private:
  // For a GPU that cannot run the kernels. A framework has placed the call by then, and would not
  // try another device. The scan's vectors are on the host already.
  void run_on_host_copies(const void* const* inputs, void* output, bool gradient_on_device,
                          void* stream) {
    const bool from_volume = makes_sinogram(operation_.op);
    const Shape shapes[] = {from_volume ? scan_.volume_shape() : scan_.sinogram_shape(),
                            scan_.sinogram_shape()};
    std::vector<float> copies[2];
    const void* on_host[PYRONN_MAX_INPUTS] = {};
    for (size_t k = 0; k < vectors_index_; ++k) {
      copies[k].resize(element_count(shapes[k]));
      on_host[k] = copies[k].data();
      gpu::copy_to_host(copies[k].data(), inputs[k], copies[k].size() * sizeof(float), stream);
    }
    on_host[vectors_index_] = scan_.vectors;
    if (operation_.is_gradient && !gradient_on_device) return run_on_host(on_host, output);
    const size_t cell = operation_.is_gradient ? sizeof(double) : sizeof(float);
    std::vector<char> result(element_count(output_shape()) * cell);
    run_on_host(on_host, result.data());
    gpu::copy_to_device(output, result.data(), result.size(), stream);
  }

  static const float* floats(const void* address) { return static_cast<const float*>(address); }

  Shape vectors_shape() const { return {scan_.geometries, scan_.views, 5, 3}; }

  std::shared_ptr<const PreparedPlan> plan() const {
    const auto fastest = choice_ ? static_cast<Layout>(choice_->layout) : Layout::kPlanar;
    const auto chosen = fastest == Layout::kPlanar
                            ? cached_plan(scan_)
                            : std::make_shared<PreparedPlan>(make_plan(scan_, fastest));
    if (choice_) choice_->layout = static_cast<int>(chosen->plan.layout);
    return chosen;
  }

  const NamedOperator& operation_;
  PyronnKernelChoice* const choice_;
  const bool has_wedges_;
  const size_t vectors_index_;
  Scan scan_;
};

template <class Body>
PyronnStatus status_of(const Body& body) {
  PyronnStatus status{};
  guarded(body, [&](Code code, const char* message) {
    status.code = static_cast<int>(code);
    std::snprintf(status.message, sizeof status.message, "%s", message);
  });
  return status;
}

}  // namespace
}  // namespace pyronn

PyronnStatus pyronn_output_shape(const PyronnCall* call, int64_t* sizes) {
  return pyronn::status_of(
      [&] { std::copy_n(pyronn::CheckedCall(*call).output_shape().begin(), PYRONN_RANK, sizes); });
}

PyronnStatus pyronn_scratch_bytes(const PyronnCall* call, const double* vectors, int64_t* bytes) {
  return pyronn::status_of([&] { *bytes = pyronn::CheckedCall(*call).scratch_bytes(vectors); });
}

PyronnStatus pyronn_run(const PyronnCall* call, const void* const* inputs, void* output,
                        const PyronnGpu* gpu) {
  return pyronn::status_of([&] {
    pyronn::CheckedCall checked(*call);
    gpu ? checked.run_on_device(inputs, output, *gpu) : checked.run_on_host(inputs, output);
  });
}

PyronnStatus pyronn_run_until(const PyronnCall* call, const void* const* inputs, void* output,
                              int (*should_stop)()) {
  if (!should_stop) return pyronn_run(call, inputs, output, nullptr);
  pyronn::Interruption interruption(should_stop);
  return pyronn_run(call, inputs, output, nullptr);
}

void pyronn_set_thread_limit(int limit) { pyronn::set_thread_limit(limit); }
int pyronn_thread_count() { return pyronn::thread_count(); }
int pyronn_has_cuda_kernels() { return pyronn::gpu::fatbin() != nullptr; }

const char* pyronn_instruction_set_at(size_t index) {
  const auto& available = pyronn::available_kernels();
  return index < available.size() ? available[index]->name : nullptr;
}
