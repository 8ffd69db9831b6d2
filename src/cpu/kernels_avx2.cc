#ifdef __x86_64__
#include "src/cpu/prelude.h"

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx2,fma")
#endif

#define PYRONN_TARGET avx2
#include "src/cpu/vector_avx2.h"

#include "src/cpu/kernels.h"

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif

const pyronn::Kernels pyronn::kAvx2Kernels{
    "avx2", avx2::kLanes, {2, 2, 1, 1}, avx2::run, avx2::differentiate};
#endif
