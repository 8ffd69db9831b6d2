// The two loops that the upright and the leaning kernels share.
//
// Volumes are columns along z and sinograms are columns along v. A warp owns part of a few
// neighbouring columns of the output, with its lanes along them, so every load is coalesced. What
// a view or a slice adds to a column is described by a few numbers, a "record". The lanes work out
// 32 records at once and keep those that add anything. Then the whole warp applies each in turn.
#pragma once

#include "cuda/candidates.h"
#include "src/core/ray_column.h"

namespace pyronn::gpu {

// The cells of a column of n that a warp owns. A lane has `first`, first + kWarp, and so on.
template <int kDepth>
struct Cells {
  int first;
  float low, high;  // the warp's first and last

  PYRONN_INLINE Cells(int first_of_warp, int n)
      : first(first_of_warp + lane()),
        low(first_of_warp),
        high(minimum(low + kWarp * kDepth, n) - 1) {}

  PYRONN_INLINE float at(int k) const { return static_cast<float>(first) + k * kWarp; }
};

// Whether any position between a and b comes near [low, high].
PYRONN_INLINE bool meets(float a, float b, float low, float high) {
  return maximum(a, b) >= low - 1 && minimum(a, b) <= high + 1;
}

// Maps positions on an axis of n cells to [0, 1], whose ends lie in the zeros around the array. A
// GPU clamps to that interval as part of a multiplication, so these positions need no bounds check.
struct UnitAxis {
  float span, scale;

  PYRONN_INLINE explicit UnitAxis(int n) : span(static_cast<float>(n + kBorder)), scale(1 / span) {}
  PYRONN_INLINE float of(float position) const { return (position + kBorder) * scale; }
  // The position on a ramp of such numbers. Its cell counts from the border's first.
  PYRONN_INLINE Split split(Ramp<float> ramp, float at) const {
    return Split::product(fmadd_within_unit(at, ramp.step, ramp.start), span);
  }
};

// The records that a warp's lanes have worked out.
template <class Record>
class Records {
 public:
  // Keeps a lane's record if any of the kGroup lanes around it is wanted, and returns their count.
  template <int kGroup = 1>
  PYRONN_INLINE int gather(const Record& own, bool is_wanted) {
    unsigned kept = __ballot_sync(kAllLanes, is_wanted);
#pragma unroll
    for (int width = 1; width < kGroup; width *= 2) kept |= kept >> width;
    kept = (kept & kAllLanes / ((1u << kGroup) - 1)) * ((1u << kGroup) - 1);
    __syncwarp();  // the earlier records have been read
    if (kept >> lane() & 1) slots_[warp()][__popc(kept & ((1u << lane()) - 1))] = own;
    __syncwarp();
    return __popc(kept);
  }

  PYRONN_INLINE Record operator[](int k) const { return slots_[warp()][k]; }

