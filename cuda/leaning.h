// The four operators for views whose v axis runs nearly along z, as on a calibrated scanner.
//
// The rays of a detector column form a plane, which cuts a slice in a straight line. Likewise a
// column of voxels casts a straight shadow on a flat detector. Along such a line, the height of a
// cell is a ratio of linear functions, and its position across the columns is linear in its height.
#pragma once

#include "cuda/columns.h"

namespace pyronn::gpu {

PYRONN_INLINE float value_of(Ramp<float> ramp, float at) {
  return fmadd(at, ramp.step, ramp.start);
}

// Where the cells of a column land in the other array. Cell i, counted from the column's centre,
// has the height q = top(i) / bottom(i) and lies at across(q). Both count from that array's centre.
struct Track {
  Ramp<float> top, bottom, across;

  PYRONN_INLINE Track(Ramp<float> side, Ramp<float> up, Ramp<float> divisor)
      : top(up), bottom(divisor) {
    const float inverse = 1 / bottom.start, slope = cross(side) / cross(top);
    across = {fmadd(-slope, top.start, side.start) * inverse, slope};
  }

  // The rays along `axis` of detector column u, in the slice at t.
  PYRONN_INLINE static Track of_rays(const Arguments& a, const View& view, int axis, int u,
                                     float t) {
    const Pixel<float> pixel = pixel_at(view, u - middle(a.nu), 0.0f);
    const int p = 1 - axis;
    const auto crossing = [&](int on, int other, float sign) {
      return Ramp<float>{
          fmadd(t, pixel.combine(view.direction, on), sign * pixel.combine(view.moment, other)),
          fmadd(t, view.direction[2][on], sign * view.moment[2][other])};
    };
    const float sign = axis == 1 ? 1 : -1;
    return {crossing(p, 2, sign),
            crossing(2, p, -sign),
            {pixel.combine(view.direction, axis), view.direction[2][axis]}};
  }

  // The shadow of voxel column (i, j). Its `bottom` is the depth.
  PYRONN_INLINE static Track of_voxels(const Arguments& a, const View& view, int i, int j) {
    const auto along_z = [&](const float (&form)[4]) {
      return Ramp<float>{evaluate(form, i - middle(a.n[0]), j - middle(a.n[1])), form[2]};
    };
    return {along_z(view.across), along_z(view.up), along_z(view.depth)};
  }

  PYRONN_INLINE float height(float i) const {
    return value_of(top, i) * reciprocal(value_of(bottom, i));
  }

  // The derivative of ramp(i) / bottom(i), times bottom(i)^2. It is the same for all i.
  PYRONN_INLINE float cross(Ramp<float> ramp) const {
    return fmadd(ramp.step, bottom.start, -ramp.start * bottom.step);
  }
};

// Whether a ray of detector column u may step along `axis`. If so, no ray of that column is close
// to parallel to the slices of that axis.
PYRONN_INLINE bool has_rays_along(const Arguments& a, const View& view, int axis, int u) {
  const auto in_row = [&](float v) {
    const Pixel<float> pixel = pixel_at(view, u - middle(a.nu), v);
    return magnitude(pixel.combine(view.direction, axis)) * (1 + 4 * kAxisBias) >=
           magnitude(pixel.combine(view.direction, 1 - axis));
  };
  return (view.axes >> axis & 1) && (in_row(-middle(a.nv)) || in_row(middle(a.nv)));
}

// A plane of the input, to be interpolated along a Track.
struct alignas(16) PlaneSample {
  Ramp<float> top, bottom, across;  // these give positions on the two UnitAxis
  Column plane;

