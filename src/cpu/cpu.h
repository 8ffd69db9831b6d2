// Runs an operator on the CPU.
#pragma once

#include <vector>

#include "src/core/plan_cache.h"
#include "src/cpu/job.h"

namespace pyronn {

// The kernels that this CPU can run, fastest first.
const std::vector<const Kernels*>& available_kernels();

// Applies an operator. The result does not depend on the number of threads. Throws Error.
void run_on_cpu(Operator op, const PreparedPlan& prepared, const float* input, float* output,
                const Kernels& kernels = *available_kernels().front());

// The derivative of <sinogram, A volume> by each number of the scan's vectors, shaped like them. A
// is the projector of the operator's pair. Throws Error.
void geometry_gradient_on_cpu(Operator op, const Scan& scan, const float* volume,
                              const float* sinogram, double* gradient,
                              const Kernels& kernels = *available_kernels().front());

}  // namespace pyronn
