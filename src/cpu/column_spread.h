// The transpose of columns.h: adds each single column to its pair.
//
//   a[k] += wa * s[k] and b[k] += wb * s[k], with s[k] = sum over j of hat(ramp(j) - k) * single[j]
//
// It is a gather too. The j whose positions lie between two neighbouring cells form a bin, and each
// lane reads one bin: at most 1 / |step| + 1 values, where a whole hat has twice as many. It keeps
// the lower cell's share, and hands the rest to the next lane.
#pragma once

#include "src/cpu/columns.h"

namespace pyronn::PYRONN_TARGET {

// The bins of up to kLanes links. Position k of a pair lies at j = edges(k), and a bin's values
// are the j above one edge, up to the next.
//
// Bins that come from windows have their edges as fixed-point numbers. Sums of those are exact, so
// every j lies in exactly one bin.
struct Bins {
  static constexpr int kBits = 27;                                   // of the fraction
  static constexpr float kOne = 1 << kBits, kNarrowest = 1.0f / 16;  // that all bits of a float fit
  const Links& links;
  Ramp<Vec> edges;
  VectorRanges vectors;
  Ints step, whole, fraction;  // fixed-point: from edge to edge, and the first vector's first edge

  PYRONN_INLINE Bins(const Links& links, Vec inverse, Vec end)
      : links(links),
        edges{-links.ramp.start * inverse, inverse},
        vectors(minimum(links.ramp.start, end) - 1.0f, maximum(links.ramp.start, end) + 1.0f,
                links.pair_size) {
    const Vec cell = __builtin_convertvector(vectors.begin * kLanes, Vec);
    const Vec edge = clamp((cell - links.ramp.start) * inverse, -1e6f, 1e6f),
              below = round_down(edge);
    step = truncate(clamp(inverse, -8, 8) * kOne);
    whole = truncate(below);
    fraction = truncate((edge - below) * kOne);
  }
};

// Turns the bins of one vector after the other into cells.
class Handover {
 public:
  PYRONN_INLINE explicit Handover(float to_first) : upper_(splat<Vec>(to_first)) {}

  // From the bins' shares for their lower cells, and their sums.
  PYRONN_INLINE Vec cells(Vec lower, Vec sum) {
    const Vec before = upper_;
    upper_ = sum - lower;
    return lower + shift_up(before, upper_);
  }

