// The transpose of leaning_sample.h: adds values along a line to the cells of a plane around it.
//
// Point j of a line lies at (p, q) = (P(j), Q(j)) / W(j), with P, Q and W linear in j and W > 0. So
// its share of cell k in column c needs no division:
//
//   hat(p - c) * hat(q - k) = max(0, W - |P - c W|) * max(0, W - |Q - k W|) / W^2
//
// The caller divides the values by W^2. The rest is a gather, as in columns.h. Lanes are
// neighbouring k. Each has only a few j with |q - k| < 1, its taps, and those are permutes of a
// window of the values. The sums go to two neighbouring columns, or to three where the line crosses
// one.
#pragma once

#include "src/cpu/columns.h"
#include "src/cpu/leaning_sample.h"

namespace pyronn::PYRONN_TARGET {

// A line in each lane. All of j, p and q count from the centres of their arrays.
struct Lines {
  Ramp<Vec> p, q, w;
};

PYRONN_INLINE Vec value_at(const Ramp<Vec>& ramp, Vec j) { return fmadd(j, ramp.step, ramp.start); }
PYRONN_INLINE Vec value_at(const Ramp<float>& ramp, Vec j) {
  return fmadd(j, splat<Vec>(ramp.step), splat<Vec>(ramp.start));
}

// The planes that lines are spread onto. For line i, cell k of column c is
// origin[i * line_stride + (c - columns.begin) * stride + k]. A rim of kRim lies around `columns`.
struct Targets {
  float* origin;
  int64_t line_stride, stride;
  Range columns;
  int all_columns, size;
};

// Up to kLanes lines, ready to be spread. Here k and p count from the first cell and column, and j
// from the middle value, which keeps the rounding small.
//
// W - |Q - k W| is a triangle over j. Its rising side is j * slope(k) - offset(k), and its falling
// side is 2 W less that. The taps of k are the j from where the rising side passes zero.
struct LineSetup {
  Range js;
  Ramp<Vec> slope, offset;  // by k
  Ramp<Vec> w, p;           // W and P, by j
  Ramp<Vec> least_p;        // by k: a bound on p over the taps of a vector of cells from k on
  Vec p_range;              // the same for how much higher p may be there
  Ints taps;
  VectorRanges vectors;
};

// What is the same in all lanes, for up to kLanes vectors of a line. Each part has its own window.
template <int kParts>
struct Chunk {
  alignas(64) int32_t start[kParts][kLanes];
  alignas(64) float minus_start[kParts][kLanes];
  alignas(64) int32_t column[kLanes], crossings[kLanes];  // the first, and how many p passes
  alignas(64) float p_start[kLanes], p_step[kLanes];      // P - c W, for the second column c

  // For line i, from cell k on.
  PYRONN_INLINE Chunk(const LineSetup& lines, size_t i, float k, int columns) {
    constexpr int kSpan = kLanes / kParts;
    const auto at = [&](const Ramp<Vec>& ramp, Vec x) { return value_at(in_lane(ramp, i), x); };
    const Vec ks = value_at(Ramp<float>{k, kLanes}, lane_numbers());
    const float lead = lines.offset.step[i] < 0 ? kSpan - 1 : 0;  // the lane with the lowest j
    for (int part = 0; kHasPermute && part < kParts; ++part) {
      const Vec cell = ks + (part * kSpan + lead);
      const Vec j = at(lines.offset, cell) / at(lines.slope, cell) - kSlack;
      const Vec first = round_up(clamp(j, lines.js.begin - kMargin, lines.js.end));
      store(start[part], truncate(first));
      store(minus_start[part], -first);
    }
    const Vec low = at(lines.least_p, ks), first = round_down(clamp(low, -kRim, columns - 1));
    store(column, truncate(first));
    store(crossings, truncate(clamp(low + lines.p_range[i] - first, 0, columns + kRim)));
    store(p_start, value_at(Ramp<float>{lines.p.start[i], -lines.w.start[i]}, first + 1.0f));
    store(p_step, value_at(Ramp<float>{lines.p.step[i], -lines.w.step[i]}, first + 1.0f));
  }
};

// One line's way through its vectors of cells. With kWindows 0 the values are loaded in pairs. With
// kTaps 0 their number is the line's own.
template <int kWindows, int kTaps>
struct LineSpread {
  using Windows = Chunk<std::max(kWindows, 1)>;
  const float* values;
  Range js;
  int taps;
  Ramp<float> slope, offset, w;

  // A vector of cells, with the first tap of each.
  struct Cells {
    Vec slope, j, rise;
  };

  PYRONN_INLINE Cells locate(Vec k) const {
    const Vec by = value_at(slope, k), less = value_at(offset, k), j = round_up(less / by);
    return {by, j, fmadd(j, by, -less)};
  }

