// The four operators for batches of 2D problems.
//
// Items lie innermost, in groups of up to 32. A thread keeps kItems of them in registers, so one
// position and weight serve them all, and the threads of a cell read whole cache lines with 16-byte
// loads. A block covers a compact tile, whose input the L1 cache then holds.
#pragma once

#include "cuda/candidates.h"
#include "src/core/ray_column.h"

namespace pyronn::gpu {

// A thread's items in the group. Consecutive threads share a cell.
template <int kItems>
class Items {
 public:
  static constexpr int kQuads = (kItems + 3) / 4;

  PYRONN_INLINE explicit Items(const Arguments& a) {
    const int sharing = a.width / kItems, cell = threadIdx.x / sharing;
    // Neighbouring cells start with different halves, and so with different banks.
#pragma unroll
    for (int q = 0; q < kQuads; ++q)
      first_[q] = 4 * (threadIdx.x % sharing + sharing * ((q + cell) % kQuads));
  }

  PYRONN_INLINE int first(int quad) const { return first_[quad]; }

  // `address(quad)` is where the four items from first(quad) on are.
  template <class Address>
  PYRONN_INLINE static void load(const Address& address, float (&values)[kItems]) {
    if constexpr (kItems == 1) {
      values[0] = __ldg(address(0));
    } else {
#pragma unroll
      for (int q = 0; q < kQuads; ++q) {
        const float4 quad = __ldg(reinterpret_cast<const float4*>(address(q)));
        values[4 * q] = quad.x;
        values[4 * q + 1] = quad.y;
        values[4 * q + 2] = quad.z;
        values[4 * q + 3] = quad.w;
      }
    }
  }

  PYRONN_INLINE void read(const float* cell, float (&values)[kItems]) const {
    load([&](int quad) { return cell + first_[quad]; }, values);
  }

  PYRONN_INLINE void write(const Arguments& a, const Block& block, int outer, int middle,
                           const float (&sums)[kItems]) const {
#pragma unroll
    for (int k = 0; k < kItems; ++k)
      block.write(a, a.width, outer, middle, first_[k / 4] + k % 4, sums[k]);
  }

 private:
  int first_[kQuads];
};

// Reads a thread's items by a 32-bit index, which costs one instruction for an address. The index
// counts in loads: one float for a single item, and else four. width_for() keeps it in range.
template <int kItems>
class Reader {
 public:
  static constexpr unsigned kFloats = kItems == 1 ? 1 : 4;

  PYRONN_INLINE Reader(const Items<kItems>& items, const float* origin) {
#pragma unroll
    for (int q = 0; q < Items<kItems>::kQuads; ++q) starts_[q] = opaque(origin + items.first(q));
  }

  // What the index grows by from one cell to the next.
  PYRONN_INLINE static unsigned step(const Arguments& a) { return kItems == 1 ? 1 : a.width / 4; }

  PYRONN_INLINE void read(unsigned index, float (&values)[kItems]) const {
    const auto address = [&](int quad) {
      return reinterpret_cast<const float*>(starts_[quad] +
                                            uint64_t{index} * (kFloats * sizeof(float)));
    };
    Items<kItems>::load(address, values);
  }

  // sums += left * the values of one cell + right * those of another.
  PYRONN_INLINE void blend(unsigned first, float left, unsigned second, float right,
                           float (&sums)[kItems]) const {
    float lefts[kItems], rights[kItems];
    read(first, lefts);
    read(second, rights);
#pragma unroll
    for (int k = 0; k < kItems; ++k)
      sums[k] = fmadd(rights[k], right, fmadd(lefts[k], left, sums[k]));
  }

 private:
  uint64_t starts_[Items<kItems>::kQuads];
};

// A packed volume as slices along an axis in the plane. Indices count from the border's corner.
template <int kItems>
struct Slices {
  const float* corner;
  unsigned slice_stride, p_stride;

