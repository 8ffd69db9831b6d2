// Linear resampling of a contiguous column at evenly spaced positions.
//
//   single[j] += sum over k of hat(ramp(j) - k) * (wa * a[k] + wb * b[k])
//
// Here hat(d) = max(0, 1 - |d|) and ramp(j) = start + j * step. Lanes are neighbouring outputs,
// which need only a short window of the input. So each tap is a permute of that window, or of one
// for each half of the vector where the step is long, in place of a gather.
#pragma once

#include "src/core/optics_gradient.h"
#include "src/core/ray_column.h"
#include "src/cpu/packed_columns.h"
#include "src/cpu/windows.h"

namespace pyronn::PYRONN_TARGET {

PYRONN_INLINE Ramp<float> in_lane(const Ramp<Vec>& ramp, size_t i) {
  return {ramp.start[i], ramp.step[i]};
}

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

  PYRONN_INLINE Ramp<float> ramp_of(int k) const { return in_lane(ramp, k); }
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

// slide(), by the fastest way that the step allows.
template <class Visit>
PYRONN_INLINE void resample(const float* column, int size, Ramp<float> ramp, Range vectors,
                            const Visit& visit) {
  if (fits<1, 2>(ramp.step)) return slide<1>(column, size, ramp, vectors, visit);
  if (fits<2, 2>(ramp.step)) return slide<2>(column, size, ramp, vectors, visit);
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
// then read(link, vectors of the single column). The next pair is fetched meanwhile. A link is
// skipped if shortcut(link, the same vectors) has dealt with it.
template <class Mix, class Read, class Shortcut>
PYRONN_INLINE void for_each_link(const Links& links, const Mix& mix, const Read& read,
                                 const Shortcut& shortcut) {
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
    if (count_of(outputs[link]) <= 0 || shortcut(link, outputs[link])) continue;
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

// sample_links() for one link whose step is so short that a vector's inputs fit one register. Those
// are then blended as they are loaded. False for any other link.
PYRONN_INLINE bool sample_short_steps(const Links& links, int link, Range vectors) {
  constexpr float kLongest = 0.9999f * (kLanes - 2) / (kLanes - 1);
  const Ramp<float> ramp = links.ramp_of(link);
  if (!kHasPermute || !(magnitude(ramp.step) < kLongest)) return false;
  const int64_t gap = links.gap,
                next = links.pair[std::min(link + 1, links.count - 1)] - links.pair[link];
  const Vec wa = splat<Vec>(links.first_weight[link]), wb = splat<Vec>(links.second_weight[link]);
  slide<1>(links.pair[link], links.pair_size, ramp, vectors,
           [=, out = links.single[link]](int k, const Window<1>& window) {
             const float* a = window.start[0];
             __builtin_prefetch(a + next);
             __builtin_prefetch(a + next + gap);
             const Vec cells = fmadd(load(a), wa, load(a + gap) * wb);
             const Vec left = permute(cells, window.index),
                       right = permute(cells, window.index + 1);
             store(out + k, fmadd(right - left, window.fraction, load(out + k) + left));
           });
  return true;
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
      },
      [&](int link, Range vectors) { return sample_short_steps(links, link, vectors); });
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
      },
      [](int, Range) { return false; });
}

}  // namespace pyronn::PYRONN_TARGET
