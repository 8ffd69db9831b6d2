// Lays out scratch memory, and queues a call's few launches: repack, a table for the ray-driven
// transpose, and the operator over all views and items at once.
#include "cuda/launcher.h"

#include <algorithm>
#include <vector>

#include "cuda/driver.h"
#include "src/core/vector_gradient.h"

namespace pyronn {
namespace gpu {
namespace {

int64_t ceil_div(int64_t count, int64_t step) { return (count + step - 1) / step; }

// The widest group of 2D items that wastes at most a quarter of the work on empty places.
int width_for(int64_t items) {
  if (items <= 4) return items == 1 ? 1 : 4;
  int width = 64;
  while (width > 8 && 3 * ceil_div(items, width) * width > 4 * items) width /= 2;
  return width;
}

class Call {
 public:
  Call(const Plan& plan, const GpuQueue& queue)
      : plan_(plan),
        queue_(queue),
        planar_(plan.layout == Layout::kPlanar),
        stream_(queue.stream.value_or(nullptr)) {
    static_cast<Sizes&>(arguments_) = plan.sizes;
    arguments_.optics = plan.optics;
    arguments_.general = plan.layout == Layout::kGeneral;
    const int64_t items = plan.batch * plan.slices / plan.geometries;
    arguments_.width = planar_ ? width_for(items) : 1;
    arguments_.groups = ceil_div(items, arguments_.width);
    groups_ = plan.geometries * arguments_.groups;
    reserve(plan.views.size() * sizeof(View));
  }

  // Without a stream the kernels must be done before their memory goes back, also after an error.
  template <class Body>
  void run(const Body& body) {
    load_kernels();
    scratch_ = static_cast<char*>(queue_.allocate(bytes_));
    // The allocator's memory may still be in use by kernels that its owner has queued.
    if (!queue_.stream) synchronise_context();
    try {
      copy_to_gpu(scratch_, plan_.views.data(), plan_.views.size() * sizeof(View), stream_);
      arguments_.views_of = reinterpret_cast<const View*>(scratch_);
      body();
    } catch (...) {
      if (!queue_.stream) synchronise_context();
      throw;
    }
    if (!queue_.stream) synchronise_context();
  }

  void apply(Operator op, const float* input, float* output) {
    const bool from_volume = makes_sinogram(op), has_table = op == Operator::kBackproject;
    // Narrow groups get a second copy with x and y swapped, so that neighbouring rays always read
    // neighbouring cells.
    const bool twice = from_volume && planar_ && arguments_.width < kWarp;
    const Copy along_x = reserve_copy(from_volume, twice),
               along_y = twice ? reserve_copy(true, false) : along_x;
    const int64_t columns = static_cast<int64_t>(plan_.views.size()) * plan_.sizes.nu;
    const int64_t table = reserve(has_table && plan_.layout != Layout::kGeneral
                                      ? columns * (planar_ ? kLineRecord : kColumnRecord)
                                      : 0);
    run([&] {
      const auto prepare = [&] {
        const Packed first = pack(along_x, input, has_table && !planar_);
        const Packed second = twice ? pack(along_y, input, false) : first;
        arguments_.packed[0] = first;
        arguments_.packed[1] = second;
        arguments_.table = scratch_ + table;
        describe_array(!from_volume, output);
      };
      // In 3D the rays that step along each axis are back projected in a pass of their own.
      const int passes = has_table && !planar_ ? plan_.axes : 1;
      for (int axis = 0; axis < 3; ++axis) {
        if (!(passes >> axis & 1)) continue;
        arguments_.axis = axis;
        if (!arguments_.add || arguments_.general) prepare();
        planar_ ? launch_planar(op) : launch_spatial(op);
        arguments_.add = 1;
      }
    });
  }

