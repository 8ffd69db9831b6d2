// The inner loops that the ray-driven and the voxel-driven pair share.
//
// Both pairs relate points (rays, or voxels) to rows (slices, or views):
//   gather:  point += sum over rows of weight * interpolate(row, position)
//   scatter: its transpose, with the same positions and weights
//   probe:   the interpolated value and its slopes, times the point's value, for geometry gradients
// An engine handles a packet of kLanes points and a run of up to kRun rows in two phases: first all
// indices and weights, in vectors; then the loads or updates, with scalar indices. Positions are
// clamped into a border of zeros, so neither phase has a branch or a bounds check.
#pragma once

#include "src/core/optics_gradient.h"
#include "src/cpu/repack.h"

namespace pyronn::PYRONN_TARGET {

constexpr int kRun = 32;
constexpr int kBorder = 2;

// A packet in one row. Positions count cells from the start of the border. A packet's walk(row)
// gives an object whose next() returns these, row after row. Unless the packet is kWeighted, the
// weight is always its scale(); else that is 1.
struct Spot {
  Vec p, q, weight;
};

// A window onto rows of cells, with a border around it.
struct Table {
  float* data;
  Range rows, q, p;
  int64_t row_stride;  // in floats
  uint32_t q_stride;   // in cells

  PYRONN_INLINE float* row(int index) const { return data + (index - rows.begin) * row_stride; }
};

// A table of `cell` floats per cell, without its memory. Rows are an odd number of cache lines
// apart, so that they fall into different cache sets.
template <class Engine>
Table lay_out(Range rows, Range q, Range p, int cell) {
  const uint32_t q_stride = count_of(p) + 2 * kBorder;
  const int64_t cells = int64_t{q_stride} * (Engine::kPlanes ? count_of(q) + 2 * kBorder : 1);
  return {nullptr, rows, q, p, ((cells * cell + 15) / 16 | 1) * 16, q_stride};
}

// The first cell of line q that is not border.
template <class Engine>
PYRONN_INLINE int64_t line_start(const Table& table, int q) {
  return (Engine::kPlanes ? int64_t{q - table.q.begin + kBorder} * table.q_stride : 0) + kBorder;
}

// Splits positions along one axis of a table into a cell and a fraction.
class Ruler {
 public:
  PYRONN_INLINE explicit Ruler(Range range)
      : low_(splat<Vec>(range.begin)), high_(splat<Vec>(range.end + kBorder)) {}

  PYRONN_INLINE Vec confine(Vec position) const { return minimum(maximum(position, low_), high_); }

  // The cell counts from the border of the whole array, not from that of the window.
  PYRONN_INLINE Indices split(Vec position, Vec& fraction) const {
    const Vec inside = confine(position);
    fraction = fraction_of(inside);
    return (Indices)truncate(inside);
  }

 private:
  Vec low_, high_;
};

// Runs both phases for `count` rows, the second a few rows behind the first: the first is all
// arithmetic and the second all loads and stores, so they overlap well.
template <class First, class Second>
PYRONN_INLINE void pipeline(int count, const First& first, const Second& second) {
  const int lead = std::min(count, 8);
  for (int k = 0; k < lead; ++k) first(k);
  for (int k = lead; k < count; ++k) {
    first(k);
    second(k - lead);
  }
  for (int k = count - lead; k < count; ++k) second(k);
}

// The order of a scatter. Neighbours often share a cell, so in a long packet they go some turns
// apart.
PYRONN_INLINE int lane_of(int turn) { return kLanes == 16 ? turn % 4 * 4 + turn / 4 : turn; }

// One 2D item. A gather loads both taps of a point at once. A scatter keeps both taps' sums in one
// cell, so that updates never overlap in part, which would defeat store forwarding.
struct LineEngine {
  static constexpr bool kPlanes = false;
  static constexpr int kWidth = 1, kSumCell = 2;

