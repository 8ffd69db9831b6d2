// Joseph's projector and its transpose for views whose v axis runs nearly along z.
//
// The arrays are columns along z and along v, as in upright.h. The rays of a detector column cross
// a slice in a line. It is not parallel to the voxel columns here, but a vector of its points
// drifts sideways by little. leaning_sample.h interpolates along such lines, and leaning_spread.h
// is the transpose.
#pragma once

#include "src/cpu/leaning_spread.h"

namespace pyronn::PYRONN_TARGET {

// The rays of one detector column. Near a diagonal, some step along x and the others along y.
class DetectorColumn {
 public:
  PYRONN_INLINE DetectorColumn(const Job& job, const View& view, int u)
      : job_(job), view_(view), centre_(pixel_at(view, u - middle(job.nu), 0.0f)) {
    for (const float v : {-middle(job.nv), middle(job.nv)}) {
      const Pixel<float> end{centre_.c, centre_.s, centre_.v + v};
      const float x = magnitude(end.combine(view.direction, 0)),
                  y = magnitude(end.combine(view.direction, 1));
      axes_ |= (x > 0.9999f * y ? 1 : 0) | (y > 0.9999f * x ? 2 : 0);
    }
  }

  PYRONN_INLINE bool may_step_along(int axis) const { return axes_ >> axis & 1; }

  // Those of the rows from v on.
  PYRONN_INLINE Ray<Vec> rays(int axis, int v) const {
    const Vec rows = lane_numbers() + (v - middle(job_.nv));
    return trace(view_, axis,
                 Pixel<Vec>{splat<Vec>(centre_.c), splat<Vec>(centre_.s), rows + centre_.v});
  }

  // The lines in which they cross the slices with centred coordinates t: trace() before it divides.
  PYRONN_INLINE Lines crossings(int axis, Vec t) const {
    const float along = centre_.combine(view_.direction, axis), sign = along < 0 ? -1 : 1;
    const auto by_row = [&](const float (&form)[3][3], int k, float factor) {
      return Ramp<Vec>{splat<Vec>(centre_.combine(form, k) * factor),
                       splat<Vec>(form[2][k] * factor)};
    };
    const auto coordinate = [&](int k, int other, float handedness) {
      const Ramp<Vec> direction = by_row(view_.direction, k, sign),
                      moment = by_row(view_.moment, other, sign * handedness);
      return Ramp<Vec>{fmadd(t, direction.start, moment.start),
                       fmadd(t, direction.step, moment.step)};
    };
    return {coordinate(1 - axis, 2, axis == 1 ? 1 : -1),
            coordinate(2, 1 - axis, axis == 1 ? -1 : 1), by_row(view_.direction, axis, sign)};
  }

  // The slices that lie ahead of the source.
  PYRONN_INLINE Range slices(int axis) const {
    const Ray<float> ray{0, 0, 0, 0, centre_.combine(view_.direction, axis), 1};
    return cells_in(ahead(view_, job_.optics, axis, ray), job_.n[axis]);
  }

 private:
  const Job& job_;
  const View& view_;
  Pixel<float> centre_;
  int axes_ = 0;
};

// A run for sample_run() whose lanes are rays of a detector column, and whose steps are slices.
struct RayRun {
  Vec p, dp, q, dq;
  const float* numbers;  // 0, 1, 2 and so on
  int64_t next;          // from a window to the cells that the next detector column will add

