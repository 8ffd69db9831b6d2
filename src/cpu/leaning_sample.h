// Bilinear interpolation along lines that run nearly along a plane's columns.
//
// A vector holds kLanes points of one line. It covers a short stretch of two neighbouring columns,
// or of three if it crosses one, so its taps are permutes of a window of each and not gathers.
//
// The work comes in runs of kSteps such vectors. A first pass, whose lanes are the steps, bounds
// each vector by its two ends and sorts the steps by what they need: nothing, as they miss the
// plane; a short or a long window of two or of three columns; or a load for each point.
// Each kind then has a loop without branches.
#pragma once

#include "src/cpu/engine.h"
#include "src/cpu/packed_columns.h"

namespace pyronn::PYRONN_TARGET {

// The columns around a plane: three that a vector takes must fit, with one of them in the plane.
constexpr int kRim = 2;

// In cells: room for rounding, which differs between a first pass and the vectors.
constexpr float kSlack = 1.0f / 64;

constexpr int kSteps = 32;
using Steps = uint32_t;  // a set of steps, as bits

PYRONN_INLINE Steps steps_in(Range range) {
  return count_of(range) > 0 ? ~Steps{0} >> (kSteps - count_of(range)) << range.begin : 0;
}

// Removes the first step from the set.
PYRONN_INLINE size_t take_step(Steps& steps) {
  const size_t first = __builtin_ctzll(steps);
  steps &= steps - 1;
  return first;
}

// What a run samples. Cell (p, q) of step k is origin[k * step_stride + p * stride + q]. There are
// kRim columns of zeros on both sides, and kMargin zeros at both ends of each column.
struct Planes {
  const float* origin;
  int32_t step_stride, stride;
  int columns, size;
};

// A run gives its points as Spots, counted from the plane's centre, in two ways:
//   at_lane(first, lane)          one point of each of the steps from `first` on
//   at_step(k, shift_p, shift_q)  all points of step k, with the shifts added
// Its prefetch(window) hears of each window that is read.

// Bounds on the points between two ends, counted from the plane's first cell.
struct Box {
  Span<Vec> p, q;

  Box() = default;
  PYRONN_INLINE Box(const Planes& planes, const Spot& a, const Spot& b)
      : p{minimum(a.p, b.p) + middle(planes.columns), maximum(a.p, b.p) + middle(planes.columns)},
        q{minimum(a.q, b.q) + middle(planes.size), maximum(a.q, b.q) + middle(planes.size)} {}
};

PYRONN_INLINE Vec lerp(Vec a, Vec b, Vec fraction) { return fmadd(b - a, fraction, a); }

// For each step, the window from which a bracket of the kind `Cells` picks its vector.
template <class Cells>
class StepWindows {
 public:
  // For the steps from `first` on.
  PYRONN_INLINE void place(const Planes& planes, int first, const Box& box) {
    const Ints steps = (truncate(lane_numbers()) + first) * planes.step_stride;
    const Vec column = round_down(clamp(box.p.low, -kRim, planes.columns - 1));
    Vec start = round_down(clamp(box.q.low - kSlack, -kMargin, last_start(planes)));
    if (Cells::kAlignment > 1) {
      const Vec aligned = __builtin_convertvector(truncate(start) & -Cells::kAlignment, Vec);
      start = box.q.high - aligned < Cells::kReach - kSlack ? aligned : start;
    }
    store(offset_ + first, steps + truncate(column) * planes.stride + truncate(start));
    store(shift_p_ + first, (middle(planes.columns) - 1) - column);
    store(shift_q_ + first, middle(planes.size) - start);
    const Vec height = box.q.high - start, width = box.p.high - column;
    const unsigned fit = below(height, splat<Vec>(Cells::kReach - kSlack));
    in_short_ |= below(height, splat<Vec>(ShortBracket::kReach - kSlack)) << first;
    in_two_ |= (fit & below(width, splat<Vec>(1))) << first;
    in_three_ |= (fit & below(width, splat<Vec>(2))) << first;
  }

  // A window that starts here ends within its column's margin.
  PYRONN_INLINE static int last_start(const Planes& planes) {
    return planes.size + kMargin - std::max(kOverreach, Cells::kReach + 1);
  }

  // Samples those of the steps that fit their windows, and returns the others.
  template <class Run, class Visit>
  PYRONN_INLINE Steps sample(const Planes& planes, Steps steps, const Run& run,
                             const Visit& visit) const {
    Steps fitting = steps & in_three_;
    if constexpr (std::is_same_v<Cells, Bracket> && !std::is_same_v<Cells, ShortBracket>) {
      sample_columns<ShortBracket, 2>(planes, fitting & in_short_ & in_two_, run, visit);
      sample_columns<ShortBracket, 3>(planes, fitting & in_short_ & ~in_two_, run, visit);
      fitting &= ~in_short_;
    }
    sample_columns<Cells, 2>(planes, fitting & in_two_, run, visit);
    sample_columns<Cells, 3>(planes, fitting & ~in_two_, run, visit);
    return steps & ~in_three_;
  }

