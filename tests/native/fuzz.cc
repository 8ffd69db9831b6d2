// Turns bytes into a small scan, often an absurd one, and runs every kernel on it. A scan must be
// refused with an Error, or else have every output cell written and no other memory touched.
//
// With libFuzzer: clang++ -fsanitize=fuzzer,address,undefined -DPYRONN_LIBFUZZER. Without it, the
// arguments are a number of seeded random inputs and, optionally, "gpu" to go through the launcher.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <random>
#include <vector>

#include "cuda/context.h"
#include "cuda/launcher.h"
#include "src/core/error.h"
#include "src/cpu/cpu.h"
#include "src/cpu/wedge.h"

using namespace pyronn;

namespace {

constexpr float kUnwritten = -123456.75f;
bool use_gpu = false;
int accepted = 0;

class Bytes {
 public:
  Bytes(const uint8_t* data, size_t size) : next_(data), end_(data + size) {}

  int below(int count) { return next_ < end_ ? *next_++ % count : 0; }
  double between(double low, double high) { return low + (high - low) * below(256) / 255; }
  int64_t size() { return below(4) == 0 ? 1 : 1 + below(below(8) == 0 ? 70 : 20); }

  double extreme() {
    using Limits = std::numeric_limits<double>;
    const double specials[] = {
        0, 1, 0.5, Limits::infinity(), Limits::quiet_NaN(), Limits::denorm_min(), Limits::max()};
    const double value = below(4) == 0 ? specials[below(7)]
                                       : std::pow(10, below(2) ? between(-16, 16) : between(-3, 3));
    return below(2) ? value : -value;
  }