  PYRONN_INLINE Spot at_lane(int first, int lane) const {
    const Vec t = load(numbers + first);
    return {value_at(Ramp<float>{p[lane], dp[lane]}, t),
            value_at(Ramp<float>{q[lane], dq[lane]}, t), Vec{}};
  }
  PYRONN_INLINE Spot at_step(size_t k, Vec shift_p, Vec shift_q) const {
    const Vec t = splat<Vec>(numbers[k]);
    return {fmadd(t, dp, p + shift_p), fmadd(t, dq, q + shift_q), Vec{}};
  }
  PYRONN_INLINE void prefetch(const float* window) const { __builtin_prefetch(window + next); }
};

// Whether any of these centred positions, or any between them, is near one of n cells.
PYRONN_INLINE bool touches(Vec a, Vec b, int n) {
  const float edge = middle(n) + 1.1f;
  return lane_bits(minimum(a, b) < edge) && lane_bits(maximum(a, b) > -edge);
}

// Adds to `sums` what a column's rays collect in a slab. False if they miss it.
inline bool project_column(const Job& job, const View& view, int u, int axis, const Columns& slab,
                           float* sums) {
  const DetectorColumn column(job, view, u);
  const int first = slab.inner.begin, np = job.n[1 - axis];
  const Range slices = overlap(column.slices(axis), slab.inner);
  if (!column.may_step_along(axis) || count_of(slices) <= 0) return false;

  const Vec t = splat<Vec>(first - middle(job.n[axis])), last = splat<Vec>(kSteps - 1);
  const Lines ends = column.crossings(axis, lane_numbers() > 0.0f ? t + last : t);
  const auto at_row = [&](const Ramp<Vec>& ramp, float side) {
    const Vec row = splat<Vec>(side * middle(job.nv));
    return value_at(ramp, row) / value_at(ends.w, row);
  };
  if (!touches(at_row(ends.p, -1), at_row(ends.p, 1), np) ||
      !touches(at_row(ends.q, -1), at_row(ends.q, 1), job.n[2]))
    return false;

  const Planes planes{slab.at(0, first), static_cast<int32_t>(slab.inner_stride()),
                      static_cast<int32_t>(slab.outer_stride()), np, job.n[2]};
  const Steps steps = steps_in({slices.begin - first, slices.end - first});
  const int64_t next = (view.across[1 - axis] > 0 ? 3 : -1) * slab.outer_stride() + kLanes;
  alignas(64) float numbers[kSteps];
  for (int k = 0; k < kSteps; k += kLanes)
    store(numbers + k, lane_numbers() + static_cast<float>(k));
  for (int v = 0; v < job.nv; v += kLanes) {
    const Ray<Vec> ray = column.rays(axis, v);
    const RayRun run{
        fmadd(t, ray.dp, ray.p), ray.dp, fmadd(t, ray.dq, ray.q), ray.dq, numbers, next};
    if (!lane_bits(ray.length > 0.0f) || !touches(run.q, fmadd(last, run.dq, run.q), job.n[2]))
      continue;
    Vec sum{};
    sample_run(planes, steps, run, [&](size_t, Vec value, Vec) { sum += value; });
    store(sums + v, fmadd(sum, ray.length, load(sums + v)));
  }
  return true;
}

// Copies the volume's slices across an axis into a slab, whose inner axis they are.
inline void pack_slab(const Job& job, int axis, const Columns& slab) {
  const Range slices = overlap(slab.inner, {0, job.n[axis]});
  const Range ys = axis == 0 ? slab.outer : slices, xs = axis == 0 ? slices : slab.outer;
  const ColumnOrder volume = volume_columns(job);
  parallel_for(count_of(ys), job.threads, [&](int64_t task, int) {
    const int y = ys.begin + static_cast<int>(task);
    transpose_copy(job.n[2], count_of(xs),
                   Strided{job.input[0] + y * volume.outer_stride + xs.begin, volume.size_stride},
                   axis == 0 ? Strided{slab.at(y, xs.begin), slab.inner_stride()}
                             : Strided{slab.at(xs.begin, y), slab.outer_stride()});
  });
}

// The volume is repacked kSteps slices at a time. Such a slab stays in the last cache over all
// views.
inline void leaning_project(const Job& job) {
  constexpr int kColumns = 64;
  const int stride = round_up(job.nv, kLanes);
  const auto add_slab = [&](int axis, const Columns& slab) {
    const auto add_columns = [&](Range, Range us, Range views, float* sums) {
      const View& view = job.view[views.begin];
      if (!(view.axes >> axis & 1)) return;
      fill_zero(sums, kColumns * stride);
      bool any = false;
      for (int u = us.begin; u < us.end; ++u)
        any |= project_column(job, view, u, axis, slab, sums + (u - us.begin) * stride);
      float* const out = job.output[0] + views.begin * job.view_stride + us.begin;
      if (any)
        transpose_copy<true>(count_of(us), job.nv, Strided{sums, stride}, Strided{out, job.nu});
    };
    for_each_block(job, {1, job.nu, job.views}, {1, kColumns, 1}, kColumns * stride, add_columns);
  };
  parallel_for(job.views, job.threads, [&](int64_t index, int) {
    fill_zero(job.output[0] + index * job.view_stride, int64_t{job.nu} * job.nv);
  });

  Columns slab{nullptr, {0, std::max(job.n[0], job.n[1])}, {0, kSteps}, job.n[2], {kRim, 0}};
  const Scratch memory(slab.floats());
  slab.data = memory.data();
  for_each_axis(job, [&](int axis, bool) {
    slab.outer = {0, job.n[1 - axis]};
    fill_zero(slab.data, slab.floats());
    for (int first = 0; first < job.n[axis]; first += kSteps) {
      slab.inner = {first, first + kSteps};
      pack_slab(job, axis, slab);
      add_slab(axis, slab);
    }
  });
}

// Spreads a column of the sinogram onto a tile's slices across an axis.
inline void backproject_column(const Job& job, const DetectorColumn& column, int axis,
                               const float* values, const Columns& tile) {
  const Range slices = overlap(column.slices(axis), axis == 0 ? tile.inner : tile.outer);
  for (int first = slices.begin; first < slices.end; first += kLanes) {
    const Targets targets = axis == 0 ? Targets{tile.at(tile.outer.begin, first),
                                                tile.inner_stride(),
                                                tile.outer_stride(),
                                                tile.outer,
                                                job.n[1],
                                                job.n[2]}
                                      : Targets{tile.at(first, tile.inner.begin),
                                                tile.outer_stride(),
                                                tile.inner_stride(),
                                                tile.inner,
                                                job.n[0],
                                                job.n[2]};
    spread_lines(column.crossings(axis, lane_numbers() + (first - middle(job.n[axis]))),
                 std::min(kLanes, slices.end - first), job.nv, targets,
                 [&](int) { return values; });
  }
}

inline void leaning_backproject(const Job& job) {
  constexpr int kTile = 32;
  // Each ray times its length from slice to slice, over the W^2 of leaning_spread.h.
  const auto scale = [&](int index, int u, float* values) {
    const DetectorColumn column(job, job.view[index], u);
    for (int v = 0; v < job.nv; v += kLanes) {
      Vec factor{};
      for (int axis = 0; axis < 2; ++axis) {
        if (!column.may_step_along(axis)) continue;
        const Ray<Vec> ray = column.rays(axis, v);
        factor += ray.length / (ray.along * ray.along);
      }
      store(values + v, load(values + v) * factor);
    }
  };
  const auto add_view = [&](const Columns& sinogram, int index, const Columns& tile, float* spare) {
    const Span<float> box[3] = {span_of(tile.inner, job.n[0], 1), span_of(tile.outer, job.n[1], 1),
                                span_of({0, job.n[2]}, job.n[2], 1)};
    const Range us = cells_in(footprint(job.view[index], job.optics, box).u, job.nu);
    for (int u = us.begin; u < us.end; ++u) {
      const DetectorColumn column(job, job.view[index], u);
      const float* values = sinogram.at(index, u);
      for (int v = 0; v < job.nv; v += 16) __builtin_prefetch(sinogram.at(index, u + 1) + v);
      if (column.may_step_along(0) != column.may_step_along(1)) {
        backproject_column(job, column, column.may_step_along(1), values, tile);
        continue;
      }
      for (int axis = 0; axis < 2; ++axis) {
        for (int v = 0; v < job.nv; v += kLanes)
          store(spare + v, column.rays(axis, v).length > 0.0f ? load(values + v) : Vec{});
        backproject_column(job, column, axis, spare, tile);
      }
    }
  };
  for_each_view_group(job, 1, scale, [&](const Columns& sinogram, bool add) {
    fill_columns(job, volume_columns(job, kRim), kTile, kTile, job.nv, add,
                 [&](const Columns& tile, float* spare) {
                   for (int index = sinogram.outer.begin; index < sinogram.outer.end; ++index)
                     add_view(sinogram, index, tile, spare);
                 });
  });
}

}  // namespace pyronn::PYRONN_TARGET