  template <class Packet>
  static PYRONN_INLINE void gather(const Table& table, Range rows, const Packet& packet,
                                   float* sums) {
    alignas(64) uint32_t cells[kRun][kLanes];
    Vec fraction[kRun], weight[kRun], sum{};
    const Ruler ruler(table.p);
    auto walk = packet.walk(rows.begin);
    const float* row = table.row(rows.begin);
    const int64_t stride = table.row_stride;
    pipeline(
        count_of(rows),
        [&](int k) {
          const Spot spot = walk.next();
          store(cells[k], ruler.split(spot.p, fraction[k]));
          if (Packet::kWeighted) weight[k] = spot.weight;
        },
        [&](int k) {
          Vec a, b;
          load_pairs<true>(row, cells[k], a, b);
          const Vec value = fmadd(b - a, fraction[k], a);
          sum = Packet::kWeighted ? fmadd(value, weight[k], sum) : sum + value;
          row += stride;
        });
    store(sums, fmadd(sum, packet.scale(), load(sums)));
  }

  template <class Packet>
  static PYRONN_INLINE void scatter(const Table& table, Range rows, const Packet& packet,
                                    const float* values) {
    using Pair = float __attribute__((vector_size(8)));
    alignas(64) uint32_t cells[kRun][kLanes];
    alignas(64) float shares[kRun][2 * kLanes];
    const Vec value = load(values) * packet.scale();
    const Ruler ruler(table.p);
    const uint32_t first = table.p.begin;
    auto walk = packet.walk(rows.begin);
    float* row = table.row(rows.begin);
    const int64_t stride = table.row_stride;
    pipeline(
        count_of(rows),
        [&](int k) {
          const Spot spot = walk.next();
          Vec fraction;
          store(cells[k], ruler.split(spot.p, fraction) - first);
          const Vec whole = Packet::kWeighted ? value * spot.weight : value;
          const Vec right = whole * fraction, left = fmadd(-whole, fraction, whole);
          store(shares[k], zip_low(left, right));
          store(shares[k] + kLanes, zip_high(left, right));
        },
        [&](int k) {
          for (int turn = 0; turn < kLanes; ++turn) {
            const int lane = lane_of(turn);
            float* sum = row + size_t{cells[k][lane]} * 2;
            const float* share = shares[k] + (lane & 2 ? kLanes : 0) + (lane & ~3) + (lane & 1) * 2;
            store(sum, load<Pair>(sum) + load<Pair>(share));
          }
          row += stride;
        });
  }

  template <class Packet, class Visit>
  static PYRONN_INLINE void probe(const Table& table, Range rows, const Packet& packet,
                                  const float* values, const Visit& visit) {
    alignas(64) uint32_t cells[kRun][kLanes];
    Vec fraction[kRun];
    const Vec value = load(values);
    const Ruler ruler(table.p);
    auto walk = packet.walk(rows.begin);
    pipeline(
        count_of(rows), [&](int k) { store(cells[k], ruler.split(walk.next().p, fraction[k])); },
        [&](int k) {
          Vec a, b;
          load_pairs<true>(table.row(rows.begin + k), cells[k], a, b);
          visit(rows.begin + k,
                Probe<Vec>{fmadd(b - a, fraction[k], a) * value, (b - a) * value, {}});
        });
  }

  // Turns a line of scattered cells into plain ones, in place, and returns the first.
  static float* fold(float* line, int count, uint32_t) {
    float* plain = line - 2;
    for (int p = 0; p < count; ++p) plain[p] = line[2 * p] + line[2 * p - 1];
    return plain;
  }
};

// Up to kVectors * kLanes 2D items, innermost: one index and weight serve whole vectors.
template <int kVectors>
struct BatchEngine {
  static constexpr bool kPlanes = false;
  static constexpr int kWidth = kVectors * kLanes, kSumCell = kWidth;

