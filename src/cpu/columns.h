// Linear resampling of a contiguous column at evenly spaced positions, and its transpose.
//
// A vector of outputs needs only a short window of the input. So each tap is one unaligned load and
// a permute, or two of each where the step is up to 7/3, in place of a gather. The transpose is
// written as a gather too: an output sums the few inputs whose hats reach it.
#pragma once

#include "src/cpu/repack.h"

namespace pyronn::PYRONN_TARGET {

// Columns that are read have this many zeros on both sides. Columns that are written have room up
// to a whole number of vectors.
constexpr int kMargin = 16;
constexpr float kMaxWindowStep = 2.33f;

// Position k is start + k * step.
struct Ramp {
  float start, step;

  // The whole vectors that cover those k below n whose position is within `reach` of cells [0,
  // size).
  PYRONN_INLINE Range vectors_near(int size, float reach, int n) const {
    Span<float> span{-1, static_cast<float>(n)};
    span.narrow(start, step, -reach, size - 1 + reach);
    const Range cells = cells_in({span.low - middle(n), span.high - middle(n)}, n);
    return count_of(cells) > 0 ? Range{cells.begin / kLanes, ceil_div(cells.end, kLanes)} : Range{};
  }
};

// Picks column[floor(position) + tap] for a vector of positions from kWindows windows.
template <int kWindows>
struct Window {
  const float* start[kWindows];
  Ints index;
  Vec fraction;

