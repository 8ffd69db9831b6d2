// Eight lanes with AVX2 and FMA. vector_portable.h documents the interface.
#pragma once

namespace pyronn::avx2 {

constexpr int kLanes = 8;
constexpr bool kHasPermute = true;
constexpr int kWindow = 8, kOverreach = 16;
using Vec = float __attribute__((vector_size(32)));
using Ints = int32_t __attribute__((vector_size(32)));
using Indices = uint32_t __attribute__((vector_size(32)));

PYRONN_INLINE float fmadd(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
PYRONN_INLINE Vec fmadd(Vec a, Vec b, Vec c) { return _mm256_fmadd_ps(a, b, c); }
PYRONN_INLINE Vec minimum(Vec a, Vec b) { return _mm256_min_ps(a, b); }
PYRONN_INLINE Vec maximum(Vec a, Vec b) { return _mm256_max_ps(a, b); }
PYRONN_INLINE Vec root(Vec a) { return _mm256_sqrt_ps(a); }
PYRONN_INLINE Vec round_down(Vec a) { return _mm256_floor_ps(a); }
PYRONN_INLINE Vec round_up(Vec a) { return _mm256_ceil_ps(a); }
PYRONN_INLINE Vec fraction_of(Vec a) { return a - round_down(a); }
PYRONN_INLINE Vec lane_numbers() { return Vec{0, 1, 2, 3, 4, 5, 6, 7}; }

PYRONN_INLINE Vec pick(const float* window, Ints index, int tap) {
  Vec cells = _mm256_loadu_ps(window + tap);
  asm("" : "+x"(cells));  // on AMD a memory operand makes the permute half as slow again
  return _mm256_permutevar8x32_ps(cells, (__m256i)index);
}

PYRONN_INLINE Vec permute(Vec a, Ints index) { return _mm256_permutevar8x32_ps(a, (__m256i)index); }

// One load then serves four calls, and loads are scarcer than shuffles.
PYRONN_INLINE Vec splat_cell(const float* cells, int k) {
  const __m256i four = (__m256i)_mm256_broadcast_ps(reinterpret_cast<const __m128*>(cells) + k / 4);
  switch (k % 4) {
    case 0:
      return (Vec)_mm256_shuffle_epi32(four, 0x00);
    case 1:
      return (Vec)_mm256_shuffle_epi32(four, 0x55);
    case 2:
      return (Vec)_mm256_shuffle_epi32(four, 0xaa);
    default:
      return (Vec)_mm256_shuffle_epi32(four, 0xff);
  }
}

PYRONN_INLINE Vec shift_up(Vec before, Vec a) {
  return permute(_mm256_blend_ps(a, before, 0x80), Ints{7, 0, 1, 2, 3, 4, 5, 6});
}

// Of two neighbouring cells one is even and one odd. Sorted so, a window of fifteen cells needs
// only one permute for each.
struct Bracket {
  static constexpr int kReach = 14, kAlignment = 1;
  __m256i even, odd;
  Vec fraction;

  PYRONN_INLINE explicit Bracket(Vec position) {
    const Vec half = position * 0.5f;
    const __m256i nearest = _mm256_cvtps_epi32(half);
    even = _mm256_permutevar8x32_epi32((__m256i)Ints{0, 2, 4, 6, 1, 3, 5, 7}, nearest);
    odd = _mm256_permutevar8x32_epi32((__m256i)Ints{1, 3, 5, 7, 2, 4, 6, 6},
                                      _mm256_cvttps_epi32(half));
    fraction = (Vec)((Ints)fmadd(_mm256_cvtepi32_ps(nearest), Vec{} - 2, position) & 0x7fffffff);
  }

  PYRONN_INLINE void pick(const float* window, Vec& first, Vec& second) const {
    Vec low = _mm256_loadu_ps(window), high = _mm256_loadu_ps(window + 7);
    asm("" : "+x"(low), "+x"(high));
    first = _mm256_permutevar8x32_ps(_mm256_blend_ps(low, high, 0xaa), even);
    second = _mm256_permutevar8x32_ps(_mm256_blend_ps(low, high, 0x55), odd);
  }
};

struct ShortBracket {
  static constexpr int kReach = kWindow;
  Ints index;
  Vec fraction;

  PYRONN_INLINE explicit ShortBracket(Vec position)
      : index(__builtin_convertvector(position, Ints)), fraction(fraction_of(position)) {}

  PYRONN_INLINE void pick(const float* window, Vec& first, Vec& second) const {
    first = avx2::pick(window, index, 0);
    second = avx2::pick(window, index, 1);
  }
};

using Brackets = TypeList<Bracket>;  // longer ones would cost as much as a load for each point

PYRONN_INLINE unsigned lane_bits(Ints mask) { return _mm256_movemask_ps((Vec)mask); }

PYRONN_INLINE unsigned below(Vec a, Vec b) { return lane_bits(a < b); }

PYRONN_INLINE Vec join_halves(Vec low, Vec high) { return _mm256_blend_ps(low, high, 0xf0); }

PYRONN_INLINE Vec join_quarters(Vec even, Vec odd) { return _mm256_blend_ps(even, odd, 0xcc); }

// Broadcasts and blends run on more ports than inserts, and far faster than a hardware gather.
template <bool kClose = false>
PYRONN_INLINE void load_pairs(const float* base, const uint32_t* index, Vec& first, Vec& second) {
  Vec pairs[8];
  for (int k = 0; k < 8; ++k) {
    double both;
    __builtin_memcpy(&both, base + index[k], sizeof both);
    pairs[k] = _mm256_castpd_ps(_mm256_set1_pd(both));
  }
  const Vec a = join_halves(_mm256_blend_ps(pairs[0], pairs[1], 0xcc),
                            _mm256_blend_ps(pairs[4], pairs[5], 0xcc));
  const Vec b = join_halves(_mm256_blend_ps(pairs[2], pairs[3], 0xcc),
                            _mm256_blend_ps(pairs[6], pairs[7], 0xcc));
  first = _mm256_shuffle_ps(a, b, 0x88);
  second = _mm256_shuffle_ps(a, b, 0xdd);
}

PYRONN_INLINE Vec zip_low(Vec a, Vec b) { return _mm256_unpacklo_ps(a, b); }
PYRONN_INLINE Vec zip_high(Vec a, Vec b) { return _mm256_unpackhi_ps(a, b); }

PYRONN_INLINE void transpose(Vec (&rows)[8]) {
  Vec zipped[8], quads[8];
  for (int k = 0; k < 8; k += 2) {
    zipped[k] = zip_low(rows[k], rows[k + 1]);
    zipped[k + 1] = zip_high(rows[k], rows[k + 1]);
  }
  for (int k = 0; k < 4; ++k) {
    const int from = k / 2 * 4 + k % 2;
    quads[2 * k] = _mm256_shuffle_ps(zipped[from], zipped[from + 2], 0x44);
    quads[2 * k + 1] = _mm256_shuffle_ps(zipped[from], zipped[from + 2], 0xee);
  }
  for (int k = 0; k < 4; ++k) {
    rows[k] = _mm256_permute2f128_ps(quads[k], quads[k + 4], 0x20);
    rows[k + 4] = _mm256_permute2f128_ps(quads[k], quads[k + 4], 0x31);
  }
}

}  // namespace pyronn::avx2
