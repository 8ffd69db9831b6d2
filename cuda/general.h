// The four operators for any 3D views.
//
// The layout is the upright one, with lanes along v or z. In the transposes a thread owns a small
// block of cells, which share most of their candidates.
#pragma once

#include "cuda/candidates.h"
#include "src/core/optics_gradient.h"

namespace pyronn::gpu {

// Bilinear interpolation in a plane whose axes have these strides. The limit on an axis's length
// keeps them under 2^32.
PYRONN_INLINE Probe<float> probe(const float* plane, const Split& p, unsigned p_stride,
                                 const Split& q, unsigned q_stride) {
  const uint64_t cell = uint64_t{p.bits - (kShiftBits - kBorder)} * p_stride +
                        uint64_t{q.bits - (kShiftBits - kBorder)} * q_stride;
  const float *first = plane - kBorder * (int64_t{p_stride} + q_stride) + cell,
              *second = first + p_stride;
  const float a = __ldg(first), b = __ldg(second), c = __ldg(first + q_stride),
              d = __ldg(second + q_stride);
  const float lower = fmadd(b - a, p.fraction, a), rise = fmadd(d - c, p.fraction, c) - lower;
  return {fmadd(rise, q.fraction, lower), fmadd((d - c) - (b - a), q.fraction, b - a), rise};
}

// Calls visit(t, probe) for the samples of a path through a packed volume.
template <class Visit>
PYRONN_INLINE void for_each_sample(const Arguments& a, const float* volume, int axis,
                                   const Path& path, const Visit& visit) {
  const int p = p_axis(axis), q = q_axis(axis);
  const int64_t stride = stride_along(a.volume, axis);
  const float* slice = volume + path.slices.begin * stride;
  float t = path.slices.begin - middle(size_along(a, axis));
#pragma unroll 4
  for (int k = path.slices.begin; k < path.slices.end; ++k, t += 1, slice += stride) {
    visit(t, probe(slice, Split(fmadd(t, path.ray.dp, path.ray.p), size_along(a, p)),
                   stride_along(a.volume, p),
                   Split(fmadd(t, path.ray.dq, path.ray.q), size_along(a, q)),
                   stride_along(a.volume, q)));
  }
}

// A thread owns a ray. Blocks: u, views, v.
template <class Tile>
PYRONN_INLINE void general_project(const Arguments& a) {
  const Block block(a);
  const int u = block.first0<Tile>(), v = block.first2<Tile>() + lane();
  if (u >= a.nu || v >= a.nv) return;
  const View& view = block.views(a)[block.at[1]];
  float total = 0;
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    if (!(view.axes >> axis & 1)) continue;
    Path path(a, view, axis, v, u, true);
    path.slices = block.share(a, path.slices);
    float sum = 0;
    for_each_sample(a, block.input(a.volume), axis, path,
                    [&](float, const Probe<float>& sample) { sum += sample.value; });
    total = fmadd(sum, path.ray.length, total);
  }
  block.write(a, a.nv, block.at[1], u, v, total);
}

