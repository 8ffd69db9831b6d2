// The last step of a geometry gradient: from views' coefficients back to their vectors.
#pragma once

#include <array>
#include <vector>

#include "src/core/plan.h"

namespace pyronn {

// The derivative by each coefficient of a view, in the order of BasicView.
using ViewGradient = std::array<double, kViewCoefficients>;

// Fills `gradient`, which is shaped like the scan's vectors.
void pull_back(const Scan& scan, const std::vector<ViewGradient>& views, double* gradient);

}  // namespace pyronn
