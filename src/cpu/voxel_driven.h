// The voxel-driven back projector and its transpose, for the planar and the general layout.
//
//   volume[voxel] = sum over views of weight(voxel) * interpolate(view, u(voxel), v(voxel))
//
// A packet is kLanes neighbours along x. `voxel_backproject` gives each task a block of voxels and
// `voxel_project` a few whole views, so every output cell has one owner.
#pragma once

#include "src/cpu/engine.h"

namespace pyronn::PYRONN_TARGET {

template <bool kPlanes, Optics kOptics>
struct VoxelPacket {
  const View* views;
  Vec x, y, z;
  Vec centre_u, centre_v;

  PYRONN_INLINE VoxelPacket(const Job& job, int k, int j, int i)
      : views(job.view),
        x(lane_numbers() + (i - middle(job.n[0]))),
        y(splat<Vec>(j - middle(job.n[1]))),
        z(splat<Vec>(k - middle(job.n[2]))),
        centre_u(splat<Vec>(middle(job.nu) + kBorder)),
        centre_v(splat<Vec>(middle(job.nv) + kBorder)) {}

  PYRONN_INLINE Vec value(const float (&form)[4]) const {
    return kPlanes ? evaluate(form, x, y, z) : evaluate(form, x, y);
  }

  static constexpr bool kWeighted = kOptics != Optics::kParallel;
  PYRONN_INLINE Vec scale() const { return splat<Vec>(1); }

  PYRONN_INLINE VoxelPacket walk(int index) const {
    VoxelPacket packet = *this;
    packet.views += index;
    return packet;
  }

  PYRONN_INLINE Spot next() {
    const View& view = *views++;
    const Shadow<Vec> point =
        divide_forms(view, kOptics, value(view.across), value(view.up), value(view.depth));
    return {point.u + centre_u, point.v + centre_v, point.weight};
  }
};

// Calls body(optics) with the job's optics as a compile-time constant.
template <class Body>
void with_optics(const Job& job, const Body& body) {
  switch (job.optics) {
    case Optics::kParallel:
      return body(std::integral_constant<Optics, Optics::kParallel>{});
    case Optics::kFlat:
      return body(std::integral_constant<Optics, Optics::kFlat>{});
    case Optics::kFlatDistance:
      return body(std::integral_constant<Optics, Optics::kFlatDistance>{});
    case Optics::kCurved:
      return body(std::integral_constant<Optics, Optics::kCurved>{});
  }
}

// The job's input volume, for reading packet by packet.
template <class Engine>
class PackedVoxels {
 public:
  explicit PackedVoxels(const Job& job) : packed_(job, slices_of(job, Engine::kPlanes ? 2 : 1)) {}

  // Calls visit(z, y, x, values) for each packet of a block.
  template <class Visit>
  PYRONN_INLINE void for_each_packet(Range zs, Range ys, Range xs, const Visit& visit) const {
    alignas(64) float tail[kLanes * Engine::kWidth];
    for (int y = ys.begin; y < ys.end; ++y) {
      for (int x = xs.begin; x < xs.end; x += kLanes) {
        for (int z = zs.begin; z < zs.end; ++z) {
          const float* values = Engine::kPlanes ? packed_.cell(z, y, x) : packed_.cell(y, 0, x);
          if (x + kLanes > xs.end) {
            fill_zero(tail, kLanes * Engine::kWidth);
            std::copy_n(values, (xs.end - x) * Engine::kWidth, tail);
            values = tail;
          }
          visit(z, y, x, values);
        }
      }
    }
  }

 private:
  PackedInput<Engine> packed_;
};

template <class Engine>
void voxel_backproject(const Job& job) {
  // Voxels along z, y and x of a task; and views of a run.
  constexpr int kDepth = Engine::kPlanes ? 16 : 1, kHeight = Engine::kWidth > 1 ? 8 : 16,
                kLength = 32;
  constexpr int kViews = Engine::kWidth > 8 || Engine::kPlanes ? 16 : kRun;
  const PackedInput<Engine> sinogram(job, views_of(job));
  const auto fill = [&](Range zs, Range ys, Range xs, float* sums) {
    with_optics(job, [&](auto optics) {
      for (int first = 0; first < job.views; first += kViews) {
        const Range views{first, std::min(first + kViews, job.views)};
        for (int y = ys.begin; y < ys.end; ++y) {
          for (int x = xs.begin; x < xs.end; x += kLanes) {
            for (int z = zs.begin; z < zs.end; ++z) {
              const int cell = ((z - zs.begin) * kHeight + y - ys.begin) * kLength + x - xs.begin;
              Engine::gather(sinogram.table(), views,
                             VoxelPacket<Engine::kPlanes, decltype(optics)::value>(job, z, y, x),
                             sums + cell * Engine::kWidth);
            }
          }
        }
      }
    });
  };
  gather_blocks<Engine>(job, slices_of(job, 2), {kDepth, kHeight, kLength}, false, fill);
}

template <class Engine>
void voxel_project(const Job& job) {
  // Views of a task. A plane's sums are four times its size, so a task takes a band of its rows.
  constexpr int kViews = Engine::kPlanes ? 4 : Engine::kWidth > 8 ? 8 : 16, kRows = 128;
  constexpr int kTile = Engine::kWidth > 1 ? 32 : 64, kDepth = 4;
  // A symmetric scan has few views, which go evenly to the threads. That changes no sum.
  const int tasks = round_up(ceil_div(job.views, kViews), job.threads);
  const int views = Engine::kWidth > 1 ? ceil_div(job.views, tasks) : kViews;
  const PackedVoxels<Engine> volume(job);
  const auto scatter_tile = [&](auto optics, const Table& table, Range zs, Range ys, Range xs) {
    volume.for_each_packet(zs, ys, xs, [&](int z, int y, int x, const float* values) {
      Engine::scatter(table, table.rows,
                      VoxelPacket<Engine::kPlanes, decltype(optics)::value>(job, z, y, x), values);
    });
  };
  const auto is_seen = [&](const Table& table, Range zs, Range ys, Range xs) {
    const Span<float> box[3] = {span_of(xs, job.n[0], 0), span_of(ys, job.n[1], 0),
                                span_of(zs, job.n[2], 0)};
    const Span<float> band = span_of(table.q, job.nv, 1);
    for (int index = table.rows.begin; index < table.rows.end; ++index) {
      const Span<float> v = footprint(job.view[index], job.optics, box).v;
      if (v.low <= band.high && v.high >= band.low) return true;
    }
    return false;
  };
  scatter_blocks<Engine>(
      job, views_of(job), {views, kRows, job.nu}, false, [&](const Table& table) {
        for (int k = 0; k < ceil_div(job.n[2], kDepth); ++k) {
          for (int j = 0; j < ceil_div(job.n[1], kTile); ++j) {
            for (int i = 0; i < ceil_div(job.n[0], kTile); ++i) {
              const Range zs = block_of(k, kDepth, job.n[2]), ys = block_of(j, kTile, job.n[1]);
              const Range xs = block_of(i, kTile, job.n[0]);
              if (Engine::kPlanes && !is_seen(table, zs, ys, xs)) continue;
              with_optics(job, [&](auto optics) { scatter_tile(optics, table, zs, ys, xs); });
            }
          }
        }
      });
}

}  // namespace pyronn::PYRONN_TARGET
