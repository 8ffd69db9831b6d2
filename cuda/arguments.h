// What the launcher hands to the kernels. Host and device both compile this file.
#pragma once

#include <cstdint>

#include "src/core/view.h"
#include "src/core/wedge.h"

namespace pyronn::gpu {

// Every kernel takes one Arguments, in one-dimensional blocks of kThreads.
constexpr int kThreads = 256, kWarp = 32, kWarps = kThreads / kWarp;
// Zeros around a packed array: on each side of its outer and middle axes, and of a 3D array's inner
// one.
constexpr int kBorder = 2, kInnerBorder = 4;
constexpr int kPackTile = 1024;  // floats that a block repacks
constexpr int kLineRecord = 16;  // bytes for each detector column in the table of lines
constexpr int kSumColumns = 32,
              kSumRows = kThreads / kSumColumns;  // of a block that adds up copies
// The leaning kernels that interpolate count the cells of a packed array in 32 bits, with a bias.
constexpr int64_t kMostLeaningCells = 3'000'000'000;

// Both arrays are [group][outer][middle][inner]: a volume as [y][x][z] and a sinogram as
// [view][u][v]. In the planar layout the inner axis is a group of 2D items instead.
struct Extent {
  int outer, middle, inner;
};

// The caller's array, whose middle axis is contiguous. Inner cell k of a geometry's group g is its
// slice number g * inner + k.
struct Array {
  float* data;
  int64_t item_stride, slice_stride, outer_stride;
  int item_slices;          // in a batch item
  int64_t geometry_slices;  // in all the items of a geometry
};

// The kernels' copy of it, with the inner axis contiguous.
struct Packed {
  float* data;  // cell (0, 0, 0) of the first group
  int64_t group_stride, outer_stride, middle_stride;
};

// How a scan with symmetry is run as turned copies of each item; src/core/symmetry.h explains it.
// The Sizes of the Arguments are then those of the reduced scan.
struct Copies {
  int count;      // of each item; 0 without symmetry
  unsigned maps;  // the GridMap of copy c is in the three bits from 3 * c on
  int height;     // of the whole image
  int views;      // of the whole scan
  // Each entry is 2 * index + whether the detector is reversed, or -1 for none. A back projection
  // has the whole scan's view for each [reduced view][copy]. A projection has the index into that
  // table for each [whole view][2].
  const int* links;
};

// What `pack` does.
struct Packing {
  Array from;
  Packed to, also_to;  // the second has no data unless a planar volume gets two copies
  bool is_sinogram;
  Extent extent;
  int inner_border;
  int inner_tile, middle_tile;  // cells that a block covers; their product is kPackTile
  // What a 3D sinogram is multiplied by, ahead of the ray-driven transpose.
  enum Factor : int {
    kOne,
    kUprightLength,  // its ray's length from slice to slice
    kGeneralLength,  // the same for the rays that step along `axis`, and 0 for the rest
  } factor;
};

struct Line;

struct Arguments : Sizes {
  Optics optics;
  const View* views_of;     // [geometries][views]
  const WedgeView* wedges;  // in their place, for a helical scan's wedges
  int64_t groups;           // in a geometry

  // A block's index counts through `blocks`, fastest first, then through the parts, and then
  // through the groups. A kernel may take several launches, each from its own first block on.
  unsigned blocks[3];
  unsigned first_block;

  // A small call splits the sum over views or slices into parts, so that it fills the GPU. Each
  // part has its own output, `part_stride` floats after the one before, and `add_parts` adds them
  // up.
  unsigned parts;
  int64_t part_stride;
  unsigned summed_parts;  // these two are for `add_parts`, which itself has one part
  const float* part_outputs;
  Copies copies;

  // In the planar layout: the items in a group, and how the threads of a block stand.
  int width;
  int thread_columns, thread_rows;

  // In the 3D ray-driven transpose: the axis of this pass, and whether it adds to the output.
  int axis;
  int add;

  Packed volume;
  Packed volume_for_x;  // for planar rays that step along x: `volume`, or a copy with y faster
  Packed sinogram;
  Array output;
  Line* lines;  // [geometries][views][u], for the planar ray-driven transpose
  Packing packing;
};

}  // namespace pyronn::gpu