  // For each row and point, the weights of kTaps neighbouring cells.
  template <int kTaps>
  struct Taps {
    alignas(64) uint32_t offset[kRun][kLanes];  // in floats, from the run's first row
    alignas(64) float weight[kRun][kTaps][kLanes];
  };

  struct LinearTaps : Taps<2> {
    template <class Packet>
    PYRONN_INLINE LinearTaps(const Table& table, Range rows, const Packet& packet) {
      const uint32_t stride = static_cast<uint32_t>(table.row_stride);
      Indices row = Indices{} - static_cast<uint32_t>(table.p.begin * kWidth);
      const Ruler ruler(table.p);
      auto walk = packet.walk(rows.begin);
      for (int k = 0; k < count_of(rows); ++k, row += stride) {
        const Spot spot = walk.next();
        Vec fraction;
        store(this->offset[k], ruler.split(spot.p, fraction) * kWidth + row);
        store(this->weight[k][0], fmadd(-spot.weight, fraction, spot.weight));
        store(this->weight[k][1], spot.weight * fraction);
      }
    }
  };

  template <int kTaps>
  static PYRONN_INLINE void add_taps(const float* base, const Taps<kTaps>& taps, int count,
                                     float* sums) {
    constexpr int kPoints = std::min(kLanes, 8 / kVectors);  // enough sums to hide FMA latency
    for (int first = 0; first < kLanes; first += kPoints, sums += kPoints * kWidth) {
      Vec sum[kPoints * kVectors];
      for (int j = 0; j < kPoints * kVectors; ++j) sum[j] = load(sums + j * kLanes);
      for (int k = 0; k < count; ++k) {
#pragma GCC unroll 8
        for (int point = 0; point < kPoints; ++point) {
          const float* cell = settled(base + taps.offset[k][first + point]);
          for (int tap = 0; tap < kTaps; ++tap) {
            const Vec weight = splat<Vec>(taps.weight[k][tap][first + point]);
            for (int j = 0; j < kVectors; ++j) {
              Vec& total = sum[point * kVectors + j];
              total = fmadd(load(cell + tap * kWidth + j * kLanes), weight, total);
            }
          }
        }
      }
      for (int j = 0; j < kPoints * kVectors; ++j) store(sums + j * kLanes, sum[j]);
    }
  }

  template <class Packet>
  static PYRONN_INLINE void gather(const Table& table, Range rows, const Packet& packet,
                                   float* sums) {
    add_taps(table.row(rows.begin), LinearTaps(table, rows, packet), count_of(rows), sums);
  }

  template <class Packet>
  static PYRONN_INLINE void scatter(const Table& table, Range rows, const Packet& packet,
                                    const float* values) {
    const LinearTaps taps(table, rows, packet);
    float* base = table.row(rows.begin);
    for (int point = 0; point < kLanes; ++point) {
      Vec value[kVectors];
      for (int j = 0; j < kVectors; ++j) value[j] = load(values + point * kWidth + j * kLanes);
      for (int k = 0; k < count_of(rows); ++k) {
        float* cell = settled(base + taps.offset[k][point]);
        const Vec left = splat<Vec>(taps.weight[k][0][point]),
                  right = splat<Vec>(taps.weight[k][1][point]);
        Vec sum[2 * kVectors];
        for (int j = 0; j < 2 * kVectors; ++j) {
          sum[j] = fmadd(value[j % kVectors], j < kVectors ? left : right, load(cell + j * kLanes));
        }
        for (int j = 0; j < 2 * kVectors; ++j) store(cell + j * kLanes, sum[j]);
      }
    }
  }

  // Where a packet's points fall in a run of rows of a whole table.
  struct Samples {
    alignas(64) uint32_t cells[kRun][kLanes];
    Vec fraction[kRun];
    const float* first_row;
    int64_t row_stride;

