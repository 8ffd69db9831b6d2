// Everything that the kernels include and that is not theirs. It comes before the instruction set
// is switched, or the linker could give other code an AVX2 copy of an inline function.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <vector>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "src/core/scratch.h"
#include "src/core/thread_pool.h"
#include "src/core/view.h"
#include "src/cpu/job.h"

namespace pyronn {
template <class... Types>
struct TypeList {};
}  // namespace pyronn

#define PYRONN_INLINED __attribute__((always_inline))  // for a lambda
#define PYRONN_INLINE inline PYRONN_INLINED
