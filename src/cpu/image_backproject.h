// The transpose of Joseph's projector for one image, as the gather that ray_reach.h derives.
//
// A vector holds a patch of 4 x 2 or 4 x 4 voxels, whose sums stay in the first cache over all
// views. A patch sees so few detector cells that each tap is a permute of a short window of the
// view. This is about twice as fast as LineEngine's scatter.
#pragma once

#include "src/cpu/columns.h"
#include "src/cpu/ray_driven.h"
#include "src/cpu/ray_reach.h"

namespace pyronn::PYRONN_TARGET {

// A voxel's shadow may lie this far from that of the point that its window is centred on.
constexpr float kHalfWindow = 0.5f * std::min(kWindow - 1, kOverreach - kMostTaps);

// A tile's patches, with their sums. The low half of a vector is a patch's two left columns.
class Patches {
 public:
  static constexpr int kSide = 32, kRows = kLanes < 16 ? 2 : 4, kMost = kSide * kSide / 4 / kRows;
  // Up to this reach, one window holds all of a patch's rays. Beyond it, each half has its own.
  static constexpr float kOneWindowReach = (kHalfWindow - 0.1f) / (1 + kRows / 2);
  static constexpr int kMostWindows = kOneWindowReach < kMostReach ? 2 : 1;

  PYRONN_INLINE Patches(const Job& job, Range ys, Range xs)
      : across_(ceil_div(count_of(xs), 4)), count_(across_ * ceil_div(count_of(ys), kRows)) {
    for (int k = 0; k < round_up(count_, kLanes); ++k) {
      x_[k] = xs.begin + k % across_ * 4 + 1.5f - middle(job.n[0]);
      y_[k] = ys.begin + k / across_ * kRows + 0.5f * (kRows - 1) - middle(job.n[1]);
      sums_[k] = Vec{};
    }
    for (int lane = 0; lane < kLanes; ++lane) {
      dx_[lane] = lane / (2 * kRows) * 2 + lane % 2 - 1.5f;
      dy_[lane] = lane / 2 % kRows - 0.5f * (kRows - 1);
    }
  }

  // Adds a view's rays along one axis. With kTaps 0, there are as many taps as the reach needs.
  template <bool kCone, int kWindows, int kTaps>
  PYRONN_INLINE void add(const View& view, int axis, const RayReach& rays, const float* row,
                         int nu) {
    alignas(64) float acrosses[kMost], depths[kMost], phases[kWindows][kMost],
        widths[kWindows][kMost];
    alignas(64) int32_t starts[kWindows][kMost];
    const float at_centre =
        fmadd(0.5f * (rays.u.low + rays.u.high), view.direction[1][axis], view.direction[0][axis]);
    const float unit = at_centre < 0 ? -rays.unit : rays.unit;
    const float slope = view.direction[1][axis] * unit, lead = 1 - rays.reach;
    const float width = fmadd(slope, -middle(nu), view.direction[0][axis] * unit);
    for (int k = 0; k < count_; k += kLanes) {
      const Vec across = evaluate(view.across, load(x_ + k), load(y_ + k), Vec{});
      const Vec depth = evaluate(view.depth, load(x_ + k), load(y_ + k), Vec{});
      store(acrosses + k, across);
      store(depths + k, depth);
      for (int w = 0; w < kWindows; ++w) {
        const float shift = kWindows == 1 ? 0 : 2 * w - 1;
        const Vec centre = (across + shift * view.across[0]) / (depth + shift * view.depth[0]);
        const Vec start =
            round_down(clamp(centre + (middle(nu) + lead - kHalfWindow), -kMargin, nu));
        store(starts[w] + k, truncate(start));
        store(phases[w] + k, (middle(nu) - start) + lead);
        store(widths[w] + k, fmadd(start, splat<Vec>(slope), splat<Vec>(width)));
      }
    }
    const Vec d_across = dx_ * view.across[0] + dy_ * view.across[1],
              d_depth = dx_ * view.depth[0] + dy_ * view.depth[1];
    const int taps = kTaps ? kTaps : static_cast<int>(2 * rays.reach) + 1;
    const auto per_lane = [](const auto& values, int k) {
      const Vec low = splat<Vec>(values[0][k]);
      return kWindows == 1 ? low : join_halves(low, splat<Vec>(values[kWindows - 1][k]));
    };
    Vec positions[kMost];
    const auto locate = [&](int k) {
      const Vec across = acrosses[k] + d_across;
      positions[k] = (kCone ? across / (depths[k] + d_depth) : across) + per_lane(phases, k);
    };
    const auto add_taps = [&](int k) {
      const Vec position = positions[k], whole = round_down(position);
      Window<kWindows> window{{}, truncate(position), {}};
      for (int w = 0; w < kWindows; ++w) window.start[w] = row + starts[w][k];
      const Vec depth = kCone ? depths[k] + d_depth : splat<Vec>(1);
      Vec distance = whole - (position - lead), limit = splat<Vec>(width), sum = sums_[k];
      if (kCone) limit = fmadd(whole, splat<Vec>(slope), per_lane(widths, k));
      for (int t = 0; t < taps; ++t, distance += 1.0f) {
        const Vec weight =
            kCone ? fmadd(magnitude(distance), -depth, limit) : limit - magnitude(distance);
        sum = fmadd(window.tap(t), maximum(weight, Vec{}), sum);
        if (kCone) limit += slope;
      }
      sums_[k] = sum;
    };
    pipeline(count_, locate, add_taps);
  }

