// Geometry gradients of a 3D parallel scan in the planar layout. Lanes are slices.
//
// Such a scan can still be tilted, so the slope along z counts. Every sample lies exactly in a
// slice, and takes the slope towards the next one up. A sum of w[k] * (sample[k + 1] - sample[k])
// is one of (w[k - 1] - w[k]) * sample[k], so no lane needs another's samples.
#pragma once

#include "src/cpu/batch_engine.h"
#include "src/cpu/geometry_gradient.h"

namespace pyronn::PYRONN_TARGET {

// Where the items of a job lie in their stacks.
template <int kVectors>
struct Heights {
  Vec z[kVectors];  // from the stack's centre
  float bottom;

  explicit Heights(const Job& job) : bottom(-middle(job.slices)) {
    for (int k = 0; k < kVectors * kLanes; ++k) z[k / kLanes][k % kLanes] = job.slice(k) + bottom;
  }

  PYRONN_INLINE Vec above_bottom(int j, Vec values) const { return z[j] > bottom ? values : Vec{}; }
};

// The job whose items are one slice lower. The bottom slice stands in for the one that it lacks.
inline Job lowered(Job job, int64_t slice_stride) {
  for (int k = 0; k < job.items; ++k) job.input[k] -= job.slice(k) > 0 ? slice_stride : 0;
  return job;
}

// Reads a block of a job's input as [rows][kCells][kWidth], with zeros where the block is short.
template <class Engine, int kCells>
void read_block(const Job& job, const Stack& stack, Range rows, Range ps, float* cells) {
  constexpr int kLine = kCells * Engine::kWidth;
  if (count_of(ps) < kCells) fill_zero(cells, count_of(rows) * kLine);
  transfer<Engine::kWidth, Transfer::kRead>(job, stack, stack.offset(rows.begin, 0, ps.begin),
                                            count_of(rows), count_of(ps), {cells, kLine});
}

// A sum of samples, and that of each times a coordinate.
struct Moment {
  Vec sum, first;

