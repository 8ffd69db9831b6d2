#include "src/cpu/prelude.h"

#define PYRONN_TARGET portable
#include "src/cpu/vector_portable.h"

#include "src/cpu/kernels.h"

const pyronn::Kernels pyronn::kPortableKernels{
    "portable", portable::kLanes, {1, 2, 1, 1}, portable::run, portable::differentiate};