  // Calls add(t, value * (W - |Q - k W|), W, P - c W) for each tap t of the chunk's vector i.
  //
  // Of kTaps, the last is on the triangle's falling side. With three, the first is on its rising
  // side, and the second inside it.
  template <class Add>
  PYRONN_INLINE void for_each_tap(const Windows& chunk, size_t i, Cells cells,
                                  const Add& add) const {
    if (kWindows == 0) {
      const Vec inside = clamp(cells.j, js.begin, js.end);
      cells = {cells.slope, inside, fmadd(inside - cells.j, cells.slope, cells.rise)};
    }
    const Ramp<float> off_column{chunk.p_start[i], chunk.p_step[i]};
    Vec rise = cells.rise, here = value_at(w, cells.j), off = value_at(off_column, cells.j);
    const auto next = [&](int t, Vec value) PYRONN_INLINED {
      const Vec fall = fmadd(here, splat<Vec>(2), -rise), both = minimum(rise, fall);
      const Vec height = t == kTaps - 1 ? maximum(fall, Vec{})
                         : kTaps != 3   ? maximum(both, Vec{})
                         : t == 0       ? rise
                                        : both;
      add(t, value * height, here, off);
      rise += cells.slope;
      here += w.step;
      off += off_column.step;
    };
    if constexpr (kWindows > 0) {
      Window<kWindows> window;
      for (int k = 0; k < kWindows; ++k) window.start[k] = values + chunk.start[k][i];
      const auto shift = [&](int part) { return splat<Vec>(chunk.minus_start[part][i]); };
      window.index = truncate(cells.j + join_parts<kWindows>(shift));
      next(0, window.tap(0));
      for (int t = 1; t < (kTaps ? kTaps : taps); ++t) next(t, window.tap(t));
    } else {
      for (int t = 0; t < (kTaps ? kTaps : taps); t += 2) {
        uint32_t indices[kLanes];
        const Vec j = minimum(cells.j + static_cast<float>(t), splat<Vec>(js.end));
        store(indices, truncate(j) - js.begin);
        Vec left, right;
        load_pairs(values + js.begin, indices, left, right);
        next(t, left);
        next(t + 1, right);
      }
    }
  }
};

// Adds a vector's taps to two or three columns from `out` on. With d = P - c W, their weights are
// max(0, -d), W - |d| and max(0, d). In two columns, d is never positive.
template <int kColumns, class Taps>
PYRONN_INLINE void add_to_few(float* out, int64_t stride, const Taps& for_taps) {
  Vec second = load(out + stride), signed_sum{}, third{};
  for_taps([&](int t, Vec value, Vec here, Vec off) PYRONN_INLINED {
    second = fmadd(value, here, second);
    signed_sum = t == 0 ? value * off : fmadd(value, off, signed_sum);
    third = t == 0 ? value * maximum(off, Vec{}) : fmadd(value, maximum(off, Vec{}), third);
  });
  if (kColumns == 2) {
    store(out, load(out) - signed_sum);
    return store(out + stride, second + signed_sum);
  }
  store(out, load(out) + (third - signed_sum));
  store(out + stride, fmadd(third, splat<Vec>(-2), second + signed_sum));
  store(out + 2 * stride, load(out + 2 * stride) + third);
}

// The same for any number of columns, one by one.
template <class Taps>
PYRONN_INLINE void add_to_many(float* out, int64_t stride, int many, const Taps& for_taps) {
  for (int c = 0; c < many; ++c, out += stride) {
    Vec sum = load(out);
    for_taps([&](int, Vec value, Vec here, Vec off) PYRONN_INLINED {
      const Vec distance = magnitude(fmadd(here, splat<Vec>(1 - c), off));
      sum = fmadd(value, maximum(here - distance, Vec{}), sum);
    });
    store(out, sum);
  }
}

// Spreads some of the lines, which all take the same windows and taps.
template <int kWindows, int kTaps, class Values>
__attribute__((noinline)) void spread_alike(const LineSetup& lines, Steps some,
                                            const Targets& targets, const Values& values_of) {
  using Line = LineSpread<kWindows, kTaps>;
  const int columns = count_of(targets.columns);
  const int64_t stride = targets.stride;
  while (some) {
    const size_t index = take_step(some);
    const Line line{values_of(static_cast<int>(index)) - lines.js.begin,
                    lines.js,
                    lines.taps[index],
                    in_lane(lines.slope, index),
                    in_lane(lines.offset, index),
                    in_lane(lines.w, index)};
    // Where most vectors cross a column, a mispredicted branch costs more than the third one.
    const int most_for_two = lines.p_range[index] < 0.5f ? 0 : -1;
    const Range vectors = lines.vectors[index];
    float* cells = targets.origin + index * targets.line_stride + vectors.begin * kLanes;
    Vec k = lane_numbers() + static_cast<float>(vectors.begin * kLanes);
    auto next = line.locate(k);  // a vector ahead, since the division takes long
    for (int first = vectors.begin; first < vectors.end; first += kLanes) {
      const typename Line::Windows chunk(lines, index, first * kLanes, columns);
      for (size_t i = 0, count = std::min(kLanes, vectors.end - first); i < count; ++i) {
        const auto now = next;
        next = line.locate(k += float{kLanes});
        const auto for_taps = [&](const auto& add)
                                  PYRONN_INLINED { line.for_each_tap(chunk, i, now, add); };
        float* const out = cells + chunk.column[i] * stride;
        cells += kLanes;
        if (chunk.crossings[i] <= most_for_two) {
          add_to_few<2>(out, stride, for_taps);
        } else if (__builtin_expect(chunk.crossings[i] <= 1, 1)) {
          add_to_few<3>(out, stride, for_taps);
        } else {
          const int many = std::min(chunk.crossings[i] + 2, columns - chunk.column[i]);
          add_to_many(out, stride, many, for_taps);
        }
      }
    }
  }
}

// Spreads the first `count` lines. values_of(i) gives line i's `size` values, over W^2, as a column
// with margins.
template <class Values>
PYRONN_INLINE void spread_lines(const Lines& lines, int count, int size, const Targets& targets,
                                const Values& values_of) {
  // From here on, j, p and q count as in LineSetup.
  const Range js{-(size / 2), size - size / 2};
  const auto shifted = [&](const Ramp<Vec>& ramp, float shift) {
    const Vec step = fmadd(lines.w.step, splat<Vec>(shift), ramp.step);
    return Ramp<Vec>{fmadd(step, splat<Vec>(-js.begin - middle(size)),
                           fmadd(lines.w.start, splat<Vec>(shift), ramp.start)),
                     step};
  };
  const Ramp<Vec> w = shifted(lines.w, 0), q = shifted(lines.q, middle(targets.size));
  const Ramp<Vec> p = shifted(lines.p, middle(targets.all_columns) - targets.columns.begin);

  // dq/dj = rate / W^2, and p is linear in q.
  const Vec rate = q.step * w.start - q.start * w.step;
  const Vec lean = (p.step * w.start - p.start * w.step) / rate;
  const Vec p_at_zero = fmadd(-lean, q.start, p.start) / w.start;

  // The q at which the line is near the columns, and the vectors of cells that those reach.
  const auto q_at = [&](int j) { return value_at(q, splat<Vec>(j)) / value_at(w, splat<Vec>(j)); };
  const Vec q_first = q_at(js.begin), q_last = q_at(js.end - 1);
  Span<Vec> near{minimum(q_first, q_last), maximum(q_first, q_last)};
  near.narrow(p_at_zero, lean, -1, count_of(targets.columns));
  const VectorRanges outputs(near.low - 1.0f, near.high + 1.0f, targets.size);
  Steps live = lane_bits((near.low <= near.high) & (outputs.begin < outputs.end) &
                         (magnitude(rate) > 0.0f)) &
               steps_in({0, count});
  if (!live) return;

  // |dj/dq| at both ends of those vectors.
  const auto density = [&](Ints cell) {
    const Vec root = fmadd(-__builtin_convertvector(cell, Vec), w.step, q.step);
    return magnitude(rate) / (root * root);
  };
  const Vec at_begin = density(outputs.begin * kLanes - 1), at_end = density(outputs.end * kLanes);
  const Vec least = minimum(at_begin, at_end), most = maximum(at_begin, at_end);

  // The triangle's rising side is W + sign * (Q - k W). The taps of a vector from k on have q from
  // k - 1 to k + kLanes.
  const Vec sign = rate < 0.0f ? splat<Vec>(-1) : splat<Vec>(1);
  const LineSetup setup{js,
                        {fmadd(sign, q.step, w.step), -sign * w.step},
                        {fmadd(-sign, q.start, -w.start), sign * w.start},
                        w,
                        p,
                        {p_at_zero + minimum(-lean, lean * float{kLanes}), lean},
                        magnitude(lean) * float{kLanes + 1},
                        truncate(round_up(minimum(most + most, splat<Vec>(size + 2)))),
                        outputs};

  const auto under = [&](float limit) { return below(most, splat<Vec>(limit)); };
  const auto fit = [&](float longest) { return kHasPermute ? under(0.99f * longest) : 0; };
  const Steps in_one = fit(kLongestStep<1, 3>), in_two = fit(kLongestStep<2, kMostTaps>);
  const Steps two = lane_bits(most <= 1.0f), three = under(1.5f) & ~below(least, splat<Vec>(1));
  const auto take = [&](Steps some, auto windows, auto taps) {
    if (live & some) spread_alike<windows, taps>(setup, live & some, targets, values_of);
    live &= ~some;
  };
  take(in_one & two, Constant<1>{}, Constant<2>{});
  take(in_one & three, Constant<1>{}, Constant<3>{});
  take(in_two & three, Constant<2>{}, Constant<3>{});
  take(in_two, Constant<2>{}, Constant<0>{});
  take(two, Constant<0>{}, Constant<2>{});
  take(live, Constant<0>{}, Constant<0>{});
}

}  // namespace pyronn::PYRONN_TARGET