// Adds one view's rays along kAxis to the 2 x 2 x 2 voxels from `corner` on. `columns` holds the
// rays' values times their lengths, and zeros for the other axes' rays.
template <int kAxis, bool kNearSource>
PYRONN_INLINE void add_rays(const Arguments& a, const View& view, const float* columns, Range us,
                            Range vs, const float (&corner)[3], float (&sums)[8]) {
  const int p = p_axis(kAxis), q = q_axis(kAxis);
  // Five forms of the pixel. Over the first they give a ray's slopes, and its distances from the
  // corner in the corner's slice.
  constexpr float kSign = kAxis == 1 ? 1 : -1;
  float forms[5][3];
#pragma unroll
  for (int k = 0; k < 3; ++k) {
    const float along = view.direction[k][kAxis], on_p = view.direction[k][p],
                on_q = view.direction[k][q];
    forms[0][k] = along;
    forms[1][k] = on_p;
    forms[2][k] = on_q;
    forms[3][k] = fmadd(corner[kAxis], on_p, fmadd(-corner[p], along, kSign * view.moment[k][q]));
    forms[4][k] = fmadd(corner[kAxis], on_q, fmadd(-corner[q], along, -kSign * view.moment[k][p]));
  }
  for (int u = us.begin; u < us.end; ++u) {
    const Pixel<float> pixel = pixel_at(view, u - middle(a.nu), vs.begin - middle(a.nv));
    float starts[5];
#pragma unroll
    for (int f = 0; f < 5; ++f) starts[f] = fmadd(pixel.s, forms[f][1], pixel.c * forms[f][0]);
    const auto add_ray = [&](float row, float value) {
      const auto form = [&](int f) { return fmadd(row, forms[f][2], starts[f]); };
      const float inverse = reciprocal(form(0));
      float dp = form(3) * inverse, dq = form(4) * inverse;
#pragma unroll
      for (int s = 0; s < 2; ++s) {
        const float t = corner[kAxis] + s, source = view.source[kAxis];
        const bool behind =
            kNearSource && (inverse > 0 ? t < source + kSourceGap : t > source - kSourceGap);
#pragma unroll
        for (int k = 0; k < 4; ++k) {
          float& sum = sums[s << kAxis | (k & 1) << p | (k >> 1) << q];
          sum = fmadd((behind ? 0 : value) * hat(dp - (k & 1)), hat(dq - (k >> 1)), sum);
        }
        dp = fmadd(form(1), inverse, dp);
        dq = fmadd(form(2), inverse, dq);
      }
    };
    const float* column = columns + u * a.sinogram.middle_stride + vs.begin;
    float row = pixel.v;
    for (int left = vs.end - vs.begin; left > 0; left -= 2, column += 2, row += 2) {
      const float first = __ldg(column), second = left > 1 ? __ldg(column + 1) : 0;
      if (first == 0 && second == 0) continue;
      add_ray(row, first);
      add_ray(row + 1, second);
    }
  }
}

template <int kAxis>
PYRONN_INLINE void add_views(const Arguments& a, const Block& block, const float (&corner)[3],
                             float (&sums)[8]) {
  const Range views = block.share(a, {0, a.views});
  for (int index = views.begin; index < views.end; ++index) {
    const View& view = block.views(a)[index];
    const float* columns = block.column(a.sinogram, index, 0);
    if (!(view.axes >> kAxis & 1)) continue;
    const Footprint bounds =
        reach_of<true>(view, a.optics, corner[0] + 0.5f, corner[1] + 0.5f, corner[2] + 0.5f, 0.5f);
    const Range us = cells_in(bounds.u, a.nu), vs = cells_in(bounds.v, a.nv);
    if (bounds.u.low == -kFar && a.optics != Optics::kParallel) {
      add_rays<kAxis, true>(a, view, columns, us, vs, corner, sums);
    } else {
      add_rays<kAxis, false>(a, view, columns, us, vs, corner, sums);
    }
  }
}

// One axis. A thread owns 2 x 2 x 2 voxels. Blocks: x, y, z.
template <class Tile>
PYRONN_INLINE void general_backproject(const Arguments& a) {
  static_assert(Tile::kCells0 == 2 && Tile::kCells1 == 2 && Tile::kCells2 == 2);
  const Block block(a);
  const int first[3] = {block.first0<Tile>(), block.first1<Tile>(),
                        block.first2<Tile>() + Tile::kCells2 * lane()};
  if (first[0] >= a.n[0] || first[1] >= a.n[1] || first[2] >= a.n[2]) return;
  const float corner[3] = {first[0] - middle(a.n[0]), first[1] - middle(a.n[1]),
                           first[2] - middle(a.n[2])};
  float sums[8] = {};
  if (a.axis == 0) add_views<0>(a, block, corner, sums);
  if (a.axis == 1) add_views<1>(a, block, corner, sums);
  if (a.axis == 2) add_views<2>(a, block, corner, sums);
#pragma unroll
  for (int k = 0; k < 8; ++k) {
    const int i = first[0] + (k & 1), j = first[1] + (k >> 1 & 1);
    if (i < a.n[0] && j < a.n[1]) block.write(a, a.n[2], j, i, first[2] + (k >> 2), sums[k]);
  }
}