    template <class Packet>
    PYRONN_INLINE Samples(const Table& table, Range rows, const Packet& packet)
        : first_row(table.row(rows.begin)), row_stride(table.row_stride) {
      const Ruler ruler(table.p);
      auto walk = packet.walk(rows.begin);
      for (int k = 0; k < count_of(rows); ++k)
        store(cells[k], ruler.split(walk.next().p, fraction[k]) * kWidth);
    }

    PYRONN_INLINE const float* left(int k, int point) const {
      return first_row + k * row_stride + cells[k][point];
    }

    // For the j-th vector of items.
    PYRONN_INLINE Probe<Vec> at(int k, int point, int j) const {
      const float* cell = left(k, point) + j * kLanes;
      const Vec a = load(cell), slope = load(cell + kWidth) - a;
      return {fmadd(slope, splat<Vec>(fraction[k][point]), a), slope, Vec{}};
    }
  };

  template <class Packet, class Visit>
  static PYRONN_INLINE void probe(const Table& table, Range rows, const Packet& packet,
                                  const float* values, const Visit& visit) {
    const Samples samples(table, rows, packet);
    for (int k = 0; k < count_of(rows); ++k) {
      // Each point's dot product over the items with one of its taps.
      const auto dots = [&](int tap) {
        Vec products[kLanes];
        for (int point = 0; point < kLanes; ++point) {
          const float* cell = samples.left(k, point) + tap * kWidth;
          products[point] = load(cell) * load(values + point * kWidth);
          for (int j = kLanes; j < kWidth; j += kLanes) {
            products[point] =
                fmadd(load(cell + j), load(values + point * kWidth + j), products[point]);
          }
        }
        return sum_each(products);
      };
      const Vec a = dots(0), b = dots(1);
      visit(rows.begin + k, Probe<Vec>{fmadd(b - a, samples.fraction[k], a), b - a, {}});
    }
  }

  static float* fold(float* line, int, uint32_t) { return line; }
};

// What each point of a packet adds to a cell of four sums.
class Quads {
 public:
  PYRONN_INLINE void set(Indices cells, Vec a, Vec b, Vec c, Vec d) {
    store(cells_, cells);
    store(shares_[0], zip_low(zip_low(a, c), zip_low(b, d)));
    store(shares_[1], zip_high(zip_low(a, c), zip_low(b, d)));
    store(shares_[2], zip_low(zip_high(a, c), zip_high(b, d)));
    store(shares_[3], zip_high(zip_high(a, c), zip_high(b, d)));
  }

  PYRONN_INLINE void add_to(float* row) const {
    using Quad = float __attribute__((vector_size(16)));
    for (int turn = 0; turn < kLanes; ++turn) {
      const int lane = lane_of(turn);
      float* sum = row + size_t{cells_[lane]} * 4;
      store(sum, load<Quad>(sum) + load<Quad>(shares_[lane & 3] + (lane & ~3)));
    }
  }

 private:
  alignas(sizeof(Vec)) uint32_t cells_[kLanes];
  float shares_[4][kLanes];
};

// One 3D item, whose rows are planes: LineEngine with four taps.
struct PlaneEngine {
  static constexpr bool kPlanes = true;
  static constexpr int kWidth = 1, kSumCell = 4;

  class Grid {
   public:
    PYRONN_INLINE explicit Grid(const Table& table)
        : p_(table.p),
          q_(table.q),
          stride_(table.q_stride),
          first_(table.q.begin * stride_ + table.p.begin) {}

    PYRONN_INLINE Indices split(const Spot& spot, Vec& fp, Vec& fq) const {
      return q_.split(spot.q, fq) * stride_ + (p_.split(spot.p, fp) - first_);
    }

   private:
    Ruler p_, q_;
    uint32_t stride_, first_;
  };

