// Picks the kernel for a job. It is compiled once for each instruction set.
#pragma once

#include "src/cpu/vector.h"

#include "src/cpu/batch_backproject.h"
#include "src/cpu/geometry_gradient.h"
#include "src/cpu/image_backproject.h"
#include "src/cpu/image_voxel_project.h"
#include "src/cpu/leaning_rays.h"
#include "src/cpu/leaning_voxels.h"
#include "src/cpu/plane_engine.h"
#include "src/cpu/ray_driven.h"
#include "src/cpu/stack_gradient.h"
#include "src/cpu/upright.h"
#include "src/cpu/voxel_driven.h"

namespace pyronn::PYRONN_TARGET {

// The vectors that the most items of a job fill.
constexpr int kMostVectors = std::min(2, kMaxItems / kLanes);

// Calls body(engine) with the engine for a planar job, or for any job in the general layout.
template <class Body>
void with_engine(const Job& job, const Body& body) {
  if (job.layout != Layout::kPlanar) return body(PlaneEngine{});
  if (job.items == 1) return body(LineEngine{});
  job.items <= kLanes ? body(BatchEngine<1>{}) : body(BatchEngine<kMostVectors>{});
}

inline bool suits_leaning(Operator op, const Job& job) {
  if (!job.may_lean || !(is_ray_driven(op) || suits_leaning_voxels(job))) return false;
  if (job.layout == Layout::kLeaning) return true;
  // The upright kernels cost less for each vector, but more for each column. So they lose where
  // columns are short, as in a helical scan with few rows. Their transposes do not.
  const int vectors = op == Operator::kProject ? 4 : op == Operator::kVoxelBackproject ? 3 : 0;
  return kHasPermute && std::min(job.nv, job.n[2]) <= vectors * kLanes;
}

inline void run_leaning(Operator op, const Job& job) {
  if (is_ray_driven(op))
    return makes_sinogram(op) ? leaning_project(job) : leaning_backproject(job);
  makes_sinogram(op) ? leaning_voxel_project(job) : leaning_voxel_backproject(job);
}

inline void run(Operator op, const Job& job) {
  if (suits_leaning(op, job)) return run_leaning(op, job);
  if (job.layout == Layout::kUpright) return run_upright(op, job);
  if (op == Operator::kBackproject && suits_image_backproject(job)) return image_backproject(job);
  if (op == Operator::kVoxelProject && suits_image_voxel_project(job))
    return image_voxel_project(job);
  with_engine(job, [&](auto engine) {
    using Engine = decltype(engine);
    switch (op) {
      case Operator::kProject:
        return project<Engine>(job);
      case Operator::kBackproject:
        if constexpr (Engine::kWidth > 1) {
          if (suits_batch_backproject(job)) return batch_backproject<Engine>(job);
        }
        return backproject<Engine>(job);
      case Operator::kVoxelBackproject:
        return voxel_backproject<Engine>(job);
      case Operator::kVoxelProject:
        return voxel_project<Engine>(job);
    }
  });
}

inline void differentiate(Operator op, const Job& volume, const Job& sinogram,
                          ViewGradient* views) {
  if (volume.layout == Layout::kUpright) {
    return (is_ray_driven(op) ? upright_ray_gradient : upright_voxel_gradient)(volume, sinogram,
                                                                               views);
  }
  if (volume.slices > 1) {
    const bool wide = volume.items > kLanes;
    const auto rays = wide ? stack_ray_gradient<kMostVectors> : stack_ray_gradient<1>;
    const auto voxels = wide ? stack_voxel_gradient<kMostVectors> : stack_voxel_gradient<1>;
    return (is_ray_driven(op) ? rays : voxels)(volume, sinogram, views);
  }
  with_engine(volume, [&](auto engine) {
    using Engine = decltype(engine);
    (is_ray_driven(op) ? ray_gradient<Engine> : voxel_gradient<Engine>)(volume, sinogram, views);
  });
}

}  // namespace pyronn::PYRONN_TARGET
