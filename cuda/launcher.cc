// Lays out scratch memory, and queues a call's few kernels: one repacks the input, one applies the
// operator to all views and items, and one adds up the parts of a call that was split.
#include "cuda/launcher.h"

#include <algorithm>
#include <array>
#include <vector>

#include "cuda/choice.h"
#include "cuda/context.h"
#include "src/core/vector_gradient.h"

namespace pyronn {
namespace gpu {
namespace {

// The two kinds of array. A volume with y faster has its outer and middle strides swapped.
enum class Kind { kVolume, kVolumeWithYFaster, kSinogram };

Kind input_of(Operator op) { return makes_sinogram(op) ? Kind::kVolume : Kind::kSinogram; }
Kind output_of(Operator op) { return makes_sinogram(op) ? Kind::kSinogram : Kind::kVolume; }

// A larger GPU splits its calls no further, so that their scratch memory has a bound.
constexpr int kMostMultiprocessors = 192;

// The table of Copies::links.
std::vector<int> links_of(const Symmetry& symmetry, int views, bool projects) {
  std::vector<int> links(projects ? 2 * views : symmetry.targets.size(), -1);
  for (int k = 0; k < static_cast<int>(symmetry.targets.size()); ++k) {
    const auto [view, reversed] = symmetry.targets[k];
    if (view < 0) continue;
    const int place = projects ? 2 * view + (links[2 * view] >= 0) : k;
    links[place] = 2 * (projects ? k : view) + reversed;
  }
  return links;
}

// Queues one call. Its scratch memory is reserved piece by piece, and then allocated once.
class Launcher {
 public:
  // With a symmetry the kernels see its reduced scan, and each copy is an item.
  Launcher(Task task, const Plan& whole, const Symmetry* symmetry, const GpuQueue& queue)
      : whole_(whole),
        symmetry_(symmetry),
        plan_(symmetry ? symmetry->reduced : whole),
        queue_(queue),
        stream_(queue.stream.value_or(nullptr)),
        planar_(plan_.layout == Layout::kPlanar),
        items_(whole.batch * whole.slices / whole.geometries * (symmetry ? symmetry->copies() : 1)),
        width_(planar_ ? width_for(plan_, items_) : 1),
        variant_(choose_variant(task, plan_, width_, queue.kernel)),
        threads_per_cell_(planar_ ? width_ / variant_.tile.cells[2] : 1),
        groups_(plan_.geometries * ceil_div(items_, width_)) {
    static_cast<Sizes&>(arguments_) = plan_.sizes;
    arguments_.optics = plan_.optics;
    arguments_.groups = groups_ / plan_.geometries;
    arguments_.width = width_;
    arguments_.thread_columns = std::max(kWarp / threads_per_cell_, 8);
    arguments_.thread_rows = kThreads / threads_per_cell_ / arguments_.thread_columns;
    reserve_table(plan_.views, arguments_.views_of);
  }

  void use_wedges(const std::vector<WedgeView>& wedges) {
    reserve_table(wedges, arguments_.wedges);
  }

  // Reserves what an operator needs on a GPU of this size, and returns the scratch memory's bytes.
  int64_t lay_out(Operator op, int multiprocessors) {
    const Kind made = output_of(op);
    if (is_packed()) reserve_input(input_of(op), makes_sinogram(op));
    if (planar_ && op == Operator::kBackproject)
      lines_ = reserve(plan_.views.size() * plan_.sizes.nu * kLineRecord);
    if (symmetry_) use_symmetry(makes_sinogram(op));
    parts_ = parts_for(made, std::min(multiprocessors, kMostMultiprocessors));
    arguments_.part_stride = plan_.geometries * items_ * cells_of(plan_, made);
    if (parts_ > 1 || symmetry_)
      part_outputs_ = reserve(parts_ * arguments_.part_stride * sizeof(float));
    return bytes_;
  }

