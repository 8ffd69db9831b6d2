// Lists every kernel, with the part of the output that each of its blocks covers. The fat binary,
// the launcher and the tests all read this table. Host and device both compile this file.
#pragma once

#include "cuda/arguments.h"

// These prepare an operator's input or finish its output. Each is a function of the same name.
#define PYRONN_HELPER_KERNELS(F) F(pack) F(line_table) F(add_parts)

// A row is F(name, task, family, blocks, function, the arguments of its Tile). A multiprocessor
// must be able to hold `blocks` at once, which caps a thread's registers.
//
// Several rows may serve one task and family. The launcher takes the one whose tile suits the
// call's sizes best, and the first of equals. `python -m benchmarks.gpu_kernels` times them all.
// clang-format off
#define PYRONN_OPERATOR_KERNELS(F)                                                                 \
  F(planar8_project, kProject, kPlanar, 4, planar_project, 1, 1, 8)                                \
  F(planar4_project, kProject, kPlanar, 4, planar_project, 1, 1, 4)                                \
  F(planar1_project, kProject, kPlanar, 4, planar_project, 1, 1, 1)                                \
  F(planar8_backproject, kBackproject, kPlanar, 2, planar_backproject, 2, 2, 8)                    \
  F(planar4_backproject, kBackproject, kPlanar, 3, planar_backproject, 2, 2, 4)                    \
  F(planar1_backproject, kBackproject, kPlanar, 4, planar_backproject, 2, 2, 1)                    \
  F(planar8_voxel_backproject, kVoxelBackproject, kPlanar, 3, planar_voxel_backproject, 1, 1, 8)   \
  F(planar4_voxel_backproject, kVoxelBackproject, kPlanar, 3, planar_voxel_backproject, 1, 2, 4)   \
  F(planar1_voxel_backproject, kVoxelBackproject, kPlanar, 4, planar_voxel_backproject, 1, 4, 1)   \
  F(planar8_voxel_project, kVoxelProject, kPlanar, 2, planar_voxel_project, 4, 1, 8)               \
  F(planar4_voxel_project, kVoxelProject, kPlanar, 3, planar_voxel_project, 4, 1, 4)               \
  F(planar1_voxel_project, kVoxelProject, kPlanar, 4, planar_voxel_project, 4, 1, 1)               \
  F(planar8_ray_gradient, kRayGradient, kPlanar, 2, planar_ray_gradient, 1, 1, 8)                  \
  F(planar4_ray_gradient, kRayGradient, kPlanar, 2, planar_ray_gradient, 1, 1, 4)                  \
  F(planar1_ray_gradient, kRayGradient, kPlanar, 2, planar_ray_gradient, 1, 1, 1)                  \
  F(planar8_voxel_gradient, kVoxelGradient, kPlanar, 2, planar_voxel_gradient, 1, 1, 8)            \
  F(planar4_voxel_gradient, kVoxelGradient, kPlanar, 2, planar_voxel_gradient, 1, 1, 4)            \
  F(planar1_voxel_gradient, kVoxelGradient, kPlanar, 2, planar_voxel_gradient, 1, 1, 1)            \
  F(upright8_project, kProject, kUpright, 3, upright_project, 1, 1, 8, 8)                          \
  F(upright4_project, kProject, kUpright, 3, upright_project, 1, 2, 4, 8)                          \
  F(upright2_project, kProject, kUpright, 3, upright_project, 2, 2, 2, 8)                          \
  F(upright8_backproject, kBackproject, kUpright, 2, upright_backproject, 1, 4, 8, 8)              \
  F(upright4_backproject, kBackproject, kUpright, 2, upright_backproject, 1, 4, 4, 8)              \
  F(upright2_backproject, kBackproject, kUpright, 2, upright_backproject, 1, 4, 2, 8)              \
  F(upright8_voxel_backproject, kVoxelBackproject, kUpright, 3, upright_voxel_backproject, 2, 1, 8, 2)\
  F(upright4_voxel_backproject, kVoxelBackproject, kUpright, 2, upright_voxel_backproject, 2, 2, 4, 4)\
  F(upright2_voxel_backproject, kVoxelBackproject, kUpright, 3, upright_voxel_backproject, 2, 2, 2, 4)\
  F(upright8_voxel_project, kVoxelProject, kUpright, 2, upright_voxel_project, 4, 1, 8, 8)         \
  F(upright4_voxel_project, kVoxelProject, kUpright, 2, upright_voxel_project, 4, 1, 4, 8)         \
  F(upright2_voxel_project, kVoxelProject, kUpright, 2, upright_voxel_project, 4, 1, 2, 8)         \
  F(leaning4_project, kProject, kLeaning, 3, leaning_project, 1, 1, 4, 8)                          \
  F(leaning2_project, kProject, kLeaning, 3, leaning_project, 1, 1, 2, 8)                          \
  F(leaning4_backproject, kBackproject, kLeaning, 2, leaning_backproject, 1, 4, 4, 8)              \
  F(leaning2_backproject, kBackproject, kLeaning, 3, leaning_backproject, 1, 4, 2, 8)              \
  F(leaning4_voxel_backproject, kVoxelBackproject, kLeaning, 3, leaning_voxel_backproject, 2, 1, 4, 2)\
  F(leaning2_voxel_backproject, kVoxelBackproject, kLeaning, 2, leaning_voxel_backproject, 2, 2, 2, 4)\
  F(leaning4_voxel_project, kVoxelProject, kLeaning, 2, leaning_voxel_project, 4, 1, 4, 8)         \
  F(leaning2_voxel_project, kVoxelProject, kLeaning, 3, leaning_voxel_project, 4, 1, 2, 8)         \
  F(general_project, kProject, kGeneral, 2, general_project, 1, 1, 1, 8)                           \
  F(general_backproject, kBackproject, kGeneral, 2, general_backproject, 2, 2, 2, 4)               \
  F(general_voxel_backproject, kVoxelBackproject, kGeneral, 2, general_voxel_backproject, 1, 1, 4, 4)\
  F(general_voxel_project, kVoxelProject, kGeneral, 2, general_voxel_project, 4, 1, 2, 8)          \
  F(general_ray_gradient, kRayGradient, kGeneral, 2, general_ray_gradient, 1, 1, 1, 8)             \
  F(general_voxel_gradient, kVoxelGradient, kGeneral, 2, general_voxel_gradient, 1, 1, 1, 8)       \
  F(wedge_backproject, kVoxelBackproject, kWedge, 2, wedge_backproject, 1, 1, 8)                   \
  F(wedge_project, kVoxelProject, kWedge, 2, wedge_project, 4, 1, 4)
