// All four operators for views whose v axis runs along z: circular and helical scans.
//
// Volumes are held as columns along z and sinograms as columns along v. A detector column crosses a
// slice between two voxel columns, and a voxel column falls between two detector columns, with z
// linear in v. So the work in the plane is done once for a whole column, and the rest is the
// one-dimensional resampling of columns.h.
#pragma once

#include "src/cpu/columns.h"

namespace pyronn::PYRONN_TARGET {

// A window of columns, with one more on every side of it.
struct Columns {
  float* data;
  Range outer, inner;
  int size;

  PYRONN_INLINE static int64_t stride(int size) { return round_up(size, 16) + kMargin; }
  PYRONN_INLINE static int64_t floats(int outer, int inner, int size) {
    return int64_t{outer + 2} * (inner + 2) * stride(size) + kMargin;
  }
  PYRONN_INLINE int64_t inner_stride() const { return stride(size); }
  PYRONN_INLINE int64_t outer_stride() const { return (count_of(inner) + 2) * stride(size); }
  PYRONN_INLINE float* at(int o, int i) const {
    return data + kMargin + (o - outer.begin + 1) * outer_stride() +
           (i - inner.begin + 1) * stride(size);
  }
};

// A caller's array as [outer][size][inner] or [size][outer][inner].
struct Upright {
  int outer, inner, size;
  int64_t outer_stride, size_stride;
};

inline Upright upright_volume(const Job& job) {
  return {job.n[1], job.n[0], job.n[2], job.n[0], int64_t{job.n[0]} * job.n[1]};
}

inline Upright upright_sinogram(const Job& job) {
  return {job.views, job.nu, job.nv, job.view_stride, job.nu};
}

// The job's input as columns; finish(outer, inner, column) may change each.
class PackedColumns {
 public:
  template <class Finish>
  PackedColumns(const Job& job, const Upright& array, const Finish& finish)
      : memory_(Columns::floats(array.outer, array.inner, array.size)),
        columns{memory_.data(), {0, array.outer}, {0, array.inner}, array.size} {
    fill_zero(memory_.data(), kMargin);
    parallel_for(array.outer + 2, job.threads, [&](int64_t task, int) {
      const int o = static_cast<int>(task) - 1;
      fill_zero(columns.at(o, -1), columns.outer_stride());
      if (o < 0 || o == array.outer) return;
      transpose_copy(array.size, array.inner,
                     Strided{job.input[0] + o * array.outer_stride, array.size_stride},
                     Strided{columns.at(o, 0), columns.inner_stride()});
      for (int i = 0; i < array.inner; ++i) finish(o, i, columns.at(o, i));
    });
  }

  PackedColumns(const Job& job, const Upright& array)
      : PackedColumns(job, array, [](int, int, float*) {}) {}

 private:
  Scratch memory_;

 public:
  const Columns columns;
};

// Calls fill(sums, blend) for each block of the output's columns and then writes the sums out.
// `blend` is a zeroed column of `blend_size`.
template <class Fill>
void fill_columns(const Job& job, const Upright& array, int outer, int inner, int blend_size,
                  const Fill& fill) {
  const int64_t blend = Columns::stride(blend_size) + kMargin;
  const int64_t floats = blend + Columns::floats(outer, inner, array.size);
  for_each_block(job, {1, array.outer, array.inner}, {1, outer, inner}, floats,
                 [&](Range, Range os, Range is, float* scratch) {
                   fill_zero(scratch,
                             blend + Columns::floats(count_of(os), count_of(is), array.size));
                   const Columns sums{scratch + blend, os, is, array.size};
                   fill(sums, scratch + kMargin);
                   for (int o = os.begin; o < os.end; ++o) {
                     float* out = job.output[0] + o * array.outer_stride + is.begin;
                     transpose_copy(count_of(is), array.size,
                                    Strided{sums.at(o, is.begin), sums.inner_stride()},
                                    Strided{out, array.size_stride});
                   }
                 });
}

// The rays of one detector column.
class RayColumn {
 public:
  RayColumn() = default;
  PYRONN_INLINE RayColumn(const Job& job, const View& view, int u) {
    Pixel<float> pixel = pixel_at(view, u - middle(job.nu), 0.0f);
    const float x = magnitude(pixel.combine(view.direction, 0));
    const float y = magnitude(pixel.combine(view.direction, 1));
    axis_ = x * (1 + 2 * kAxisBias) >= y * (1 + kAxisBias) ? 0 : 1;
    ray_ = trace(view, axis_, pixel);
    live_ = ahead(view, job.optics, axis_, ray_);
    dq_per_row_ = view.direction[2][2] / ray_.along;
    q_per_row_ = view.moment[2][p_axis(axis_)] / (axis_ == 0 ? ray_.along : -ray_.along);
    ray_.p += middle(job.n[p_axis(axis_)]);
  }