  PYRONN_INLINE Slices(const Arguments& a, const Block& block, int axis) {
    const Packed volume = axis == 0 ? a.volume_for_x : a.volume;
    corner = block.column(volume, -kBorder, -kBorder);
    slice_stride = static_cast<unsigned>(stride_along(volume, axis) / Reader<kItems>::kFloats);
    p_stride = static_cast<unsigned>(stride_along(volume, 1 - axis) / Reader<kItems>::kFloats);
  }

  PYRONN_INLINE unsigned cell(int slice, unsigned p) const {
    return (slice + kBorder) * slice_stride + (p + kBorder) * p_stride;
  }
};

// Calls visit(view, its index, a Reader of the sinogram, the index of the view's cell 0) for a
// block's views.
template <int kUnrolled, int kItems, class Visit>
PYRONN_INLINE void for_each_view(const Arguments& a, const Block& block, const Items<kItems>& items,
                                 const Visit& visit) {
  constexpr int kAtOnce = 1 << 12;  // the cells of so many views have 32-bit indices
  const Range views = block.share(a, {0, a.views});
  for (int first = views.begin; first < views.end; first += kAtOnce) {
    const Reader<kItems> reader(items, block.column(a.sinogram, first, -kBorder));
    const View* view = block.views(a) + first;
    const int end = min(first + kAtOnce, views.end);
    const unsigned step = Reader<kItems>::step(a);
    unsigned row = kBorder * step;
#pragma unroll kUnrolled
    for (int index = first; index < end; ++index, ++view, row += (a.nu + 2 * kBorder) * step)
      visit(*view, index, reader, row);
  }
}

// A thread's items, and the first of its cells.
template <class Tile>
struct PlanarThread : Items<Tile::kCells2> {
  int column, row;

