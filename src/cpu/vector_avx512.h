// Sixteen lanes with AVX-512. vector_portable.h documents the interface.
#pragma once

namespace pyronn::avx512 {

constexpr int kLanes = 16;
constexpr bool kHasPermute = true;
constexpr int kWindow = 32, kOverreach = 32;  // two registers hold the window for all taps
using Vec = float __attribute__((vector_size(64)));
using Ints = int32_t __attribute__((vector_size(64)));
using Indices = uint32_t __attribute__((vector_size(64)));

PYRONN_INLINE float fmadd(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
PYRONN_INLINE Vec fmadd(Vec a, Vec b, Vec c) { return _mm512_fmadd_ps(a, b, c); }
PYRONN_INLINE Vec minimum(Vec a, Vec b) { return _mm512_min_ps(a, b); }
PYRONN_INLINE Vec maximum(Vec a, Vec b) { return _mm512_max_ps(a, b); }
PYRONN_INLINE Vec root(Vec a) { return _mm512_sqrt_ps(a); }
PYRONN_INLINE Vec round_down(Vec a) { return _mm512_floor_ps(a); }
PYRONN_INLINE Vec round_up(Vec a) { return _mm512_ceil_ps(a); }
PYRONN_INLINE Vec fraction_of(Vec a) {
  return _mm512_reduce_ps(a, _MM_FROUND_FLOOR | _MM_FROUND_NO_EXC);
}
PYRONN_INLINE Vec lane_numbers() {
  return Vec{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
}

PYRONN_INLINE Vec pick(const float* window, Ints index, int tap) {
  Vec low = _mm512_loadu_ps(window), high = _mm512_loadu_ps(window + kLanes);
  asm("" : "+v"(high));  // or each tap would load it again
  return _mm512_permutex2var_ps(low, (__m512i)(index + tap), high);
}

PYRONN_INLINE Vec permute(Vec a, Ints index) { return _mm512_permutexvar_ps((__m512i)index, a); }

PYRONN_INLINE Vec splat_cell(const float* cells, int k) { return cells[k] - Vec{}; }

PYRONN_INLINE Vec shift_up(Vec before, Vec a) {
  return (Vec)_mm512_alignr_epi32((__m512i)a, (__m512i)before, kLanes - 1);
}

struct Bracket {
  static constexpr int kReach = 31, kAlignment = 8;
  Ints index;
  Vec fraction;

  PYRONN_INLINE explicit Bracket(Vec position)
      : index(__builtin_convertvector(position, Ints)), fraction(fraction_of(position)) {}

  PYRONN_INLINE void pick(const float* window, Vec& first, Vec& second) const {
    Vec low = _mm512_loadu_ps(window), high = _mm512_loadu_ps(window + kLanes);
    asm("" : "+v"(low), "+v"(high));
    first = _mm512_permutex2var_ps(low, (__m512i)index, high);
    second = _mm512_permutex2var_ps(low, (__m512i)(index + 1), high);
  }
};

using ShortBracket = Bracket;

// Each pair of registers replaces the indices that fall into it by their cells.
template <int kPairs>
struct LongBracket : Bracket {
  static constexpr int kReach = 32 * kPairs - 1;
  __mmask16 in_pair[2][kPairs];

  PYRONN_INLINE explicit LongBracket(Vec position) : Bracket(position) {
    for (int tap = 0; tap < 2; ++tap) {
      __mmask16 before = 0;
      for (int pair = 0; pair < kPairs; ++pair) {
        const __m512i end = _mm512_set1_epi32(32 * (pair + 1) - tap);
        const __mmask16 upto =
            pair + 1 < kPairs ? _mm512_cmplt_epi32_mask((__m512i)index, end) : 0xffff;
        in_pair[tap][pair] = pair == 0           ? upto
                             : pair + 1 < kPairs ? _kandn_mask16(before, upto)
                                                 : _knot_mask16(before);
        before = upto;
      }
    }
  }

  PYRONN_INLINE void pick(const float* window, Vec& first, Vec& second) const {
    first = (Vec)index;
    second = (Vec)(index + 1);
    for (int pair = 0; pair < kPairs; ++pair, window += 32) {
      Vec low = _mm512_loadu_ps(window), high = _mm512_loadu_ps(window + kLanes);
      asm("" : "+v"(low), "+v"(high));
      first = _mm512_mask2_permutex2var_ps(low, (__m512i)first, in_pair[0][pair], high);
      second = _mm512_mask2_permutex2var_ps(low, (__m512i)second, in_pair[1][pair], high);
    }
  }
};

using Brackets = TypeList<Bracket, LongBracket<2>, LongBracket<3>>;

PYRONN_INLINE unsigned lane_bits(Ints mask) { return _mm512_movepi32_mask((__m512i)mask); }

PYRONN_INLINE unsigned below(Vec a, Vec b) { return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ); }

PYRONN_INLINE Vec join_halves(Vec low, Vec high) { return _mm512_mask_blend_ps(0xff00, low, high); }

PYRONN_INLINE Vec join_quarters(Vec even, Vec odd) {
  return _mm512_mask_blend_ps(0xf0f0, even, odd);
}

// Close points mostly fall into one window, which spares sixteen loads.
template <bool kClose = false>
PYRONN_INLINE void load_pairs(const float* base, const uint32_t* index, Vec& first, Vec& second) {
  const uint32_t start = std::min(index[0], index[kLanes - 1]);
  const Indices near = (Indices)_mm512_loadu_si512(index) - start;
  if (kClose &&
      __builtin_expect(!_mm512_cmpgt_epu32_mask((__m512i)near, _mm512_set1_epi32(kOverreach - 2)),
                       1)) {
    first = pick(base + start, (Ints)near, 0);
    second = pick(base + start, (Ints)near, 1);
    return;
  }
  __m512d halves[2];
  for (int k = 0; k < 16; ++k) {
    double both;
    __builtin_memcpy(&both, base + index[k], sizeof both);
    __m512d& half = halves[k / 2 % 2];
    half = k < 4 && k % 2 == 0
               ? _mm512_set1_pd(both)
               : _mm512_mask_broadcastsd_pd(half, 1 << (k / 4 * 2 + k % 2), _mm_set_sd(both));
  }
  first = _mm512_shuffle_ps((Vec)halves[0], (Vec)halves[1], 0x88);
  second = _mm512_shuffle_ps((Vec)halves[0], (Vec)halves[1], 0xdd);
}

PYRONN_INLINE Vec zip_low(Vec a, Vec b) { return _mm512_unpacklo_ps(a, b); }
PYRONN_INLINE Vec zip_high(Vec a, Vec b) { return _mm512_unpackhi_ps(a, b); }

// Four perfect shuffles.
PYRONN_INLINE void transpose(Vec (&rows)[16]) {
  const Ints low{0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
#pragma GCC unroll 4
  for (int round = 0; round < 4; ++round) {
    Vec next[16];
    for (int k = 0; k < 8; ++k) {
      next[2 * k] = _mm512_permutex2var_ps(rows[k], (__m512i)low, rows[k + 8]);
      next[2 * k + 1] = _mm512_permutex2var_ps(rows[k], (__m512i)(low + 8), rows[k + 8]);
    }
    for (int k = 0; k < 16; ++k) rows[k] = next[k];
  }
}

}  // namespace pyronn::avx512
