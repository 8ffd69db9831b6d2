#include "src/core/vector_gradient.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "src/core/thread_pool.h"
#include "src/core/view_setup.h"

namespace pyronn {
namespace {

// A value with its derivatives by a view's numbers.
struct Dual {
  double value;
  double by[kViewNumbers];

  Dual() = default;
  explicit Dual(double constant) : value(constant), by{} {}
  // f(a, b), from its value and its two partial derivatives.
  Dual(double f, const Dual& a, double by_a, const Dual& b, double by_b) : value(f) {
    for (int k = 0; k < kViewNumbers; ++k) by[k] = by_a * a.by[k] + by_b * b.by[k];
  }

  Dual operator+(const Dual& b) const { return {value + b.value, *this, 1, b, 1}; }
  Dual operator-(const Dual& b) const { return {value - b.value, *this, 1, b, -1}; }
  Dual operator*(const Dual& b) const { return {value * b.value, *this, b.value, b, value}; }
  Dual operator/(const Dual& b) const {
    return {value / b.value, *this, 1 / b.value, b, -value / b.value / b.value};
  }
};

Dual sqrt(const Dual& a) { return {std::sqrt(a.value), a, 0.5 / std::sqrt(a.value), a, 0}; }

}  // namespace

void pull_back(const Scan& scan, const std::vector<ViewGradient>& views, double* gradient) {
  constexpr int64_t kChunk = 128;
  const int64_t count = static_cast<int64_t>(views.size());
  parallel_for((count + kChunk - 1) / kChunk, thread_count(), [&](int64_t task, int) {
    for (int64_t index = task * kChunk; index < std::min(count, (task + 1) * kChunk); ++index) {
      const double* numbers = scan.vectors + index * kViewNumbers;
      Dual inputs[kViewNumbers], coefficients[kViewCoefficients];
      for (int k = 0; k < kViewNumbers; ++k) {
        inputs[k] = Dual(numbers[k]);
        inputs[k].by[k] = 1;
      }
      const BasicView<Dual> view = set_up_view(scan, inputs, length_unit(numbers));
      std::memcpy(coefficients, &view, sizeof view);
      for (int k = 0; k < kViewNumbers; ++k) {
        double sum = 0;
        for (int c = 0; c < kViewCoefficients; ++c) sum += views[index][c] * coefficients[c].by[k];
        gradient[index * kViewNumbers + k] = sum;
      }
    }
  });
}

}  // namespace pyronn