  // Multiplies a column of the sinogram by its rays' lengths from slice to slice.
  PYRONN_INLINE void scale(const Job& job, const View& view, float* column) const {
    const float a = view.size[axis_], b = ray_.dp * view.size[p_axis(axis_)];
    for (int v = 0; v < job.nv; v += kLanes) {
      const Vec row = lane_numbers() + (v - middle(job.nv));
      const Vec c = fmadd(row, splat<Vec>(dq_per_row_), splat<Vec>(ray_.dq)) * view.size[2];
      store(column + v,
            load(column + v) * root(fmadd(c, c, splat<Vec>(a * a + b * b))) * view.unit);
    }
  }

  // Calls visit(a, wa, b, wb, ramp) for each slice in `slab` that the rays cross next to the
  // volume's window: the two voxel columns there, their weights, and z for each v.
  template <class Visit>
  PYRONN_INLINE void march(const Job& job, const Columns& volume, Range slab,
                           const Visit& visit) const {
    const Range ps = axis_ == 0 ? volume.outer : volume.inner;
    const int64_t step = axis_ == 0 ? volume.outer_stride() : volume.inner_stride();
    Span<float> live = live_;
    live.narrow(ray_.p, ray_.dp, ps.begin - 1, ps.end);
    slab = overlap(slab, axis_ == 0 ? volume.inner : volume.outer);
    const Range slices = overlap(cells_in(live, job.n[axis_]), slab);
    for (int slice = slices.begin; slice < slices.end; ++slice) {
      const float t = slice - middle(job.n[axis_]);
      const float p = clamp(fmadd(t, ray_.dp, ray_.p), ps.begin - 1, ps.end);
      const float whole = minimum(round_down(p), ps.end - 1), fraction = p - whole;
      const int cell = static_cast<int>(whole);
      float* a = axis_ == 0 ? volume.at(cell, slice) : volume.at(slice, cell);
      const float per_row = fmadd(t, dq_per_row_, q_per_row_);
      const float centre = fmadd(t, ray_.dq, ray_.q) + middle(job.n[2]);
      visit(a, 1 - fraction, a + step, fraction,
            Ramp{fmadd(per_row, -middle(job.nv), centre), per_row});
    }
  }