// clang-format on

namespace pyronn::gpu {

// The first four are in the order of Operator.
enum class Task {
  kProject,
  kBackproject,
  kVoxelBackproject,
  kVoxelProject,
  kRayGradient,
  kVoxelGradient,
};

// The faster ones come first.
enum class Family { kPlanar, kUpright, kLeaning, kGeneral, kWedge };

// The cells that a thread owns along each axis of the output. The axes are (u, view, v) in a
// sinogram and (x, y, z) in a volume. In the upright and leaning back projections, the first is the
// axis that the rays of a pass step along, and the second is the other one in the plane.
//
// - In the planar family the third axis holds the items. A block's threads stand in the
//   `thread_columns` x `thread_rows` of the Arguments.
// - In 3D a warp's lanes lie along the third axis, and a block has `warps0` warps along the first.
// - In the wedge family a warp's lanes lie along the first axis, and the warps along the second.
struct TileShape {
  int cells[3];
  int warps0;
};

template <int kCellsAlong0, int kCellsAlong1, int kCellsAlong2, int kWarpsAlong0 = 1>
struct Tile {
  static constexpr int kCells0 = kCellsAlong0, kCells1 = kCellsAlong1, kCells2 = kCellsAlong2;
  static constexpr int kWarps0 = kWarpsAlong0, kWarps1 = kWarps / kWarps0;
  // A block's size in 3D.
  static constexpr int kSize0 = kWarps0 * kCells0, kSize1 = kWarps1 * kCells1,
                       kSize2 = kWarp * kCells2;
  static constexpr TileShape shape() { return {{kCells0, kCells1, kCells2}, kWarps0}; }
};

#define PYRONN_ENUMERATE_HELPER(name) name,
#define PYRONN_ENUMERATE(name, ...) name,
enum class Kernel {
  PYRONN_HELPER_KERNELS(PYRONN_ENUMERATE_HELPER) PYRONN_OPERATOR_KERNELS(PYRONN_ENUMERATE) kCount
};
#undef PYRONN_ENUMERATE_HELPER
#undef PYRONN_ENUMERATE

}  // namespace pyronn::gpu