  // The plane has `width` columns of `height` cells. `from` and `to` are the warp's end cells.
  PYRONN_INLINE bool set(const float* cells, int64_t stride, int width, int height,
                         const Track& track, float from, float to) {
    const UnitAxis p(width), q(height);
    const float low = track.height(from), high = track.height(to);
    const bool adds = meets(low, high, -middle(height), middle(height)) &&
                      meets(value_of(track.across, low), value_of(track.across, high),
                            -middle(width), middle(width));
    plane = Column(cells - kBorder * (stride + 1));
    bottom = {1, 0};  // with zeros for the rest, this reads the border
    if (!adds) return false;
    const float lift = middle(height) + kBorder;
    top = {fmadd(lift, track.bottom.start, track.top.start) * q.scale,
           fmadd(lift, track.bottom.step, track.top.step) * q.scale};
    bottom = track.bottom;
    across = {p.of(value_of(track.across, -lift) + middle(width)),
              track.across.step * q.span * p.scale};
    return true;
  }

  // A cell that is NaN reads the border. kByDepth weighs each sample by 1 / bottom^2.
  template <bool kByDepth, int kDepth>
  PYRONN_INLINE void add(const UnitAxis& p_axis, const UnitAxis& q_axis, unsigned stride,
                         const float (&cells)[kDepth], float (&sums)[kDepth]) const {
    // This product wraps around, as does the one that it is taken from. See kMostLeaningCells.
    const unsigned bias = kShiftBits * stride;
#pragma unroll
    for (int k = 0; k < kDepth; ++k) {
      const float inverse = reciprocal(value_of(bottom, cells[k]));
      const float height = fmadd_within_unit(value_of(top, cells[k]), inverse, 0);
      const Split q = Split::product(height, q_axis.span);
      const Split p = p_axis.split(across, height);
      const unsigned first = p.bits * stride + (q.bits - bias), second = first + stride;
      const float a = plane(first, 0), b = plane(second, 0), c = plane(first, 1),
                  d = plane(second, 1);
      const float low = fmadd(b - a, p.fraction, a), high = fmadd(d - c, p.fraction, c);
      const float value = fmadd(high - low, q.fraction, low);
      sums[k] = kByDepth ? fmadd(value * inverse, inverse, sums[k]) : sums[k] + value;
    }
  }
};

// The transpose: a column of the input, to be added to a strip along its Track.
template <int kStrip>
struct alignas(16) TrackSpread {
  Ramp<float> top, bottom;  // of a cell's centred index
  Ramp<float> across;       // from the strip's first column
  float ahead;  // a cell's first tap follows the one at this distance; NaN makes it the column's
                // first
  int taps;
  Column column;
  unsigned rounds;  // bit k is set if the track comes near the lanes' k-th cells

  // The strip's first column lies at `first`, and its columns have `height` cells.
  template <int kDepth>
  PYRONN_INLINE bool set(const float* values, int n, const Track& track, float first, int height,
                         const Cells<kDepth>& cells) {
    top = track.top;
    bottom = track.bottom;
    across = {track.across.start - first, track.across.step};
    const float rise = track.cross(top);
    const float deepest = magnitude(bottom.start) + magnitude(bottom.step) * middle(n);
    const float most = 2 * deepest * deepest / magnitude(rise);
    ahead = !(most < n) ? NAN : rise < 0 ? 1 : -1;
    taps = static_cast<int>(-round_down(-minimum(most, n)));
    column = Column(values);
    const float from = track.height(-middle(n)), to = track.height(middle(n));
    rounds = 0;
#pragma unroll
    for (int k = 0; k < kDepth; ++k) {
      const float low = cells.low + k * kWarp - middle(height), high = low + (kWarp - 1);
      const bool near = cells.low + k * kWarp <= cells.high && meets(from, to, low, high) &&
                        meets(value_of(across, low - 1), value_of(across, high + 1), 0, kStrip - 1);
      rounds |= unsigned{near} << k;
    }
    return rounds != 0;
  }

