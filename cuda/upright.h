// The four operators for views whose v axis runs along z: circular and helical scans.
//
// A column of the output meets two columns of the input, at heights that are linear in its cells.
#pragma once

#include "cuda/columns.h"

namespace pyronn::gpu {

// A blend of two neighbouring columns of the input, to be interpolated along a ramp.
struct alignas(16) Blend {
  Column columns[2];
  float weights[2];
  Ramp<float> ramp;  // on the UnitAxis; all zeros read the border

  // Returns whether the ramp comes near the columns' n cells.
  template <int kDepth>
  PYRONN_INLINE bool set(const float* first, int64_t stride, float fraction, float weight,
                         Ramp<float> heights, int n, const Cells<kDepth>& cells) {
    const UnitAxis axis(n);
    const bool adds = weight > 0 && meets(fmadd(cells.low, heights.step, heights.start),
                                          fmadd(cells.high, heights.step, heights.start), 0, n - 1);
    columns[0] = Column(first - kBorder);
    columns[1] = Column(first + stride - kBorder);
    if (!adds) return false;
    weights[1] = weight * fraction;
    weights[0] = weight - weights[1];
    ramp = {axis.of(heights.start), heights.step * axis.scale};
    return true;
  }

  template <int kDepth>
  PYRONN_INLINE void add(const UnitAxis& axis, const Cells<kDepth>& cells,
                         float (&sums)[kDepth]) const {
#pragma unroll
    for (int k = 0; k < kDepth; ++k) {
      const Split at = axis.split(ramp, cells.at(k));
      const float low = fmadd(columns[0](at, 0), weights[0], columns[1](at, 0) * weights[1]);
      const float high = fmadd(columns[0](at, 1), weights[0], columns[1](at, 1) * weights[1]);
      sums[k] = fmadd(high - low, at.fraction, sums[k] + low);
    }
  }
};

// The transpose: a column of the input whose cell i lies at ramp(i), to be added to a strip.
template <int kStrip>
struct alignas(16) Spread {
  float weights[kStrip];
  Ramp<float> ramp;
  Ramp<float> first_tap;  // of each cell of the strip, as a share of the column's length
  Column column;
  int taps;

  // Returns whether the column, which lies `offset` from the strip's first, adds anything.
  template <int kDepth>
  PYRONN_INLINE bool set(const float* values, int n, Ramp<float> heights, float offset,
                         float weight, const Cells<kDepth>& cells) {
    const float reach = reciprocal(maximum(magnitude(heights.step), 1e-6f)), scale = 1.0f / n;
    const float inverse = heights.step < 0 ? -reach : reach;
#pragma unroll
    for (int s = 0; s < kStrip; ++s) weights[s] = weight * hat(offset - s);
    ramp = heights;
    first_tap = {fmadd(-heights.start, inverse, 1 - reach) * scale, inverse * scale};
    column = Column(values);
    taps = static_cast<int>(-round_down(-minimum(2 * reach, n)));
    return weight > 0 && offset > -1 && offset < kStrip &&
           meets(heights.start, fmadd(n - 1, heights.step, heights.start), cells.low, cells.high);
  }

