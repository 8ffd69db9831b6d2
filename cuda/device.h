// Arithmetic and indexing that all kernels share.
#pragma once

#include "cuda/kernel_table.h"

#define PYRONN_TARGET gpu
#define PYRONN_INLINE __device__ __forceinline__

namespace pyronn::gpu {

PYRONN_INLINE float fmadd(float a, float b, float c) { return fmaf(a, b, c); }
PYRONN_INLINE float minimum(float a, float b) { return fminf(a, b); }
PYRONN_INLINE float maximum(float a, float b) { return fmaxf(a, b); }
PYRONN_INLINE float magnitude(float a) { return fabsf(a); }
PYRONN_INLINE float reciprocal(float a) { return __fdividef(1.0f, a); }
PYRONN_INLINE float root(float a) { return sqrtf(a); }
PYRONN_INLINE float round_down(float a) { return floorf(a); }

// Each of these is one instruction of a GPU, but nvcc makes two or three of the plain expression.
#ifdef __CUDACC__
PYRONN_INLINE float hat(float distance) {
  float weight;
  asm("abs.f32 %0, %1; sub.sat.ftz.f32 %0, 1.0, %0;" : "=&f"(weight) : "f"(distance));
  return weight;
}
PYRONN_INLINE float fmadd_within_unit(float a, float b, float c) {
  float result;
  asm("fma.rn.sat.ftz.f32 %0, %1, %2, %3;" : "=f"(result) : "f"(a), "f"(b), "f"(c));
  return result;
}
#else
inline float fmadd_within_unit(float a, float b, float c) {
  return fminf(fmaxf(fmaf(a, b, c), 0), 1);
}
inline float hat(float distance) { return fmadd_within_unit(-1, fabsf(distance), 1); }
#endif

}  // namespace pyronn::gpu

#include "src/core/optics.h"

namespace pyronn::gpu {

// Adding this to a position, rounded down, leaves its floor in the low bits: conversions are eight
// times slower.
constexpr float kShift = 12582912.0f;
constexpr unsigned kShiftBits = 0x4b400000;

// A position as a cell and a fraction. Given bounds, or n cells, it is first clamped into them or
// into the zeros around them.
struct Split {
  unsigned bits;  // the cell plus kShiftBits
  int cell;
  float whole, fraction;

  PYRONN_INLINE explicit Split(float position) {
    take_floor(__fadd_rd(position, kShift));
    fraction = position - whole;
  }
  PYRONN_INLINE Split(float position, float low, float high) : Split(clamp(position, low, high)) {}
  PYRONN_INLINE Split(float position, int n) : Split(position, -kBorder, static_cast<float>(n)) {}

  // The position a * b, in no more instructions than one that is given.
  PYRONN_INLINE static Split product(float a, float b) {
    Split split(0);
    split.take_floor(__fmaf_rd(a, b, kShift));
    split.fraction = fmadd(a, b, -split.whole);
    return split;
  }

 private:
  PYRONN_INLINE void take_floor(float shifted) {
    bits = __float_as_int(shifted);
    cell = static_cast<int>(bits - kShiftBits);
    whole = shifted - kShift;
  }
};

// Hides where an address came from. The compiler would otherwise add each index to the indices that
// went into the address, and take five instructions for a load that needs one.
PYRONN_INLINE uint64_t opaque(const float* address) {
  uint64_t bits = reinterpret_cast<uint64_t>(address);
#ifdef __CUDACC__
  asm("" : "+l"(bits));
#endif
  return bits;
}

// Contiguous cells, which are indexed by the `bits` of a Split.
class Column {
 public:
  Column() = default;
  PYRONN_INLINE explicit Column(const float* cells)
      : base_(opaque(cells) - uint64_t{kShiftBits} * sizeof(float)) {}

  PYRONN_INLINE float operator()(unsigned bits, int tap) const {
    return __ldg(reinterpret_cast<const float*>(base_ + uint64_t{bits} * sizeof(float)) + tap);
  }
  PYRONN_INLINE float operator()(const Split& at, int tap) const { return (*this)(at.bits, tap); }

 private:
  uint64_t base_;
};

template <auto kConstant>
struct Constant {
  static constexpr auto kValue = kConstant;
};

// Compiles `body` once for each kind of optics, which keeps that choice out of its loops.
template <class Body>
PYRONN_INLINE void with_optics(Optics optics, const Body& body) {
  if (optics == Optics::kParallel) return body(Constant<Optics::kParallel>{});
  if (optics == Optics::kFlat) return body(Constant<Optics::kFlat>{});
  if (optics == Optics::kFlatDistance) return body(Constant<Optics::kFlatDistance>{});
  body(Constant<Optics::kCurved>{});
}

constexpr unsigned kAllLanes = 0xffffffff;
PYRONN_INLINE int lane() { return threadIdx.x % kWarp; }
PYRONN_INLINE int warp() { return threadIdx.x / kWarp; }

// Where a slice with this number starts.
PYRONN_INLINE int64_t start_of(const Array& array, int64_t slice) {
  if (array.item_slices == 1) return slice * array.item_stride;
  if (slice < array.item_slices) return slice * array.slice_stride;
  const int64_t item = slice / array.item_slices;
  return item * array.item_stride + (slice - item * array.item_slices) * array.slice_stride;
}

// Where a block works.
struct Block {
  int at[3];
  int part;
  int64_t group;  // over all geometries

