#include "src/cpu/symmetric.h"

#include <algorithm>

#include "src/core/scratch.h"
#include "src/core/thread_pool.h"

namespace pyronn {
namespace {

constexpr int kBand = 16;  // the rows or views of a task

// Calls body(first, count) for each band of lines, in parallel.
template <class Body>
void for_each_band(const Job& job, int lines, const Body& body) {
  const int threads = std::min(job.threads, 1 + lines / 128);  // small arrays do not repay more
  parallel_for((lines + kBand - 1) / kBand, threads, [&](int64_t task, int) {
    const int first = static_cast<int>(task) * kBand;
    body(first, std::min(kBand, lines - first));
  });
}

void clear(const Job& job, float* array, int lines, int length, int64_t stride) {
  for_each_band(job, lines, [&](int first, int count) {
    for (int k = first; k < first + count; ++k) std::fill_n(array + k * stride, length, 0.0f);
  });
}

// Transposes a square image through tiles, because the cells of a column often share a cache set.
template <bool kAdd>
void transpose(const Job& job, const float* from, float* to) {
  const int64_t n = job.n[0];
  for_each_band(job, job.n[0], [&](int top, int rows) {
    for (int left = 0; left < n; left += kBand) {
      const int columns = std::min(kBand, job.n[0] - left);
      float tile[kBand][kBand];
      for (int x = 0; x < columns; ++x) {
        for (int y = 0; y < rows; ++y) tile[y][x] = from[(left + x) * n + top + y];
      }
      for (int y = 0; y < rows; ++y) {
        float* line = to + (top + y) * n + left;
        for (int x = 0; x < columns; ++x) line[x] = kAdd ? line[x] + tile[y][x] : tile[y][x];
      }
    }
  });
}

}  // namespace

void run_symmetric(Operator op, const Job& job, const Symmetry& symmetry, const Kernels& kernels) {
  const bool projects = makes_sinogram(op), swaps = symmetry.maps.back() & kSwap;
  const int64_t cells = int64_t{job.n[0]} * job.n[1];
  const Scratch transposed(swaps ? job.items * cells : 0);

  Job batch = job;
  static_cast<Sizes&>(batch) = symmetry.reduced.sizes;
  batch.axes = symmetry.reduced.axes;
  batch.view = symmetry.reduced.views.data();
  batch.symmetry = &symmetry;
  batch.items = 0;
  for (int item = 0; item < job.items; ++item) {
    float* own = swaps ? transposed.data() + item * cells : nullptr;
    if (projects) {
      clear(job, job.output[item], job.views, job.nu, job.view_stride);
      if (swaps) transpose<false>(job, job.input[item], own);
    } else {
      clear(job, job.output[item], job.n[1], job.n[0], job.n[0]);
      if (swaps) clear(job, own, job.n[1], job.n[0], job.n[0]);
    }
    for (const int map : symmetry.maps) {
      batch.input[batch.items] = projects && map & kSwap ? own : job.input[item];
      batch.output[batch.items++] = !projects && map & kSwap ? own : job.output[item];
    }
  }
  kernels.run(op, batch);
  for (int item = 0; item < job.items && swaps && !projects; ++item) {
    transpose<true>(job, transposed.data() + item * cells, job.output[item]);
  }
}

}  // namespace pyronn
