#ifdef __x86_64__
#if __GNUC__ == 12  // which warns of its own intrinsics
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#include "src/cpu/prelude.h"

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma,avx512f,avx512dq,avx512vl"))), \
                             apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx2,fma,avx512f,avx512dq,avx512vl")
#endif

#define PYRONN_TARGET avx512
#include "src/cpu/vector_avx512.h"

#include "src/cpu/kernels.h"

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif

namespace pyronn {
namespace {

// A batch that fits eight lanes is faster in them.
bool is_narrow(const Job& job) { return job.items > 1 && job.items <= 8; }

void run(Operator op, const Job& job) {
  (is_narrow(job) ? kAvx2Kernels.run : avx512::run)(op, job);
}

void differentiate(Operator op, const Job& volume, const Job& sinogram, ViewGradient* views) {
  (is_narrow(volume) ? kAvx2Kernels.differentiate : avx512::differentiate)(op, volume, sinogram,
                                                                           views);
}

}  // namespace

const Kernels kAvx512Kernels{"avx512", 8, {4, 5, 3, 2}, run, differentiate};

}  // namespace pyronn
#endif