  PYRONN_INLINE explicit Block(const Arguments& a) {
    unsigned index = a.first_block + blockIdx.x;
#pragma unroll
    for (int k = 0; k < 3; ++k) {
      at[k] = static_cast<int>(index % a.blocks[k]);
      index /= a.blocks[k];
    }
    part = static_cast<int>(index % a.parts);
    group = index / a.parts;
  }

  // This block's part of the views or slices that a cell sums over.
  PYRONN_INLINE Range share(const Arguments& a, Range whole) const {
    const unsigned count = max(whole.end - whole.begin, 0);  // times the parts, it fits
    return {whole.begin + static_cast<int>(count * part / a.parts),
            whole.begin + static_cast<int>(count * (part + 1) / a.parts)};
  }

  // The first cell of this thread along the first two axes of a 3D Tile, and that of its warp
  // along the third.
  template <class Tile>
  PYRONN_INLINE int first0() const {
    return at[0] * Tile::kSize0 +
           (Tile::kWarps1 == 1 ? warp() : warp() % Tile::kWarps0) * Tile::kCells0;
  }
  template <class Tile>
  PYRONN_INLINE int first1() const {
    return at[1] * Tile::kSize1 + (Tile::kWarps1 == 1 ? 0 : warp() / Tile::kWarps0) * Tile::kCells1;
  }
  template <class Tile>
  PYRONN_INLINE int first2() const {
    return at[2] * Tile::kSize2;
  }

  PYRONN_INLINE int64_t geometry(const Arguments& a) const {
    return static_cast<unsigned>(group) / static_cast<unsigned>(a.groups);
  }
  PYRONN_INLINE const View* views(const Arguments& a) const {
    return a.views_of + geometry(a) * a.views;
  }
  PYRONN_INLINE const float* input(const Packed& packed) const {
    return packed.data + group * packed.group_stride;
  }

  PYRONN_INLINE const float* column(const Packed& packed, int outer, int middle) const {
    return input(packed) + outer * packed.outer_stride + middle * packed.middle_stride;
  }
  PYRONN_INLINE float* output(const Arguments& a) const {
    return a.output.data + part * a.part_stride;
  }

  // The number of inner cell k of this group among all slices; -1 past the geometry's last one.
  PYRONN_INLINE int64_t slice(const Arguments& a, int64_t geometry_slices, int inner, int k) const {
    const int64_t within = (group - geometry(a) * a.groups) * inner + k;
    return k < inner && within < geometry_slices ? geometry(a) * geometry_slices + within : -1;
  }

  PYRONN_INLINE void write(const Arguments& a, int inner, int outer, int middle, int k,
                           float value) const {
    const Array& to = a.output;
    const int64_t number = slice(a, to.geometry_slices, inner, k);
    if (number < 0) return;
    float& cell = output(a)[start_of(to, number) + outer * to.outer_stride + middle];
    cell = a.add ? cell + value : value;
  }
};

// Indexing the arguments at run time would copy them to local memory.
PYRONN_INLINE int size_along(const Sizes& sizes, int axis) {
  return axis == 0 ? sizes.n[0] : axis == 1 ? sizes.n[1] : sizes.n[2];
}

PYRONN_INLINE int64_t stride_along(const Packed& volume, int axis) {
  return axis == 0 ? volume.middle_stride : axis == 1 ? volume.outer_stride : 1;
}

// The ray to a pixel, with p and q as indices, and the slices in which it is near the volume.
struct Path {
  Ray<float> ray;
  Range slices;

  PYRONN_INLINE Path(const Arguments& a, const View& view, int axis, int v, int u, bool planes) {
    ray = trace(view, axis, pixel_at(view, u - middle(a.nu), v - middle(a.nv)));
    const int np = size_along(a, p_axis(axis)), nq = size_along(a, q_axis(axis));
    ray.p += middle(np);
    ray.q += middle(nq);
    Span<float> near = ahead(view, a.optics, axis, ray);
    near.narrow(ray.p, ray.dp, -1, np);
    if (planes) near.narrow(ray.q, ray.dq, -1, nq);
    slices = cells_in(near, size_along(a, axis));
  }
};

}  // namespace pyronn::gpu
