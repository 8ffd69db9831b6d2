#include "cuda/choice.h"

#include <algorithm>
#include <cstring>

#include "src/core/error.h"

namespace pyronn::gpu {
namespace {

#define PYRONN_VARIANT(name, task, family, blocks, function, ...) \
  {#name, Kernel::name, Task::task, Family::family, blocks, Tile<__VA_ARGS__>::shape()},
constexpr Variant kVariants[] = {PYRONN_OPERATOR_KERNELS(PYRONN_VARIANT)};
#undef PYRONN_VARIANT

// Estimates the time of a planar call, in samples of one item in a full group.
double planar_cost(const Plan& plan, int64_t items) {
  constexpr double kCostOfAPosition = 2, kCostOfARepackedCell = 8;
  const int width = width_for(plan, items);
  const double updates = 1.0 * plan.sizes.views * plan.volume_cells();
  const double cells = 1.0 * plan.volume_cells() + plan.sinogram_cells();
  return ceil_div(items, width) *
         (updates * (width + kCostOfAPosition) + cells * width * kCostOfARepackedCell);
}

bool leaning_serves(Task task, const Plan& plan) {
  const Sizes& s = plan.sizes;
  if (!plan.may_lean) return false;
  if (task == Task::kProject) {
    return int64_t{s.n[0] + 2 * kBorder} * (s.n[1] + 2 * kBorder) * (s.n[2] + 2 * kInnerBorder) <
           kMostLeaningCells;
  }
  return task == Task::kBackproject || plan.optics == Optics::kFlat ||
         plan.optics == Optics::kParallel;
}

bool serves(const Variant& variant, Task task, const Plan& plan, int width) {
  if (variant.task != task) return false;
  if (plan.views.empty() || variant.family == Family::kWedge)
    return plan.views.empty() && variant.family == Family::kWedge;
  const int items = variant.tile.cells[2];
  switch (variant.family) {
    case Family::kPlanar:
      return plan.layout == Layout::kPlanar && items <= width && (items > 1 || width == 1);
    case Family::kUpright:
      return plan.layout == Layout::kUpright;
    case Family::kLeaning:
      return leaning_serves(task, plan);
    default:
      return plan.layout != Layout::kPlanar;
  }
}

// Ranks the kernels that serve a call. Deep tiles spread the work on a column's record over more
// cells, but leave more lanes idle at the column's end.
std::pair<Family, double> cost_of(const Variant& variant, const Plan& plan) {
  if (variant.family != Family::kUpright && variant.family != Family::kLeaning)
    return {variant.family, 0};
  constexpr double kCostOfARecord = 1;
  const bool makes_views = makes_sinogram(static_cast<Operator>(variant.task));
  const int length = makes_views ? plan.sizes.nv : plan.sizes.n[2], depth = variant.tile.cells[2];
  return {variant.family, ceil_div(length, kWarp * depth) * (depth + kCostOfARecord)};
}

}  // namespace

// The widest group that wastes at most a quarter of the work on empty places. At 32 items a cell
// fills a cache line.
int width_for(const Plan& plan, int64_t items) {
  if (items <= 4) return items == 1 ? 1 : 4;
  int width = 32;
  while (width > 8 && 3 * ceil_div(items, width) * width > 4 * items) width /= 2;
  // The kernels index the quads of a padded image in 32 bits. kMaxAxis makes one to a cell fit.
  const int64_t cells = int64_t{plan.sizes.n[0] + 2 * kBorder} * (plan.sizes.n[1] + 2 * kBorder);
  while (cells * (width / 4) >> 32) width /= 2;
  return width;
}

const Symmetry* choose_symmetry(const Plan& plan, const std::vector<Symmetry>& symmetries) {
  constexpr int64_t kMostCopies = 32, kMostCopiedCells = 16 << 20;
  const int64_t items = plan.batch * plan.slices;
  const Symmetry* best = nullptr;
  double least = planar_cost(plan, items);
  for (const Symmetry& symmetry : symmetries) {
    const int64_t copies = items * symmetry.copies();
    const double cost = planar_cost(symmetry.reduced, copies);
    if (cost >= least || copies > kMostCopies ||
        copies * symmetry.reduced.volume_cells() > kMostCopiedCells) {
      continue;
    }
    least = cost;
    best = &symmetry;
  }
  return best;
}

const Variant& choose_variant(Task task, const Plan& plan, int width, const char* name) {
  const Variant* best = nullptr;
  for (const Variant& variant : kVariants) {
    if (!serves(variant, task, plan, width) || (name && std::strcmp(name, variant.name))) continue;
    if (!best || cost_of(variant, plan) < cost_of(*best, plan)) best = &variant;
  }
  require(best, "the chosen kernel must be one that serves this call, got '", name ? name : "",
          "'");
  return *best;
}

}  // namespace pyronn::gpu
