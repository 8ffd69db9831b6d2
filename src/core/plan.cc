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

// The axes that some ray may step along. One is ruled out if another, or a weighted mean of both
// others, is steeper at every corner of a box that holds the (c, s, v) of all pixels.
int possible_axes(const BasicView<double>& view, const Sizes& sizes) {
  const double u = 0.5 * (sizes.nu - 1), v = 0.5 * (sizes.nv - 1);
  const double low_c = view.arc == 0 ? 1 : std::cos(u * view.arc);
  const double s = view.arc == 0 ? u : std::sin(u * view.arc);
  const auto central = [&](int a) {
    return view.direction[0][a] - view.lift * view.direction[2][a];
  };
  const auto least = [&](const double (&factors)[3]) {
    double form[3] = {};
    for (int k = 0; k < 9; ++k) form[k / 3] += factors[k % 3] * view.direction[k / 3][k % 3];
    return std::min(form[0], low_c * form[0]) + form[2] * -view.lift - s * std::abs(form[1]) -
           v * std::abs(form[2]);
  };
  int axes = 7;
  for (int a = 0; a < 3; ++a) {
    const int b = (a + 1) % 3, c = (a + 2) % 3;
    const auto factor = [&](int other) {
      return std::copysign(1 + (a - other - 0.25) * kAxisBias, central(other));
    };
    const double mean = std::abs(central(b)) / (std::abs(central(b)) + std::abs(central(c)));
    for (const double share : {0.0, 1.0, mean}) {
      double up[3], down[3];
      up[b] = down[b] = share * factor(b);
      up[c] = down[c] = (1 - share) * factor(c);
      up[a] = 1;
      down[a] = -1;
      if (least(up) > 0 && least(down) > 0) axes &= ~(1 << a);
    }
  }
  return axes;
}

bool is_upright(const double* numbers, const Sizes& sizes) {
  const double *v = numbers + 9, *size = numbers + 12;
  return (std::abs(v[0]) / size[0] + std::abs(v[1]) / size[1]) * (sizes.nv + sizes.n[2]) < kSnap;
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
  bool upright = fastest != Layout::kGeneral, planar = fastest == Layout::kPlanar;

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
    check(round_view(exact, view),
          "must give a ray and two detector axes that are independent, with lengths within 1e12 "
          "voxels, got a singular or far-off view");
    view.unit = static_cast<float>(length_unit(numbers));
    check(exact.arc * sizes.nu < 3.1, "must give a curved detector of under 3.1 radians, got ",
          exact.arc * sizes.nu);

    view.axes = possible_axes(exact, sizes);
    view.holds_source = scan.beam == Beam::kCone;
    for (int k = 0; k < 3; ++k) {
      view.holds_source &= std::abs(exact.source[k]) < 0.5 * sizes.n[k] + 1;
    }
    plan.axes |= view.axes;
    upright = upright && is_upright(numbers, sizes);
    planar = planar && upright && is_planar(numbers, exact, sizes, scan.beam);
  }

  if (planar) {
    plan.layout = Layout::kPlanar;
    plan.slices = sizes.nv;
    plan.axes &= 3;
    sizes.nv = sizes.n[2] = 1;
  } else if (upright && plan.axes < 4 && std::min(sizes.nv, sizes.n[2]) >= kMinUpright) {
    plan.layout = Layout::kUpright;
  }
  return plan;
}

}  // namespace pyronn
