// Four lanes in the compiler's vector types, which become SSE2 on x86-64 and NEON on aarch64.
#pragma once

namespace pyronn::portable {

constexpr int kLanes = 4;
constexpr int kWindow = 4, kOverreach = 16;
constexpr bool kHasPermute = false;  // whether pick() is fast enough to replace load_pairs()
using Vec = float __attribute__((vector_size(16)));
using Ints = int32_t __attribute__((vector_size(16)));
using Indices = uint32_t __attribute__((vector_size(16)));

#ifdef __aarch64__
PYRONN_INLINE float fmadd(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
PYRONN_INLINE Vec fmadd(Vec a, Vec b, Vec c) { return vfmaq_f32(c, a, b); }
PYRONN_INLINE Vec root(Vec a) { return vsqrtq_f32(a); }
PYRONN_INLINE Vec round_down(Vec a) { return vrndmq_f32(a); }
#else
PYRONN_INLINE float fmadd(float a, float b, float c) { return a * b + c; }
PYRONN_INLINE Vec fmadd(Vec a, Vec b, Vec c) { return a * b + c; }
PYRONN_INLINE Vec root(Vec a) {
  for (int k = 0; k < kLanes; ++k) a[k] = __builtin_sqrtf(a[k]);
  return a;
}
// For values that fit 32-bit integers.
PYRONN_INLINE Vec round_down(Vec a) {
  const Ints whole = __builtin_convertvector(a, Ints);
  return __builtin_convertvector(whole + (__builtin_convertvector(whole, Vec) > a), Vec);
}
#endif

PYRONN_INLINE Vec round_up(Vec a) { return -round_down(-a); }
PYRONN_INLINE Vec minimum(Vec a, Vec b) { return a < b ? a : b; }
PYRONN_INLINE Vec maximum(Vec a, Vec b) { return a > b ? a : b; }
PYRONN_INLINE Vec lane_numbers() { return Vec{0, 1, 2, 3}; }

// For values from 0 to 2^31.
PYRONN_INLINE Vec fraction_of(Vec a) {
  return a - __builtin_convertvector(__builtin_convertvector(a, Ints), Vec);
}

// window[index[k] + tap] in lane k, for an index below kWindow, a tap below 8 and their sum below
// kOverreach. It reads only the window's first kOverreach floats, and any other index gives one.
PYRONN_INLINE Vec pick(const float* window, Ints index, int tap) {
  index = (index & 3) + tap;
  return Vec{window[index[0]], window[index[1]], window[index[2]], window[index[3]]};
}

// a[index[k] % kLanes] in lane k.
PYRONN_INLINE Vec permute(Vec a, Ints index) {
  return Vec{a[index[0] & 3], a[index[1] & 3], a[index[2] & 3], a[index[3] & 3]};
}

// cells[k] in every lane, for a constant k. The cells are a whole, aligned vector.
PYRONN_INLINE Vec splat_cell(const float* cells, int k) { return cells[k] - Vec{}; }

// Moves each lane up by one. The last of `before` comes in.
PYRONN_INLINE Vec shift_up(Vec before, Vec a) { return Vec{before[3], a[0], a[1], a[2]}; }

// The two cells around each of a vector of positions from 0 up to kReach, in either order.
// Interpolation is first + fraction * (second - first). Any other position also gives cells among
// the window's first kOverreach. A window loads faster if it starts at a multiple of kAlignment.
struct Bracket {
  static constexpr int kReach = 4, kAlignment = 1;
  Ints index;
  Vec fraction;

  PYRONN_INLINE explicit Bracket(Vec position)
      : index(__builtin_convertvector(position, Ints)), fraction(fraction_of(position)) {}

  PYRONN_INLINE void pick(const float* window, Vec& first, Vec& second) const {
    first = portable::pick(window, index, 0);
    second = portable::pick(window, index, 1);
  }
};

// The same with a shorter kReach, where that is faster.
using ShortBracket = Bracket;
// The brackets that beat load_pairs(), by kReach. A longer one reads kReach + 1 floats.
using Brackets = TypeList<>;

// Bit k is set if lane k of a comparison's result is.
PYRONN_INLINE unsigned lane_bits(Ints mask) {
  mask &= Ints{1, 2, 4, 8};
  return mask[0] | mask[1] | mask[2] | mask[3];
}

// lane_bits(a < b), in fewer instructions where comparisons give bits.
PYRONN_INLINE unsigned below(Vec a, Vec b) { return lane_bits(a < b); }

// The low half of one vector and the high half of another.
PYRONN_INLINE Vec join_halves(Vec low, Vec high) { return Vec{low[0], low[1], high[2], high[3]}; }

// The first and the third quarter of one vector, and the other two of another.
PYRONN_INLINE Vec join_quarters(Vec even, Vec odd) { return Vec{even[0], odd[1], even[2], odd[3]}; }

// base[index[k]] in lane k of `first`, and base[index[k] + 1] in that of `second`. kClose says that
// the indices tend to lie near each other, and lets it read kOverreach floats from any of them.
template <bool kClose = false>
PYRONN_INLINE void load_pairs(const float* base, const uint32_t* index, Vec& first, Vec& second) {
  using Doubles = double __attribute__((vector_size(16)));
  double pairs[4];
  for (int k = 0; k < 4; ++k) __builtin_memcpy(pairs + k, base + index[k], sizeof(double));
  const Vec a = (Vec)Doubles{pairs[0], pairs[1]}, b = (Vec)Doubles{pairs[2], pairs[3]};
  first = Vec{a[0], a[2], b[0], b[2]};
  second = Vec{a[1], a[3], b[1], b[3]};
}

// Within each group of four lanes, the low or the high two of `a` and `b` in turn.
PYRONN_INLINE Vec zip_low(Vec a, Vec b) { return Vec{a[0], b[0], a[1], b[1]}; }
PYRONN_INLINE Vec zip_high(Vec a, Vec b) { return Vec{a[2], b[2], a[3], b[3]}; }

PYRONN_INLINE void transpose(Vec (&rows)[4]) {
  const Vec a = zip_low(rows[0], rows[2]), b = zip_high(rows[0], rows[2]);
  const Vec c = zip_low(rows[1], rows[3]), d = zip_high(rows[1], rows[3]);
  rows[0] = zip_low(a, c);
  rows[1] = zip_high(a, c);
  rows[2] = zip_low(b, d);
  rows[3] = zip_high(b, d);
}

}  // namespace pyronn::portable
