// Linear resampling of a contiguous column at evenly spaced positions, and its transpose.
//
// A vector of outputs needs only a short window of the input. So each tap is a permute of that
// window, or of one for each half of the vector where the step is long, in place of a gather. The
// transpose is written as a gather too: an output sums the few inputs whose hats reach it.
#pragma once

#include "src/core/optics_gradient.h"
#include "src/core/ray_column.h"
#include "src/cpu/repack.h"

namespace pyronn::PYRONN_TARGET {

// Columns that are read have this many zeros on both sides. Columns that are written have room up
// to a whole number of vectors.
constexpr int kMargin = kOverreach;

// So many windows serve a vector of shorter steps. Rounding cannot carry a position past their
// ends.
template <int kWindows>
constexpr float kLongestStep = 0.9999f * (kWindow - 1) / (kLanes / kWindows - 1);
// The most taps that the transpose of such steps takes.
template <int kWindows>
constexpr int kMostTaps = static_cast<int>(2 * kLongestStep<kWindows>) + 1;

// Up to kLanes links, set up together. Each ties a `single` column to the blend of a `pair` of
// neighbours: cell k of the single one meets position ramp(k) in the pair.
struct Links {
  int count;
  float* const* single;
  float* const* pair;  // its second column lies `gap` floats on
  int64_t gap;
  int single_size, pair_size;
  Vec first_weight, second_weight;
  Ramp<Vec> ramp;

  PYRONN_INLINE Ramp<float> ramp_of(int k) const { return {ramp.start[k], ramp.step[k]}; }
};

// For each lane, a range of whole vectors.
struct VectorRanges {
  Ints begin, end;

  // Those that cover the cells of [0, size) in the span.
  PYRONN_INLINE VectorRanges(Vec from, Vec to, int size) {
    const Vec low = clamp(minimum(from, to), 0, size),
              high = clamp(maximum(from, to), -1, size - 1);
    begin = truncate(low * (1.0f / kLanes));
    end = low <= high ? truncate(high * (1.0f / kLanes)) + 1 : begin;
  }

  PYRONN_INLINE Range operator[](int k) const { return {begin[k], end[k]}; }
};

// 1 / step, with tiny steps taken as 1e-6.
PYRONN_INLINE Vec inverse_of(Vec step) {
  const Vec size = 1.0f / maximum(magnitude(step), splat<Vec>(1e-6f));
  return step < 0.0f ? -size : size;
}

// Picks column[floor(position) + tap] for a vector of positions from kWindows windows.
template <int kWindows>
struct Window {
  const float* start[kWindows];
  Ints index;
  Vec fraction;

  // From the column that lies `offset` floats on.
  PYRONN_INLINE Vec tap(int t, int64_t offset = 0) const {
    const Vec low = pick(start[0] + offset, index, t);
    return kWindows == 1 ? low : join_halves(low, pick(start[kWindows - 1] + offset, index, t));
  }
  PYRONN_INLINE void taps(int64_t offset, Vec& left, Vec& right) const {
    left = tap(0, offset);
    right = tap(1, offset);
  }
};

// The same for any positions.
struct Scattered {
  const float* start;
  uint32_t cells[kLanes];
  Vec fraction;