  PYRONN_INLINE Vec tap(int t) const {
    const Vec low = permute(load(start[0] + t), index);
    return kWindows == 1 ? low : join_halves(low, permute(load(start[kWindows - 1] + t), index));
  }
};

// Calls visit(first output, window) for some vectors of a ramp's positions in a column of `size`.
template <int kWindows, class Visit>
PYRONN_INLINE void slide(const float* column, int size, Ramp ramp, Range vectors,
                         const Visit& visit) {
  constexpr int kSpan = kLanes / kWindows, kChunk = 64;
  const Vec within =
      kWindows == 1 ? lane_numbers() : join_halves(lane_numbers(), lane_numbers() - float{kSpan});
  const float lead = ramp.step < 0 ? kSpan - 1 : 0;  // the lane with the lowest position
  const Vec offsets = (within - lead) * ramp.step;
  alignas(64) int32_t starts[kChunk];
  alignas(64) float phases[kChunk];
  for (int first = vectors.begin; first < vectors.end; first += kChunk / kWindows) {
    const int count = std::min(kChunk / kWindows, vectors.end - first);
    for (int k = 0; k < count * kWindows; k += kLanes) {
      const Vec output =
          fmadd(lane_numbers(), splat<Vec>(kSpan), splat<Vec>(first * kLanes + k * kSpan + lead));
      const Vec position =
          clamp(fmadd(output, splat<Vec>(ramp.step), splat<Vec>(ramp.start)), -kMargin, size);
      const Vec whole = round_down(position);
      store(starts + k, truncate(whole));
      store(phases + k, position - whole);
    }
    for (int k = 0; k < count; ++k) {
      Window<kWindows> window;
      for (int w = 0; w < kWindows; ++w) window.start[w] = column + starts[k * kWindows + w];
      Vec phase = splat<Vec>(phases[k * kWindows]);
      if (kWindows == 2) phase = join_halves(phase, splat<Vec>(phases[k * kWindows + 1]));
      const Vec position = phase + offsets;
      window.index = truncate(position);
      window.fraction = position - round_down(position);
      visit((first + k) * kLanes, window);
    }
  }
}

// One window serves a vector only if rounding cannot carry a position past its end.
PYRONN_INLINE bool fits_one_window(float step) { return magnitude(step) < 0.9999f; }

// out[k] += interpolate(wa * a + wb * b, ramp(k)) for k < n. The columns hold `size` cells, and
// `blend` is a column of that size to work in.
PYRONN_INLINE void sample_columns(const float* a, float wa, const float* b, float wb, int size,
                                  Ramp ramp, float* blend, float* out, int n) {
  const Range vectors = ramp.vectors_near(size, 1, n);
  if (count_of(vectors) <= 0) return;
  const float from = fmadd(vectors.begin * kLanes, ramp.step, ramp.start) - middle(size);
  const float to = fmadd(vectors.end * kLanes - 1, ramp.step, ramp.start) - middle(size);
  const Range used = cells_in({minimum(from, to) - 2, maximum(from, to) + 2}, size);
  for (int k = used.begin / kLanes * kLanes; k < used.end; k += kLanes) {
    store(blend + k, fmadd(load(a + k), splat<Vec>(wa), load(b + k) * wb));
  }
  const auto add = [out](int k, Vec left, Vec right, Vec fraction) {
    store(out + k, fmadd(right - left, fraction, load(out + k) + left));
  };
  const auto visit = [&](int k, const auto& window) {
    add(k, window.tap(0), window.tap(1), window.fraction);
  };
  if (kHasPermute && fits_one_window(ramp.step)) return slide<1>(blend, size, ramp, vectors, visit);
  if (kHasPermute && magnitude(ramp.step) < kMaxWindowStep) {
    return slide<2>(blend, size, ramp, vectors, visit);
  }
  for (int k = vectors.begin * kLanes; k < vectors.end * kLanes; k += kLanes) {
    const Vec output = lane_numbers() + static_cast<float>(k);
    const Vec position =
        clamp(fmadd(output, splat<Vec>(ramp.step), splat<Vec>(ramp.start)), -2, size);
    const Vec whole = round_down(position);
    uint32_t cells[kLanes];
    store(cells, truncate(whole) + 2);
    Vec left, right;
    load_pairs(blend - 2, cells, left, right);
    add(k, left, right, position - whole);
  }
}

// The transpose of sample_columns: spreads the n cells of `in` onto a and b.
PYRONN_INLINE void spread_column(const float* in, int n, Ramp ramp, float* a, float wa, float* b,
                                 float wb, int size) {
  // Output k has the inputs within `reach` of centre(k), which start at floor(first(k)).
  const float slope = maximum(magnitude(ramp.step), 1e-6f), reach = 1 / slope;
  const float inverse = ramp.step < 0 ? -reach : reach;
  const Ramp centre{-ramp.start * inverse, inverse}, first{centre.start - reach + 1, inverse};
  const Range vectors = centre.vectors_near(n, reach, size);
  const int taps = static_cast<int>(-round_down(-minimum(2 * reach, n + 2)));
  const auto add = [=](int k, Vec sum) {
    store(a + k, fmadd(sum, splat<Vec>(wa), load(a + k)));
    store(b + k, fmadd(sum, splat<Vec>(wb), load(b + k)));
  };
  const auto windowed = [&](auto windows, auto count) {
    slide<decltype(windows)::value>(in, n, first, vectors, [&](int k, const auto& window) {
      // Tap t lies at a distance of (t + 1 - fraction) * slope - 1, and the first one on the rise.
      Vec rise = fmadd(window.fraction, splat<Vec>(-slope), splat<Vec>(slope));
      Vec sum = window.tap(0) * (count > 2 ? rise : maximum(minimum(rise, 2.0f - rise), Vec{}));
      for (int t = 1; t < count; ++t) {
        rise += slope;
        const Vec weight = t + 1 < count ? minimum(rise, 2.0f - rise) : maximum(2.0f - rise, Vec{});
        sum = fmadd(window.tap(t), weight, sum);
      }
      add(k, sum);
    });
  };
  using One = std::integral_constant<int, 1>;
  using Two = std::integral_constant<int, 2>;
  if (kHasPermute && reach < kMaxWindowStep) {
    if (fits_one_window(reach)) return windowed(One{}, Two{});
    if (taps <= 3) return windowed(Two{}, std::integral_constant<int, 3>{});
    if (taps == 4) return windowed(Two{}, std::integral_constant<int, 4>{});
    return windowed(Two{}, std::integral_constant<int, 5>{});
  }
  for (int k = vectors.begin * kLanes; k < vectors.end * kLanes; k += kLanes) {
    const Vec output = lane_numbers() + static_cast<float>(k);
    Vec cell = round_down(clamp(fmadd(output, splat<Vec>(inverse), splat<Vec>(first.start)), 0, n));
    Vec sum{};
    for (int t = 0; t < taps; t += 2, cell = minimum(cell + 2.0f, splat<Vec>(n))) {
      uint32_t cells[kLanes];
      store(cells, truncate(cell));
      Vec left, right;
      load_pairs(in, cells, left, right);
      const Vec distance = fmadd(cell, splat<Vec>(ramp.step), ramp.start - output);
      sum = fmadd(left, hat(distance), fmadd(right, hat(distance + ramp.step), sum));
    }
    add(k, sum);
  }
}

}  // namespace pyronn::PYRONN_TARGET
