// The GPU's entry points. They throw Error, and need a current context that has no obstacle().
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "src/core/plan_cache.h"
#include "src/core/wedge_plan.h"

namespace pyronn {

struct GpuQueue {
  // Device memory, aligned to 16 bytes. It is asked for once per call, before anything is queued,
  // and must stay until the queued work is done. It may throw Error.
  std::function<void*(int64_t bytes)> allocate;
  // The stream that orders the caller's work. Without one, a call waits for the whole context
  // before it starts and again before it returns.
  std::optional<void*> stream;
  // The name of a row in cuda/kernel_table.h, for tests and benchmarks; null for the fastest.
  const char* kernel = nullptr;
};

// `input` and `output` are in device memory.
void run_on_gpu(Operator op, const PreparedPlan& prepared, const float* input, float* output,
                const GpuQueue& queue);
void run_on_gpu(Operator op, const WedgePlan& plan, const float* input, float* output,
                const GpuQueue& queue);

// The most that run_on_gpu() asks its queue to allocate, on any GPU. These need no driver.
int64_t most_scratch_bytes(Operator op, const PreparedPlan& prepared);
int64_t most_scratch_bytes(Operator op, const WedgePlan& plan);

// As geometry_gradient_on_cpu(). `gradient` is in host memory, so this waits for the stream.
void geometry_gradient_on_gpu(Operator op, const Scan& scan, const float* volume,
                              const float* sinogram, double* gradient, const GpuQueue& queue);

}  // namespace pyronn