 private:
  Ray<float> ray_;  // of the detector's middle row
  Span<float> live_;
  float q_per_row_, dq_per_row_;
  int axis_;
};

// The detector columns that a block of voxel columns, widened by `margin`, may cast a shadow on.
PYRONN_INLINE Span<float> shadow_of(const Job& job, const View& view, Range ys, Range xs,
                                    float margin) {
  return footprint(view, job.optics,
                   {span_of(xs, job.n[0], margin), span_of(ys, job.n[1], margin), {0, 0}})
      .u;
}

// Calls visit(y, x, a, wa, b, wb, ramp) for each voxel column of a block that falls next to the
// sinogram's window: the two detector columns there, their weights, and v for each z.
template <class Visit>
PYRONN_INLINE void cast(const Job& job, const Columns& sinogram, int index, Range ys, Range xs,
                        const Visit& visit) {
  const View& view = job.view[index];
  const Range us = sinogram.inner;
  for (int y = ys.begin; y < ys.end; ++y) {
    for (int first = xs.begin; first < xs.end; first += kLanes) {
      const Shadow<Vec> point =
          shadow(view, job.optics, lane_numbers() + (first - middle(job.n[0])),
                 splat<Vec>(y - middle(job.n[1])), Vec{});
      const Vec u = clamp(point.u + middle(job.nu), us.begin - 2, us.end), whole = round_down(u);
      const Vec right = (u - whole) * point.weight, left = point.weight - right;
      const Vec step = point.zoom * view.up[2];
      const Vec start = fmadd(step, splat<Vec>(-middle(job.n[2])), point.v + middle(job.nv));
      for (int lane = 0; lane < std::min(kLanes, xs.end - first); ++lane) {
        const int cell = static_cast<int>(whole[lane]);
        if (cell < us.begin - 1 || cell >= us.end || !(point.weight[lane] > 0)) continue;
        visit(y, first + lane, sinogram.at(index, cell), left[lane], sinogram.at(index, cell + 1),
              right[lane], Ramp{start[lane], step[lane]});
      }
    }
  }
}

// Views and detector columns of a task that owns part of the sinogram; voxel columns of a tile.
constexpr int kTaskViews = 4, kTaskColumns = 64, kTile = 16;

inline void upright_project(const Job& job) {
  constexpr int kSlices = 8;
  const PackedColumns volume(job, upright_volume(job));
  const auto fill = [&](const Columns& sums, float* blend) {
    RayColumn rays[kTaskViews][kTaskColumns];
    const auto for_each_column = [&](const auto& body) {
      for (int view = sums.outer.begin; view < sums.outer.end; ++view) {
        for (int u = sums.inner.begin; u < sums.inner.end; ++u) {
          body(rays[view - sums.outer.begin][u - sums.inner.begin], job.view[view], u,
               sums.at(view, u));
        }
      }
    };
    for_each_column([&](RayColumn& ray, const View& view, int u, float*) { ray = {job, view, u}; });
    for (int first = 0; first < std::max(job.n[0], job.n[1]); first += kSlices) {
      for_each_column([&](const RayColumn& ray, const View&, int, float* out) {
        ray.march(job, volume.columns, {first, first + kSlices},
                  [&](const float* a, float wa, const float* b, float wb, Ramp ramp) {
                    sample_columns(a, wa, b, wb, job.n[2], ramp, blend, out, job.nv);
                  });
      });
    }
    for_each_column([&](const RayColumn& ray, const View& view, int, float* out) {
      ray.scale(job, view, out);
    });
  };
  fill_columns(job, upright_sinogram(job), kTaskViews, kTaskColumns, job.n[2], fill);
}

inline void upright_backproject(const Job& job) {
  const PackedColumns sinogram(job, upright_sinogram(job), [&](int view, int u, float* column) {
    RayColumn(job, job.view[view], u).scale(job, job.view[view], column);
  });
  fill_columns(job, upright_volume(job), 2 * kTile, kTile, 0, [&](const Columns& sums, float*) {
    for (int index = 0; index < job.views; ++index) {
      const View& view = job.view[index];
      const Range us = cells_in(shadow_of(job, view, sums.outer, sums.inner, 1), job.nu);
      for (int u = us.begin; u < us.end; ++u) {
        const float* in = sinogram.columns.at(index, u);
        RayColumn(job, view, u)
            .march(job, sums, {0, kMaxAxis},
                   [&](float* a, float wa, float* b, float wb, Ramp ramp) {
                     spread_column(in, job.nv, ramp, a, wa, b, wb, job.n[2]);
                   });
      }
    }
  });
}

inline void upright_voxel_backproject(const Job& job) {
  const PackedColumns sinogram(job, upright_sinogram(job));
  fill_columns(
      job, upright_volume(job), kTile, kTile, job.nv, [&](const Columns& sums, float* blend) {
        for (int index = 0; index < job.views; ++index) {
          cast(job, sinogram.columns, index, sums.outer, sums.inner,
               [&](int y, int x, const float* a, float wa, const float* b, float wb, Ramp ramp) {
                 sample_columns(a, wa, b, wb, job.nv, ramp, blend, sums.at(y, x), job.n[2]);
               });
        }
      });
}

inline void upright_voxel_project(const Job& job) {
  const PackedColumns volume(job, upright_volume(job));
  fill_columns(
      job, upright_sinogram(job), kTaskViews, kTaskColumns, 0, [&](const Columns& sums, float*) {
        const Span<float> band = span_of(sums.inner, job.nu, 1);
        for (int j = 0; j < ceil_div(job.n[1], kTile); ++j) {
          for (int i = 0; i < ceil_div(job.n[0], kTile); ++i) {
            const Range ys = block_of(j, kTile, job.n[1]), xs = block_of(i, kTile, job.n[0]);
            for (int index = sums.outer.begin; index < sums.outer.end; ++index) {
              const Span<float> u = shadow_of(job, job.view[index], ys, xs, 0);
              if (u.low > band.high || u.high < band.low) continue;
              cast(job, sums, index, ys, xs,
                   [&](int y, int x, float* a, float wa, float* b, float wb, Ramp ramp) {
                     spread_column(volume.columns.at(y, x), job.n[2], ramp, a, wa, b, wb, job.nv);
                   });
            }
          }
        }
      });
}

inline void run_upright(Operator op, const Job& job) {
  switch (op) {
    case Operator::kProject:
      return upright_project(job);
    case Operator::kBackproject:
      return upright_backproject(job);
    case Operator::kVoxelBackproject:
      return upright_voxel_backproject(job);
    case Operator::kVoxelProject:
      return upright_voxel_project(job);
  }
}

}  // namespace pyronn::PYRONN_TARGET
