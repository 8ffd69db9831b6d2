#include "src/core/plan.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "src/core/error.h"
#include "src/core/view_setup.h"

namespace pyronn {
namespace {

// A special layout is taken if that moves no ray by more than this many cells.
constexpr double kSnap = 1e-6;
// Squares of coefficients must fit float32.
constexpr double kMaxCoefficient = 1e15;
// Below this many slices or rows, vectors along z would be mostly empty.
constexpr int kMinUpright = 12;
// The tangent of the largest angle between v and z in the leaning layout, in units of voxels.
constexpr double kMaxLean = 0.1;
// How far the last vector of a column may reach past its end.
constexpr int kOverhang = 16;

// A lower bound, over all pixels, on the dot product of `weights` with the ray's direction. That
// product is linear in a pixel's (c, s, v) of view.h, so it is least at a corner of their box.
double least_over_pixels(const BasicView<double>& view, const Sizes& sizes,
                         const Triple<double>& weights) {
  const auto factor = [&](int k) {
    return weights.dot({view.direction[k][0], view.direction[k][1], view.direction[k][2]});
  };
  const double edge_u = 0.5 * (sizes.nu - 1), edge_v = 0.5 * (sizes.nv - 1);
  const bool flat = view.arc == 0;
  const double least_c = flat ? 1 : std::cos(edge_u * view.arc);
  const double most_s = flat ? edge_u : std::sin(edge_u * view.arc);
  return std::min(factor(0), least_c * factor(0)) - view.lift * factor(2) -
         most_s * std::abs(factor(1)) - edge_v * std::abs(factor(2));
}

// Whether it is certain that no ray of the view steps along axis a.
//
// With d a ray's direction, that holds if |d[a]| < max(|d[b]|, |d[c]|) for all rays, and so if
// |d[a]| is below some weighted mean of +-d[b] and +-d[c], which is linear and hence easy to bound.
// The signs are those of the central ray. Three means are tried: b alone, c alone, and the one that
// follows the central ray, for wide cones on a diagonal.
bool never_steps_along(const BasicView<double>& view, const Sizes& sizes, int a) {
  const int b = (a + 1) % 3, c = (a + 2) % 3;
  const auto central = [&](int axis) {
    return view.direction[0][axis] - view.lift * view.direction[2][axis];
  };
  // The kernels' bias of this axis against a, less a quarter of kAxisBias for their rounding.
  const auto signed_bias = [&](int axis) {
    return std::copysign(1 + (a - axis - 0.25) * kAxisBias, central(axis));
  };
  const double along_ray = std::abs(central(b)) / (std::abs(central(b)) + std::abs(central(c)));
  for (const double share_of_b : {0.0, 1.0, along_ray}) {
    const auto mean_exceeds = [&](double sign_of_a) {
      Triple<double> weights;
      weights.at[a] = -sign_of_a;
      weights.at[b] = share_of_b * signed_bias(b);
      weights.at[c] = (1 - share_of_b) * signed_bias(c);
      return least_over_pixels(view, sizes, weights) > 0;
    };
    if (mean_exceeds(1) && mean_exceeds(-1)) return true;
  }
  return false;
}

// How far a cone's source lies from the volume in the plane, in voxels along x or along y.
double source_gap(const BasicView<double>& view, const Sizes& sizes) {
  const auto gap = [&](int a) { return std::abs(view.source[a]) - 0.5 * sizes.n[a] - 1; };
  return std::max(gap(0), gap(1));
}

// Whether a cone's rays that step along z, if it has any, pass above or below the volume. The
// middle row must have none, since the upright layout takes a column's axis from it.
bool steep_rays_miss(const BasicView<double>& view, Sizes sizes) {
  sizes.nv = 1;
  return std::abs(view.source[2]) + 0.5 * sizes.n[2] + 1 < source_gap(view, sizes) &&
         never_steps_along(view, sizes, 2);
}

// View::axes. A bit too many costs only time, but a missing one would drop rays.
int possible_axes(const BasicView<double>& view, const Sizes& sizes, Beam beam) {
  int axes = 0;
  for (int a = 0; a < 3; ++a) axes |= never_steps_along(view, sizes, a) ? 0 : 1 << a;
  return beam == Beam::kCone && steep_rays_miss(view, sizes) ? axes & 3 : axes;
}

bool is_upright(const double* numbers, const Sizes& sizes) {
  const double *v = numbers + 9, *size = numbers + 12;
  return (std::abs(v[0]) / size[0] + std::abs(v[1]) / size[1]) * (sizes.nv + sizes.n[2]) < kSnap;
}

// Whether a view is near enough to upright for the leaning layout. Its kernels follow a detector
// column through a slice, and a voxel column over the detector. Along either, positions are ratios
// of linear functions, whose denominators must stay well away from zero.
bool is_leaning(const double* numbers, const BasicView<double>& view, const Sizes& sizes,
                Beam beam) {
  const double *v = numbers + 9, *size = numbers + 12;
  if (std::hypot(v[0] / size[0], v[1] / size[1]) > kMaxLean * std::abs(v[2] / size[2]))
    return false;
  if (beam == Beam::kParallel) return true;

  // The denominator of a ray is its direction's longer component in the plane. In the middle row
  // that is at least `along`.
  const auto in_plane = [&](int k) {
    return Triple<double>{view.direction[k][0], view.direction[k][1], 0};
  };
  const double u_length =
      view.arc == 0 ? in_plane(1).norm() : std::max(in_plane(0).norm(), in_plane(1).norm());
  const double along = 0.5 * in_plane(0).cross(in_plane(1)).norm() / u_length;
  const double rows = 0.5 * sizes.nv + std::abs(view.lift) + kOverhang;
  // That of a voxel is its depth. In the middle slice that is at least `depth`.
  const auto half = [&](int a) { return std::abs(view.depth[a]) * (0.5 * sizes.n[a] + 1); };
  const double depth = view.depth[3] - half(0) - half(1), slices = 0.5 * sizes.n[2] + kOverhang;
  return source_gap(view, sizes) > 4 && in_plane(2).norm() * rows < 0.25 * along &&
         std::abs(view.depth[2]) * slices + 2 * kMinDepth < 0.25 * depth;
}

// The leaning layout counts the cells of a view, and of 32 slices, in 32 bits.
bool has_short_offsets(const Sizes& sizes) {
  return int64_t{sizes.nv} * sizes.nu <= 1 << 30 &&
         int64_t{std::max(sizes.n[0], sizes.n[1])} * sizes.n[2] <= 1 << 25;
}

// For an upright view: whether the rays of row k stay in slice k.
bool is_planar(const double* numbers, const BasicView<double>& view, const Sizes& sizes,
               Beam beam) {
  const double height = numbers[14];
  double drift = std::abs(numbers[5]) + std::abs(numbers[8]) * sizes.nu;
  if (beam == Beam::kCone) {
    if (sizes.nv != 1) return false;
    drift += std::abs(numbers[2]);
  } else {
    drift += std::abs(view.direction[0][2]) * (sizes.n[0] + sizes.n[1]) * height;
    drift += std::abs(numbers[11] - height) * (sizes.nv - 1);
  }
  return sizes.nv == sizes.n[2] && drift < kSnap * height;
}

// Rounds to float32. False if a coefficient is out of range, as it is for a degenerate view.
bool round_view(const BasicView<double>& exact, View& view) {
  double wide[kViewCoefficients];
  float narrow[kViewCoefficients];
  std::memcpy(wide, &exact, sizeof wide);
  bool valid = true;
  for (int k = 0; k < kViewCoefficients; ++k) {
    const bool in_range = std::abs(wide[k]) < kMaxCoefficient;
    narrow[k] = in_range ? static_cast<float>(wide[k]) : 0;
    valid &= in_range;
  }
  std::memcpy(static_cast<BasicView<float>*>(&view), narrow, sizeof narrow);
  return valid;
}

Optics optics_of(const Settings& settings) {
  if (settings.beam == Beam::kParallel) return Optics::kParallel;
  if (settings.surface == Detector::kCurved) return Optics::kCurved;
  return settings.weighting == Weighting::kDistance ? Optics::kFlatDistance : Optics::kFlat;
}

}  // namespace

double length_unit(const double* numbers) {
  return std::max({numbers[12], numbers[13], numbers[14]});
}

Plan make_plan(const Scan& scan, Layout fastest) {
  const auto narrow = [](int64_t size) { return static_cast<int>(size); };
  Plan plan{Layout::kGeneral,
            false,
            optics_of(scan),
            {{narrow(scan.volume[2]), narrow(scan.volume[1]), narrow(scan.volume[0])},
             narrow(scan.views),
             narrow(scan.detector[0]),
             narrow(scan.detector[1])},
            scan.batch,
            scan.geometries,
            1,
            0,
            std::vector<View>(scan.geometries * scan.views)};
  Sizes& sizes = plan.sizes;
  bool planar = fastest == Layout::kPlanar, upright = fastest <= Layout::kUpright,
       leaning = fastest <= Layout::kLeaning && has_short_offsets(sizes);

  for (size_t index = 0; index < plan.views.size(); ++index) {
    const double* numbers = scan.vectors + index * kViewNumbers;
    const auto check = [&](bool condition, const auto&... parts) {
      if (condition) return;
      require(false, "vectors ", parts..., " in view ", index % scan.views, " of geometry ",
              index / scan.views);
    };
    for (int k = 0; k < kViewNumbers; ++k) {
      check(std::isfinite(numbers[k]), "must be finite, got ", numbers[k]);
      check(k < 12 || (numbers[k] >= 1e-30 && numbers[k] <= 1e30),
            "must hold voxel sizes from 1e-30 to 1e30, got ", numbers[k]);
    }
    BasicView<double> exact = set_up_view(scan, numbers, length_unit(numbers));
    exact.unit = 1;  // its range is a different one
    View& view = plan.views[index];
    std::memset(static_cast<void*>(&view), 0, sizeof view);  // a GPU compares its padding too
    check(round_view(exact, view),
          "must give a ray and two detector axes that are independent, with lengths within 1e12 "
          "voxels, got a singular or far-off view");
    view.unit = static_cast<float>(length_unit(numbers));
    check(exact.arc * sizes.nu < 3.1, "must give a curved detector of under 3.1 radians, got ",
          exact.arc * sizes.nu);

    view.axes = possible_axes(exact, sizes, scan.beam);
    view.holds_source = scan.beam == Beam::kCone;
    for (int k = 0; k < 3; ++k) {
      view.holds_source &= std::abs(exact.source[k]) < 0.5 * sizes.n[k] + 1;
    }
    plan.axes |= view.axes;
    upright = upright && is_upright(numbers, sizes);
    leaning = leaning && is_leaning(numbers, exact, sizes, scan.beam);
    planar = planar && upright && is_planar(numbers, exact, sizes, scan.beam);
  }

  if (planar) {
    plan.layout = Layout::kPlanar;
    plan.slices = sizes.nv;
    plan.axes &= 3;
    sizes.nv = sizes.n[2] = 1;
  } else if ((upright || leaning) && plan.axes < 4 &&
             std::min(sizes.nv, sizes.n[2]) >= kMinUpright) {
    plan.layout = upright ? Layout::kUpright : Layout::kLeaning;
    plan.may_lean = leaning && !(upright && fastest == Layout::kUpright);
  }
  return plan;
}

}  // namespace pyronn