// A thread owns a few voxels of a column. Blocks: x, y, z.
template <class Tile>
PYRONN_INLINE void general_voxel_backproject(const Arguments& a) {
  const Block block(a);
  const int i = block.first0<Tile>(), j = block.first1<Tile>();
  const int first = block.first2<Tile>() + lane();
  if (i >= a.n[0] || j >= a.n[1] || first >= a.n[2]) return;
  constexpr int kDepth = Tile::kCells2;
  const Range views = block.share(a, {0, a.views});
  float sums[kDepth] = {};
  for (int index = views.begin; index < views.end; ++index) {
    const View& view = block.views(a)[index];
    const float* columns = block.column(a.sinogram, index, 0);
    const float x = i - middle(a.n[0]), y = j - middle(a.n[1]);
    const float across = evaluate(view.across, x, y, 0.0f), up = evaluate(view.up, x, y, 0.0f);
    const float depth = evaluate(view.depth, x, y, 0.0f);
    with_optics(a.optics, [&](auto optics) {
#pragma unroll
      for (int k = 0; k < kDepth; ++k) {
        const float z = first + k * kWarp - middle(a.n[2]);
        const Shadow<float> point =
            divide_forms(view, optics.kValue, fmadd(z, view.across[2], across),
                         fmadd(z, view.up[2], up), fmadd(z, view.depth[2], depth));
        const Split u(point.u + middle(a.nu), a.nu), v(point.v + middle(a.nv), a.nv);
        sums[k] =
            fmadd(probe(columns, u, a.sinogram.middle_stride, v, 1).value, point.weight, sums[k]);
      }
    });
  }
#pragma unroll
  for (int k = 0; k < kDepth; ++k) block.write(a, a.n[2], j, i, first + k * kWarp, sums[k]);
}

// A thread owns two rows of a strip of detector columns. Blocks: u, views, v.
template <class Tile>
PYRONN_INLINE void general_voxel_project(const Arguments& a) {
  static_assert(Tile::kCells2 == 2);
  constexpr int kStrip = Tile::kCells0;
  const Block block(a);
  const int u = block.first0<Tile>(), v = block.first2<Tile>() + Tile::kCells2 * lane();
  if (u >= a.nu || v >= a.nv) return;
  const View& view = block.views(a)[block.at[1]];
  const Wedge<true> wedge(a, view, around(u, kStrip, a.nu), around(v, 2, a.nv));
  const int axis = wedge.axis, p = p_axis(axis), q = q_axis(axis);
  const int64_t p_stride = stride_along(a.volume, p), q_stride = stride_along(a.volume, q);
  const Range own = block.share(a, {0, size_along(a, axis)});
  const float* slice = block.input(a.volume) + own.begin * stride_along(a.volume, axis);
  const float by_q[3] = {view.across[q], view.up[q], view.depth[q]};
  float sums[kStrip][2] = {};
  for (int k = own.begin; k < own.end; ++k, slice += stride_along(a.volume, axis)) {
    const float t = k - middle(size_along(a, axis));
    const Range ps = wedge.along_p(t), qs = wedge.along_q(t);
    for (int i = ps.begin; i < ps.end; ++i) {
      const auto at_line = [&](const float (&form)[4]) {
        return fmadd(i - middle(size_along(a, p)), form[p], fmadd(t, form[axis], form[3]));
      };
      const float across = at_line(view.across), up = at_line(view.up), depth = at_line(view.depth);
      const float* voxel = slice + i * p_stride + qs.begin * q_stride;
      float z = qs.begin - middle(size_along(a, q));
      for (int j = qs.begin; j < qs.end; ++j, z += 1, voxel += q_stride) {
        const Shadow<float> point = divide_forms(view, a.optics, fmadd(z, by_q[0], across),
                                                 fmadd(z, by_q[1], up), fmadd(z, by_q[2], depth));
        const float value = __ldg(voxel) * point.weight;
        const float du = point.u + (middle(a.nu) - u), dv = point.v + (middle(a.nv) - v);
#pragma unroll
        for (int s = 0; s < 2 * kStrip; ++s) {
          sums[s / 2][s % 2] = fmadd(value * hat(dv - s % 2), hat(du - s / 2), sums[s / 2][s % 2]);
        }
      }
    }
  }
#pragma unroll
  for (int s = 0; s < 2 * kStrip; ++s) {
    if (u + s / 2 < a.nu)
      block.write(a, a.nv, block.at[1], u + s / 2, v + s % 2, sums[s / 2][s % 2]);
  }
}

}  // namespace pyronn::gpu
