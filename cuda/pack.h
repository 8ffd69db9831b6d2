// The kernels that come before and after an operator. One repacks the input with its inner axis
// contiguous and a border of zeros. The other adds up the output's parts and its symmetric copies.
#pragma once

#include "cuda/device.h"
#include "src/core/ray_column.h"
#include "src/core/symmetry.h"

namespace pyronn::gpu {

// A pixel's value times its ray's length from slice to slice.
PYRONN_INLINE float scaled(const Arguments& a, const View& view, int u, int v, float value) {
  const float row = v - middle(a.nv);
  if (a.packing.factor == Packing::kGeneralLength) {
    const float length = trace(view, a.axis, pixel_at(view, u - middle(a.nu), row)).length;
    return length > 0 ? value * length : 0;
  }
  const int axis = axis_of_column(view, a, u);
  return value * step_length(view, axis, trace_column(view, a.optics, a, axis, u), row);
}

// One of the turned copies of an image. Its cell (x, y) is the image's at T(x, y).
class TurnedCopy {
 public:
  PYRONN_INLINE TurnedCopy(const Arguments& a, int copy)
      : map_(a.copies.maps >> 3 * copy), width_(a.n[0]), height_(a.copies.height) {
    rows_ = a.n[1] < height_ && map_ & kFlipY ? height_ / 2 : a.n[1];
  }

  // Both return an index into one slice, or -1 for a cell that the copy leaves to another.
  PYRONN_INLINE int64_t in_image(int x, int y) const {
    if (y >= rows_) return -1;
    return map_ & kSwap ? index(flip_y(y), flip_x(x)) : index(flip_x(x), flip_y(y));
  }
  PYRONN_INLINE int64_t in_copy(int x, int y) const {
    const int row = flip_y(map_ & kSwap ? x : y);
    return row < rows_ ? index(flip_x(map_ & kSwap ? y : x), row) : -1;
  }

 private:
  PYRONN_INLINE int64_t index(int x, int y) const { return int64_t{y} * width_ + x; }
  PYRONN_INLINE int flip_x(int x) const { return map_ & kFlipX ? width_ - 1 - x : x; }
  PYRONN_INLINE int flip_y(int y) const { return map_ & kFlipY ? height_ - 1 - y : y; }

  int map_, width_, height_, rows_;
};

// The value that goes into one cell of the packed array.
PYRONN_INLINE float packed_value(const Arguments& a, const Block& block, int o, int m, int k) {
  const Array& from = a.packing.from;
  const int copies = max(a.copies.count, 1);
  const int64_t slice = block.slice(a, from.geometry_slices * copies, a.packing.extent.inner, k);
  if (slice < 0) return 0;
  if (a.copies.count == 0) {
    const float value = from.data[start_of(from, slice) + o * from.outer_stride + m];
    return a.packing.factor == Packing::kOne ? value : scaled(a, block.views(a)[o], m, k, value);
  }
  const int copy = static_cast<int>(slice) % copies;
  const float* item = from.data + start_of(from, static_cast<int>(slice) / copies);
  if (!a.packing.is_sinogram) {
    const int64_t cell = TurnedCopy(a, copy).in_image(m, o);
    return cell < 0 ? 0 : item[cell];
  }
  const int link = a.copies.links[o * copies + copy];
  return link < 0 ? 0 : item[link / 2 * from.outer_stride + (link & 1 ? a.nu - 1 - m : m)];
}

// Goes through a tile in shared memory, so that reads and writes are both coalesced. Blocks: tiles
// of the inner axis, tiles of the middle one, the outer one.
PYRONN_INLINE void pack(const Arguments& a) {
  __shared__ float tile[kPackTile + kWarp];
  const Block block(a);
  const Extent n = a.packing.extent;
  const int inner_tile = a.packing.inner_tile, middle_tile = a.packing.middle_tile;
  const int inner_bits = __popc(inner_tile - 1), middle_bits = __popc(middle_tile - 1);
  const int first_k = block.at[0] * inner_tile - a.packing.inner_border;
  const int first_m = block.at[1] * middle_tile - kBorder, o = block.at[2] - kBorder;

#pragma unroll
  for (int first = 0; first < kPackTile; first += kThreads) {
    const int cell = first + threadIdx.x, row = cell >> middle_bits;
    const int k = first_k + row, m = first_m + (cell & (middle_tile - 1));
    const bool inside = k >= 0 && m >= 0 && m < n.middle && o >= 0 && o < n.outer;
    // One float of padding to a row spreads a column over the banks.
    tile[cell + row] = inside ? packed_value(a, block, o, m, k) : 0.0f;
  }
  __syncthreads();
  const auto store = [&](const Packed& to) {
    float* line = to.data + block.group * to.group_stride + o * to.outer_stride;
#pragma unroll
    for (int first = 0; first < kPackTile; first += kThreads) {
      const int cell = first + threadIdx.x, row = cell & (inner_tile - 1),
                column = cell >> inner_bits;
      const int k = first_k + row, m = first_m + column;
      if (k < n.inner + a.packing.inner_border && m < n.middle + kBorder)
        line[m * to.middle_stride + k] = tile[row * (middle_tile + 1) + column];
    }
  };
  store(a.packing.to);
  if (a.packing.also_to.data) store(a.packing.also_to);
}

// Adds up the parts in a fixed order, so that results repeat. Without symmetry the blocks run along
// the flat output. With it they are: tiles of x or u, tiles of y or the views, slices.
PYRONN_INLINE void add_parts(const Arguments& a) {
  const auto total = [&](int64_t cell) {
    float sum = 0;
#pragma unroll 4
    for (unsigned part = 0; part < a.summed_parts; ++part)
      sum += a.part_outputs[part * a.part_stride + cell];
    return sum;
  };
  const Block block(a);
  const int copies = a.copies.count;
  if (copies == 0) {
    const int64_t cell = int64_t{block.at[0]} * kThreads + threadIdx.x;
    if (cell < a.part_stride) a.output.data[cell] = total(cell);
    return;
  }
  // A warp covers 8 x 4 cells, so that it also reads a transposed copy in long pieces.
  const int m = block.at[0] * kSumColumns + warp() % 4 * 8 + lane() % 8,
            o = block.at[1] * kSumRows + warp() / 4 * 4 + lane() / 8;
  const int64_t first_copy = int64_t{block.at[2]} * copies;
  float sum = 0;
  if (a.packing.is_sinogram) {  // the input was one, so this is a back projection
    if (m >= a.n[0] || o >= a.copies.height) return;
    for (int copy = 0; copy < copies; ++copy) {
      const int64_t cell = TurnedCopy(a, copy).in_copy(m, o);
      if (cell >= 0) sum += total((first_copy + copy) * a.n[0] * a.n[1] + cell);
    }
  } else {
    if (m >= a.nu || o >= a.copies.views) return;
    for (int k = 0; k < 2; ++k) {
      const int link = a.copies.links[2 * o + k];
      if (link < 0) continue;
      const int64_t row = (first_copy + link / 2 % copies) * a.views + link / 2 / copies;
      sum += total(row * a.nu + (link & 1 ? a.nu - 1 - m : m));
    }
  }
  a.output.data[start_of(a.output, block.at[2]) + o * a.output.outer_stride + m] = sum;
}

}  // namespace pyronn::gpu
