// From a view's five vectors to its coefficients. `Real` is double, or a dual number for gradients.
#pragma once

#include <cmath>

#include "src/core/scan.h"
#include "src/core/view.h"

namespace pyronn {

template <class Real>
struct Triple {
  Real at[3];

  const Real& operator[](int k) const { return at[k]; }
  Triple operator+(const Triple& b) const { return {at[0] + b[0], at[1] + b[1], at[2] + b[2]}; }
  Triple operator-(const Triple& b) const { return {at[0] - b[0], at[1] - b[1], at[2] - b[2]}; }
  Triple operator*(const Triple& b) const { return {at[0] * b[0], at[1] * b[1], at[2] * b[2]}; }
  Triple operator*(const Real& b) const { return {at[0] * b, at[1] * b, at[2] * b}; }
  Real dot(const Triple& b) const { return at[0] * b[0] + at[1] * b[1] + at[2] * b[2]; }
  Triple cross(const Triple& b) const {
    return {at[1] * b[2] - at[2] * b[1], at[2] * b[0] - at[0] * b[2], at[0] * b[1] - at[1] * b[0]};
  }
  Real norm() const {
    using std::sqrt;
    return sqrt(dot(*this));
  }
  Triple unit() const { return *this * (Real(1.0) / norm()); }
  // The part that is perpendicular to a unit vector.
  Triple without(const Triple& axis) const { return *this - axis * dot(axis); }
  void store(Real* out) const {
    for (int k = 0; k < 3; ++k) out[k] = at[k];
  }
};

// `numbers` are a view's kViewNumbers. `unit` is a length near the voxel size: dividing by it first
// keeps all products in range.
template <class Real>
BasicView<Real> set_up_view(const Settings& settings, const Real* numbers, double unit) {
  using Vector = Triple<Real>;
  const Real one(1.0);
  const auto vector = [&](int k) {
    return Vector{numbers[3 * k], numbers[3 * k + 1], numbers[3 * k + 2]};
  };
  const auto length = [&](int k) { return vector(k) * Real(1.0 / unit); };
  const Vector centre = length(1), u = length(2), v = length(3), size = length(4);
  const Vector per_voxel{one / size[0], one / size[1], one / size[2]};

  BasicView<Real> view{};
  size.store(view.size);
  view.unit = Real(unit);
  const auto set_form = [&](Real* form, const Vector& gradient, const Vector& zero) {
    (gradient * size).store(form);
    form[3] = Real(0.0) - gradient.dot(zero);
  };

  if (settings.beam == Beam::kParallel) {
    const Vector ray = vector(0).unit(), direction = (ray * per_voxel).unit();
    const Vector points[3] = {centre, u, v};
    direction.store(view.direction[0]);
    for (int k = 0; k < 3; ++k) (points[k] * per_voxel).cross(direction).store(view.moment[k]);
    const Real scale = one / u.cross(v).dot(ray);
    set_form(view.across, v.cross(ray) * scale, centre);
    set_form(view.up, ray.cross(u) * scale, centre);
    view.depth[3] = one;
    return view;
  }

  const Vector source = length(0), reach = centre - source, axis = v.unit();
  Vector basis[3] = {reach, u, v};
  if (settings.surface == Detector::kCurved) {
    // A cylinder through the detector's centre, whose axis runs through the source along v.
    const Vector radial = reach.without(axis);
    const Real radius = radial.norm();
    const Vector tangent = u.without(axis).without(radial.unit());
    basis[0] = radial;
    basis[1] = tangent.unit() * radius;
    view.arc = tangent.norm() / radius;
    view.lift = Real(0.0) - reach.dot(axis) / v.norm();
  } else if (settings.weighting == Weighting::kDistance) {
    const Vector tangent = u.without(axis).unit();
    const Real distance = reach.without(axis).without(tangent).norm();
    view.lean[0] = reach.dot(tangent) / distance;
    view.lean[1] = u.dot(tangent) / distance;
  }

  const Vector origin = source * per_voxel;
  origin.store(view.source);
  const Real shrink = one / (basis[0] * per_voxel).norm();
  for (int k = 0; k < 3; ++k) {
    const Vector direction = basis[k] * per_voxel * shrink;
    direction.store(view.direction[k]);
    origin.cross(direction).store(view.moment[k]);
  }
  const Real scale = one / basis[1].cross(basis[2]).dot(basis[0]);
  set_form(view.across, basis[2].cross(basis[0]) * scale, source);
  set_form(view.up, basis[0].cross(basis[1]) * scale, source);
  set_form(view.depth, basis[1].cross(basis[2]) * scale, source);
  return view;
}

}  // namespace pyronn
