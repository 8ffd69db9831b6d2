#include "src/core/symmetry.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace pyronn {
namespace {

using Target = Symmetry::Target;

// In radians. A float32 angle near a full turn is off by up to 5e-7 after two roundings.
constexpr float kTolerance = 1.2e-6f;
// A view's partners are sought among this many on either side in the order of their slopes. That
// bounds the search where many views have one slope.
constexpr int kNeighbours = 32;
constexpr int kMaps = 8, kHalfTurn = kFlipX | kFlipY;
// The subgroups of the square's symmetries, by size. Bit t is set if the map t is a member.
constexpr unsigned kGroups[] = {0x09, 0x03, 0x05, 0x11, 0x81, 0x69, 0x0f, 0x99, 0xff};

// Returns the map that applies `first` and then `second`.
int compose(int second, int first) {
  const int crossed = (second & kSwap) | (second & kFlipX) << 1 | (second & kFlipY) >> 1;
  return first ^ (first & kSwap ? crossed : second);
}

// Compares views by their forms `across` and `depth`, which fix every ray and weight in the plane.
class Matcher {
 public:
  explicit Matcher(const Sizes& sizes)
      : radius_(0.5f * std::max(sizes.n[0], sizes.n[1])), is_square_(sizes.n[0] == sizes.n[1]) {}

  // Whether `map` takes view a to view b, whose detector is `reversed` or not.
  bool matches(const View& a, int map, const View& b, bool reversed) const {
    return is_near(a.across, map, b.across, reversed ? -1 : 1, 0) &&
           is_near(a.depth, map, b.depth, 1, a.depth[3]) &&
           std::abs(a.arc - b.arc) <= kTolerance * a.arc && a.unit == b.unit &&
           a.size[0] == b.size[0] && a.size[1] == b.size[1] &&
           (!(map & kSwap) || (is_square_ && a.size[0] == a.size[1]));
  }

 private:
  bool is_near(const float (&a)[4], int map, const float (&b)[4], float sign, float scale) const {
    float x = map & kFlipX ? -a[0] : a[0], y = map & kFlipY ? -a[1] : a[1];
    if (map & kSwap) std::swap(x, y);
    const float slopes = std::abs(x - sign * b[0]) + std::abs(y - sign * b[1]);
    return slopes * radius_ + std::abs(a[3] - sign * b[3]) <=
           kTolerance * ((std::abs(x) + std::abs(y)) * radius_ + std::abs(scale));
  }

