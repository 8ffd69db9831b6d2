// The derivative of <sinogram, A volume> by the coefficients of each view.
//
// A few blocks share a view's rays or voxels. Each thread sums its share in registers, the block
// adds those up in a fixed order, and `add_parts` adds up the blocks. Blocks: shares, views; the
// groups are the geometries. In 2D a thread first sums over kItems items; 3D has kItems = 0.
#pragma once

#include "cuda/general.h"
#include "cuda/planar.h"

namespace pyronn::gpu {

// Each warp adds up one coefficient at a time: first in its lanes, and then across them.
PYRONN_INLINE void write_block_sum(const Arguments& a, const Block& block,
                                   const BasicView<float>& gradient) {
  __shared__ float of_threads[kWarps][kThreads], of_lanes[kViewCoefficients][kWarp + 1];
  float values[kViewCoefficients];
  memcpy(values, &gradient, sizeof values);
#pragma unroll
  for (int first = 0; first < kViewCoefficients; first += kWarps) {
#pragma unroll
    for (int k = 0; k < kWarps; ++k) {
      if (first + k < kViewCoefficients) of_threads[k][threadIdx.x] = values[first + k];
    }
    __syncthreads();
    if (first + warp() < kViewCoefficients) {
      float sum = 0;
      for (int k = lane(); k < kThreads; k += kWarp) sum += of_threads[warp()][k];
      of_lanes[first + warp()][lane()] = sum;
    }
    __syncthreads();
  }
  if (threadIdx.x >= kViewCoefficients) return;
  float sum = 0;
  for (int k = 0; k < kWarp; ++k) sum += of_lanes[threadIdx.x][k];
  const int64_t view = block.group * a.views + block.at[1];
  a.output.data[block.at[0] * a.part_stride + view * kViewCoefficients + threadIdx.x] = sum;
}

// Calls visit(group, outer, middle, inner) for this thread's share of a geometry's cells.
template <class Visit>
PYRONN_INLINE void for_each_share(const Arguments& a, const Block& block, Extent n,
                                  const Visit& visit) {
  // The threads of a line of the inner axis; a block takes several lines at once.
  int lanes = 1;
  while (lanes < n.inner && lanes < kWarp) lanes *= 2;
  const unsigned lines = static_cast<unsigned>(n.outer) * n.middle, at_once = kThreads / lanes;
  for (int64_t group = block.group * a.groups; group < (block.group + 1) * a.groups; ++group) {
    for (unsigned line = block.at[0] * at_once + threadIdx.x / lanes; line < lines;
         line += a.blocks[0] * at_once) {
      const int outer = line / n.middle, middle = line % n.middle;
      for (int k = threadIdx.x % lanes; k < n.inner; k += lanes) visit(group, outer, middle, k);
    }
  }
}

PYRONN_INLINE const float* cell_of(const Packed& array, int64_t group, int outer, int middle) {
  return array.data + group * array.group_stride + outer * array.outer_stride +
         middle * array.middle_stride;
}

// What a cell holds for this thread, to weigh probes of the other array with.
template <int kItems>
class Factors {
 public:
  PYRONN_INLINE Factors(const Arguments& a, const float* cell) : items_(a) {
    items_.read(cell, factors_);
  }

  PYRONN_INLINE Probe<float> probe(const float* line, const Split& p, int64_t stride) const {
    const float left = dot(line + p.cell * stride),
                slope = dot(line + (p.cell + 1) * stride) - left;
    return {fmadd(slope, p.fraction, left), slope, 0};
  }

 private:
  PYRONN_INLINE float dot(const float* cell) const {
    float values[kItems], sum = 0;
    items_.read(cell, values);
#pragma unroll
    for (int k = 0; k < kItems; ++k) sum = fmadd(values[k], factors_[k], sum);
    return sum;
  }