  template <class Packet>
  static PYRONN_INLINE void gather(const Table& table, Range rows, const Packet& packet,
                                   float* sums) {
    alignas(64) uint32_t cells[kRun][kLanes];
    Vec fp[kRun], fq[kRun], weight[kRun], sum{};
    const Grid grid(table);
    auto walk = packet.walk(rows.begin);
    const float* row = table.row(rows.begin);
    const int64_t stride = table.row_stride, up = table.q_stride;
    pipeline(
        count_of(rows),
        [&](int k) {
          const Spot spot = walk.next();
          store(cells[k], grid.split(spot, fp[k], fq[k]));
          if (Packet::kWeighted) weight[k] = spot.weight;
        },
        [&](int k) {
          Vec a, b, c, d;
          load_pairs(row, cells[k], a, b);
          load_pairs(row + up, cells[k], c, d);
          // The next packets lie higher up.
          __builtin_prefetch(row + 3 * up + cells[k][k % 2 * (kLanes - 1)]);
          const Vec lower = fmadd(b - a, fp[k], a), upper = fmadd(d - c, fp[k], c);
          const Vec value = fmadd(upper - lower, fq[k], lower);
          sum = Packet::kWeighted ? fmadd(value, weight[k], sum) : sum + value;
          row += stride;
        });
    store(sums, fmadd(sum, packet.scale(), load(sums)));
  }

  template <class Packet>
  static PYRONN_INLINE void scatter(const Table& table, Range rows, const Packet& packet,
                                    const float* values) {
    Quads quads[kRun];
    const Vec value = load(values) * packet.scale();
    const Grid grid(table);
    auto walk = packet.walk(rows.begin);
    float* row = table.row(rows.begin);
    const int64_t stride = table.row_stride;
    pipeline(
        count_of(rows),
        [&](int k) {
          const Spot spot = walk.next();
          Vec fp, fq;
          const Indices cells = grid.split(spot, fp, fq);
          const Vec whole = Packet::kWeighted ? value * spot.weight : value;
          const Vec upper = whole * fq, lower = fmadd(-whole, fq, whole);
          const Vec b = lower * fp, a = fmadd(-lower, fp, lower);
          const Vec d = upper * fp, c = fmadd(-upper, fp, upper);
          quads[k].set(cells, a, b, c, d);
        },
        [&](int k) {
          quads[k].add_to(row);
          row += stride;
        });
  }

  template <class Packet, class Visit>
  static PYRONN_INLINE void probe(const Table& table, Range rows, const Packet& packet,
                                  const float* values, const Visit& visit) {
    alignas(64) uint32_t cells[kRun][kLanes];
    Vec fp[kRun], fq[kRun];
    const Vec value = load(values);
    const Grid grid(table);
    auto walk = packet.walk(rows.begin);
    pipeline(
        count_of(rows), [&](int k) { store(cells[k], grid.split(walk.next(), fp[k], fq[k])); },
        [&](int k) {
          Vec a, b, c, d;
          load_pairs(table.row(rows.begin + k), cells[k], a, b);
          load_pairs(table.row(rows.begin + k) + table.q_stride, cells[k], c, d);
          const Vec lower = fmadd(b - a, fp[k], a), rise = fmadd(d - c, fp[k], c) - lower;
          visit(rows.begin + k,
                Probe<Vec>{fmadd(rise, fq[k], lower) * value,
                           fmadd((d - c) - (b - a), fq[k], b - a) * value, rise * value});
        });
  }

