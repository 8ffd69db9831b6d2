// The transpose of Joseph's projector for a batch of images, as the gather that ray_reach.h
// derives.
//
// Lanes are batch items, as in BatchEngine. A voxel's sums stay in registers over a run of views,
// where that engine's scatter would load and store them for each.
#pragma once

#include "src/cpu/batch_engine.h"
#include "src/cpu/ray_reach.h"

namespace pyronn::PYRONN_TARGET {

inline bool suits_batch_backproject(const Job& job) {
  return job.items > 1 && job.nu + 2 * kBorder >= 8 && can_gather(job, 1);
}

// What the weights need of one view, for one block of voxels. A ray's width is the larger in size
// of start + u * slope along x and along y. For most blocks that is the same axis for all rays.
struct Widths {
  float start[2], slope[2];
  bool has_one_axis;  // then the first entries give the width, with its sign

  Widths() = default;
  PYRONN_INLINE Widths(const View& view, const RayReach& rays) {
    const auto direction = [&](int axis, float u) {
      return view.direction[0][axis] + u * view.direction[1][axis];
    };
    const float low = rays.u.low - rays.reach, high = rays.u.high + rays.reach;
    const int axis = magnitude(direction(1, low)) > magnitude(direction(0, low));
    const float sign = direction(axis, low) < 0 ? -1 : 1;
    has_one_axis = sign * direction(axis, high) >= magnitude(direction(1 - axis, high));
    for (int k = 0; k < 2; ++k) {
      start[k] = view.direction[0][axis ^ k] * rays.unit * sign;
      slope[k] = view.direction[1][axis ^ k] * rays.unit * sign;
    }
  }

  PYRONN_INLINE Vec along(int k, Vec u) const {
    return fmadd(u, splat<Vec>(slope[k]), splat<Vec>(start[k]));
  }
  PYRONN_INLINE Vec of(Vec u) const {
    return maximum(magnitude(along(0, u)), magnitude(along(1, u)));
  }
};

// Adds a run of views to kLanes voxels from (x, y) on, with `passes` times kTaps rays of each.
template <class Engine, bool kCone, int kTaps>
PYRONN_INLINE void add_rays(const Job& job, const Table& sinogram, Range views,
                            const Widths* widths, int passes, Vec x, Vec y, float* sums) {
  const float taken = passes * kTaps, centre = middle(job.nu) + kBorder;
  const float last = job.nu + 2 * kBorder - taken;
  const View* view = job.view + views.begin;
  const int count = count_of(views);
  const uint32_t stride = static_cast<uint32_t>(sinogram.row_stride * sizeof(float));
  Vec depths[kRun], shadows[kRun], firsts[kRun];
  for (int k = 0; kCone && k < count; ++k) {
    depths[k] = evaluate(view[k].depth, x, y);
    shadows[k] = evaluate(view[k].across, x, y) / depths[k];
  }
  for (int pass = 0; pass < passes; ++pass) {
    typename Engine::template Taps<kTaps> taps(sinogram.row(views.begin));
    Indices row = Indices{} + pass * kTaps * Engine::kCellBytes;
    // Sets the offsets of view k, and returns the u of the first tap.
    const auto set_offsets = [&](int k, Vec shadow) PYRONN_INLINED {
      const Vec first = round_down(clamp(shadow + (centre + 1 - 0.5f * taken), 0, last));
      store(taps.offset[k], (Indices)truncate(first) * Engine::kCellBytes + row);
      row += stride;
      return first + (pass * kTaps - centre);
    };
    const auto set_weights = [&](int k, Vec shadow, Vec first, bool has_one_axis) PYRONN_INLINED {
      const Widths own = widths[k];
      for (int tap = 0; tap < kTaps; ++tap) {
        const Vec u = tap ? first + static_cast<float>(tap) : first, off = magnitude(u - shadow);
        const Vec weight = kCone
                               ? fmadd(-off, depths[k], has_one_axis ? own.along(0, u) : own.of(u))
                               : own.start[0] - off;
        store(taps.weight[k][tap], maximum(weight, Vec{}));
      }
    };
    if constexpr (kCone) {
      // The loops are short, since one long chain of dependent operations would leave the CPU idle.
      for (int k = 0; k < count; ++k) firsts[k] = set_offsets(k, shadows[k]);
      for (int k = 0; k < count; ++k) {
        widths[k].has_one_axis ? set_weights(k, shadows[k], firsts[k], true)
                               : set_weights(k, shadows[k], firsts[k], false);
      }
    } else {
      for (int k = 0; k < count; ++k) {
        const Vec shadow = evaluate(view[k].across, x, y);
        set_weights(k, shadow, set_offsets(k, shadow), true);
      }
    }
    Engine::add_taps(taps, count, Vec{}, sums);
  }
}

// Multiplies each ray of a view by its length over its width.
template <int kWidth>
void scale_view(const Job& job, const View& view, float* cells) {
  for (int first = 0; first < job.nu; first += kLanes) {
    const Pixel<Vec> pixel = pixel_at(view, lane_numbers() + (first - middle(job.nu)), Vec{});
    const Ray<Vec> along_x = trace(view, 0, pixel);
    const Vec factors = along_x.length > 0.0f ? length_over_width(view, along_x)
                                              : length_over_width(view, trace(view, 1, pixel));
    for (int k = 0; k < std::min(kLanes, job.nu - first); ++k) {
      for (int j = 0; j < kWidth; j += kLanes, cells += kLanes)
        store(cells, load(cells) * factors[k]);
    }
  }
}

template <class Engine>
void batch_backproject(const Job& job) {
  constexpr int kSide = 16, kViews = Engine::kWidth > 8 ? 16 : kRun;
  const PackedInput<Engine> sinogram(job, views_of(job));
  parallel_for(job.views, job.threads, [&](int64_t index, int) {
    scale_view<Engine::kWidth>(job, job.view[index], sinogram.cell(index, 0, 0));
  });
  const auto fill = [&](Range, Range ys, Range xs, float* sums) {
    for (int run = 0; run < ceil_div(job.views, kViews); ++run) {
      const Range views = block_of(run, kViews, job.views);
      float reach = 0;
      Widths widths[kViews];
      for (int k = 0; k < count_of(views); ++k) {
        const RayReach rays(job.view[views.begin + k], span_of(xs, job.n[0], 0),
                            span_of(ys, job.n[1], 0));
        reach = maximum(rays.reach, reach);
        widths[k] = {job.view[views.begin + k], rays};
      }
      const int needed = std::clamp(static_cast<int>(2 * reach - 1e-5f) + 1, 2, 8);
      const auto add = [&](auto cone, auto taps) {
        for (int y = ys.begin; y < ys.end; ++y) {
          for (int x = xs.begin; x < xs.end; x += kLanes) {
            add_rays<Engine, cone, taps>(
                job, sinogram.table(), views, widths, ceil_div(needed, taps),
                lane_numbers() + (x - middle(job.n[0])), splat<Vec>(y - middle(job.n[1])),
                sums + ((y - ys.begin) * kSide + x - xs.begin) * Engine::kWidth);
          }
        }
      };
      const auto add_cone = [&](auto taps) {
        job.optics == Optics::kParallel ? add(std::false_type{}, taps)
                                        : add(std::true_type{}, taps);
      };
      needed == 3 || needed == 5 || needed == 6 ? add_cone(Constant<3>{}) : add_cone(Constant<2>{});
    }
  };
  gather_blocks<Engine>(job, slices_of(job, 2), {1, kSide, kSide}, false, fill);
}

}  // namespace pyronn::PYRONN_TARGET
