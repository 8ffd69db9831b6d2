// What the launcher hands to the kernels. Host and device both compile this file.
#pragma once

#include <cstdint>

#include "src/core/view.h"

// Every kernel takes one Arguments, in one-dimensional blocks of kThreads.
// clang-format off
#define PYRONN_KERNELS(F)                                                                         \
  F(pack) F(line_table) F(column_table)                                                           \
  F(planar1_project) F(planar1_backproject) F(planar1_voxel_backproject) F(planar1_voxel_project) \
  F(planar4_project) F(planar4_backproject) F(planar4_voxel_backproject) F(planar4_voxel_project) \
  F(planar8_project) F(planar8_backproject) F(planar8_voxel_backproject) F(planar8_voxel_project) \
  F(upright_project) F(upright_backproject) F(upright_voxel_backproject) F(upright_voxel_project) \
  F(general_project) F(general_backproject) F(general_voxel_backproject) F(general_voxel_project) \
  F(planar1_ray_gradient) F(planar1_voxel_gradient) F(planar4_ray_gradient)                       \
  F(planar4_voxel_gradient) F(planar8_ray_gradient) F(planar8_voxel_gradient)                     \
  F(general_ray_gradient) F(general_voxel_gradient)
// clang-format on

namespace pyronn::gpu {

constexpr int kThreads = 256, kWarp = 32, kWarps = kThreads / kWarp;
// Zeros around a packed array: on each side of its outer and middle axes, and of a 3D array's inner
// one.
constexpr int kBorder = 2, kInnerBorder = 4;
constexpr int kPackTile = 1024;  // floats that a block repacks
// What one thread owns: cells along v or z in 3D, and neighbours in a transposed kernel.
constexpr int kDepth = 8, kStrip = 4;
constexpr int kColumnRecord = 32, kLineRecord = 16;  // bytes for each detector column in a table

// Both arrays are [group][outer][middle][inner]: a volume as [y][x][z] and a sinogram as
// [view][u][v]. In the planar layout the inner axis is a group of 2D items instead.
struct Extent {
  int outer, middle, inner;
};

// The caller's array. Inner cell k of a geometry's group g is its slice number g * inner + k.
struct Array {
  float* data;
  int64_t item_stride, slice_stride, outer_stride, middle_stride;
  int slices;  // in a batch item
};

// The kernels' copy of it, with the inner axis contiguous.
struct Packed {
  float* data;  // cell (0, 0, 0) of the first group
  int64_t group_stride, outer_stride, middle_stride;
};

struct Arguments : Sizes {
  Optics optics;
  const View* views_of;  // [geometries][views]
  int64_t groups;        // in a geometry
  int64_t slices;        // in a geometry, over all its items
  int width;             // of a group in the planar layout
  int patch_columns;     // of the cells that a block covers there
  unsigned blocks[3];    // the block index counts through these, fastest first, and then the groups
  int axis;              // of a pass
  int add;               // whether that adds to the output

  Array array;       // the output; for `pack`, the input
  Packed packed[2];  // the input for each axis; for a gradient, the volume and the sinogram
  void* table;       // records for the detector's columns; for a gradient, each block's sums

  // For `pack`.
  Extent extent;
  int inner_border, inner_tile;
  int scale;  // whether to multiply a 3D sinogram by its rays' lengths, in the general layout
              // those of the rays along `axis` alone
  int general;
};

}  // namespace pyronn::gpu
