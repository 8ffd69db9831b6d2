// The derivative of <sinogram, A volume> by the coefficients of each view.
//
// A few blocks share a view's rays or voxels. Each thread sums its share in registers, the block
// adds those up in a fixed order, and the host adds up the blocks. Blocks: shares, views; the
// groups are the geometries. Without kPlanes the inner axis holds the items of a 2D scan.
#pragma once

#include "cuda/general.h"

namespace pyronn::gpu {

PYRONN_INLINE void write_block_sum(const Arguments& a, const BasicView<float>& gradient) {
  constexpr int kAtOnce = 8;
  __shared__ float parts[kAtOnce][kThreads + 1];
  float values[kViewCoefficients];
  memcpy(values, &gradient, sizeof values);
  float* sums = static_cast<float*>(a.table) + int64_t{blockIdx.x} * kViewCoefficients;
#pragma unroll
  for (int first = 0; first < kViewCoefficients; first += kAtOnce) {
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) {
      if (first + k < kViewCoefficients) parts[k][threadIdx.x] = values[first + k];
    }
    __syncthreads();
    if (threadIdx.x < kAtOnce && first + threadIdx.x < kViewCoefficients) {
      float sum = 0;
      for (int k = 0; k < kThreads; ++k) sum += parts[threadIdx.x][k];
      sums[first + threadIdx.x] = sum;
    }
    __syncthreads();
  }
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

PYRONN_INLINE Probe<float> probe_line(const float* line, const Split& p, int64_t stride) {
  const float left = __ldg(line + p.cell * stride),
              slope = __ldg(line + (p.cell + 1) * stride) - left;
  return {fmadd(slope, p.fraction, left), slope, 0};
}

template <bool kPlanes>
PYRONN_INLINE void ray_gradient(const Arguments& a) {
  const Block block(a);
  const View& view = a.views_of[block.group * a.views + block.at[1]];
  BasicView<float> gradient{};
  for_each_share(
      a, block, {1, a.nu, kPlanes ? a.nv : a.width}, [&](int64_t group, int, int u, int k) {
        const float* volume = cell_of(a.packed[0], group, 0, 0);
        const float y = cell_of(a.packed[1], group, block.at[1], u)[k];
        const int v = kPlanes ? k : 0;
#pragma unroll
        for (int axis = 0; axis < (kPlanes ? 3 : 2); ++axis) {
          if (!(view.axes >> axis & 1)) continue;
          const Path path(a, view, axis, v, u, kPlanes);
          RaySums<float> s{};
          if (kPlanes) {
            follow(a, volume, axis, path,
                   [&](float t, const Probe<float>& sample) { s.add(sample, t); });
          } else {
            const int64_t stride = stride_along(a.packed[0], axis);
            const float* line = volume + k + path.slices.begin * stride;
            float t = path.slices.begin - middle(size_along(a, axis));
            for (int slice = path.slices.begin; slice < path.slices.end;
                 ++slice, t += 1, line += stride) {
              const Split p(fmadd(t, path.ray.dp, path.ray.p), size_along(a, 1 - axis));
              s.add(probe_line(line, p, stride_along(a.packed[0], 1 - axis)), t);
            }
          }
          add_ray_gradient(view, axis, u - middle(a.nu), v - middle(a.nv),
                           {s.value * y, s.by_p * y, s.by_q * y, s.by_dp * y, s.by_dq * y},
                           gradient);
        }
      });
  write_block_sum(a, gradient);
}

template <bool kPlanes>
PYRONN_INLINE void voxel_gradient(const Arguments& a) {
  const Block block(a);
  const View& view = a.views_of[block.group * a.views + block.at[1]];
  BasicView<float> gradient{};
  for_each_share(
      a, block, {a.n[1], a.n[0], kPlanes ? a.n[2] : a.width},
      [&](int64_t group, int j, int i, int k) {
        const float x = i - middle(a.n[0]), y = j - middle(a.n[1]),
                    z = kPlanes ? k - middle(a.n[2]) : 0;
        const Shadow<float> point = shadow(view, a.optics, x, y, z);
        const float* columns = cell_of(a.packed[1], group, block.at[1], 0);
        const Split u(point.u + middle(a.nu), a.nu);
        const Probe<float> s = kPlanes ? probe(columns, u, a.packed[1].middle_stride,
                                               Split(point.v + middle(a.nv), a.nv), 1)
                                       : probe_line(columns + k, u, a.packed[1].middle_stride);
        const float value = __ldg(cell_of(a.packed[0], group, j, i) + k);
        add_voxel_gradient<kPlanes>(view, a.optics, x, y, z,
                                    {s.value * value, s.by_p * value, s.by_q * value}, gradient);
      });
  write_block_sum(a, gradient);
}

}  // namespace pyronn::gpu