  template <int kDepth>
  PYRONN_INLINE void add(float n, const Cells<kDepth>& cells, float (&sums)[kStrip][kDepth]) const {
    for_each_run_of_taps(taps, [&](int skipped, auto count) {
#pragma unroll
      for (int k = 0; k < kDepth; ++k) {
        Split at =
            Split::product(fmadd_within_unit(cells.at(k), first_tap.step, first_tap.start), n);
        if (count.kValue == kInnerBorder) at = Split(minimum(at.whole + skipped, n));
        float distance = fmadd(at.whole, ramp.step, ramp.start - cells.at(k));
        float value = column(at, 0) * hat(distance);
#pragma unroll
        for (int tap = 1; tap < count.kValue; ++tap) {
          distance += ramp.step;
          value = fmadd(column(at, tap), hat(distance), value);
        }
#pragma unroll
        for (int s = 0; s < kStrip; ++s) sums[s][k] = fmadd(value, weights[s], sums[s][k]);
      }
    });
  }
};

// A warp owns part of a few detector columns. Blocks: u, views, v.
template <class Tile>
PYRONN_INLINE void upright_project(const Arguments& a) {
  constexpr int kColumns = Tile::kCells0 * Tile::kCells1, kDepth = Tile::kCells2;
  const Block block(a);
  const Cells<kDepth> cells(block.first2<Tile>(), a.nv);
  // A column past the sinogram's edge repeats the last one, and is not written.
  const auto u_of = [&](int c) { return min(block.first0<Tile>() + c % Tile::kCells0, a.nu - 1); };
  const auto view_of = [&](int c) -> const View& {
    return block.views(a)[min(block.first1<Tile>() + c / Tile::kCells0, a.views - 1)];
  };
  const int own = lane() % kColumns, axis = axis_of_column(view_of(own), a, u_of(own));
  const int n = size_along(a, axis), np = size_along(a, 1 - axis);
  RayColumn rays = trace_column(view_of(own), a.optics, a, axis, u_of(own));
  rays.live.narrow(rays.p, rays.dp, -1, np);
  const Range slices = cells_in(rays.live, n);
  const UnitAxis heights(a.n[2]);
  float sums[kColumns][kDepth] = {};
  for_each_step<Blend, kColumns>(
      block.share(a, {0, max(a.n[0], a.n[1])}),
      [&](int slice, Blend& blend) {
        const float t = slice - middle(n);
        const Split p(rays.position(t), np);
        const int64_t stride = stride_along(a.volume, 1 - axis);
        const float* first = block.input(a.volume) + p.cell * stride +
                             min(slice, n - 1) * stride_along(a.volume, axis);
        return blend.set(first, stride, p.fraction, slice >= slices.begin && slice < slices.end,
                         rays.heights(t, a.nv), a.n[2], cells);
      },
      [&](const Blend& blend, int column) { blend.add(heights, cells, sums[column]); });
#pragma unroll
  for (int c = 0; c < kColumns; ++c) {
    const int its_axis = axis_of_column(view_of(c), a, u_of(c));
    const RayColumn its_rays = trace_column(view_of(c), a.optics, a, its_axis, u_of(c));
#pragma unroll
    for (int k = 0; k < kDepth; ++k)
      sums[c][k] *= step_length(view_of(c), its_axis, its_rays, cells.at(k) - middle(a.nv));
  }
  write_columns<Tile>(a, block, sinogram_extent(a), false, sums);
}

// The rays along one axis. A warp owns part of a strip of voxel columns in one slice. Blocks:
// slices, strips, z.
template <class Tile>
PYRONN_INLINE void upright_backproject(const Arguments& a) {
  using Record = Spread<Tile::kCells1>;
  const Block block(a);
  const int slice = block.first0<Tile>(), p = block.first1<Tile>();
  const float t = slice - middle(size_along(a, a.axis));
  const Cells<Tile::kCells2> cells(block.first2<Tile>(), a.n[2]);
  const View* views = block.views(a);
  float sums[Tile::kCells1][Tile::kCells2] = {};
  for_each_candidate<Record>(
      block.share(a, {0, a.views}),
      [&](int index) { return columns_reaching<Tile>(a, views[index], slice, p, cells); },
      [&](int index, int u, Record& record) {
        const RayColumn rays = trace_column(views[index], a.optics, a, a.axis, u);
        const bool is_live = axis_of_column(views[index], a, u) == a.axis && t >= rays.live.low &&
                             t <= rays.live.high;
        return record.set(block.column(a.sinogram, index, u), a.nv, rays.heights(t, a.nv),
                          rays.position(t) - p, is_live, cells);
      },
      [&](const Record& record) { record.add(a.nv, cells, sums); });
  write_columns<Tile>(a, block, volume_extent(a), a.axis == 1, sums);
}

// A warp owns part of a few voxel columns. Blocks: x, y, z.
template <class Tile>
PYRONN_INLINE void upright_voxel_backproject(const Arguments& a) {
  constexpr int kColumns = Tile::kCells0 * Tile::kCells1;
  const Block block(a);
  const Cells<Tile::kCells2> cells(block.first2<Tile>(), a.n[2]);
  const float x = block.first0<Tile>() + lane() % Tile::kCells0 - middle(a.n[0]),
              y = block.first1<Tile>() + lane() % kColumns / Tile::kCells0 - middle(a.n[1]);
  const View* views = block.views(a);
  const UnitAxis rows(a.nv);
  float sums[kColumns][Tile::kCells2] = {};
  for_each_step<Blend, kColumns>(
      block.share(a, {0, a.views}),
      [&](int index, Blend& blend) {
        const Shadow<float> point = shadow(views[index], a.optics, x, y, 0.0f);
        const Split u(point.u + middle(a.nu), a.nu);
        return blend.set(block.column(a.sinogram, index, u.cell), a.sinogram.middle_stride,
                         u.fraction, u.cell >= -1 && u.cell < a.nu ? point.weight : 0,
                         rows_of(views[index], a, point), a.nv, cells);
      },
      [&](const Blend& blend, int column) { blend.add(rows, cells, sums[column]); });
  write_columns<Tile>(a, block, volume_extent(a), false, sums);
}

// A warp owns part of a strip of detector columns. Blocks: u, views, v.
template <class Tile>
PYRONN_INLINE void upright_voxel_project(const Arguments& a) {
  using Record = Spread<Tile::kCells0>;
  const Block block(a);
  const int u = block.first0<Tile>();
  const Cells<Tile::kCells2> cells(block.first2<Tile>(), a.nv);
  const View& view = block.views(a)[block.at[1]];
  const Wedge<false> wedge(a, view, around(u, Tile::kCells0, a.nu), {0, 0});
  const int slices = size_along(a, wedge.axis);
  float sums[Tile::kCells0][Tile::kCells2] = {};
  for_each_candidate<Record>(
      block.share(a, {0, u < a.nu ? slices : 0}),
      [&](int slice) { return wedge.along_p(slice - middle(slices)); },
      [&](int slice, int p, Record& record) {
        const int i = wedge.axis == 0 ? slice : p, j = wedge.axis == 0 ? p : slice;
        const Shadow<float> point =
            shadow(view, a.optics, i - middle(a.n[0]), j - middle(a.n[1]), 0.0f);
        return record.set(block.column(a.volume, j, i), a.n[2], rows_of(view, a, point),
                          point.u + (middle(a.nu) - u), point.weight, cells);
      },
      [&](const Record& record) { record.add(a.n[2], cells, sums); });
  write_columns<Tile>(a, block, sinogram_extent(a), false, sums);
}

}  // namespace pyronn::gpu