  const float radius_;
  const bool is_square_;
};

// The view that each map makes of an orbit's first view. A view on a mirror line appears twice.
using Orbit = std::array<Target, kMaps>;

// Puts every view into one orbit.
std::vector<Orbit> find_orbits(const Plan& plan, bool halved) {
  const Matcher matcher(plan.sizes);
  const int count = plan.sizes.views;
  // No map changes this slope, so a view's partners lie next to it once the views are sorted.
  std::vector<std::pair<float, int>> sorted(count);
  for (int k = 0; k < count; ++k) {
    const float x = std::abs(plan.views[k].across[0]), y = std::abs(plan.views[k].across[1]);
    sorted[k] = {std::min(x, y) / std::max({x, y, 1e-30f}), k};
  }
  std::sort(sorted.begin(), sorted.end());
  std::vector<int> rank(count);
  for (int k = 0; k < count; ++k) rank[sorted[k].second] = k;

  std::vector<Orbit> orbits;
  std::vector<char> taken(count);
  for (int first = 0; first < count; ++first) {
    if (taken[first]) continue;
    Orbit orbit;
    orbit.fill({-1, 0});
    const auto offer = [&](int view) {
      for (int map = 0; map < kMaps; ++map) {
        for (int reversed = 0; reversed < 2 && orbit[map].view < 0; ++reversed) {
          if (!matcher.matches(plan.views[first], map, plan.views[view], reversed)) continue;
          orbit[map] = {view, reversed};
          if (halved) orbit[map ^ kHalfTurn] = {view, !reversed};
          taken[view] = true;
        }
      }
    };
    offer(first);
    const int middle = rank[first], end = std::min(count, middle + kNeighbours);
    for (int k = std::max(0, middle - kNeighbours); k < end; ++k) {
      const auto [slope, view] = sorted[k];
      if (std::abs(slope - sorted[middle].first) <= 4 * kTolerance && !taken[view]) offer(view);
    }
    orbits.push_back(orbit);
  }
  return orbits;
}

// Returns the targets of a reduced scan that reaches every view once with these maps.
std::vector<Target> cover(const std::vector<Orbit>& orbits, const std::vector<int>& maps,
                          bool halved) {
  std::vector<Target> targets;
  // Orbits are the inner loop, so that neighbours in the reduced scan are neighbours in angle.
  std::vector<unsigned> covered(orbits.size());
  for (int start = 0; start < kMaps; ++start) {
    for (size_t k = 0; k < orbits.size(); ++k) {
      const Orbit& orbit = orbits[k];
      if (orbit[start].view < 0 || covered[k] >> start & 1) continue;
      unsigned used = 0;
      for (const int map : maps) {
        const int slot = compose(map, start);
        const bool is_second_half = halved && used >> (slot ^ kHalfTurn) & 1;
        if (orbit[slot].view < 0 || (covered[k] >> slot & 1 && !is_second_half)) {
          targets.push_back({-1, 0});
          continue;
        }
        targets.push_back({orbit[slot].view, orbit[slot].reversed ^ orbit[start].reversed});
        used |= 1u << slot;
        for (int other = 0; other < kMaps; ++other) {
          if (orbit[other].view == orbit[slot].view) covered[k] |= 1u << other;
        }
      }
    }
  }
  return targets;
}

// Moves the origin of a parallel view by `shift` voxels along y.
void move_origin(View& view, double shift) {
  view.across[3] = static_cast<float>(view.across[3] + shift * view.across[1]);
  view.moment[0][2] = static_cast<float>(view.moment[0][2] + shift * view.direction[0][0]);
}

Plan reduce(const Plan& plan, const std::vector<Target>& targets, size_t copies, bool halved) {
  Plan reduced{Layout::kPlanar, false, plan.optics, plan.sizes, 1, 1, 1, 0, {}};
  const int dropped = halved ? plan.sizes.n[1] / 2 : 0;
  reduced.sizes.n[1] -= dropped;
  for (size_t k = 0; k < targets.size(); k += copies) {
    reduced.views.push_back(plan.views[targets[k].view]);
    if (halved) move_origin(reduced.views.back(), -0.5 * dropped);
    reduced.axes |= reduced.views.back().axes & 3;
  }
  reduced.sizes.views = static_cast<int>(reduced.views.size());
  return reduced;
}

}  // namespace

std::vector<Symmetry> find_symmetries(const Plan& plan) {
  const auto all_views = [&](const auto& test) {
    return std::all_of(plan.views.begin(), plan.views.end(), test);
  };
  // Next to a source, the least difference between two views decides whether a sample counts.
  if (plan.layout != Layout::kPlanar || plan.geometries != 1 || plan.sizes.n[0] == 1 ||
      !all_views([](const View& view) { return !view.holds_source; })) {
    return {};
  }
  const Matcher matcher(plan.sizes);
  const bool halved =
      plan.optics == Optics::kParallel && plan.sizes.n[1] > 1 &&
      all_views([&](const View& view) { return matcher.matches(view, kHalfTurn, view, true); });
  const std::vector<Orbit> orbits = find_orbits(plan, halved);
  if (!halved && orbits.size() == plan.views.size()) return {};

  std::vector<Symmetry> found;
  size_t fewest_views = plan.views.size() + halved;
  for (const unsigned group : kGroups) {
    if (halved && !(group >> kHalfTurn & 1)) continue;
    std::vector<int> maps;
    for (int map = 0; map < kMaps; ++map) {
      if (group >> map & 1) maps.push_back(map);
    }
    // Copies of an oblong image that swap x and y would have another shape.
    if (maps.back() & kSwap && plan.sizes.n[0] != plan.sizes.n[1]) continue;
    std::vector<Target> targets = cover(orbits, maps, halved);
    if (targets.size() / maps.size() >= fewest_views) continue;
    fewest_views = targets.size() / maps.size();
    if (!found.empty() && found.back().maps.size() == maps.size()) found.pop_back();
    found.push_back(
        {reduce(plan, targets, maps.size(), halved), maps, std::move(targets), plan.sizes.n[1]});
  }
  return found;
}

}  // namespace pyronn