  template <bool kByDepth, int kDepth>
  PYRONN_INLINE void add(int n, int height, const Cells<kDepth>& cells,
                         float (&sums)[kStrip][kDepth]) const {
    for_each_run_of_taps(taps, [&](int skipped, auto count) {
#pragma unroll
      for (int k = 0; k < kDepth; ++k) {
        if (!(rounds >> k & 1)) continue;
        const float q = cells.at(k) - middle(height), edge = q + ahead;
        const float before =
            fmadd(edge, bottom.start, -top.start) * reciprocal(fmadd(-edge, bottom.step, top.step));
        Split at(before + (middle(n) + 1), 0, n);
        if (count.kValue == kInnerBorder) at = Split(minimum(at.whole + skipped, n));
        const float i = at.whole - middle(n), offset = value_of(across, q);
        const float step = fmadd(-q, bottom.step, top.step);
        float divisor = value_of(bottom, i), excess = fmadd(-q, divisor, value_of(top, i));
#pragma unroll
        for (int tap = 0; tap < count.kValue; ++tap, divisor += bottom.step, excess += step) {
          const float inverse = reciprocal(divisor), distance = excess * inverse;
          float value = column(at, tap) * hat(distance);
          if (kByDepth) value *= inverse * inverse;
          const float p = fmadd(distance, across.step, offset);
#pragma unroll
          for (int s = 0; s < kStrip; ++s) sums[s][k] = fmadd(value, hat(p - s), sums[s][k]);
        }
      }
    });
  }
};

// A warp owns part of one detector column. Near a diagonal, some of its rays step along x and the
// rest along y. Blocks: u, views, v.
template <class Tile>
PYRONN_INLINE void leaning_project(const Arguments& a) {
  static_assert(Tile::kCells0 * Tile::kCells1 == 1);
  constexpr int kDepth = Tile::kCells2;
  const Block block(a);
  const Cells<kDepth> cells(block.first2<Tile>(), a.nv);
  const int u = block.first0<Tile>(), index = block.first1<Tile>();
  float totals[1][kDepth] = {};
#pragma unroll 1
  for (int axis = 0; axis < 2 && u < a.nu && index < a.views; ++axis) {
    const View& view = block.views(a)[index];
    if (!has_rays_along(a, view, axis, u)) continue;
    const auto length_of = [&](int k) {
      const Pixel<float> pixel = pixel_at(view, u - middle(a.nu), cells.at(k) - middle(a.nv));
      return trace(view, axis, pixel).length;
    };
    float rows[kDepth], sums[kDepth] = {};
#pragma unroll
    for (int k = 0; k < kDepth; ++k) rows[k] = length_of(k) > 0 ? cells.at(k) - middle(a.nv) : NAN;
    const int n = size_along(a, axis), np = size_along(a, 1 - axis);
    const int64_t stride = stride_along(a.volume, 1 - axis);
    const UnitAxis p(np), q(a.n[2]);
    for_each_step<PlaneSample, 1>(
        block.share(a, {0, n}),
        [&](int slice, PlaneSample& sample) {
          return sample.set(block.input(a.volume) + slice * stride_along(a.volume, axis), stride,
                            np, a.n[2], Track::of_rays(a, view, axis, u, slice - middle(n)),
                            cells.low - middle(a.nv), cells.high - middle(a.nv));
        },
        [&](const PlaneSample& sample, int) { sample.add<false>(p, q, stride, rows, sums); });
#pragma unroll
    for (int k = 0; k < kDepth; ++k) totals[0][k] = fmadd(sums[k], length_of(k), totals[0][k]);
  }
  write_columns<Tile>(a, block, sinogram_extent(a), false, totals);
}

// The rays along one axis; the packed sinogram has zeros for the others. A warp owns part of a
// strip of voxel columns in one slice. Blocks: slices, strips, z.
template <class Tile>
PYRONN_INLINE void leaning_backproject(const Arguments& a) {
  using Record = TrackSpread<Tile::kCells1>;
  const Block block(a);
  const int slice = block.first0<Tile>(), p = block.first1<Tile>();
  const Cells<Tile::kCells2> cells(block.first2<Tile>(), a.n[2]);
  const View* views = block.views(a);
  float sums[Tile::kCells1][Tile::kCells2] = {};
  for_each_candidate<Record>(
      block.share(a, {0, a.views}),
      [&](int index) { return columns_reaching<Tile>(a, views[index], slice, p, cells); },
      [&](int index, int u, Record& record) {
        const float t = slice - middle(size_along(a, a.axis));
        return has_rays_along(a, views[index], a.axis, u) &&
               record.set(block.column(a.sinogram, index, u), a.nv,
                          Track::of_rays(a, views[index], a.axis, u, t),
                          p - middle(size_along(a, 1 - a.axis)), a.n[2], cells);
      },
      [&](const Record& record) { record.template add<false>(a.nv, a.n[2], cells, sums); });
  write_columns<Tile>(a, block, volume_extent(a), a.axis == 1, sums);
}

// For a flat detector and weights by depth. A warp owns part of a few voxel columns. Blocks: x, y,
// z.
template <class Tile>
PYRONN_INLINE void leaning_voxel_backproject(const Arguments& a) {
  constexpr int kColumns = Tile::kCells0 * Tile::kCells1, kDepth = Tile::kCells2;
  const Block block(a);
  const Cells<kDepth> cells(block.first2<Tile>(), a.n[2]);
  const int i = block.first0<Tile>() + lane() % Tile::kCells0,
            j = block.first1<Tile>() + lane() % kColumns / Tile::kCells0;
  const View* views = block.views(a);
  const UnitAxis u(a.nu), v(a.nv);
  float heights[kDepth], sums[kColumns][kDepth] = {};
#pragma unroll
  for (int k = 0; k < kDepth; ++k) heights[k] = cells.at(k) - middle(a.n[2]);
  for_each_step<PlaneSample, kColumns>(
      block.share(a, {0, a.views}),
      [&](int index, PlaneSample& sample) {
        return sample.set(block.column(a.sinogram, index, 0), a.sinogram.middle_stride, a.nu, a.nv,
                          Track::of_voxels(a, views[index], i, j), cells.low - middle(a.n[2]),
                          cells.high - middle(a.n[2]));
      },
      [&](const PlaneSample& sample, int column) {
        sample.add<true>(u, v, a.sinogram.middle_stride, heights, sums[column]);
      });
  write_columns<Tile>(a, block, volume_extent(a), false, sums);
}

// For a flat detector and weights by depth. A warp owns part of a strip of detector columns.
// Blocks: u, views, v.
template <class Tile>
PYRONN_INLINE void leaning_voxel_project(const Arguments& a) {
  using Record = TrackSpread<Tile::kCells0>;
  const Block block(a);
  const int u = block.first0<Tile>();
  const Cells<Tile::kCells2> cells(block.first2<Tile>(), a.nv);
  const View& view = block.views(a)[block.at[1]];
  const Wedge<true> wedge(a, view, around(u, Tile::kCells0, a.nu),
                          {cells.low - 1 - middle(a.nv), cells.high + 1 - middle(a.nv)}, 2);
  const int slices = size_along(a, wedge.axis);
  float sums[Tile::kCells0][Tile::kCells2] = {};
  for_each_candidate<Record>(
      block.share(a, {0, u < a.nu ? slices : 0}),
      [&](int slice) { return wedge.along_p(slice - middle(slices)); },
      [&](int slice, int p, Record& record) {
        const int i = wedge.axis == 0 ? slice : p, j = wedge.axis == 0 ? p : slice;
        return record.set(block.column(a.volume, j, i), a.n[2], Track::of_voxels(a, view, i, j),
                          u - middle(a.nu), a.nv, cells);
      },
      [&](const Record& record) { record.template add<true>(a.n[2], a.nv, cells, sums); });
  write_columns<Tile>(a, block, sinogram_extent(a), false, sums);
}

}  // namespace pyronn::gpu