  std::vector<ViewGradient> differentiate(Operator op, const float* volume, const float* sinogram) {
    const Copy volume_copy = reserve_copy(true, false), sinogram_copy = reserve_copy(false, false);
    const int64_t views = static_cast<int64_t>(plan_.views.size());
    // Enough blocks to fill the GPU, but each with enough work to pay for its sum.
    const int64_t threads =
        sharing() * (is_ray_driven(op) ? plan_.view_cells() : plan_.volume_cells() / 16);
    const int64_t shares =
        std::clamp<int64_t>(std::min(ceil_div(threads, kThreads), ceil_div(1 << 14, views)), 1, 64);
    std::vector<float> sums(views * shares * kViewCoefficients);
    const int64_t table = reserve(sums.size() * sizeof(float));
    run([&] {
      const Packed first = pack(volume_copy, volume, false),
                   second = pack(sinogram_copy, sinogram, false);
      arguments_.packed[0] = first;
      arguments_.packed[1] = second;
      arguments_.table = scratch_ + table;
      const Kernel of_rays = planar_ ? offset(Kernel::planar1_ray_gradient, 2 * planar_family())
                                     : Kernel::general_ray_gradient;
      launch_blocks(offset(of_rays, !is_ray_driven(op)), {shares, plan_.sizes.views, 1},
                    plan_.geometries);
      copy_from_gpu(sums.data(), arguments_.table, sums.size() * sizeof(float), stream_);
    });
    std::vector<ViewGradient> totals(views);
    for (size_t k = 0; k < sums.size(); ++k)
      totals[k / kViewCoefficients / shares][k % kViewCoefficients] += sums[k];
    return totals;
  }

 private:
  // Room for a packed input. With `swapped`, its outer axis is the faster one.
  struct Copy {
    bool is_volume, swapped;
    int64_t start;
  };

  static Kernel offset(Kernel kernel, int by) {
    return static_cast<Kernel>(static_cast<int>(kernel) + by);
  }

  int64_t reserve(int64_t bytes) {
    const int64_t start = bytes_;
    bytes_ += ceil_div(bytes, 256) * 256;
    return start;
  }

  // Planar kernels come for 1, 4 and 8 items to a thread. Wider groups take several threads a cell.
  int planar_family() const { return std::min(arguments_.width / 4, 2); }
  int sharing() const { return std::max(arguments_.width / 8, 1); }

  int inner_border() const { return planar_ ? 0 : kInnerBorder; }

  Extent extent_of(bool is_volume) const {
    const Sizes& s = plan_.sizes;
    if (is_volume) return {s.n[1], s.n[0], planar_ ? arguments_.width : s.n[2]};
    return {s.views, s.nu, planar_ ? arguments_.width : s.nv};
  }

  Packed strides_of(const Copy& copy) const {
    const Extent n = extent_of(copy.is_volume);
    const int64_t inner = n.inner + 2 * inner_border(), outer = n.outer + 2 * kBorder,
                  middle = n.middle + 2 * kBorder;
    return {nullptr, outer * middle * inner, copy.swapped ? inner : middle * inner,
            copy.swapped ? outer * inner : inner};
  }

  Copy reserve_copy(bool is_volume, bool swapped) {
    Copy copy{is_volume, swapped, 0};
    copy.start = reserve(groups_ * strides_of(copy).group_stride * sizeof(float));
    return copy;
  }

  void describe_array(bool is_volume, const float* data) {
    const Sizes& s = plan_.sizes;
    const int slices = planar_ ? plan_.slices : is_volume ? s.n[2] : s.nv;
    const int64_t plane = int64_t{s.n[0]} * s.n[1], view = int64_t{slices} * s.nu;
    float* cells = const_cast<float*>(data);
    arguments_.array = is_volume ? Array{cells, slices * plane, plane, s.n[0], 1, slices}
                                 : Array{cells, s.views * view, s.nu, view, 1, slices};
    arguments_.slices = plan_.batch / plan_.geometries * slices;
  }

  Packed pack(const Copy& copy, const float* data, bool scale) {
    Packed packed = strides_of(copy);
    packed.data = reinterpret_cast<float*>(scratch_ + copy.start) +
                  kBorder * (packed.outer_stride + packed.middle_stride) + inner_border();
    const Extent n = extent_of(copy.is_volume);
    describe_array(copy.is_volume, data);
    arguments_.packed[0] = packed;
    arguments_.extent = n;
    arguments_.inner_border = inner_border();
    arguments_.inner_tile = planar_ ? std::min(n.inner, kWarp) : kWarp;
    arguments_.scale = scale;
    launch_blocks(Kernel::pack,
                  {ceil_div(n.inner + 2 * inner_border(), arguments_.inner_tile),
                   ceil_div(n.middle + 2 * kBorder, kPackTile / arguments_.inner_tile),
                   n.outer + 2 * kBorder},
                  groups_);
    return packed;
  }