  PYRONN_INLINE void add(Vec sample, Vec at) {
    sum += sample;
    first = fmadd(sample, at, first);
  }
};

template <int kVectors>
void stack_ray_gradient(const Job& job, const Job& sinogram, ViewGradient* totals) {
  using Engine = BatchEngine<kVectors>;
  constexpr int kViews = 8, kColumns = 32, kPackets = kViews * kColumns / kLanes;
  constexpr int kBlock = kViews * kColumns * Engine::kWidth;
  struct Sums {
    Moment value[kVectors], slope[kVectors];
  };
  const Heights<kVectors> heights(job);
  const Job below = lowered(sinogram, job.nu);

  for_each_axis(job, [&](int axis, bool) {
    const PackedInput<Engine> volume(job, slices_of(job, axis));
    const auto add_run = [&](const RayPacket& packet, Range slices, Sums* rays) {
      const typename Engine::Samples samples(volume.table(), slices, packet);
      for (int point = 0; point < kLanes; ++point) {
        Sums sums = rays[point];
        Vec t = splat<Vec>(slices.begin - middle(job.n[axis]));
        for (int k = 0; k < count_of(slices); ++k, t += 1.0f) {
          for (int j = 0; j < kVectors; ++j) {
            const Probe<Vec> probe = samples.at(k, point, j);
            sums.value[j].add(probe.value, t);
            sums.slope[j].add(probe.by_p, t);
          }
        }
        rays[point] = sums;
      }
    };
    // `weights` are the ray's sinogram values, and kBlock floats later those of the rows below.
    const auto pull = [&](int view, int u, const Sums& sums, const float* weights,
                          BasicView<Vec>& gradient) {
      const Vec column = splat<Vec>(u - middle(job.nu));
      for (int j = 0; j < kVectors; ++j) {
        const Moment &value = sums.value[j], &slope = sums.slope[j];
        const Vec own = load(weights + j * kLanes);
        const Vec lower = heights.above_bottom(j, load(weights + kBlock + j * kLanes));
        add_ray_gradient(job.view[view], axis, column, heights.z[j],
                         {own * value.sum, own * slope.sum, -own * value.sum, own * slope.first,
                          -own * value.first},
                         gradient);
        add_ray_gradient(job.view[view], axis, column, heights.z[j] - 1.0f,
                         {Vec{}, Vec{}, lower * value.sum, Vec{}, lower * value.first}, gradient);
      }
    };
    const auto differentiate_views = [&](Range, Range, Range views, float* scratch) {
      auto* sums = reinterpret_cast<Sums*>(scratch + 2 * kBlock);
      for (int i = 0; i < ceil_div(job.nu, kColumns); ++i) {
        const Range us = block_of(i, kColumns, job.nu);
        const RayBlock<Engine, kPackets> block(job, axis, volume.table(), views, {0, 1}, us);
        if (block.count == 0) continue;
        fill_zero(scratch + 2 * kBlock, 4 * kBlock);
        block.march([&](int k, Range run) { add_run(block.packets[k], run, sums + k * kLanes); });

        read_block<Engine, kColumns>(sinogram, views_of(job), views, us, scratch);
        read_block<Engine, kColumns>(below, views_of(job), views, us, scratch + kBlock);
        BasicView<Vec> gradients[kViews] = {};
        for (int k = 0; k < block.count; ++k) {
          const int view = block.pixels[k].view, row = view - views.begin, u = block.pixels[k].u;
          for (int point = 0; point < std::min(kLanes, us.end - u); ++point) {
            const int cell = row * kColumns + u + point - us.begin;
            pull(view, u + point, sums[k * kLanes + point], scratch + cell * Engine::kWidth,
                 gradients[row]);
          }
        }
        for (int view = views.begin; view < views.end; ++view)
          flush_sums(gradients[view - views.begin], totals[view]);
      }
    };
    for_each_block(job, {1, 1, job.views}, {1, 1, kViews}, 6 * kBlock, differentiate_views);
  });
}

// The rays are parallel, so u and v are a view's `across` and `up` forms themselves.
template <int kVectors>
void stack_voxel_gradient(const Job& job, const Job& sinogram_job, ViewGradient* totals) {
  using Engine = BatchEngine<kVectors>;
  constexpr int kViews = 12, kLines = 16, kBlock = kLines * kLanes * Engine::kWidth;
  // Of the voxel times the slope, the voxel times the value, and the voxel below times the value.
  struct Sums {
    Moment along_x[3];
    Vec times_y[3];
  };
  const Heights<kVectors> heights(job);
  const Job below = lowered(job, int64_t{job.n[0]} * job.n[1]);
  const PackedInput<Engine> sinogram(sinogram_job, views_of(job));

  // A tile is kLanes voxels wide.
  const auto add_tile = [&](Range views, Range ys, int first, const float* voxels,
                            Sums(*sums)[kVectors]) {
    for (int y = ys.begin; y < ys.end; ++y, voxels += kLanes * Engine::kWidth) {
      const VoxelPacket<false, Optics::kParallel> packet(job, 0, y, first);
      const typename Engine::Samples samples(sinogram.table(), views, packet);
      for (int k = 0; k < count_of(views); ++k) {
        for (int j = 0; j < kVectors; ++j) {
          Moment line[3] = {};
          for (int point = 0; point < kLanes; ++point) {
            const float* voxel = voxels + point * Engine::kWidth + j * kLanes;
            const Vec x = splat<Vec>(packet.x[point]), own = load(voxel);
            const Probe<Vec> probe = samples.at(k, point, j);
            line[0].add(own * probe.by_p, x);
            line[1].add(own * probe.value, x);
            line[2].add(load(voxel + kBlock) * probe.value, x);
          }
          for (int m = 0; m < 3; ++m) {
            Sums& total = sums[k][j];
            total.along_x[m].sum += line[m].sum;
            total.along_x[m].first += line[m].first;
            total.times_y[m] = fmadd(line[m].sum, packet.y, total.times_y[m]);
          }
        }
      }
    }
  };
  const auto pull = [&](const Sums& sums, int j, BasicView<Vec>& gradient) {
    const auto add = [&](Vec(&form)[4], int m, Vec z, Vec sign) {
      const Moment& along_x = sums.along_x[m];
      const Vec parts[4] = {along_x.first, sums.times_y[m], along_x.sum * z, along_x.sum};
      for (int k = 0; k < 4; ++k) form[k] += sign * parts[k];
    };
    const Vec one = splat<Vec>(1);
    add(gradient.across, 0, heights.z[j], one);
    add(gradient.up, 1, heights.z[j], -one);
    add(gradient.up, 2, heights.z[j] - one, heights.above_bottom(j, one));
  };
  const auto differentiate_views = [&](Range, Range, Range views, float* voxels) {
    for (int band = 0; band < ceil_div(job.n[1], kLines); ++band) {
      const Range ys = block_of(band, kLines, job.n[1]);
      Sums sums[kViews][kVectors] = {};
      for (int i = 0; i < ceil_div(job.n[0], kLanes); ++i) {
        const Range xs = block_of(i, kLanes, job.n[0]);
        read_block<Engine, kLanes>(job, slices_of(job, 1), ys, xs, voxels);
        read_block<Engine, kLanes>(below, slices_of(job, 1), ys, xs, voxels + kBlock);
        add_tile(views, ys, xs.begin, voxels, sums);
      }
      for (int view = views.begin; view < views.end; ++view) {
        BasicView<Vec> gradient{};
        for (int j = 0; j < kVectors; ++j) pull(sums[view - views.begin][j], j, gradient);
        flush_sums(gradient, totals[view]);
      }
    }
  };
  for_each_block(job, {1, 1, job.views}, {1, 1, kViews}, 2 * kBlock, differentiate_views);
}

}  // namespace pyronn::PYRONN_TARGET
