// The op types of our own. Saved models hold these signatures, so they only ever gain attributes
// that have defaults. docs/architecture.md describes them.
#include "src/tensorflow/ops.h"

#include "src/cpu/cpu.h"
#include "src/tensorflow/wrappers.h"

namespace pyronn::tf {
namespace {

Settings read_settings(const Attributes& attributes) {
  return parse_settings(attributes.integers("volume_shape"), attributes.integers("detector_shape"),
                        attributes.text("beam"), attributes.text("detector"),
                        attributes.text("weighting"));
}

template <Operator kOp>
struct OperatorKernel {
  const Settings settings;

  explicit OperatorKernel(const Attributes& attributes) : settings(read_settings(attributes)) {}

  void compute(const Context& context) const {
    const Tensor data = context.input(0), vectors = context.input(1);
    const Scan scan =
        make_scan(kOp, settings, data.shape(), vectors.shape(), vectors.data<double>());
    const Plan plan = make_plan(scan);
    const Tensor output = context.output(output_shape(kOp, scan));
    run_on_cpu(kOp, plan, data.data<float>(), output.data<float>());
  }
};

template <Operator kOp>
void register_operator(const char* name) {
  register_op(name, {makes_sinogram(kOp) ? "volume: float" : "sinogram: float", "vectors: double"},
              "output: float",
              {"volume_shape: list(int)", "detector_shape: list(int)", "beam: {'parallel', 'cone'}",
               "detector: {'flat', 'curved'} = 'flat'",
               "weighting: {'depth', 'distance'} = 'depth'", "learnable: bool = false"});
  register_kernel<OperatorKernel<kOp>>(name, "CPU");
}

}  // namespace

void register_ops() {
  register_operator<Operator::kProject>("PyronnProject");
  register_operator<Operator::kBackproject>("PyronnBackproject");
  register_operator<Operator::kVoxelBackproject>("PyronnVoxelBackproject");
  register_operator<Operator::kVoxelProject>("PyronnVoxelProject");
}

}  // namespace pyronn::tf
