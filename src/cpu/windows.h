// Short windows of a column, from which a permute picks what a gather would have to load.
#pragma once

namespace pyronn::PYRONN_TARGET {

// The longest step for which kWindows windows hold kTaps inputs for each lane of a vector. The
// factor keeps rounding from carrying a position past a window's end.
template <int kWindows, int kTaps>
constexpr float kLongestStep =
    0.9999f * (std::min(kWindow - 1, kOverreach - kTaps)) / (kLanes / kWindows - 1);

template <int kWindows, int kTaps>
PYRONN_INLINE bool fits(float step) {
  return kHasPermute && magnitude(step) < kLongestStep<kWindows, kTaps>;
}

// Picks column[floor(position) + tap] for a vector of positions from kWindows windows.
template <int kWindows>
struct Window {
  const float* start[kWindows];
  Ints index;
  Vec fraction;

  // From the column that lies `offset` floats on.
  PYRONN_INLINE Vec tap(int t, int64_t offset = 0) const {
    return join_parts<kWindows>([&](int w)
                                    PYRONN_INLINED { return pick(start[w] + offset, index, t); });
  }
  PYRONN_INLINE void taps(int64_t offset, Vec& left, Vec& right) const {
    left = tap(0, offset);
    right = tap(1, offset);
  }
};

}  // namespace pyronn::PYRONN_TARGET