 private:
  Vec upper_;
};

// Calls add(k, s[k]) for a link's vectors of cells, with the values picked from windows. A bin
// holds kTaps values, or one fewer.
template <int kWindows, int kTaps, class Add>
PYRONN_INLINE void sum_windows(const Bins& bins, int link, const Add& add) {
  constexpr int kSpan = kLanes / kWindows, kBits = Bins::kBits, kSpare = 32 - kBits;
  const float* const column = bins.links.single[link];
  const int size = bins.links.single_size, step = bins.step[link];
  const int first = bins.vectors.begin[link] * kLanes, end = bins.vectors.end[link] * kLanes;
  const Ramp<float> ramp = bins.links.ramp_of(link);
  // Edges are raised by 1, so that their whole part is a bin's first j.
  int64_t edge = (bins.whole[link] + 1) * (int64_t{1} << kBits) + bins.fraction[link];

  float from_below = 0;
  const Range below{static_cast<int>(std::min(edge, edge - step) >> kBits),
                    static_cast<int>(std::max(edge, edge - step) >> kBits)};
  for (int j = std::max(below.begin, 0); j < std::min(below.end, size); ++j)
    from_below += column[j] * fmadd(static_cast<float>(j), ramp.step, ramp.start - (first - 1));
  Handover handover(from_below);

  // A window starts at its bin with the lowest j, and a lane lies `ahead` of that. The fractions of
  // the lanes' edges fill 32 bits, less one half. An index is one more where they have carried.
  const Indices lanes = (Indices)truncate(lane_numbers()), steps = Indices{} + bins.step[link];
  const bool rises = step > 0;
  if (!rises) edge += int64_t{step} * kSpan;
  const Indices ahead = (rises ? lanes % kSpan : lanes % kSpan + 1 - kSpan) * steps;
  const Ints index = (Ints)(ahead >> kBits), carried_below = (Ints)(ahead << kSpare ^ 1u << 31);
  Indices fraction =
      ((rises ? lanes : lanes + 1) * steps + bins.fraction[link]) << kSpare ^ 1u << 31;
  const Ints full_above = (Ints)((rises ? steps : -steps) << kSpare ^ ~(1u << 31));

  // Value t lies (t + 1 - fraction) * |ramp.step| cells from the bin's lower edge.
  const Vec by_tap = -splat<Vec>(ramp.step), by_fraction = by_tap * -0x1p-32f;
  const Vec at_half = fmadd(by_tap, splat<Vec>(0.5f), rises ? splat<Vec>(1) : Vec{});
  for (int k = first; k < end; k += kLanes, fraction += steps * kLanes << kSpare) {
    Window<kWindows> window;
    for (int w = 0; w < kWindows; ++w, edge += int64_t{step} * kSpan)
      window.start[w] = column + std::clamp<int64_t>(edge >> kBits, -kMargin, size);
    window.index = (Ints)fraction < carried_below ? index + 1 : index;
    Vec sum = (Ints)fraction > full_above ? window.tap(kTaps - 1) : Vec{}, moment{};
    for (int t = kTaps - 2; t >= 0; --t) {
      moment = t == kTaps - 2 ? sum : moment + sum;
      sum += window.tap(t);
    }
    const Vec lower =
        sum * fmadd(__builtin_convertvector((Ints)fraction, Vec), by_fraction, at_half);
    add(k, handover.cells(kTaps > 1 ? fmadd(moment, by_tap, lower) : lower, sum));
  }
}

// The same for any step, with the values loaded in pairs.
template <class Add>
PYRONN_INLINE void sum_scattered(const Bins& bins, int link, const Add& add) {
  const Ramp<float> ramp = bins.links.ramp_of(link), edges = in_lane(bins.edges, link);
  const Range vectors = bins.vectors[link];
  const float* const column = bins.links.single[link];
  const float size = bins.links.single_size;
  // An edge's rounding may add a value.
  const int taps = static_cast<int>(minimum(magnitude(edges.step) * 1.01f + 0.02f, size)) + 1;
  Handover handover(0);
  for (int k = (vectors.begin - 1) * kLanes; k < vectors.end * kLanes; k += kLanes) {
    const Vec cell = lane_numbers() + static_cast<float>(k);
    const auto first_after = [&](Vec position) {
      const Vec edge = fmadd(position, splat<Vec>(edges.step), splat<Vec>(edges.start + 1));
      return round_down(clamp(edge, 0, size));
    };
    const Vec here = first_after(cell), next = first_after(cell + 1.0f), end = maximum(here, next);
    Vec j = minimum(here, next), lower{}, sum{};
    for (int t = 0; t < taps; t += 2, j = minimum(j + 2.0f, splat<Vec>(size))) {
      uint32_t indices[kLanes];
      store(indices, truncate(j));
      Vec left, right;
      load_pairs(column, indices, left, right);
      left = j < end ? left : Vec{};
      right = j + 1.0f < end ? right : Vec{};
      const Vec share = 1.0f - fmadd(j, splat<Vec>(ramp.step), ramp.start - cell);
      lower = fmadd(left, share, fmadd(right, share - ramp.step, lower));
      sum += left + right;
    }
    const Vec cells = handover.cells(lower, sum);
    if (k >= vectors.begin * kLanes) add(k, cells);
  }
}

// The fastest way that the step allows.
template <class Add>
PYRONN_INLINE void sum_bins(const Bins& bins, int link, const Add& add) {
  constexpr int kMostInOne = static_cast<int>(kLongestStep<1, 2>) + 1;
  constexpr int kMostInTwo = static_cast<int>(kLongestStep<2, 4>) + 1;
  const float width = magnitude(bins.edges.step[link]);
  const int taps = (std::abs(bins.step[link]) >> Bins::kBits) + 1;
  if (width >= Bins::kNarrowest && fits<1, kMostInOne>(width)) {
    with_constant<1, kMostInOne>(taps, [&](auto n) { sum_windows<1, n>(bins, link, add); });
  } else if (taps > kMostInOne && fits<2, kMostInTwo>(width)) {
    with_constant<kMostInOne + 1, kMostInTwo>(taps,
                                              [&](auto n) { sum_windows<2, n>(bins, link, add); });
  } else if (kLanes == 8 && width > 2 && taps <= 4) {
    with_constant<3, 4>(taps, [&](auto n) { sum_windows<4, n>(bins, link, add); });
  } else {
    sum_scattered(bins, link, add);
  }
}

inline void spread_links(const Links& links) {
  const Bins bins(links, inverse_of(links.ramp.step),
                  fmadd(links.ramp.step, splat<Vec>(links.single_size - 1), links.ramp.start));
  for (int link = 0; link < links.count; ++link) {
    if (count_of(bins.vectors[link]) <= 0) continue;
    const auto add_to_pair = [a = links.pair[link], b = links.pair[link] + links.gap,
                              next = links.single[std::min(link + 1, links.count - 1)],
                              wa = splat<Vec>(links.first_weight[link]),
                              wb = splat<Vec>(links.second_weight[link])](int k, Vec cells) {
      __builtin_prefetch(next + k);
      store(a + k, fmadd(cells, wa, load(a + k)));
      store(b + k, fmadd(cells, wb, load(b + k)));
    };
    sum_bins(bins, link, add_to_pair);
  }
}

}  // namespace pyronn::PYRONN_TARGET