 private:
  const uint8_t *next_, *end_;
};

// A view of an orbit, which may then lose all sense.
void add_view(Bytes& bytes, bool cone, bool planar, bool leans, double unit,
              std::vector<double>& vectors) {
  const double angle = bytes.below(2) ? bytes.below(8) * std::atan(1) : bytes.between(0, 7);
  const double c = std::cos(angle), s = std::sin(angle);
  const double near = bytes.below(3) ? 60 : 0.5 * bytes.below(24), far = near + 30;
  const double du = bytes.below(2) ? 1 : std::exp(bytes.between(-4, 4));
  const double dv = planar || bytes.below(2) ? 1 : std::exp(bytes.between(-4, 4));
  const double first = cone ? -near : 1, side = bytes.below(2) ? 0 : 0.5 * (bytes.below(80) - 40);
  double view[kViewNumbers] = {first * c,
                               first * s,
                               0,
                               (far - near) * c - side * s,
                               (far - near) * s + side * c,
                               0,
                               -du * s,
                               du * c,
                               0,
                               0,
                               0,
                               dv,
                               1,
                               1,
                               1};
  if (leans) {  // a roll and a tilt of the detector
    const double roll = dv * bytes.between(-0.07, 0.07), tilt = dv * bytes.between(-0.07, 0.07);
    view[9] = tilt * c - roll * s;
    view[10] = tilt * s + roll * c;
    view[8] = -roll * du / dv;
  }
  for (int changes = bytes.below(3) ? 0 : 1 + bytes.below(3); changes > 0; --changes) {
    double& number = view[bytes.below(kViewNumbers)];
    number = bytes.below(2) ? bytes.extreme() : number * bytes.extreme();
  }
  for (double number : view) vectors.push_back(number * unit);
}

// The same for the wedges of a helix, in runs of half-turns.
void add_wedge(Bytes& bytes, double unit, std::vector<double>& vectors) {
  const auto step = [&] {
    return (bytes.below(2) ? unit : -unit) * (bytes.below(2) ? 1 : std::exp(bytes.between(-4, 4)));
  };
  double view[kViewNumbers] = {unit * bytes.between(-3, 3),
                               0,
                               -unit * bytes.below(9),
                               bytes.between(0, 7),
                               unit * (1 + bytes.below(60)),
                               step(),
                               step(),
                               bytes.between(-2, 2),
                               1.0 * bytes.below(3),
                               step(),
                               bytes.between(-2, 2),
                               9,
                               unit,
                               unit,
                               unit};
  if (!vectors.empty() && bytes.below(2)) {
    std::copy(vectors.end() - kViewNumbers, vectors.end(), view);
    view[8] += 1;
  }
  if (bytes.below(4) == 0) view[bytes.below(kViewNumbers)] = bytes.extreme();
  vectors.insert(vectors.end(), view, view + kViewNumbers);
}

// Calls run(output), and stops if that leaves a cell unwritten.
template <class T, class Run>
void check(int64_t cells, const Run& run) {
  std::vector<T> output(cells, kUnwritten);
  run(output.data());
  for (T cell : output) {
    if (cell == kUnwritten) std::abort();
  }
}

void try_scan(Bytes& bytes) {
  const bool cone = bytes.below(3), planar = bytes.below(2), tall = !planar && bytes.below(2);
  const int64_t nz = planar ? (cone || bytes.below(2) ? 1 : 3) : tall * 11 + bytes.size();
  Shape volume{nz, bytes.size(), bytes.size()},
      detector{planar ? nz : tall * 11 + bytes.size(), bytes.size()};
  const int64_t absurd[] = {0, -1, kMaxAxis + 1, int64_t{1} << 32, INT64_MAX, INT64_MIN};
  if (bytes.below(32) == 1) (bytes.below(2) ? volume[1] : detector[1]) = absurd[bytes.below(6)];
  const Settings settings = parse_settings(volume, detector, cone ? "cone" : "parallel",
                                           cone && bytes.below(3) == 0 ? "curved" : "flat",
                                           bytes.below(4) ? "depth" : "distance");
  const int64_t geometries = 1 + bytes.below(2), views = 1 + bytes.below(3);
  const int64_t batch = geometries * (planar && bytes.below(2) ? bytes.below(20) : 1);
  const double unit = bytes.below(4) ? 1 : std::pow(10, bytes.between(-32, 32));
  const bool leans = tall && bytes.below(2);
  std::vector<double> vectors;
  const bool wedges = cone && !planar && bytes.below(4) == 0;
  for (int k = 0; k < geometries * views; ++k) {
    wedges ? add_wedge(bytes, unit, vectors) : add_view(bytes, cone, planar, leans, unit, vectors);
  }

  const Scan scan =
      make_scan(Operator::kProject, settings, {batch, volume[0], volume[1], volume[2]},
                {geometries, views, 5, 3}, vectors.data());
  const Layout fastest = bytes.below(4) ? Layout::kPlanar : Layout::kUpright;
  const WedgePlan wedge_plan = wedges ? make_wedge_plan(scan) : WedgePlan{};
  const PreparedPlan prepared(wedges ? Plan{} : make_plan(scan, fastest));
  ++accepted;
  const std::vector<float> x(element_count(scan.volume_shape()), 1),
      y(element_count(scan.sinogram_shape()), 1);
  std::vector<float> scratch;
  const gpu::DeviceScope device(use_gpu ? 0 : -1);
  const GpuQueue queue{
      [&](int64_t size) { return (scratch = std::vector<float>(size / 4)).data(); }, {}};
  const Kernels& kernels = *available_kernels()[bytes.below(available_kernels().size())];
  for (int k = wedges ? 2 : 0; k < 4; ++k) {
    const Operator op = static_cast<Operator>(k);
    const float* input = makes_sinogram(op) ? x.data() : y.data();
    check<float>(element_count(output_shape(op, scan)), [&](float* output) {
      const auto run = [&](const auto& chosen) {
        use_gpu ? run_on_gpu(op, chosen, input, output, queue)
                : run_on_cpu(op, chosen, input, output, kernels);
      };
      wedges ? run(wedge_plan) : run(prepared);
    });
    if (wedges || !makes_sinogram(op)) continue;
    check<double>(vectors.size(), [&](double* output) {
      use_gpu ? geometry_gradient_on_gpu(op, scan, x.data(), y.data(), output, queue)
              : geometry_gradient_on_cpu(op, scan, x.data(), y.data(), output, kernels);
    });
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Bytes bytes(data, size);
  guarded([&] { try_scan(bytes); },
          [](Code code, const char* message) {
            if (code == Code::kInvalidArgument) return;
            std::puts(message);
            std::abort();
          });
  return 0;
}

#ifndef PYRONN_LIBFUZZER
int main(int count, char** arguments) {
  use_gpu = count > 2 && std::strcmp(arguments[2], "gpu") == 0;
  for (int seed = 0; count > 1 && seed < std::atoi(arguments[1]); ++seed) {
    std::mt19937 random(seed);
    uint8_t data[256];
    for (uint8_t& byte : data) byte = static_cast<uint8_t>(random());
    LLVMFuzzerTestOneInput(data, sizeof data);
  }
  std::printf("%d\n", accepted);
}
#endif
