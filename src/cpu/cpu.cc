#include "src/cpu/cpu.h"

#include <algorithm>

#include "src/core/thread_pool.h"
#include "src/cpu/symmetric.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace pyronn {
namespace {

// Below this many updates, waking a thread costs more than it saves.
constexpr double kUpdatesPerThread = 1 << 18;
// How much memory may go to jobs that run side by side, or to the empty lanes of a job.
constexpr int64_t kSpareFloats = int64_t{8} << 20;
// How much more than a plain job a symmetric one may repack.
constexpr int64_t kCopiedFloats = int64_t{16} << 20;

#ifdef __x86_64__
// Whether the CPU has AVX, FMA and these further features, and the system saves these registers.
bool supports(unsigned features, unsigned registers) {
  unsigned a = 0, b = 0, c = 0, d = 0;
  constexpr unsigned kNeeded = bit_FMA | bit_OSXSAVE | bit_AVX;
  if (!__get_cpuid(1, &a, &b, &c, &d) || (c & kNeeded) != kNeeded) return false;
  asm("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
  if ((a & registers) != registers) return false;
  return __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & features) == features;
}
#endif

// Estimates the time of a planar job, in updates of one vector of batch items.
double cost_of(Operator op, const Kernels& kernels, const Plan& plan, int64_t items) {
  constexpr double kSecondVector = 0.5, kRepackedCell = 1.5, kJob = 2000;
  const double updates = 1.0 * plan.sizes.views * plan.volume_cells();
  const double cells = 1.0 * plan.volume_cells() + plan.sinogram_cells();
  if (items == 0) return 0;
  if (items == 1) {
    return updates / (kernels.most_singles[static_cast<int>(op)] + 0.5) + cells * kRepackedCell;
  }
  const int vectors = items > kernels.lanes ? 2 : 1;
  return updates * (1 + kSecondVector * (vectors - 1)) +
         cells * kRepackedCell * vectors * kernels.lanes + kJob;
}

// How the work of a call is cut into jobs. A geometry's items go into jobs of full width, then one
// of the rest. Items that would leave much of a vector empty form the tail: they go one by one, or
// a few at a time with their symmetric copies.
class Schedule {
 public:
  // `item_floats` is how much of each item a job repacks. `has_single_kernel` says whether an item
  // may go to the kernel for one image, and not only to that for a batch.
  Schedule(Operator op, const Plan& plan, const Kernels& kernels, int64_t item_floats,
           bool has_single_kernel = true)
      : plan_(plan), items_(plan.batch * plan.slices / plan.geometries), item_floats_(item_floats) {
    const double updates = 1.0 * plan.batch * plan.slices * plan.sizes.views *
                           std::max(plan.volume_cells(), plan.view_cells());
    if (updates >= 2 * kUpdatesPerThread) {
      threads_ = static_cast<int>(std::min<double>(thread_count(), updates / kUpdatesPerThread));
    }
    if (plan.layout != Layout::kPlanar) return;
    const int lanes = kernels.lanes;
    width_ = 2 * lanes;
    if (!has_single_kernel) return;
    const int64_t odd = items_ % lanes;
    const bool few = items_ % width_ <= kernels.most_singles[static_cast<int>(op)];
    if (few || (lanes - odd) * item_floats > kSpareFloats) tail_ = odd;
  }

  // Gives the tail to the symmetry that promises the shortest time, if any saves time.
  void use_best(Operator op, const Kernels& kernels, const std::vector<Symmetry>& symmetries) {
    const auto cost = [&](const Plan& plan, int64_t items) {
      return items / width_ * cost_of(op, kernels, plan, width_) +
             cost_of(op, kernels, plan, items % width_);
    };
    double least = cost(plan_, items_ - tail_) + tail_ * cost(plan_, 1);
    for (const Symmetry& symmetry : symmetries) {
      const Plan& reduced = symmetry.reduced;
      const int64_t lane = makes_sinogram(op) ? reduced.volume_cells() : reduced.sinogram_cells();
      const int64_t lanes = std::min(width_, (item_floats_ + kCopiedFloats) / lane);
      const int64_t most = lanes / kernels.lanes * kernels.lanes / symmetry.copies();
      if (most == 0) continue;
      for (const int64_t tail : {items_ % kernels.lanes, items_ % width_}) {
        const double total = cost(plan_, items_ - tail) +
                             tail / most * cost(reduced, most * symmetry.copies()) +
                             cost(reduced, tail % most * symmetry.copies());
        if (total >= least) continue;
        least = total;
        tail_ = tail;
        tail_width_ = most;
        symmetry_ = &symmetry;
      }
    }
  }

