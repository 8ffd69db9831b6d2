// Bounds for the transposed kernels. Those gather too: each output cell looks up the few rays or
// voxels that may reach it, and weighs each as the forward kernel does. Too wide a bound costs
// time only.
#pragma once

#include "cuda/device.h"

namespace pyronn::gpu {

constexpr float kSlack = 0.01f, kFar = 1e9f;

// Bounds on the shadow of the voxels within `half` of a point along each axis, and of the cells one
// further along any one axis in the plane (kPlanes: along any two axes).
template <bool kPlanes>
PYRONN_INLINE Footprint reach_of(const View& view, Optics optics, float x, float y, float z,
                                 float half) {
  const float across = evaluate(view.across, x, y, z), depth = evaluate(view.depth, x, y, z);
  const Shadow<float> point = divide_forms(view, optics, across, evaluate(view.up, x, y, z), depth);
  // The most that a linear form with this gradient changes in the region.
  const auto swing = [&](const auto& gradient) {
    const float a = magnitude(gradient(0)), b = magnitude(gradient(1));
    if (!kPlanes) return fmadd(a + b, half, maximum(a, b));
    const float c = magnitude(gradient(2));
    return fmadd(a + b + c, half + 1, -minimum(minimum(a, b), c));
  };
  const float depth_swing = swing([&](int k) { return view.depth[k]; });
  if (depth + depth_swing <= 0) return {{kFar, -kFar}, {kFar, -kFar}};
  float nearest = depth - depth_swing, du, dv = 0;
  if (optics == Optics::kCurved) {
    const float sine = across * point.zoom, cosine = depth * point.zoom;
    const float side = swing([&](int k) { return cosine * view.across[k] - sine * view.depth[k]; });
    const float radial =
        swing([&](int k) { return sine * view.across[k] + cosine * view.depth[k]; });
    nearest = nearest > kMinDepth ? reciprocal(point.zoom) - radial : nearest;
    du = side / view.arc;
    if (kPlanes)
      dv = swing([&](int k) { return view.up[k]; }) +
           magnitude(point.v - view.lift) * (radial + side);
  } else {
    du = swing([&](int k) { return fmadd(-point.u, view.depth[k], view.across[k]); });
    if (kPlanes) dv = swing([&](int k) { return fmadd(-point.v, view.depth[k], view.up[k]); });
  }
  if (!(nearest > kMinDepth)) return {{-kFar, kFar}, {-kFar, kFar}};
  du = fmadd(du, reciprocal(nearest), kSlack);
  dv = fmadd(dv, reciprocal(nearest), kSlack);
  return {{point.u - du, point.u + du}, {point.v - dv, point.v + dv}};
}

// The voxels that cast their shadows into a rectangle of the detector, slice by slice. Without
// kPlanes that is a range of columns, and the voxels are those of the plane.
template <bool kPlanes>
class Wedge {
 public:
  int axis;

  // The slices are those of one of the first `axes` axes.
  PYRONN_INLINE Wedge(const Arguments& a, const View& view, Span<float> u, Span<float> v,
                      int axes = kPlanes ? 3 : 2) {
    const Pixel<float> centre = pixel_at(view, 0.5f * (u.low + u.high), 0.5f * (v.low + v.high));
    const float x = magnitude(centre.combine(view.direction, 0)),
                y = magnitude(centre.combine(view.direction, 1));
    const float z = axes == 3 ? magnitude(centre.combine(view.direction, 2)) : 0;
    axis = z > x && z > y ? 2 : y > x ? 1 : 0;
    // A curved row bulges out of the plane through its ends.
    const float angle = (u.high - u.low) * view.arc;
    const float bulge =
        angle * angle * maximum(magnitude(v.low - view.lift), magnitude(v.high - view.lift));
    bounded_ = angle < 1 && maximum(-u.low, u.high) * view.arc < 1.57f;
    const float along = centre.combine(view.direction, axis);
#pragma unroll
    for (int k = 0; k < kCorners; ++k) {
      const float corner_v = !kPlanes ? 0 : k & 2 ? v.high + bulge : v.low - bulge;
      corners_[k] = trace(view, axis, pixel_at(view, k & 1 ? u.high : u.low, corner_v));
      bounded_ = bounded_ && corners_[k].along / along > 0.1f;
    }
    np_ = size_along(a, p_axis(axis));
    nq_ = size_along(a, q_axis(axis));
  }

  PYRONN_INLINE Range along_p(float t) const {
    return bounds(np_, [&](const Ray<float>& ray) { return fmadd(t, ray.dp, ray.p); });
  }
  PYRONN_INLINE Range along_q(float t) const {
    return bounds(nq_, [&](const Ray<float>& ray) { return fmadd(t, ray.dq, ray.q); });
  }

 private:
  static constexpr int kCorners = kPlanes ? 4 : 2;

  template <class Position>
  PYRONN_INLINE Range bounds(int n, const Position& position) const {
    if (!bounded_) return {0, n};
    Span<float> span{position(corners_[0]), position(corners_[0])};
#pragma unroll
    for (int k = 1; k < kCorners; ++k) {
      span = {minimum(position(corners_[k]), span.low), maximum(position(corners_[k]), span.high)};
    }
    return {Split(span.low + (middle(n) + 1 - kSlack), 0, n).cell,
            Split(span.high + (middle(n) + 1 + kSlack), 0, n).cell};
  }

  Ray<float> corners_[kCorners];
  int np_, nq_;
  bool bounded_;
};

// The centred coordinates within one cell of `count` cells from `first` on.
PYRONN_INLINE Span<float> around(int first, int count, int n) {
  return {first - 1 - middle(n), first + count - middle(n)};
}

}  // namespace pyronn::gpu