  // Writes over the line below, which only this line needs.
  static float* fold(float* line, int count, uint32_t q_stride) {
    float* below = line - size_t{q_stride} * 4;
    float* plain = below - 4;
    for (int p = 0; p < count; ++p) {
      plain[p] = (line[4 * p] + line[4 * p - 3]) + (below[4 * p + 2] + below[4 * p - 1]);
    }
    return plain;
  }
};

// The job's input as a table.
template <class Engine>
class PackedInput {
 public:
  PackedInput(const Job& job, const Stack& stack)
      : table_(lay_out<Engine>({0, stack.rows}, {0, stack.nq}, {0, stack.np}, Engine::kWidth)),
        // The last packet and the last window of the last row may reach past its end.
        memory_(stack.rows * table_.row_stride + kLanes * Engine::kWidth + kOverreach) {
    table_.data = memory_.data();
    fill_zero(table_.row(stack.rows), kLanes * Engine::kWidth);
    parallel_for(ceil_div(stack.rows, 16), job.threads, [&](int64_t task, int) {
      const Range rows = block_of(task, 16, stack.rows);
      fill_zero(table_.row(rows.begin), count_of(rows) * table_.row_stride);
      for (int q = 0; q < stack.nq; ++q) {
        transfer<Engine::kWidth, Transfer::kRead>(job, stack, stack.offset(rows.begin, q, 0),
                                                  count_of(rows), stack.np,
                                                  {cell(rows.begin, q, 0), table_.row_stride});
      }
    });
  }

  PYRONN_INLINE const Table& table() const { return table_; }
  PYRONN_INLINE float* cell(int row, int q, int p) const {
    return table_.row(row) + (line_start<Engine>(table_, q) + p) * Engine::kWidth;
  }

 private:
  Table table_;
  Scratch memory_;
};

// Calls fill(table) for each block of the stack, with a zeroed table to scatter into, and then
// writes that to the job's output, or adds it.
template <class Engine, class Fill>
void scatter_blocks(const Job& job, const Stack& stack, const int (&size)[3], bool add,
                    const Fill& fill) {
  const int n[3] = {stack.rows, stack.nq, stack.np};
  const Table largest = lay_out<Engine>(block_of(0, size[0], n[0]), block_of(0, size[1], n[1]),
                                        block_of(0, size[2], n[2]), Engine::kSumCell);
  const int64_t floats = count_of(largest.rows) * largest.row_stride;
  for_each_block(job, n, size, floats, [&](Range rows, Range qs, Range ps, float* scratch) {
    Table table = lay_out<Engine>(rows, qs, ps, Engine::kSumCell);
    table.data = scratch;
    fill_zero(scratch, count_of(rows) * table.row_stride);
    fill(table);
    for (int q = qs.begin; q < qs.end; ++q) {
      float* plain = nullptr;
      for (int row = rows.end - 1; row >= rows.begin; --row) {
        plain = Engine::fold(table.row(row) + line_start<Engine>(table, q) * Engine::kSumCell,
                             count_of(ps), table.q_stride);
      }
      (add ? transfer<Engine::kWidth, Transfer::kAdd>
           : transfer<Engine::kWidth, Transfer::kWrite>)(job, stack,
                                                         stack.offset(rows.begin, q, ps.begin),
                                                         count_of(rows), count_of(ps),
                                                         {plain, table.row_stride});
    }
  });
}

// Calls fill(rows, qs, ps, sums) for each block of the stack, with zeroed sums laid out as
// [size[0]][size[1]][size[2]][kWidth], and then writes those to the job's output, or adds them.
template <class Engine, class Fill>
void gather_blocks(const Job& job, const Stack& stack, const int (&size)[3], bool add,
                   const Fill& fill) {
  const int64_t line = size[2] * Engine::kWidth, row = size[1] * line;
  for_each_block(
      job, {stack.rows, stack.nq, stack.np}, size, size[0] * row,
      [&](Range rows, Range qs, Range ps, float* sums) {
        fill_zero(sums, count_of(rows) * row);
        fill(rows, qs, ps, sums);
        for (int q = qs.begin; q < qs.end; ++q) {
          (add ? transfer<Engine::kWidth, Transfer::kAdd>
               : transfer<Engine::kWidth, Transfer::kWrite>)(job, stack,
                                                             stack.offset(rows.begin, q, ps.begin),
                                                             count_of(rows), count_of(ps),
                                                             {sums + (q - qs.begin) * line, row});
        }
      });
}

}  // namespace pyronn::PYRONN_TARGET
