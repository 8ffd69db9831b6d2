// Keeps the plans of recent calls, because setting up the views can take longer than a small
// kernel.
#pragma once

#include <memory>
#include <vector>

#include "src/core/symmetry.h"

namespace pyronn {

// Everything about a call that follows from its scan alone.
struct PreparedPlan {
  Plan plan;
  std::vector<Symmetry> symmetries;

  explicit PreparedPlan(Plan views) : plan(std::move(views)), symmetries(find_symmetries(plan)) {}
};

// Returns the prepared make_plan(scan). Scans are compared by the bytes of their vectors, so a
// caller may change those in place. Any thread may call. Throws Error.
std::shared_ptr<const PreparedPlan> cached_plan(const Scan& scan);

}  // namespace pyronn