  // Writes the tile's row y to `out`, or adds it.
  PYRONN_INLINE void write(int y, int count, bool add, float* out) const {
    alignas(64) float row[kSide];
    for (int k = 0; k < across_; ++k) {
      const char* const patch = reinterpret_cast<const char*>(sums_ + y / kRows * across_ + k);
      for (int half = 0; half < 2; ++half) {
        const int lane = (half * kRows + y % kRows) * 2 % kLanes;
        std::memcpy(row + 4 * k + 2 * half, patch + lane * sizeof(float), 2 * sizeof(float));
      }
    }
    for (int x = 0; x < count; ++x) out[x] = add ? out[x] + row[x] : row[x];
  }

 private:
  int across_, count_;
  float x_[kMost], y_[kMost];  // of the centres
  Vec dx_, dy_, sums_[kMost];
};

inline bool suits_image_backproject(const Job& job) {
  // The rays must turn by under 40 degrees across a tile, so that a width keeps its sign there.
  const float longest = minimum(Patches::kSide, std::max(job.n[0], job.n[1])) + 2;
  return kHasPermute && job.items == 1 && can_gather(job, 0.4f / longest);
}

inline void image_backproject(const Job& job) {
  const int64_t stride = round_up(job.nu, kLanes) + kMargin;
  const Scratch memory(job.views * stride + kMargin);
  float* const rows = memory.data() + kMargin;
  fill_zero(memory.data(), kMargin);
  std::vector<Span<float>> used(job.views);  // the columns whose rays step along the axis

  for_each_axis(job, [&](int axis, bool add) {
    parallel_for(ceil_div(job.views, 16), job.threads, [&](int64_t task, int) {
      const Range views = block_of(task, 16, job.views);
      for (int index = views.begin; index < views.end; ++index) {
        const View& view = job.view[index];
        Span<Vec> columns{splat<Vec>(1e9f), splat<Vec>(-1e9f)};
        float* row = rows + index * stride;
        fill_zero(row, stride);
        if (view.axes >> axis & 1) std::copy_n(job.input[0] + index * job.view_stride, job.nu, row);
        for (int k = 0; (view.axes >> axis & 1) && k < job.nu; k += kLanes) {
          const Vec u = lane_numbers() + (k - middle(job.nu));
          const Ray<Vec> ray = trace(view, axis, pixel_at(view, u, Vec{}));
          const auto live = ray.length > 0.0f;
          store(row + k, live ? load(row + k) * length_over_width(view, ray) : Vec{});
          columns = {live ? minimum(u, columns.low) : columns.low, live ? u : columns.high};
        }
        used[index] = {lowest(columns.low), highest(columns.high)};
      }
    });
    for_each_block(
        job, {1, job.n[1], job.n[0]}, {1, Patches::kSide, Patches::kSide}, 0,
        [&](Range, Range ys, Range xs, float*) {
          Patches patches(job, ys, xs);
          const Span<float> box_x = span_of({xs.begin, round_up(xs.end, 4)}, job.n[0], 0);
          const Span<float> box_y =
              span_of({ys.begin, round_up(ys.end, Patches::kRows)}, job.n[1], 0);
          const auto add_view = [&](auto cone, int index) {
            const View& view = job.view[index];
            const RayReach rays(view, box_x, box_y);
            const float reach = rays.reach, *row = rows + index * stride;
            if (rays.u.high + reach < used[index].low || rays.u.low - reach > used[index].high)
              return;
            if (reach <= 1) return patches.add<cone, 1, 2>(view, axis, rays, row, job.nu);
            if (reach <= 1.5f) return patches.add<cone, 1, 3>(view, axis, rays, row, job.nu);
            if (reach < minimum(Patches::kOneWindowReach, 2))
              return patches.add<cone, 1, 4>(view, axis, rays, row, job.nu);
            patches.add<cone, Patches::kMostWindows, 0>(view, axis, rays, row, job.nu);
          };
          for (int index = 0; index < job.views; ++index) {
            if (used[index].low > used[index].high) continue;
            job.optics == Optics::kParallel ? add_view(std::false_type{}, index)
                                            : add_view(std::true_type{}, index);
          }
          for (int y = ys.begin; y < ys.end; ++y) {
            float* out = job.output[0] + int64_t{y} * job.n[0];
            patches.write(y - ys.begin, count_of(xs), add, out + xs.begin);
          }
        });
  });
}

}  // namespace pyronn::PYRONN_TARGET