 private:
  template <class Picker, int kColumns, class Run, class Visit>
  PYRONN_INLINE void sample_columns(const Planes& planes, Steps steps, const Run& run,
                                    const Visit& visit) const {
    const float* const origin = planes.origin;
    const int64_t stride = planes.stride;
    while (steps) {
      const size_t k = take_step(steps);
      // q counts from the window's start, and p from the second of its columns.
      const Spot spot = run.at_step(k, splat<Vec>(shift_p_[k]), splat<Vec>(shift_q_[k]));
      const Picker bracket(spot.q);
      const float* const window = origin + offset_[k];
      run.prefetch(window);
      Vec a, b, c, d;
      bracket.pick(window, a, b);
      if (kColumns == 3) {
        bracket.pick(window + 2 * stride, c, d);
        a = spot.p < 0.0f ? a : c;
        b = spot.p < 0.0f ? b : d;
      }
      bracket.pick(window + stride, c, d);
      const Vec centre = lerp(c, d, bracket.fraction), side = lerp(a, b, bracket.fraction);
      visit(k,
            kColumns == 2 ? fmadd(centre - side, spot.p, centre)
                          : lerp(centre, side, magnitude(spot.p)),
            spot.weight);
    }
  }

  alignas(64) int32_t offset_[kSteps];
  alignas(64) float shift_p_[kSteps], shift_q_[kSteps];
  Steps in_two_ = 0, in_three_ = 0;  // the steps whose windows hold them, by the columns they take
  Steps in_short_ = 0;               // and those for which a ShortBracket will do
};

// Samples the steps that fit one of these kinds of bracket, and returns the others.
template <class... Kinds, class Run, class Visit>
PYRONN_INLINE Steps sample_windows(TypeList<Kinds...>, const Planes& planes, Steps steps,
                                   const Box* boxes, const Run& run, const Visit& visit) {
  [[maybe_unused]] const auto sample = [&](auto* kind) PYRONN_INLINED {
    using Cells = std::remove_pointer_t<decltype(kind)>;
    StepWindows<Cells> windows;
    Steps short_enough = 0;
    for (int first = 0; first < kSteps; first += kLanes) {
      const Span<Vec>& q = boxes[first / kLanes].q;
      short_enough |= below(q.high - q.low, splat<Vec>(Cells::kReach)) << first;
    }
    if (!(steps & short_enough) || windows.last_start(planes) < -kMargin) return;
    for (int first = 0; first < kSteps; first += kLanes)
      windows.place(planes, first, boxes[first / kLanes]);
    steps = windows.sample(planes, steps, run, visit);
  };
  ((steps ? sample(static_cast<Kinds*>(nullptr)) : void()), ...);
  return steps;
}

// Samples at any positions, with two loads for each point.
template <class Run, class Visit>
PYRONN_INLINE void sample_points(const Planes& planes, Steps steps, const Run& run,
                                 const Visit& visit) {
  alignas(64) uint32_t cells[kSteps][kLanes];
  Vec fp[kSteps], fq[kSteps], weight[kSteps];
  const Ruler across({0, planes.columns}), along({0, planes.size});
  static_assert(kBorder == kRim);
  const int64_t stride = planes.stride, step_stride = planes.step_stride;
  const float* const corner = planes.origin - kBorder * stride - kBorder;
  const Vec shift_p = splat<Vec>(middle(planes.columns) + kBorder),
            shift_q = splat<Vec>(middle(planes.size) + kBorder);
  Steps behind = steps;
  pipeline(
      __builtin_popcount(steps),
      [&](int) __attribute__((always_inline)) {
        const size_t k = take_step(steps);
        const Spot spot = run.at_step(k, shift_p, shift_q);
        store(cells[k], across.split(spot.p, fp[k]) * static_cast<uint32_t>(stride) +
                            along.split(spot.q, fq[k]));
        weight[k] = spot.weight;
      },
      [&](int) __attribute__((always_inline)) {
        const size_t k = take_step(behind);
        const float* const plane = corner + static_cast<int64_t>(k) * step_stride;
        // Each call loads the indices anew. To keep them all would take more registers than there
        // are.
        Vec a, b, c, d;
        load_pairs(in_register(plane), cells[k], a, b);
        load_pairs(in_register(plane + stride), kLanes > 8 ? in_register(cells[k]) : cells[k], c,
                   d);
        visit(k, lerp(lerp(a, b, fq[k]), lerp(c, d, fq[k]), fp[k]), weight[k]);
      });
}

// Calls visit(k, interpolated values, the spot's weight) for those of the steps that meet their
// plane.
template <class Run, class Visit>
PYRONN_INLINE void sample_run(const Planes& planes, Steps steps, const Run& run,
                              const Visit& visit) {
  Box boxes[kSteps / kLanes];
  Steps meeting = 0;
  for (int first = 0; first < kSteps; first += kLanes) {
    const Box& box =
        boxes[first / kLanes] = {planes, run.at_lane(first, 0), run.at_lane(first, kLanes - 1)};
    meeting |=
        (below(splat<Vec>(-1), minimum(box.p.high, box.q.high)) &
         below(box.p.low, splat<Vec>(planes.columns)) & below(box.q.low, splat<Vec>(planes.size)))
        << first;
  }
  steps = sample_windows(Brackets{}, planes, steps & meeting, boxes, run, visit);
  if (steps) sample_points(planes, steps, run, visit);
}

}  // namespace pyronn::PYRONN_TARGET
