// What all instruction sets share, on top of their vector header.
#pragma once

namespace pyronn::PYRONN_TARGET {

PYRONN_INLINE float minimum(float a, float b) { return a < b ? a : b; }
PYRONN_INLINE float maximum(float a, float b) { return a > b ? a : b; }
PYRONN_INLINE float magnitude(float a) { return __builtin_fabsf(a); }
PYRONN_INLINE float root(float a) { return __builtin_sqrtf(a); }
PYRONN_INLINE float round_down(float a) { return __builtin_floorf(a); }
PYRONN_INLINE Vec magnitude(Vec a) { return (Vec)((Ints)a & 0x7fffffff); }

template <class T>
PYRONN_INLINE T reciprocal(T a) {
  return 1.0f / a;
}

template <class T>
PYRONN_INLINE T hat(T distance) {
  return maximum(1.0f - magnitude(distance), T{});
}

// A vector in 1, 2 or 4 parts, with part k taken from whole(k).
template <int kParts, class Whole>
PYRONN_INLINE Vec join_parts(const Whole& whole) {
  if constexpr (kParts == 1) return whole(0);
  if constexpr (kParts == 2) return join_halves(whole(0), whole(1));
  return join_halves(join_quarters(whole(0), whole(1)), join_quarters(whole(2), whole(3)));
}

constexpr int kMostTaps = 8;  // of pick()

template <int kValue>
using Constant = std::integral_constant<int, kValue>;

// Calls body(constant) with the value, clamped from kLeast to kMost, as a Constant.
template <int kLeast, int kMost, class Body>
PYRONN_INLINE void with_constant(int value, const Body& body) {
  if constexpr (kLeast < kMost) {
    if (value > kLeast) return with_constant<kLeast + 1, kMost>(value, body);
  }
  body(Constant<kLeast>{});
}

PYRONN_INLINE Ints truncate(Vec a) { return __builtin_convertvector(a, Ints); }

template <class T = Vec>
PYRONN_INLINE T load(const float* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class T, class Cell>
PYRONN_INLINE void store(Cell* to, T value) {
  __builtin_memcpy(to, &value, sizeof value);
}

// Makes the compiler work an address out once, and reach its neighbours by constant offsets.
template <class T>
PYRONN_INLINE T* in_register(T* address) {
  asm("" : "+r"(address));
  return address;
}

// The sum of each vector's lanes. The vectors are overwritten.
PYRONN_INLINE Vec sum_each(Vec (&vectors)[kLanes]) {
  transpose(vectors);
  for (int half = kLanes / 2; half > 0; half /= 2) {
    for (int k = 0; k < half; ++k) vectors[k] += vectors[k + half];
  }
  return vectors[0];
}

PYRONN_INLINE Vec reverse(Vec a) { return permute(a, kLanes - 1 - truncate(lane_numbers())); }

PYRONN_INLINE float highest(Vec a) {
  for (int half = kLanes / 2; half > 0; half /= 2)
    a = maximum(permute(a, truncate(lane_numbers()) ^ half), a);
  return a[0];
}

PYRONN_INLINE float lowest(Vec a) { return -highest(-a); }

PYRONN_INLINE int ceil_div(int count, int step) { return (count + step - 1) / step; }
PYRONN_INLINE int round_up(int count, int step) { return ceil_div(count, step) * step; }

}  // namespace pyronn::PYRONN_TARGET