  int64_t jobs_per_geometry() const {
    return shared_jobs() + (tail_ + tail_width_ - 1) / tail_width_;
  }
  const Symmetry* symmetry_of(int64_t part) const {
    return part < shared_jobs() ? nullptr : symmetry_;
  }

  // Calls body(task, threads). Many small tasks run side by side; large ones in turn, each on all
  // threads.
  template <class Body>
  void run(int64_t tasks, const Body& body) const {
    const bool side_by_side =
        tasks >= 4 * threads_ && threads_ * std::min(width_, items_) * item_floats_ <= kSpareFloats;
    parallel_for(tasks, side_by_side ? threads_ : 1,
                 [&](int64_t task, int) { body(task, side_by_side ? 1 : threads_); });
  }

  // `output` may be null.
  Job job(int64_t geometry, int64_t part, int threads, bool reads_volume, const float* input,
          float* output) const {
    const int64_t views = plan_.sizes.views, view = plan_.view_cells(), slices = plan_.slices;
    const int count = static_cast<int>(first_item(part + 1) - first_item(part));
    Job job{plan_.sizes,
            plan_.layout,
            plan_.may_lean,
            plan_.optics,
            plan_.axes,
            plan_.views.data() + geometry * views,
            slices * view,
            threads,
            count,
            {},
            {},
            plan_.slices,
            static_cast<int>(first_item(part) % slices)};
    for (int k = 0; k < count; ++k) {
      const int64_t item = geometry * items_ + first_item(part) + k;
      const int64_t in_volume = item * plan_.volume_cells();
      const int64_t in_sinogram = item / slices * views * job.view_stride + item % slices * view;
      job.input[k] = input + (reads_volume ? in_volume : in_sinogram);
      if (output) job.output[k] = output + (reads_volume ? in_sinogram : in_volume);
    }
    return job;
  }

 private:
  int64_t shared_jobs() const { return (items_ - tail_ + width_ - 1) / width_; }
  int64_t first_item(int64_t part) const {
    if (part < shared_jobs()) return part * width_;
    return std::min(items_, items_ - tail_ + (part - shared_jobs()) * tail_width_);
  }

  const Plan& plan_;
  const int64_t items_, item_floats_;
  int64_t width_ = 1, tail_ = 0, tail_width_ = 1;
  const Symmetry* symmetry_ = nullptr;
  int threads_ = 1;
};

}  // namespace

const std::vector<const Kernels*>& available_kernels() {
  static const auto* const list = [] {
    auto* kernels = new std::vector<const Kernels*>;
#ifdef __x86_64__
    constexpr unsigned kAvx512 = bit_AVX2 | bit_AVX512F | bit_AVX512DQ | bit_AVX512VL;
    if (supports(kAvx512, 0xe6)) kernels->push_back(&kAvx512Kernels);
    if (supports(bit_AVX2, 0x06)) kernels->push_back(&kAvx2Kernels);
#endif
    kernels->push_back(&kPortableKernels);
    return kernels;
  }();
  return *list;
}

void run_on_cpu(Operator op, const PreparedPlan& prepared, const float* input, float* output,
                const Kernels& kernels) {
  const Plan& plan = prepared.plan;
  if (plan.batch == 0) return;
  const bool reads_volume = makes_sinogram(op);
  Schedule schedule(op, plan, kernels, reads_volume ? plan.volume_cells() : plan.sinogram_cells());
  schedule.use_best(op, kernels, prepared.symmetries);
  const int64_t parts = schedule.jobs_per_geometry();
  schedule.run(plan.geometries * parts, [&](int64_t task, int threads) {
    const Job job = schedule.job(task / parts, task % parts, threads, reads_volume, input, output);
    const Symmetry* symmetry = schedule.symmetry_of(task % parts);
    symmetry ? run_symmetric(op, job, *symmetry, kernels) : kernels.run(op, job);
  });
}

void geometry_gradient_on_cpu(Operator op, const Scan& scan, const float* volume,
                              const float* sinogram, double* gradient, const Kernels& kernels) {
  const auto prepared = cached_plan(scan);
  const Plan& plan = prepared->plan;
  std::vector<ViewGradient> views(plan.views.size());
  if (plan.batch > 0) {
    const Schedule schedule(op, plan, kernels, plan.volume_cells() + plan.sinogram_cells(),
                            plan.slices == 1);
    schedule.run(plan.geometries, [&](int64_t geometry, int threads) {
      for (int64_t part = 0; part < schedule.jobs_per_geometry(); ++part) {
        kernels.differentiate(op, schedule.job(geometry, part, threads, true, volume, nullptr),
                              schedule.job(geometry, part, threads, false, sinogram, nullptr),
                              views.data() + geometry * scan.views);
      }
    });
  }
  pull_back(scan, views, gradient);
}

}  // namespace pyronn