  Items<kItems> items_;
  float factors_[kItems];
};

template <int kItems>
PYRONN_INLINE int threads_of_cell(const Arguments& a, int depth) {
  if constexpr (kItems > 0) return a.width / kItems;
  return depth;
}

template <int kItems>
PYRONN_INLINE void ray_gradient(const Arguments& a) {
  constexpr bool kPlanes = kItems == 0;
  const Block block(a);
  const View& view = a.views_of[block.group * a.views + block.at[1]];
  BasicView<float> gradient{};
  const auto add_pixel = [&](int64_t group, int, int u, int k) {
    const float* pixel = cell_of(a.sinogram, group, block.at[1], u);
    const int v = kPlanes ? k : 0;
#pragma unroll
    for (int axis = 0; axis < (kPlanes ? 3 : 2); ++axis) {
      if (!(view.axes >> axis & 1)) continue;
      const Path path(a, view, axis, v, u, kPlanes);
      RaySums<float> s{};
      if constexpr (kPlanes) {
        for_each_sample(a, cell_of(a.volume, group, 0, 0), axis, path,
                        [&](float t, const Probe<float>& at) { s.add(at, t); });
        const float y = pixel[v];
        s = {s.value * y, s.by_p * y, s.by_q * y, s.by_dp * y, s.by_dq * y};
      } else {
        const Factors<kItems> factors(a, pixel);
        const Packed image = axis == 0 ? a.volume_for_x : a.volume;
        const int64_t stride = stride_along(image, axis);
        const float* line = cell_of(image, group, 0, 0) + path.slices.begin * stride;
        float t = path.slices.begin - middle(size_along(a, axis));
#pragma unroll 2
        for (int slice = path.slices.begin; slice < path.slices.end;
             ++slice, t += 1, line += stride) {
          const Split p(fmadd(t, path.ray.dp, path.ray.p), size_along(a, 1 - axis));
          s.add(factors.probe(line, p, stride_along(image, 1 - axis)), t);
        }
      }
      add_ray_gradient(view, axis, u - middle(a.nu), v - middle(a.nv), s, gradient);
    }
  };
  for_each_share(a, block, {1, a.nu, threads_of_cell<kItems>(a, a.nv)}, add_pixel);
  write_block_sum(a, block, gradient);
}

template <int kItems>
PYRONN_INLINE void voxel_gradient(const Arguments& a) {
  constexpr bool kPlanes = kItems == 0;
  const Block block(a);
  const View& view = a.views_of[block.group * a.views + block.at[1]];
  BasicView<float> gradient{};
  const auto add_voxel = [&](int64_t group, int j, int i, int k) {
    const float x = i - middle(a.n[0]), y = j - middle(a.n[1]),
                z = kPlanes ? k - middle(a.n[2]) : 0;
    const Shadow<float> point = shadow(view, a.optics, x, y, z);
    const float* voxel = cell_of(a.volume, group, j, i);
    const float* columns = cell_of(a.sinogram, group, block.at[1], 0);
    const Split u(point.u + middle(a.nu), a.nu);
    Probe<float> s;
    if constexpr (kPlanes) {
      s = probe(columns, u, a.sinogram.middle_stride, Split(point.v + middle(a.nv), a.nv), 1);
      const float value = __ldg(voxel + k);
      s = {s.value * value, s.by_p * value, s.by_q * value};
    } else {
      s = Factors<kItems>(a, voxel).probe(columns, u, a.sinogram.middle_stride);
    }
    add_voxel_gradient<kPlanes>(view, a.optics, x, y, z, s, gradient);
  };
  for_each_share(a, block, {a.n[1], a.n[0], threads_of_cell<kItems>(a, a.n[2])}, add_voxel);
  write_block_sum(a, block, gradient);
}

template <class Tile>
PYRONN_INLINE void planar_ray_gradient(const Arguments& a) {
  ray_gradient<Tile::kCells2>(a);
}
template <class Tile>
PYRONN_INLINE void planar_voxel_gradient(const Arguments& a) {
  voxel_gradient<Tile::kCells2>(a);
}
template <class Tile>
PYRONN_INLINE void general_ray_gradient(const Arguments& a) {
  ray_gradient<0>(a);
}
template <class Tile>
PYRONN_INLINE void general_voxel_gradient(const Arguments& a) {
  voxel_gradient<0>(a);
}

}  // namespace pyronn::gpu
