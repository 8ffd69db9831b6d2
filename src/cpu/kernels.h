// Picks the kernel for a job. It is compiled once for each instruction set.
#pragma once

#include "src/cpu/vector.h"

#include "src/cpu/ray_driven.h"
#include "src/cpu/upright.h"
#include "src/cpu/voxel_driven.h"

namespace pyronn::PYRONN_TARGET {

template <class Engine>
void run_with(Operator op, const Job& job) {
  switch (op) {
    case Operator::kProject:
      return project<Engine>(job);
    case Operator::kBackproject:
      return backproject<Engine>(job);
    case Operator::kVoxelBackproject:
      return voxel_backproject<Engine>(job);
    case Operator::kVoxelProject:
      return voxel_project<Engine>(job);
  }
}

inline void run(Operator op, const Job& job) {
  if (job.layout == Layout::kUpright) return run_upright(op, job);
  if (job.layout == Layout::kGeneral) return run_with<PlaneEngine>(op, job);
  if (job.items == 1) return run_with<LineEngine>(op, job);
  if (job.items <= kLanes) return run_with<BatchEngine<1>>(op, job);
  run_with<BatchEngine<2>>(op, job);
}

}  // namespace pyronn::PYRONN_TARGET