  PYRONN_INLINE void taps(int64_t offset, Vec& left, Vec& right) const {
    load_pairs(start + offset, cells, left, right);
  }
};

// Calls visit(first output, window) for some vectors of a ramp's positions in a column of `size`.
template <int kWindows, class Visit>
PYRONN_INLINE void slide(const float* column, int size, Ramp<float> ramp, Range vectors,
                         const Visit& visit) {
  constexpr int kSpan = kLanes / kWindows, kChunk = 128;
  const Vec within =
      kWindows == 1 ? lane_numbers() : join_halves(lane_numbers(), lane_numbers() - float{kSpan});
  const float lead = ramp.step < 0 ? kSpan - 1 : 0;  // the lane with the lowest position
  const Vec offsets = (within - lead) * ramp.step;
  alignas(64) int32_t starts[kChunk];
  alignas(64) float phases[kChunk];
  for (int first = vectors.begin; first < vectors.end; first += kChunk / kWindows) {
    const int count = std::min(kChunk / kWindows, vectors.end - first);
    Vec output = fmadd(lane_numbers(), splat<Vec>(kSpan), splat<Vec>(first * kLanes + lead));
    for (int k = 0; k < count * kWindows; k += kLanes, output += float{kLanes * kSpan}) {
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
      window.fraction = fraction_of(position);
      visit((first + k) * kLanes, window);
    }
  }
}

template <int kWindows>
PYRONN_INLINE bool fits(float step) {
  return kHasPermute && magnitude(step) < kLongestStep<kWindows>;
}

// slide(), by the fastest way that the step allows.
template <class Visit>
PYRONN_INLINE void resample(const float* column, int size, Ramp<float> ramp, Range vectors,
                            const Visit& visit) {
  if (fits<1>(ramp.step)) return slide<1>(column, size, ramp, vectors, visit);
  if (fits<2>(ramp.step)) return slide<2>(column, size, ramp, vectors, visit);
  for (int k = vectors.begin * kLanes; k < vectors.end * kLanes; k += kLanes) {
    const Vec output = lane_numbers() + static_cast<float>(k);
    const Vec position =
        clamp(fmadd(output, splat<Vec>(ramp.step), splat<Vec>(ramp.start + 2)), 0, size + 2);
    Scattered window{column - 2, {}, fraction_of(position)};
    store(window.cells, truncate(position));
    visit(k, window);
  }
}

// Calls mix(link, k, a, b) for the vectors of each link's pair that its single column needs, and
// then read(link, vectors of the single column). The next pair is fetched meanwhile.
template <class Mix, class Read>
PYRONN_INLINE void for_each_link(const Links& links, const Mix& mix, const Read& read) {
  const Ramp<Vec>& ramp = links.ramp;
  const Vec inverse = inverse_of(ramp.step);
  const VectorRanges outputs((-1.0f - ramp.start) * inverse,
                             (static_cast<float>(links.pair_size) - ramp.start) * inverse,
                             links.single_size);
  const Vec from =
      fmadd(__builtin_convertvector(outputs.begin * kLanes, Vec), ramp.step, ramp.start);
  const Vec to =
      fmadd(__builtin_convertvector(outputs.end * kLanes - 1, Vec), ramp.step, ramp.start);
  const VectorRanges inputs(minimum(from, to) - 2.0f, maximum(from, to) + 2.0f, links.pair_size);
  for (int link = 0; link < links.count; ++link) {
    if (count_of(outputs[link]) <= 0) continue;
    const float *a = links.pair[link], *b = a + links.gap;
    const float *next_a = links.pair[std::min(link + 1, links.count - 1)],
                *next_b = next_a + links.gap;
    const auto mixer = mix(link);
    for (int k = inputs.begin[link] * kLanes, end = inputs.end[link] * kLanes; k < end;
         k += kLanes) {
      __builtin_prefetch((k & kLanes ? next_b : next_a) + k);
      if (sizeof(Vec) == 64)
        __builtin_prefetch((k & kLanes ? next_a : next_b) + k);  // a whole line
      mixer(k, load(a + k), load(b + k));
    }
    read(link, outputs[link]);
  }
}

// single[k] += interpolate(blend of the pair, ramp(k)). `blend` is a column of the pair's size.
inline void sample_links(const Links& links, float* blend) {
  for_each_link(
      links,
      [&](int link) {
        return [blend, wa = splat<Vec>(links.first_weight[link]),
                wb = splat<Vec>(links.second_weight[link])](int k, Vec a, Vec b) {
          store(blend + k, fmadd(a, wa, b * wb));
        };
      },
      [&](int link, Range vectors) {
        resample(blend, links.pair_size, links.ramp_of(link), vectors,
                 [out = links.single[link]](int k, const auto& window) {
                   Vec left, right;
                   window.taps(0, left, right);
                   store(out + k, fmadd(right - left, window.fraction, load(out + k) + left));
                 });
      });
}

// Calls visit(link, k, probe) with what sample_links() would add, and its slopes across the pair
// and along it. The weights must add up to 1. `blend` is two columns, `stride` apart.
template <class Visit>
PYRONN_INLINE void probe_links(const Links& links, float* blend, int64_t stride,
                               const Visit& visit) {
  for_each_link(
      links,
      [&](int link) {
        return [=, wb = splat<Vec>(links.second_weight[link])](int k, Vec a, Vec b) {
          store(blend + k, fmadd(b - a, wb, a));
          store(blend + stride + k, b - a);
        };
      },
      [&](int link, Range vectors) {
        resample(blend, links.pair_size, links.ramp_of(link), vectors,
                 [&](int k, const auto& window) {
                   Vec left, right, left_slope, right_slope;
                   window.taps(0, left, right);
                   window.taps(stride, left_slope, right_slope);
                   visit(link, k,
                         Probe<Vec>{fmadd(right - left, window.fraction, left),
                                    fmadd(right_slope - left_slope, window.fraction, left_slope),
                                    right - left});
                 });
      });
}

// The transpose of sample_links(): spreads each single column onto its pair.
inline void spread_links(const Links& links) {
  // A pair's cell k has the inputs that lie within `reach` of some centre, from floor(first(k)) on.
  const int n = links.single_size;
  const Vec inverse = inverse_of(links.ramp.step), reaches = magnitude(inverse);
  const Vec first_starts = fmadd(-links.ramp.start, inverse, 1.0f - reaches);
  const Vec last = fmadd(links.ramp.step, splat<Vec>(n - 1), links.ramp.start);
  const VectorRanges outputs(minimum(links.ramp.start, last) - 1.0f,
                             maximum(links.ramp.start, last) + 1.0f, links.pair_size);
  const Ints tap_counts = -truncate(round_down(-minimum(reaches + reaches, splat<Vec>(n + 2))));

  for (int link = 0; link < links.count; ++link) {
    const float *in = links.single[link], *next = links.single[std::min(link + 1, links.count - 1)];
    const Ramp<float> ramp = links.ramp_of(link), first{first_starts[link], inverse[link]};
    const Range vectors = outputs[link];
    const int taps = tap_counts[link];
    const auto add = [a = links.pair[link], b = links.pair[link] + links.gap, next,
                      wa = splat<Vec>(links.first_weight[link]),
                      wb = splat<Vec>(links.second_weight[link])](int k, Vec sum) {
      __builtin_prefetch(next + k);
      store(a + k, fmadd(sum, wa, load(a + k)));
      store(b + k, fmadd(sum, wb, load(b + k)));
    };
    const auto windowed = [&](auto windows, auto count) {
      // Tap t lies at a distance of (t + 1 - fraction) * slope - 1. With three taps or more, the
      // first is always on the hat's rise and the last on its fall.
      const float slope = magnitude(ramp.step);
      slide<decltype(windows)::value>(in, n, first, vectors, [=](int k, const auto& window) {
        const auto distance = [&](int t, float shift) {
          return fmadd(window.fraction, splat<Vec>(-slope), splat<Vec>((t + 1) * slope + shift));
        };
        Vec sum = window.tap(0) * (count > 2 ? distance(0, 0) : hat(distance(0, -1)));
        for (int t = 1; t + 1 < count; ++t)
          sum = fmadd(window.tap(t), 1.0f - magnitude(distance(t, -1)), sum);
        add(k, fmadd(window.tap(count - 1), -minimum(distance(count - 1, -2), Vec{}), sum));
      });
    };
    if (fits<1>(reaches[link])) {
      with_constant<2, kMostTaps<1>>(taps, [&](auto count) { windowed(Constant<1>{}, count); });
      continue;
    }
    if (fits<2>(reaches[link])) {
      with_constant<kMostTaps<1>, kMostTaps<2>>(
          taps, [&](auto count) { windowed(Constant<2>{}, count); });
      continue;
    }
    for (int k = vectors.begin * kLanes; k < vectors.end * kLanes; k += kLanes) {
      const Vec output = lane_numbers() + static_cast<float>(k);
      Vec cell =
          round_down(clamp(fmadd(output, splat<Vec>(first.step), splat<Vec>(first.start)), 0, n));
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
}

}  // namespace pyronn::PYRONN_TARGET