  void apply(Operator op, const float* input, float* output) {
    lay_out(op, Context::current().multiprocessors());
    const Kind made = output_of(op);
    const Array whole_output = array_of(whole_, made, output);
    run([&] {
      arguments_.output = symmetry_ ? array_of(plan_, made, nullptr, items_) : whole_output;
      if (part_outputs_) arguments_.output.data = scratch_at<float>(*part_outputs_);
      Packed& given = makes_sinogram(op) ? arguments_.volume : arguments_.sinogram;
      given = {const_cast<float*>(input), cells_of(plan_, input_of(op)), 0, 0};
      if (is_packed()) point_to_input(given);
      if (lines_) {
        arguments_.lines = scratch_at<Line>(*lines_);
        launch(Kernel::line_table, {ceil_div(plan_.sizes.nu, kThreads), plan_.sizes.views, 1},
               plan_.geometries, 1.0 * plan_.views.size() * plan_.sizes.nu);
      }
      if (op == Operator::kBackproject && !planar_) {
        backproject_by_axes(input);
      } else {
        if (is_packed()) pack(copy_, input);
        launch(variant_.kernel, blocks_of(made), groups_, updates_of(op), parts_);
      }
      if (part_outputs_) add_parts(made, whole_output);
    });
  }

  std::vector<ViewGradient> differentiate(Operator op, const float* volume, const float* sinogram) {
    reserve_input(Kind::kVolume, is_ray_driven(op));
    const Copy sinogram_copy = reserve_copy(Kind::kSinogram);
    const int64_t views = static_cast<int64_t>(plan_.views.size());
    constexpr double kCostOfASample = 4;  // it has derivatives, beside its value
    const double updates = kCostOfASample * (is_ray_driven(op) ? ray_updates() : voxel_updates());
    parts_ = static_cast<int>(blocks_per_view(op, updates / views));
    std::vector<float> sums(views * kViewCoefficients);
    const int64_t bytes = sums.size() * sizeof(float);
    const int64_t of_blocks = reserve(parts_ * bytes), of_views = reserve(bytes);
    run([&] {
      arguments_.sinogram = pack(sinogram_copy, sinogram);
      point_to_input(arguments_.volume);
      pack(copy_, volume);
      arguments_.output.data = scratch_at<float>(of_blocks);
      arguments_.part_stride = sums.size();
      launch(variant_.kernel, {parts_, plan_.sizes.views, 1}, plan_.geometries, updates);
      add_parts(Kind::kSinogram, {scratch_at<float>(of_views), 0, 0, 0, 0, 0});
      copy_to_host(sums.data(), arguments_.output.data, bytes, stream_);
    });
    std::vector<ViewGradient> totals(views);
    for (size_t k = 0; k < sums.size(); ++k)
      totals[k / kViewCoefficients][k % kViewCoefficients] = sums[k];
    return totals;
  }

 private:
  // Room in the scratch memory for a packed input.
  struct Copy {
    Kind kind;
    int64_t start;
  };

  // Data from the host that the kernels read. It has room in the scratch memory, in case the
  // context cannot keep it.
  struct Table {
    const void* host;
    int64_t bytes, spare;
    std::function<void(const void*)> set_address;
  };

  using Triple = std::array<int64_t, 3>;

  // Without a stream the kernels must be done before their memory goes back, also after an error.
  template <class Body>
  void run(const Body& body) {
    context_ = &Context::current();
    scratch_ = static_cast<char*>(queue_.allocate(bytes_));
    // The allocator's memory may still be in use by kernels that its owner has queued.
    if (!queue_.stream) synchronise_context();
    try {
      std::vector<std::shared_ptr<const void>> held;
      for (const Table& table : tables_) {
        held.push_back(context_->place(table.host, table.bytes, scratch_ + table.spare, stream_));
        table.set_address(held.back().get());
      }
      body();
    } catch (...) {
      if (!queue_.stream) synchronise_context();
      throw;
    }
    if (!queue_.stream) synchronise_context();
  }

  // For rays, narrow groups get a second copy, so that neighbouring rays read neighbouring cells.
  void reserve_input(Kind kind, bool for_rays) {
    copy_ = reserve_copy(kind);
    if (for_rays && planar_ && width_ < kWarp) copy_for_x_ = reserve_copy(Kind::kVolumeWithYFaster);
  }

  // The next pack() fills both copies.
  void point_to_input(Packed& input) {
    input = arguments_.volume_for_x = packed_at(copy_);
    if (copy_for_x_) arguments_.volume_for_x = arguments_.packing.also_to = packed_at(*copy_for_x_);
  }