 private:
  Record slots_[kWarps][kWarp];
};

// The loop of the kernels that interpolate. For each step in the range, `prepare(step, record)`
// fills in the record of column lane() % kColumns, and says whether it adds anything. One that does
// not must be safe to apply. `apply(record, column)` then gets them.
template <class Record, int kColumns, class Prepare, class Apply>
PYRONN_INLINE void for_each_step(Range steps, const Prepare& prepare, const Apply& apply) {
  __shared__ Records<Record> records;
  for (int first = steps.begin; first < steps.end; first += kWarp / kColumns) {
    const int step = first + lane() / kColumns;
    Record own{};
    const bool is_wanted = step < steps.end && prepare(step, own);
    const int count = records.template gather<kColumns>(own, is_wanted);
#pragma unroll 1
    for (int k = 0; k < count; k += kColumns) {
#pragma unroll
      for (int column = 0; column < kColumns; ++column) apply(records[k + column], column);
    }
  }
}

// The loop of their transposes. In each step, `candidates(step)` is the range of the input's
// columns that may reach the warp's strip. `prepare(step, candidate, record)` says whether one
// does, and `apply(record)` then gets it.
template <class Record, class Candidates, class Prepare, class Apply>
PYRONN_INLINE void for_each_candidate(Range steps, const Candidates& candidates,
                                      const Prepare& prepare, const Apply& apply) {
  struct alignas(16) Step {
    int index;
    Range candidates;
  };
  constexpr int kLanesOfStep = 8;
  __shared__ Records<Step> live;
  __shared__ Records<Record> records;
  for (int first = steps.begin; first < steps.end; first += kWarp) {
    const int index = first + lane();
    const Range range = index < steps.end ? candidates(index) : Range{0, 0};
    const int live_steps = live.gather({index, range}, range.begin < range.end);
    for (int done = 0; done < live_steps; done += kWarp / kLanesOfStep) {
      const int slot = done + lane() / kLanesOfStep;
      const Step step = slot < live_steps ? live[slot] : Step{0, {0, 0}};
      for (int candidate = step.candidates.begin + lane() % kLanesOfStep;
           __ballot_sync(kAllLanes, candidate < step.candidates.end); candidate += kLanesOfStep) {
        Record own{};
        const bool is_wanted =
            candidate < step.candidates.end && prepare(step.index, candidate, own);
        const int count = records.gather(own, is_wanted);
#pragma unroll 1
        for (int k = 0; k < count; ++k) apply(records[k]);
      }
    }
  }
}

// Calls add(skipped, count) until `taps` cells of a column are covered. `count` is a constant that
// the zeros after the column have room for.
template <class Add>
PYRONN_INLINE void for_each_run_of_taps(int taps, const Add& add) {
  if (taps <= 2) return add(0, Constant<2>{});
  if (taps == 3) return add(0, Constant<3>{});
  for (int skipped = 0; skipped < taps; skipped += kInnerBorder)
    add(skipped, Constant<kInnerBorder>{});
}

// The detector columns whose rays along `axis` may reach a warp's strip of a slice.
template <class Tile>
PYRONN_INLINE Range columns_reaching(const Arguments& a, const View& view, int slice, int p,
                                     const Cells<Tile::kCells2>& cells) {
  const int n = size_along(a, a.axis), np = size_along(a, 1 - a.axis);
  if (slice >= n || p >= np || !(view.axes >> a.axis & 1)) return {0, 0};
  const Span<float> strip = around(p, Tile::kCells1, np),
                    here{slice - middle(n), slice - middle(n)};
  const Span<float> box[3] = {a.axis == 0 ? here : strip,
                              a.axis == 0 ? strip : here,
                              {cells.low - 1 - middle(a.n[2]), cells.high + 1 - middle(a.n[2])}};
  const Footprint bounds = footprint(view, a.optics, box);
  const Range rows = cells_in(bounds.v, a.nv);
  return rows.begin < rows.end ? cells_in(bounds.u, a.nu) : Range{0, 0};
}

// Writes the columns of all warps, through shared memory so that neighbours along u or x go out
// together. `sums[c0 + Tile::kCells0 * c1]` is a column. With `swapped`, the tile's first axis is
// y.
template <class Tile>
PYRONN_INLINE void write_columns(
    const Arguments& a, const Block& block, Extent n, bool swapped,
    const float (&sums)[Tile::kCells0 * Tile::kCells1][Tile::kCells2]) {
  constexpr int kColumns = Tile::kCells0 * Tile::kCells1, kAll = kWarps * kColumns;
  __shared__ float stage[kAll][kWarp + 1];
  const int width = swapped ? Tile::kSize1 : Tile::kSize0, column = threadIdx.x % kAll;
  const int first0 = block.at[0] * Tile::kSize0, first1 = block.at[1] * Tile::kSize1;
  const int middle = (swapped ? first1 : first0) + column % width,
            outer = (swapped ? first0 : first1) + column / width;
  const bool inside = middle < n.middle && outer < n.outer;
  float* cells =
      block.output(a) + block.group * a.output.item_stride + outer * a.output.outer_stride + middle;
#pragma unroll
  for (int k = 0; k < Tile::kCells2; ++k) {
    __syncthreads();
#pragma unroll
    for (int c = 0; c < kColumns; ++c) {
      const int i = block.first0<Tile>() - first0 + c % Tile::kCells0,
                j = block.first1<Tile>() - first1 + c / Tile::kCells0;
      stage[swapped ? i * width + j : j * width + i][lane()] = sums[c][k];
    }
    __syncthreads();
#pragma unroll
    for (int round = 0; round < kColumns; ++round) {
      const int row = round * (kThreads / kAll) + threadIdx.x / kAll;
      const int inner = block.first2<Tile>() + k * kWarp + row;
      if (!inside || inner >= n.inner) continue;
      float& cell = cells[inner * a.output.slice_stride];
      cell = a.add ? cell + stage[column][row] : stage[column][row];
    }
  }
}

PYRONN_INLINE Extent volume_extent(const Sizes& s) { return {s.n[1], s.n[0], s.n[2]}; }
PYRONN_INLINE Extent sinogram_extent(const Sizes& s) { return {s.views, s.nu, s.nv}; }

}  // namespace pyronn::gpu
