// The entry points of the fat binary. The tests compile this same file for the host.
#include "cuda/general.h"
#include "cuda/geometry_gradient.h"
#include "cuda/leaning.h"
#include "cuda/pack.h"
#include "cuda/planar.h"
#include "cuda/upright.h"
#include "cuda/wedge.h"

#define PYRONN_ENTRY(name, blocks, ...)                                       \
  extern "C" __global__ void __launch_bounds__(pyronn::gpu::kThreads, blocks) \
      pyronn_##name(const pyronn::gpu::Arguments arguments) {                 \
    pyronn::gpu::__VA_ARGS__(arguments);                                      \
  }
#define PYRONN_HELPER(name) PYRONN_ENTRY(name, 4, name)
#define PYRONN_OPERATOR(name, task, family, blocks, function, ...) \
  PYRONN_ENTRY(name, blocks, function<pyronn::gpu::Tile<__VA_ARGS__>>)

PYRONN_HELPER_KERNELS(PYRONN_HELPER)
PYRONN_OPERATOR_KERNELS(PYRONN_OPERATOR)
