// Runs a planar job as a larger batch of turned and mirrored copies on fewer views.
//
// The copies are never stored as arrays. The kernels mirror each line while they repack it (see
// repack.h), and the copies that swap x and y read from, or add to, one transposed image.
#pragma once

#include "src/cpu/job.h"

namespace pyronn {

// The job's items times the symmetry's copies must fit one job of these kernels.
void run_symmetric(Operator op, const Job& job, const Symmetry& symmetry, const Kernels& kernels);

}  // namespace pyronn