  PYRONN_INLINE PlanarThread(const Arguments& a, const Block& block) : Items<Tile::kCells2>(a) {
    const int place = threadIdx.x / (a.width / Tile::kCells2);
    column = (block.at[0] * a.thread_columns + place % a.thread_columns) * Tile::kCells0;
    row = (block.at[1] * a.thread_rows + place / a.thread_columns) * Tile::kCells1;
  }
};

template <int kItems>
PYRONN_INLINE void add_scaled(const float (&values)[kItems], float weight, float (&sums)[kItems]) {
#pragma unroll
  for (int k = 0; k < kItems; ++k) sums[k] = fmadd(values[k], weight, sums[k]);
}

// A thread owns a ray. Blocks: u, views.
template <class Tile>
PYRONN_INLINE void planar_project(const Arguments& a) {
  constexpr int kItems = Tile::kCells2;
  const Block block(a);
  const PlanarThread<Tile> thread(a, block);
  if (thread.column >= a.nu || thread.row >= a.views) return;
  const View& view = block.views(a)[thread.row];
  const int axis = axis_of_column(view, a, thread.column), n = size_along(a, axis);
  const Path path(a, view, axis, 0, thread.column, false);
  const Range part = block.share(a, {0, n});
  const Range own{max(part.begin, path.slices.begin), min(part.end, path.slices.end)};
  const Slices<kItems> slices(a, block, axis);
  const Reader<kItems> reader(thread, slices.corner);
  const float np = size_along(a, 1 - axis);
  unsigned slice = slices.cell(own.begin, -kShiftBits);
  float t = own.begin - middle(n), sums[kItems] = {};
#pragma unroll 4
  for (int k = own.begin; k < own.end; ++k, t += 1, slice += slices.slice_stride) {
    const Split p(fmadd(t, path.ray.dp, path.ray.p), -kBorder, np);
    const unsigned cell = p.bits * slices.p_stride + slice;
    reader.blend(cell, 1 - p.fraction, cell + slices.p_stride, p.fraction, sums);
  }
#pragma unroll
  for (int k = 0; k < kItems; ++k) sums[k] *= path.ray.length;
  thread.write(a, block, thread.row, thread.column, sums);
}

// A ray as a line: voxel (x, y) has the weight length * hat(x_factor * x + y_factor * y + offset).
struct alignas(kLineRecord) Line {
  float x_factor, y_factor, offset, length;
};

// Blocks: u, views. Its groups are the geometries.
PYRONN_INLINE void line_table(const Arguments& a) {
  const Block block(a);
  const int u = block.at[0] * kThreads + threadIdx.x;
  if (u >= a.nu) return;
  const int64_t index = block.group * a.views + block.at[1];
  const View& view = a.views_of[index];
  const int axis = axis_of_column(view, a, u);
  const Ray<float> ray = trace(view, axis, pixel_at(view, u - middle(a.nu), 0.0f));
  a.lines[index * a.nu + u] = {axis == 0 ? ray.dp : -1, axis == 0 ? -1 : ray.dp, ray.p, ray.length};
}

// A thread owns 2 x 2 voxels, which share most of their rays. Blocks: x, y.
template <class Tile>
PYRONN_INLINE void planar_backproject(const Arguments& a) {
  static_assert(Tile::kCells0 == 2 && Tile::kCells1 == 2);
  constexpr int kItems = Tile::kCells2;
  const Block block(a);
  const PlanarThread<Tile> thread(a, block);
  const int i = thread.column, j = thread.row;
  if (i >= a.n[0] || j >= a.n[1]) return;
  const float x = i - middle(a.n[0]), y = j - middle(a.n[1]);
  const Line* table = a.lines + block.geometry(a) * a.views * a.nu;
  float sums[4][kItems] = {};
  const auto add_view = [&](Optics optics, const View& view, int index,
                            const Reader<kItems>& reader, unsigned row) {
    const Span<float> bounds = reach_of<false>(view, optics, x + 0.5f, y + 0.5f, 0, 0.5f).u;
    const int begin = Split(bounds.low + (middle(a.nu) + 1), 0, a.nu).cell;
    const int end = Split(bounds.high + (middle(a.nu) + 1), 0, a.nu).cell;
    const float4* lines = reinterpret_cast<const float4*>(table + int64_t{index} * a.nu);
    const auto add_ray = [&](int u, const auto& is_ahead) {
      const float4 record = __ldg(lines + u);
      const Line line{record.x, record.y, record.z, record.w};
      float values[kItems];
      reader.read(row + u * reader.step(a), values);
      if (kItems < 4) values[0] *= line.length;
      const float distance = fmadd(line.x_factor, x, fmadd(line.y_factor, y, line.offset));
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        const float shifted = k & 1 ? distance + line.x_factor : distance;
        const float share = is_ahead(k) ? hat(k & 2 ? shifted + line.y_factor : shifted) : 0;
        add_scaled(values, kItems < 4 ? share : line.length * share, sums[k]);
      }
    };
    if (optics == Optics::kParallel || bounds.low != -kFar) {
#pragma unroll 2
      for (int u = begin; u < end; ++u) add_ray(u, [](int) { return true; });
      return;
    }
#pragma unroll 1
    for (int u = begin; u < end; ++u) {  // these voxels are near the source
      const int axis = axis_of_column(view, a, u);
      const Span<float> live = trace_column(view, optics, a, axis, u).live;
      add_ray(u, [&](int k) {
        const float t = axis == 0 ? x + (k & 1) : y + (k >> 1);
        return t >= live.low && t <= live.high;
      });
    }
  };
  with_optics(a.optics, [&](auto optics) {
    for_each_view<1>(a, block, thread,
                     [&](const auto&... view) { add_view(optics.kValue, view...); });
  });
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    if (i + (k & 1) < a.n[0] && j + (k >> 1) < a.n[1])
      thread.write(a, block, j + (k >> 1), i + (k & 1), sums[k]);
  }
}

