// The unit of work of a CPU kernel: arrays that share one geometry.
#pragma once

#include <cstdint>

#include "src/core/plan.h"
#include "src/core/symmetry.h"
#include "src/core/vector_gradient.h"

namespace pyronn {

constexpr int kMaxItems = 16;

struct Job : Sizes {
  Layout layout;
  bool may_lean;
  Optics optics;
  int axes;
  const View* view;
  int64_t view_stride;  // in floats, of the caller's sinogram
  int threads;
  int items;  // above 1 only in the planar layout
  const float* input[kMaxItems];
  float* output[kMaxItems];
  int slices;       // the plan's
  int first_slice;  // that of the first item; the others follow on
  // If this is set, the sizes and views are those of its reduced scan, and item k is copy
  // k % copies of a whole array. The kernels then add to their outputs. See symmetric.h.
  const Symmetry* symmetry = nullptr;

  int slice(int item) const { return (first_slice + item) % slices; }
};

// The kernels, as compiled for one instruction set.
struct Kernels {
  const char* name;
  int lanes;  // of the narrowest kernel for a batch; a job takes up to twice as many items
  int most_singles[4];  // by Operator: up to this many items, one by one is the faster way
  void (*run)(Operator op, const Job& job);
  // Adds to each view's gradient. The two jobs differ in their inputs alone.
  void (*differentiate)(Operator op, const Job& volume, const Job& sinogram, ViewGradient* views);
};

extern const Kernels kPortableKernels;
#ifdef __x86_64__
extern const Kernels kAvx2Kernels, kAvx512Kernels;
#endif

}  // namespace pyronn
