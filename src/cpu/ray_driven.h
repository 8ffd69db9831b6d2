// Joseph's projector and its transpose, for the planar and the general layout.
//
//   sinogram[ray] = length(ray) * sum over slices t of interpolate(slice t, p + t dp, q + t dq)
//
// Each axis is a pass of its own over the rays that step along it, with the volume seen as slices
// across that axis. A packet is kLanes neighbours in a detector row. `project` gives each task a
// block of rays and `backproject` a block of voxels, so every output cell has one owner.
#pragma once

#include "src/cpu/engine.h"

namespace pyronn::PYRONN_TARGET {

struct RayPacket {
  Ray<Vec> ray;  // p and q count from the start of the border
  Span<Vec> live;
  Range slices;  // those in which some ray passes the table's block
  float centre;
  bool holds_source;

  static constexpr bool kWeighted = false;
  PYRONN_INLINE Vec scale() const { return ray.length; }

  struct Walk {
    Ray<Vec> ray;
    const Span<Vec>* live;  // null unless the source is inside: samples behind it must not count
    Vec t;

    PYRONN_INLINE Spot next() {
      Spot spot{fmadd(t, ray.dp, ray.p), fmadd(t, ray.dq, ray.q), ray.length};
      if (__builtin_expect(live != nullptr, 0))
        spot.p = ((t >= live->low) & (t <= live->high)) ? spot.p : Vec{};
      t += 1.0f;
      return spot;
    }
  };
  PYRONN_INLINE Walk walk(int slice) const {
    return {ray, holds_source ? &live : nullptr, splat<Vec>(slice - centre)};
  }
};

// The rays of pixels (v, u) to (v, u + kLanes - 1).
template <class Engine>
PYRONN_INLINE RayPacket aim(const Job& job, const View& view, int axis, const Table& table, int v,
                            int u) {
  const Vec column = lane_numbers() + static_cast<float>(u);
  Ray<Vec> ray =
      trace(view, axis, pixel_at(view, column - middle(job.nu), splat<Vec>(v - middle(job.nv))));
  ray.length = column < static_cast<float>(job.nu) ? ray.length : Vec{};
  ray.p += middle(job.n[p_axis(axis)]) + kBorder;
  ray.q += middle(job.n[q_axis(axis)]) + kBorder;

  const Span<float> rows = span_of(table.rows, job.n[axis], 0);
  Span<Vec> live = ahead(view, job.optics, axis, ray);
  live = {maximum(live.low, splat<Vec>(rows.low)), minimum(live.high, splat<Vec>(rows.high))};
  live.narrow(ray.p, ray.dp, table.p.begin + kBorder - 1, table.p.end + kBorder);
  if (Engine::kPlanes)
    live.narrow(ray.q, ray.dq, table.q.begin + kBorder - 1, table.q.end + kBorder);

  // Rays that miss stay in the border.
  const auto hits = live.low <= live.high;
  const auto or_zero = [&](Vec x) { return hits ? x : Vec{}; };
  ray = {or_zero(ray.p), or_zero(ray.dp), or_zero(ray.q), or_zero(ray.dq), ray.along, ray.length};
  const Span<float> any{lowest(hits ? live.low : splat<Vec>(1e9f)),
                        highest(hits ? live.high : splat<Vec>(-1e9f))};
  return {ray, live, overlap(cells_in(any, job.n[axis]), table.rows), middle(job.n[axis]),
          view.holds_source != 0};
}

// The packets of a block of the sinogram that meet the volume; there is room for kPackets.
template <class Engine, int kPackets>
struct RayBlock {
  struct Place {
    int view, v, u;
  };
  RayPacket packets[kPackets];
  Place pixels[kPackets];
  int count = 0, slices;