// A thread owns a few voxels along y. Blocks: x, y.
template <class Tile>
PYRONN_INLINE void planar_voxel_backproject(const Arguments& a) {
  static_assert(Tile::kCells0 == 1);
  constexpr int kItems = Tile::kCells2, kRows = Tile::kCells1;
  const Block block(a);
  const PlanarThread<Tile> thread(a, block);
  if (thread.column >= a.n[0] || thread.row >= a.n[1]) return;
  const float x = thread.column - middle(a.n[0]), y = thread.row - middle(a.n[1]);
  float sums[kRows][kItems] = {};
  with_optics(a.optics, [&](auto optics) {
    const auto add_view = [&](const View& view, int, const Reader<kItems>& reader, unsigned row) {
      const float4 across = __ldg(reinterpret_cast<const float4*>(view.across)),
                   depth = __ldg(reinterpret_cast<const float4*>(view.depth));
#pragma unroll
      for (int k = 0; k < kRows; ++k) {
        const auto value = [&](float4 form) {
          return fmadd(y + k, form.y, fmadd(x, form.x, form.w));
        };
        const Shadow<float> point =
            divide_forms(view, optics.kValue, value(across), 0.0f, value(depth));
        const Split u(point.u + middle(a.nu), a.nu);
        const unsigned step = reader.step(a), cell = u.bits * step + (row - kShiftBits * step);
        const float right = point.weight * u.fraction;
        reader.blend(cell, point.weight - right, cell + step, right, sums[k]);
      }
    };
    for_each_view<2>(a, block, thread, add_view);
  });
#pragma unroll
  for (int k = 0; k < kRows; ++k) {
    if (thread.row + k < a.n[1]) thread.write(a, block, thread.row + k, thread.column, sums[k]);
  }
}

// A thread owns a strip of detector columns. In each slice it visits the voxels whose shadows may
// fall within a cell of that strip. Blocks: u, views.
template <class Tile>
PYRONN_INLINE void planar_voxel_project(const Arguments& a) {
  constexpr int kItems = Tile::kCells2, kStrip = Tile::kCells0;
  const Block block(a);
  const PlanarThread<Tile> thread(a, block);
  const int u = thread.column;
  if (u >= a.nu || thread.row >= a.views) return;
  const View& view = block.views(a)[thread.row];
  const Wedge<false> wedge(a, view, around(u, kStrip, a.nu), {0, 0});
  const int axis = wedge.axis, n = size_along(a, axis);
  const Range own = block.share(a, {0, n});
  const Slices<kItems> slices(a, block, axis);
  const Reader<kItems> reader(thread, slices.corner);
  // The forms with the slices' axis first.
  const float across[3] = {view.across[axis], view.across[1 - axis], view.across[3]};
  const float depth[3] = {view.depth[axis], view.depth[1 - axis], view.depth[3]};
  const float centre = middle(size_along(a, 1 - axis));
  float sums[kStrip][kItems] = {};
  with_optics(a.optics, [&](auto optics) {
    float t = own.begin - middle(n);
    for (int slice = own.begin; slice < own.end; ++slice, t += 1) {
      const Range ps = wedge.along_p(t);
      float p = ps.begin - centre;
      unsigned cell = slices.cell(slice, ps.begin);
#pragma unroll 1
      for (int k = ps.begin; k < ps.end; ++k, p += 1, cell += slices.p_stride) {
        const auto value = [&](const float (&form)[3]) {
          return fmadd(p, form[1], fmadd(t, form[0], form[2]));
        };
        const Shadow<float> point =
            divide_forms(view, optics.kValue, value(across), 0.0f, value(depth));
        float values[kItems];
        reader.read(cell, values);
        if (kItems < kStrip) {
#pragma unroll
          for (int item = 0; item < kItems; ++item) values[item] *= point.weight;
        }
        const float distance = point.u + (middle(a.nu) - u);
#pragma unroll
        for (int s = 0; s < kStrip; ++s)
          add_scaled(values, (kItems < kStrip ? 1 : point.weight) * hat(distance - s), sums[s]);
      }
    }
  });
#pragma unroll
  for (int s = 0; s < kStrip; ++s) {
    if (u + s < a.nu) thread.write(a, block, thread.row, u + s, sums[s]);
  }
}

}  // namespace pyronn::gpu
