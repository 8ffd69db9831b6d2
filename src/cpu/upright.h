// All four operators for views whose v axis runs along z: circular and helical scans.
//
// Volumes are held as columns along z and sinograms as columns along v. A detector column crosses a
// slice between two voxel columns, and a voxel column falls between two detector columns, with z
// linear in v. So the work in the plane is done once for a whole column, and the rest is the
// one-dimensional resampling of columns.h.
#pragma once

#include "src/cpu/column_spread.h"

namespace pyronn::PYRONN_TARGET {

// The rays of one detector column, with their axis.
struct Fan {
  int axis;
  RayColumn rays;

  Fan() = default;
  PYRONN_INLINE Fan(const Job& job, const View& view, int u)
      : axis(axis_of_column(view, job, u)), rays(trace_column(view, job.optics, job, axis, u)) {}

  // Multiplies a column of the sinogram by its rays' lengths from slice to slice.
  PYRONN_INLINE void scale(const Job& job, const View& view, float* column) const {
    for (int v = 0; v < job.nv; v += kLanes) {
      const Vec length = step_length(view, axis, rays, lane_numbers() + (v - middle(job.nv)));
      store(column + v, load(column + v) * length);
    }
  }

  // Links `column` to the pairs of voxel columns between which the rays cross the slices of `slab`,
  // next to the volume's block. Calls visit(links, the slices' coordinates).
  template <class Visit>
  PYRONN_INLINE void march(const Job& job, const Columns& volume, Range slab, float* column,
                           const Visit& visit) const {
    const Range ps = axis == 0 ? volume.outer : volume.inner;
    Span<float> live = rays.live;
    live.narrow(rays.p, rays.dp, ps.begin - 1, ps.end);
    slab = overlap(slab, axis == 0 ? volume.inner : volume.outer);
    const Range slices = overlap(cells_in(live, job.n[axis]), slab);
    for (int first = slices.begin; first < slices.end; first += kLanes) {
      const Vec t = lane_numbers() + (first - middle(job.n[axis]));
      const Vec p = clamp(rays.position(t), ps.begin - 1, ps.end);
      const Vec whole = minimum(round_down(p), splat<Vec>(ps.end - 1));
      float *singles[kLanes], *pairs[kLanes];
      const Links links{std::min(kLanes, slices.end - first),
                        singles,
                        pairs,
                        axis == 0 ? volume.outer_stride() : volume.inner_stride(),
                        job.nv,
                        job.n[2],
                        1.0f - (p - whole),
                        p - whole,
                        rays.heights(t, job.nv)};
      const Ints cells = truncate(whole);
      for (int k = 0; k < links.count; ++k) {
        singles[k] = column;
        pairs[k] = axis == 0 ? volume.at(cells[k], first + k) : volume.at(first + k, cells[k]);
      }
      visit(links, t);
    }
  }
};

// The detector columns that a block of voxel columns, widened by `margin`, may cast a shadow on.
PYRONN_INLINE Span<float> shadow_of(const Job& job, const View& view, Range ys, Range xs,
                                    float margin) {
  return footprint(view, job.optics,
                   {span_of(xs, job.n[0], margin), span_of(ys, job.n[1], margin), {0, 0}})
      .u;
}

// Links a block of voxel columns to the pairs of detector columns between which they fall, next to
// the sinogram's block. Calls visit(links, y, the first x). Unless kWeighted, the weights are
// those of the interpolation alone.
template <bool kWeighted = true, class Visit>
PYRONN_INLINE void link_voxels(const Job& job, const Columns& volume, Range ys, Range xs,
                               const Columns& sinogram, int index, const Visit& visit) {
  const View& view = job.view[index];
  const Range us = sinogram.inner;
  for (int y = ys.begin; y < ys.end; ++y) {
    for (int x = xs.begin; x < xs.end; x += kLanes) {
      const Shadow<Vec> point = shadow(view, job.optics, lane_numbers() + (x - middle(job.n[0])),
                                       splat<Vec>(y - middle(job.n[1])), Vec{});
      const Vec u = point.u + middle(job.nu),
                whole = round_down(clamp(u, us.begin - 1, us.end - 1));
      const auto seen = (u >= whole) & (u < whole + 1.0f) & (point.weight > 0.0f);
      const Vec weight = kWeighted ? point.weight : splat<Vec>(1), right = (u - whole) * weight;
      // A ramp that lies below the detector leaves the link out.
      const Ramp<Vec> rows = rows_of(view, job, point);
      float *singles[kLanes], *pairs[kLanes];
      const Links links{std::min(kLanes, xs.end - x),
                        singles,
                        pairs,
                        sinogram.inner_stride(),
                        job.n[2],
                        job.nv,
                        weight - right,
                        right,
                        {seen ? rows.start : splat<Vec>(-1e6f), seen ? rows.step : splat<Vec>(1)}};
      const Ints cells = truncate(whole);
      for (int k = 0; k < links.count; ++k) {
        singles[k] = volume.at(y, x + k);
        pairs[k] = sinogram.at(index, cells[k]);
      }
      visit(links, y, x);
    }
  }
}

// Views and detector columns of a task that owns part of the sinogram; voxel columns of a tile.
constexpr int kTaskViews = 4, kTaskColumns = 64, kTile = 16;

inline void upright_project(const Job& job) {
  const PackedColumns volume(job, volume_columns(job));
  const auto fill = [&](const Columns& sums, float* blend) {
    Fan fans[kTaskViews][kTaskColumns];
    const auto for_each_fan = [&](const auto& body) {
      for (int view = sums.outer.begin; view < sums.outer.end; ++view) {
        for (int u = sums.inner.begin; u < sums.inner.end; ++u) {
          body(fans[view - sums.outer.begin][u - sums.inner.begin], job.view[view], u,
               sums.at(view, u));
        }
      }
    };
    for_each_fan([&](Fan& fan, const View& view, int u, float*) { fan = {job, view, u}; });
    for (int first = 0; first < std::max(job.n[0], job.n[1]); first += kLanes) {
      for_each_fan([&](const Fan& fan, const View&, int, float* out) {
        fan.march(job, volume.columns, {first, first + kLanes}, out,
                  [&](const Links& links, Vec) { sample_links(links, blend); });
      });
    }
    for_each_fan(
        [&](const Fan& fan, const View& view, int, float* out) { fan.scale(job, view, out); });
  };
  fill_columns(job, sinogram_columns(job), kTaskViews, kTaskColumns, job.n[2], false, fill);
}

inline void upright_backproject(const Job& job) {
  const auto scale = [&](int view, int u, float* column) {
    Fan(job, job.view[view], u).scale(job, job.view[view], column);
  };
  const auto add_view = [&](const Columns& sinogram, int index, const Columns& sums) {
    const View& view = job.view[index];
    const Range us = cells_in(shadow_of(job, view, sums.outer, sums.inner, 1), job.nu);
    for (int first = us.begin; first < us.end; first += kTaskColumns) {
      Fan fans[kTaskColumns];
      const int count = std::min(kTaskColumns, us.end - first);
      for (int k = 0; k < count; ++k) fans[k] = {job, view, first + k};
      // A few slices at a time, so that the next detector column finds them in the first cache.
      for (int slab = 0; slab < kTile; slab += kLanes) {
        for (int k = 0; k < count; ++k) {
          const int slice = (fans[k].axis == 0 ? sums.inner : sums.outer).begin + slab;
          for (int v = 0; slab == 0 && v < job.nv; v += 16)
            __builtin_prefetch(sinogram.at(index, first + k + 1) + v);
          fans[k].march(job, sums, {slice, slice + kLanes}, sinogram.at(index, first + k),
                        [](const Links& links, Vec) { spread_links(links); });
        }
      }
    }
  };
  for_each_view_group(job, 1, scale, [&](const Columns& sinogram, bool add) {
    fill_columns(job, volume_columns(job), kTile, kTile, 0, add, [&](const Columns& sums, float*) {
      for (int index = sinogram.outer.begin; index < sinogram.outer.end; ++index)
        add_view(sinogram, index, sums);
    });
  });
}

inline void upright_voxel_backproject(const Job& job) {
  for_each_view_group(job, 1, Unchanged{}, [&](const Columns& sinogram, bool add) {
    const auto fill = [&](const Columns& sums, float* blend) {
      for (int index = sinogram.outer.begin; index < sinogram.outer.end; ++index) {
        link_voxels(job, sums, sums.outer, sums.inner, sinogram, index,
                    [&](const Links& links, int, int) { sample_links(links, blend); });
      }
    };
    fill_columns(job, volume_columns(job), kTile, kTile, job.nv, add, fill);
  });
}

inline void upright_voxel_project(const Job& job) {
  const PackedColumns volume(job, volume_columns(job));
  fill_columns(job, sinogram_columns(job), kTaskViews, kTaskColumns, 0, false,
               [&](const Columns& sums, float*) {
                 const Span<float> band = span_of(sums.inner, job.nu, 1);
                 for (int j = 0; j < ceil_div(job.n[1], kTile); ++j) {
                   for (int i = 0; i < ceil_div(job.n[0], kTile); ++i) {
                     const Range ys = block_of(j, kTile, job.n[1]),
                                 xs = block_of(i, kTile, job.n[0]);
                     for (int index = sums.outer.begin; index < sums.outer.end; ++index) {
                       const Span<float> u = shadow_of(job, job.view[index], ys, xs, 0);
                       if (u.low > band.high || u.high < band.low) continue;
                       link_voxels(job, volume.columns, ys, xs, sums, index,
                                   [](const Links& links, int, int) { spread_links(links); });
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