  void use_symmetry(bool projects) {
    Copies& copies = arguments_.copies;
    copies = {symmetry_->copies(), 0, symmetry_->height, whole_.sizes.views, nullptr};
    for (int c = 0; c < copies.count; ++c) copies.maps |= symmetry_->maps[c] << 3 * c;
    links_ = links_of(*symmetry_, copies.views, projects);
    reserve_table(links_, copies.links);
  }

  // The rays that step along each axis are back projected in a pass of their own.
  void backproject_by_axes(const float* sinogram) {
    const bool is_upright = variant_.family == Family::kUpright;
    if (is_upright) pack(copy_, sinogram, Packing::kUprightLength);  // this serves both passes
    for (int axis = 0; axis < 3; ++axis) {
      if (!(plan_.axes >> axis & 1)) continue;
      arguments_.axis = axis;
      if (!is_upright) pack(copy_, sinogram, Packing::kGeneralLength);
      const bool swapped = axis == 1 && variant_.family != Family::kGeneral;
      launch(variant_.kernel, blocks_of(Kind::kVolume, swapped), groups_,
             updates_of(Operator::kBackproject), parts_);
      arguments_.add = 1;
    }
  }

  // Enough parts to fill the GPU twice over, but each with enough steps to pay for its output.
  int parts_for(Kind made, int multiprocessors) const {
    constexpr int64_t kLeastSteps = 16, kMostParts = 32, kWaves = 2;
    const Sizes& s = plan_.sizes;
    const Triple blocks = blocks_of(made);
    const int64_t steps = made == Kind::kVolume ? s.views : std::max(s.n[0], s.n[1]);
    const int64_t wanted = kWaves * variant_.resident_blocks * multiprocessors;
    const int64_t parts = ceil_div(wanted, blocks[0] * blocks[1] * blocks[2] * groups_);
    return static_cast<int>(
        std::max<int64_t>(std::min({parts, steps / kLeastSteps, kMostParts}), 1));
  }

  void add_parts(Kind made, const Array& output) {
    arguments_.summed_parts = parts_;
    arguments_.part_outputs = arguments_.output.data;
    arguments_.output = output;
    const Sizes& s = whole_.sizes;
    const bool is_volume = made == Kind::kVolume;
    const Triple blocks = symmetry_ ? Triple{ceil_div(is_volume ? s.n[0] : s.nu, kSumColumns),
                                             ceil_div(is_volume ? s.n[1] : s.views, kSumRows),
                                             whole_.batch * whole_.slices}
                                    : Triple{ceil_div(arguments_.part_stride, kThreads), 1, 1};
    launch(Kernel::add_parts, blocks, 1, 1.0 * parts_ * arguments_.part_stride);
  }

  // Enough blocks to fill the GPU, but each with enough work to pay for its sum, and none so much
  // that it alone makes a launch long.
  int64_t blocks_per_view(Operator op, double updates_per_view) const {
    constexpr int64_t kBlocksToFill = 1 << 14, kVoxelsPerThread = 16;
    constexpr double kMostUpdates = 1 << 26;
    const int64_t cells =
        is_ray_driven(op) ? plan_.view_cells() : plan_.volume_cells() / kVoxelsPerThread;
    const int64_t busy = std::max<int64_t>(ceil_div(threads_per_cell_ * cells, kThreads), 1);
    const int64_t to_fill = std::min<int64_t>(ceil_div(kBlocksToFill, plan_.views.size()), 64);
    return std::min(busy, std::max(to_fill, static_cast<int64_t>(updates_per_view / kMostUpdates)));
  }

  // The work of a kernel. A warp takes as long with few lanes at work as with all.
  double busy_cells(Kind kind) const {
    const Extent n = extent_of(kind);
    const int64_t inner = planar_ ? n.inner : ceil_div(n.inner, kWarp) * kWarp;
    return static_cast<double>(groups_) * n.outer * n.middle * inner;
  }
  double ray_updates() const {
    return busy_cells(Kind::kSinogram) * *std::max_element(plan_.sizes.n, plan_.sizes.n + 3);
  }
  double voxel_updates() const { return busy_cells(Kind::kVolume) * plan_.sizes.views; }
  double updates_of(Operator op) const {
    // A wedge's sample has its confidences, beside its value.
    const double cost_of_a_sample = variant_.family == Family::kWedge ? 4 : 1;
    if (op == Operator::kProject) return ray_updates();
    if (op == Operator::kVoxelBackproject) return cost_of_a_sample * voxel_updates();
    // Each output cell of a transpose looks at every view or slice, and takes every sample there.
    return cost_of_a_sample * (ray_updates() + voxel_updates());
  }

