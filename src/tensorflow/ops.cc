// The op types of our own. Saved models hold these signatures, so they only ever gain attributes
// that have defaults. docs/architecture.md describes them.
#include "src/tensorflow/ops.h"

#include <atomic>
#include <optional>

#include "cuda/launcher.h"
#include "src/cpu/cpu.h"
#include "src/tensorflow/wrappers.h"

namespace pyronn::tf {
namespace {

constexpr const char* kGeometryGradient = "PyronnGeometryGradient";
constexpr const char* kOperators[] = {"PyronnProject", "PyronnBackproject",
                                      "PyronnVoxelBackproject",
                                      "PyronnVoxelProject"};  // in the order of Operator

std::atomic<StreamFinder> stream_finder{nullptr};

Settings read_settings(const Attributes& attributes) {
  return parse_settings(attributes.integers("volume_shape"), attributes.integers("detector_shape"),
                        attributes.text("beam"), attributes.text("detector"),
                        attributes.text("weighting"));
}

// Scratch comes from TensorFlow's allocator and goes back with this object. That is safe on the
// op's stream, where whatever gets the memory next is queued after us.
class TensorFlowQueue : public GpuQueue {
 public:
  explicit TensorFlowQueue(const Context& context) {
    allocate = [this, &context](int64_t bytes) {
      return scratch_.emplace(context.temporary((bytes + 3) / 4)).data<void>();
    };
    if (const StreamFinder find = stream_finder) {
      if (void* found = find(context.raw())) stream = found;
    }
  }

 private:
  std::optional<Tensor> scratch_;
};

template <Operator kOp, bool kOnGpu>
struct OperatorKernel {
  const Settings settings;

  explicit OperatorKernel(const Attributes& attributes) : settings(read_settings(attributes)) {}

  void compute(const Context& context) const {
    const Tensor data = context.input(0), vectors = context.input(1);
    const Scan scan =
        make_scan(kOp, settings, data.shape(), vectors.shape(), vectors.data<double>());
    const Plan plan = make_plan(scan);
    const Tensor output = context.output(output_shape(kOp, scan));
    if (kOnGpu) {
      run_on_gpu(kOp, plan, data.data<float>(), output.data<float>(), TensorFlowQueue(context));
    } else {
      run_on_cpu(kOp, plan, data.data<float>(), output.data<float>());
    }
  }
};

template <bool kOnGpu>
struct GeometryGradientKernel {
  const Settings settings;
  const Operator op;

  explicit GeometryGradientKernel(const Attributes& attributes)
      : settings(read_settings(attributes)),
        op(attributes.text("pair") == "ray" ? Operator::kProject : Operator::kVoxelProject) {}

  void compute(const Context& context) const {
    const Tensor volume = context.input(0), sinogram = context.input(1), vectors = context.input(2);
    const Scan scan = make_gradient_scan(settings, volume.shape(), sinogram.shape(),
                                         vectors.shape(), vectors.data<double>());
    const Tensor output = context.output(vectors.shape(), kDouble);
    if (kOnGpu) {
      geometry_gradient_on_gpu(op, scan, volume.data<float>(), sinogram.data<float>(),
                               output.data<double>(), TensorFlowQueue(context));
    } else {
      geometry_gradient_on_cpu(op, scan, volume.data<float>(), sinogram.data<float>(),
                               output.data<double>());
    }
  }
};

template <bool kOnGpu, Operator... kOps>
void register_kernels(const char* device) {
  const Specs input = kOnGpu ? Specs{"vectors"} : Specs{};
  const Specs input_and_output = kOnGpu ? Specs{"vectors", "output"} : Specs{};
  (register_kernel<OperatorKernel<kOps, kOnGpu>>(kOperators[static_cast<int>(kOps)], device, input),
   ...);
  register_kernel<GeometryGradientKernel<kOnGpu>>(kGeometryGradient, device, input_and_output);
}

template <bool kOnGpu>
constexpr auto register_all_kernels =
    register_kernels<kOnGpu, Operator::kProject, Operator::kBackproject,
                     Operator::kVoxelBackproject, Operator::kVoxelProject>;

}  // namespace

void register_ops() {
  Specs attributes = {"volume_shape: list(int)",
                      "detector_shape: list(int)",
                      "beam: {'parallel', 'cone'}",
                      "detector: {'flat', 'curved'} = 'flat'",
                      "weighting: {'depth', 'distance'} = 'depth'",
                      "learnable: bool = false"};
  for (int k = 0; k < 4; ++k) {
    const char* data =
        makes_sinogram(static_cast<Operator>(k)) ? "volume: float" : "sinogram: float";
    register_op(kOperators[k], {data, "vectors: double"}, "output: float", attributes);
  }
  attributes.push_back("pair: {'ray', 'voxel'}");
  register_op(kGeometryGradient, {"volume: float", "sinogram: float", "vectors: double"},
              "output: double", attributes);
}

void register_cpu_kernels() { register_all_kernels<false>("CPU"); }
void register_gpu_kernels(const char* device) { register_all_kernels<true>(device); }
void set_stream_finder(StreamFinder finder) { stream_finder = finder; }

}  // namespace pyronn::tf
