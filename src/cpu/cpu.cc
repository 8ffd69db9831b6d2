#include "src/cpu/cpu.h"

#include <algorithm>

#include "src/core/thread_pool.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace pyronn {
namespace {

// Below this many updates, waking a thread costs more than it saves.
constexpr double kUpdatesPerThread = 1 << 18;
// How much memory may go to jobs that run side by side, or to the empty lanes of a job.
constexpr int64_t kSpareFloats = int64_t{8} << 20;

#ifdef __x86_64__
bool has_avx2_and_fma() {
  unsigned a = 0, b = 0, c = 0, d = 0;
  constexpr unsigned kNeeded = bit_FMA | bit_OSXSAVE | bit_AVX;
  if (!__get_cpuid(1, &a, &b, &c, &d) || (c & kNeeded) != kNeeded) return false;
  asm("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
  if ((a & 6) != 6) return false;  // the system does not save the wide registers
  return __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & bit_AVX2);
}
#endif

// Splits the items that share a geometry into jobs: wide ones first, then one for the rest, or one
// for each of the rest where most of a vector would be empty.
struct Split {
  int64_t items, width, wide_jobs, jobs;

  Split(int64_t count, int lanes, int64_t item_floats) : items(count), width(2 * lanes) {
    wide_jobs = items / width;
    const int64_t rest = items % width, empty = (width - rest) % lanes;
    const bool together = 3 * rest > lanes && empty * item_floats <= kSpareFloats;
    jobs = wide_jobs + (together ? 1 : rest > lanes ? 1 + rest - lanes : rest);
    rest_job = together ? rest : rest > lanes ? lanes : 1;
  }
  explicit Split(int64_t count) : items(count), width(1), wide_jobs(count), jobs(count) {}

  int64_t first_item(int64_t job) const {
    if (job <= wide_jobs) return job * width;
    return wide_jobs * width + rest_job + (job - wide_jobs - 1);
  }

  int64_t rest_job = 1;  // items of the first job after the wide ones
};

}  // namespace

const std::vector<const Kernels*>& available_kernels() {
  static const auto* const list = [] {
    auto* kernels = new std::vector<const Kernels*>;
#ifdef __x86_64__
    if (has_avx2_and_fma()) kernels->push_back(&kAvx2Kernels);
#endif
    kernels->push_back(&kPortableKernels);
    return kernels;
  }();
  return *list;
}

void run_on_cpu(Operator op, const Plan& plan, const float* input, float* output,
                const Kernels& kernels) {
  if (plan.batch == 0) return;
  const int64_t volume = plan.volume_cells(), view = plan.view_cells(), views = plan.sizes.views;
  const int64_t item_floats = makes_sinogram(op) ? volume : views * view;
  const int64_t items = plan.batch * plan.slices / plan.geometries;
  const Split split =
      plan.layout == Layout::kPlanar ? Split(items, kernels.lanes, item_floats) : Split(items);
  const int64_t jobs = plan.geometries * split.jobs;

  const double updates = 1.0 * plan.batch * plan.slices * views * std::max(volume, view);
  const int threads =
      updates < 2 * kUpdatesPerThread
          ? 1
          : static_cast<int>(std::min<double>(thread_count(), updates / kUpdatesPerThread));
  // Many small jobs run side by side; large ones in turn, each on all threads.
  const bool side_by_side =
      jobs >= 4 * threads && threads * std::min(split.width, items) * item_floats <= kSpareFloats;

  parallel_for(jobs, side_by_side ? threads : 1, [&](int64_t index, int) {
    const int64_t geometry = index / split.jobs, part = index % split.jobs;
    const int64_t first = split.first_item(part);
    Job job{plan.sizes,
            plan.layout,
            plan.optics,
            plan.axes,
            plan.views.data() + geometry * views,
            plan.slices * view,
            side_by_side ? 1 : threads,
            static_cast<int>(split.first_item(part + 1) - first),
            {},
            {}};
    for (int k = 0; k < job.items; ++k) {
      const int64_t item = geometry * items + first + k;
      const int64_t in_volume = item * volume;
      const int64_t in_sinogram =
          item / plan.slices * views * job.view_stride + item % plan.slices * view;
      job.input[k] = input + (makes_sinogram(op) ? in_volume : in_sinogram);
      job.output[k] = output + (makes_sinogram(op) ? in_sinogram : in_volume);
    }
    kernels.run(op, job);
  });
}

}  // namespace pyronn