  bool is_packed() const { return variant_.family != Family::kWedge; }
  int inner_border() const { return planar_ ? 0 : kInnerBorder; }

  static int64_t cells_of(const Plan& plan, Kind kind) {
    return kind == Kind::kSinogram ? plan.sinogram_cells() : plan.volume_cells();
  }

  Extent extent_of(Kind kind) const {
    const Sizes& s = plan_.sizes;
    if (kind == Kind::kSinogram) return {s.views, s.nu, planar_ ? width_ : s.nv};
    return {s.n[1], s.n[0], planar_ ? width_ : s.n[2]};
  }

  // The blocks that cover one group of the output. With `swapped`, the tile's first axis is y.
  Triple blocks_of(Kind kind, bool swapped = false) const {
    const Extent n = extent_of(kind);
    const auto& [cells, warps0] = variant_.tile;
    Triple threads{warps0, kWarps / warps0, kWarp};
    if (planar_) threads = {arguments_.thread_columns, arguments_.thread_rows, threads_per_cell_};
    if (variant_.family == Family::kWedge) threads = {kWarp, kWarps, 1};
    return {ceil_div(swapped ? n.outer : n.middle, threads[0] * cells[0]),
            ceil_div(swapped ? n.middle : n.outer, threads[1] * cells[1]),
            ceil_div(n.inner, threads[2] * cells[2])};
  }

  // A dense array of a plan's batch, or of this many items for each geometry.
  Array array_of(const Plan& plan, Kind kind, const float* data, int64_t items = 0) const {
    const Sizes& s = plan.sizes;
    const int slices = planar_ ? plan.slices : extent_of(kind).inner;
    const int64_t plane = int64_t{s.n[0]} * s.n[1], view = int64_t{slices} * s.nu;
    const int64_t geometry_slices = (items ? items : plan.batch / plan.geometries) * slices;
    float* cells = const_cast<float*>(data);
    if (kind == Kind::kSinogram)
      return {cells, s.views * view, s.nu, view, slices, geometry_slices};
    return {cells, slices * plane, plane, s.n[0], slices, geometry_slices};
  }

  Packed strides_of(Kind kind) const {
    const Extent n = extent_of(kind);
    const int64_t inner = n.inner + 2 * inner_border(), outer = n.outer + 2 * kBorder,
                  middle = n.middle + 2 * kBorder, group = outer * middle * inner;
    if (kind == Kind::kVolumeWithYFaster) return {nullptr, group, inner, outer * inner};
    return {nullptr, group, middle * inner, inner};
  }

  int64_t reserve(int64_t bytes) {
    const int64_t start = bytes_;
    bytes_ += ceil_div(bytes, 256) * 256;
    return start;
  }

  Copy reserve_copy(Kind kind) {
    return {kind, reserve(groups_ * strides_of(kind).group_stride * sizeof(float))};
  }

  template <class T>
  void reserve_table(const std::vector<T>& host, const T*& address) {
    if (host.empty()) return;
    const int64_t bytes = host.size() * sizeof(T);
    tables_.push_back({host.data(), bytes, reserve(bytes),
                       [&address](const void* found) { address = static_cast<const T*>(found); }});
  }

  template <class T>
  T* scratch_at(int64_t start) const {
    return reinterpret_cast<T*>(scratch_ + start);
  }

  Packed packed_at(const Copy& copy) const {
    Packed to = strides_of(copy.kind);
    to.data = scratch_at<float>(copy.start) + kBorder * (to.outer_stride + to.middle_stride) +
              inner_border();
    return to;
  }