  void launch_blocks(Kernel kernel, const int64_t (&blocks)[3], int64_t groups) {
    for (int k = 0; k < 3; ++k) arguments_.blocks[k] = static_cast<unsigned>(blocks[k]);
    launch(kernel, blocks[0] * blocks[1] * blocks[2] * groups, arguments_, stream_);
  }

  void launch_table(Kernel kernel) {
    launch_blocks(kernel, {ceil_div(plan_.sizes.nu, kThreads), plan_.sizes.views, 1},
                  plan_.geometries);
  }

  // The kernels' comments say what a thread or a warp owns, and so how many blocks there are.
  void launch_planar(Operator op) {
    const Sizes& s = plan_.sizes;
    const int columns = std::max(kWarp / sharing(), 8), rows = kThreads / sharing() / columns;
    arguments_.patch_columns = columns;
    const Kernel first = offset(Kernel::planar1_project, 4 * planar_family());
    const auto go = [&](int across, int down, int wide, int high) {
      launch_blocks(offset(first, static_cast<int>(op)),
                    {ceil_div(across, wide * columns), ceil_div(down, high * rows), 1}, groups_);
    };
    switch (op) {
      case Operator::kProject:
        return go(s.nu, s.views, 1, 1);
      case Operator::kBackproject:
        launch_table(Kernel::line_table);
        return go(s.n[0], s.n[1], 2, 2);
      case Operator::kVoxelBackproject:
        return go(s.n[0], s.n[1], 1, 1);
      case Operator::kVoxelProject:
        return go(s.nu, s.views, kStrip, 1);
    }
  }

  void launch_spatial(Operator op) {
    const Sizes& s = plan_.sizes;
    const bool upright = plan_.layout == Layout::kUpright;
    const Kernel kernel =
        offset(upright ? Kernel::upright_project : Kernel::general_project, static_cast<int>(op));
    const auto over_pixels = [&](int wide, int high) {
      launch_blocks(kernel, {ceil_div(s.nu, kWarps * wide), s.views, ceil_div(s.nv, kWarp * high)},
                    groups_);
    };
    const auto over_voxels = [&](int wide, int high) {
      launch_blocks(kernel,
                    {ceil_div(s.n[0], 4 * wide), ceil_div(s.n[1], kWarps / 4 * wide),
                     ceil_div(s.n[2], kWarp * high)},
                    groups_);
    };
    if (op == Operator::kProject) return over_pixels(1, upright ? kDepth : 1);
    if (op == Operator::kVoxelProject) return over_pixels(kStrip, upright ? kDepth : 2);
    if (op == Operator::kVoxelBackproject) return over_voxels(1, kDepth);
    if (!upright) return over_voxels(2, 2);
    const int axis = arguments_.axis;
    launch_table(Kernel::column_table);
    launch_blocks(kernel,
                  {ceil_div(s.n[axis], kWarps), ceil_div(s.n[1 - axis], kStrip),
                   ceil_div(s.n[2], kWarp * kDepth)},
                  groups_);
  }

  const Plan& plan_;
  const GpuQueue& queue_;
  const bool planar_;
  void* const stream_;
  Arguments arguments_{};
  int64_t groups_ = 0, bytes_ = 0;
  char* scratch_ = nullptr;
};

}  // namespace
}  // namespace gpu

void run_on_gpu(Operator op, const Plan& plan, const float* input, float* output,
                const GpuQueue& queue) {
  if (plan.batch > 0) gpu::Call(plan, queue).apply(op, input, output);
}

void geometry_gradient_on_gpu(Operator op, const Scan& scan, const float* volume,
                              const float* sinogram, double* gradient, const GpuQueue& queue) {
  Plan plan = make_plan(scan);
  // A stack of slices can be tilted, which the planar kernels do not see.
  if (plan.slices > 1) plan = make_plan(scan, Layout::kUpright);
  pull_back(scan,
            plan.batch > 0 ? gpu::Call(plan, queue).differentiate(op, volume, sinogram)
                           : std::vector<ViewGradient>(plan.views.size()),
            gradient);
}

}  // namespace pyronn