  PYRONN_INLINE RayBlock(const Job& job, int axis, const Table& volume, Range views, Range vs,
                         Range us)
      : slices(job.n[axis]) {
    // Neighbouring packets follow each other, so that the CPU can prefetch the lines that they
    // read.
    for (int view = views.begin; view < views.end; ++view) {
      if (!(job.view[view].axes >> axis & 1)) continue;
      for (int u = us.begin; u < us.end; u += kLanes) {
        for (int v = vs.begin; v < vs.end; ++v) {
          packets[count] = aim<Engine>(job, job.view[view], axis, volume, v, u);
          pixels[count] = {view, v, u};
          count += count_of(packets[count].slices) > 0;
        }
      }
    }
  }

  // Calls visit(packet's index, slices) run by run, so that the next packet finds its voxels
  // cached.
  template <class Visit>
  PYRONN_INLINE void march(const Visit& visit) const {
    constexpr int kSlices = Engine::kWidth > 1 ? 16 : 32;
    for (int first = 0; count > 0 && first < slices; first += kSlices) {
      for (int k = 0; k < count; ++k) {
        const Range run = overlap(packets[k].slices, {first, first + kSlices});
        if (count_of(run) > 0) visit(k, run);
      }
    }
  }
};

template <class Engine>
void project(const Job& job) {
  // Views, detector rows and columns of a task.
  constexpr int kViews = Engine::kPlanes ? 1 : 16, kRows = Engine::kPlanes ? 16 : 1, kColumns = 64;
  for_each_axis(job, [&](int axis, bool add) {
    const PackedInput<Engine> volume(job, slices_of(job, axis));
    const auto fill = [&](Range views, Range vs, Range us, float* sums) {
      const RayBlock<Engine, kViews * kRows * kColumns / kLanes> block(job, axis, volume.table(),
                                                                       views, vs, us);
      block.march([&](int k, Range slices) {
        const auto [view, v, u] = block.pixels[k];
        const int cell = ((view - views.begin) * kRows + v - vs.begin) * kColumns + u - us.begin;
        Engine::gather(volume.table(), slices, block.packets[k], sums + cell * Engine::kWidth);
      });
    };
    gather_blocks<Engine>(job, views_of(job), {kViews, kRows, kColumns}, add, fill);
  });
}

template <class Engine>
void backproject(const Job& job) {
  // Slices, and cells along q and p, of a task.
  constexpr int kSlices = Engine::kWidth > 1 || Engine::kPlanes ? 16 : kRun;
  constexpr int kLines = Engine::kPlanes ? 32 : 1, kCells = Engine::kPlanes ? 128 : 256;
  constexpr int kPackets = 16;
  const PackedInput<Engine> sinogram(job, views_of(job));
  for_each_axis(job, [&](int axis, bool add) {
    const auto fill = [&](const Table& table) {
      Span<float> box[3];
      box[axis] = span_of(table.rows, job.n[axis], 0);
      box[p_axis(axis)] = span_of(table.p, job.n[p_axis(axis)], 1);
      box[q_axis(axis)] = span_of(table.q, job.n[q_axis(axis)], 1);
      for (int index = 0; index < job.views; ++index) {
        const View& view = job.view[index];
        if (!(view.axes >> axis & 1)) continue;
        const Footprint bounds = footprint(view, job.optics, box);
        const Range us = cells_in(bounds.u, job.nu);
        const Range vs = Engine::kPlanes ? cells_in(bounds.v, job.nv) : Range{0, 1};
        for (int v = vs.begin; v < vs.end; ++v) {
          // Several packets are aimed at once, so that their divisions and roots overlap.
          for (int first = us.begin; first < us.end; first += kPackets * kLanes) {
            const RayBlock<Engine, kPackets> block(
                job, axis, table, {index, index + 1}, {v, v + 1},
                {first, std::min(first + kPackets * kLanes, us.end)});
            for (int k = 0; k < block.count; ++k) {
              const RayPacket& packet = block.packets[k];
              Engine::scatter(table, packet.slices, packet,
                              sinogram.cell(index, v, block.pixels[k].u));
            }
          }
        }
      }
    };
    scatter_blocks<Engine>(job, slices_of(job, axis), {kSlices, kLines, kCells}, add, fill);
  });
}

}  // namespace pyronn::PYRONN_TARGET