  Packed pack(const Copy& copy, const float* data, Packing::Factor factor = Packing::kOne) {
    const Extent n = extent_of(copy.kind);
    const int inner_tile = planar_ ? width_ : kWarp, middle_tile = kPackTile / inner_tile;
    Packing& packing = arguments_.packing;
    packing = {array_of(whole_, copy.kind, data),
               packed_at(copy),
               packing.also_to,
               copy.kind == Kind::kSinogram,
               n,
               inner_border(),
               inner_tile,
               middle_tile,
               factor};
    launch(Kernel::pack,
           {ceil_div(n.inner + 2 * inner_border(), inner_tile),
            ceil_div(n.middle + 2 * kBorder, middle_tile), n.outer + 2 * kBorder},
           groups_, busy_cells(copy.kind));
    return packing.to;
  }

  void launch(Kernel kernel, const Triple& blocks, int64_t groups, double updates, int parts = 1) {
    std::copy(blocks.begin(), blocks.end(), arguments_.blocks);
    arguments_.parts = parts;
    context_->launch(kernel, blocks[0] * blocks[1] * blocks[2] * parts * groups, updates,
                     arguments_, stream_);
  }

  const Plan& whole_;
  const Symmetry* const symmetry_;
  const Plan& plan_;  // the scan that the kernels see
  const GpuQueue& queue_;
  Context* context_ = nullptr;  // laying out the scratch memory needs none
  void* const stream_;
  const bool planar_;
  const int64_t items_;  // of a geometry; in the planar layout each slice is an item
  const int width_;      // the items in a group
  const Variant& variant_;
  const int threads_per_cell_;
  const int64_t groups_;  // over all geometries
  Arguments arguments_{};
  std::vector<Table> tables_;
  std::vector<int> links_;
  // The pieces of the scratch memory.
  Copy copy_{};
  std::optional<Copy> copy_for_x_;
  std::optional<int64_t> lines_, part_outputs_;
  int parts_ = 1;
  int64_t bytes_ = 0;
  char* scratch_ = nullptr;
};

}  // namespace
}  // namespace gpu

void run_on_gpu(Operator op, const PreparedPlan& prepared, const float* input, float* output,
                const GpuQueue& queue) {
  const auto& [plan, symmetries] = prepared;
  if (plan.batch == 0) return;
  const Symmetry* symmetry = gpu::choose_symmetry(plan, symmetries);
  gpu::Launcher(static_cast<gpu::Task>(op), plan, symmetry, queue).apply(op, input, output);
}

void run_on_gpu(Operator op, const WedgePlan& plan, const float* input, float* output,
                const GpuQueue& queue) {
  if (plan.batch == 0) return;
  gpu::Launcher launcher(static_cast<gpu::Task>(op), plan, nullptr, queue);
  launcher.use_wedges(plan.wedges);
  launcher.apply(op, input, output);
}

int64_t most_scratch_bytes(Operator op, const PreparedPlan& prepared) {
  const auto& [plan, symmetries] = prepared;
  if (plan.batch == 0) return 0;
  const Symmetry* symmetry = gpu::choose_symmetry(plan, symmetries);
  return gpu::Launcher(static_cast<gpu::Task>(op), plan, symmetry, {})
      .lay_out(op, gpu::kMostMultiprocessors);
}

int64_t most_scratch_bytes(Operator op, const WedgePlan& plan) {
  if (plan.batch == 0) return 0;
  const GpuQueue none{};
  gpu::Launcher launcher(static_cast<gpu::Task>(op), plan, nullptr, none);
  launcher.use_wedges(plan.wedges);
  return launcher.lay_out(op, gpu::kMostMultiprocessors);
}

void geometry_gradient_on_gpu(Operator op, const Scan& scan, const float* volume,
                              const float* sinogram, double* gradient, const GpuQueue& queue) {
  Plan plan = make_plan(scan);
  // A stack of slices can be tilted, which the planar kernels do not see.
  if (plan.slices > 1) plan = make_plan(scan, Layout::kUpright);
  const gpu::Task task = is_ray_driven(op) ? gpu::Task::kRayGradient : gpu::Task::kVoxelGradient;
  pull_back(scan,
            plan.batch > 0
                ? gpu::Launcher(task, plan, nullptr, queue).differentiate(op, volume, sinogram)
                : std::vector<ViewGradient>(plan.views.size()),
            gradient);
}

}  // namespace pyronn
