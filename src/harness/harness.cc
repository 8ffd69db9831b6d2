// The kernels without TensorFlow, for tests and benchmarks. Arrays come as addresses, so that they
// may be NumPy's, PyTorch's or CuPy's; tests/native/harness.py wraps that.
#include <pybind11/functional.h>
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "cuda/launcher.h"
#include "src/core/error.h"
#include "src/core/thread_pool.h"
#include "src/cpu/cpu.h"

namespace py = pybind11;
using namespace pyronn;

namespace {

using Doubles = py::array_t<double, py::array::c_style>;

float* floats(uintptr_t address) { return reinterpret_cast<float*>(address); }

// Where to run: on the kernels of an instruction set, or, if there is an allocator, on the GPU.
struct Target {
  const Kernels* kernels = nullptr;
  GpuQueue queue;
};

Target cpu_target(const std::string& name) {
  for (const Kernels* kernels : available_kernels()) {
    if (name == kernels->name) return {kernels, {}};
  }
  fail(Code::kInvalidArgument, "this CPU cannot run ", name);
}

Target gpu_target(std::function<uintptr_t(int64_t)> allocate, std::optional<uintptr_t> stream) {
  Target target;
  target.queue.allocate = [allocate](int64_t bytes) { return floats(allocate(bytes)); };
  if (stream) target.queue.stream = floats(*stream);
  return target;
}

Scan scan_of(const Settings& settings, int64_t batch, const Doubles& vectors) {
  return make_scan(Operator::kProject, settings,
                   {batch, settings.volume[0], settings.volume[1], settings.volume[2]},
                   Shape(vectors.shape(), vectors.shape() + vectors.ndim()), vectors.data());
}

// Returns the layout that ran.
int apply(const Target& target, int op, const Settings& settings, int64_t batch,
          const Doubles& vectors, uintptr_t input, uintptr_t output, int fastest) {
  const Scan scan = scan_of(settings, batch, vectors);
  const py::gil_scoped_release unlocked;
  const Plan plan = make_plan(scan, static_cast<Layout>(fastest));
  if (target.kernels) {
    run_on_cpu(static_cast<Operator>(op), plan, floats(input), floats(output), *target.kernels);
  } else {
    run_on_gpu(static_cast<Operator>(op), plan, floats(input), floats(output), target.queue);
  }
  return static_cast<int>(plan.layout);
}

Doubles differentiate(const Target& target, int op, const Settings& settings, int64_t batch,
                      const Doubles& vectors, uintptr_t volume, uintptr_t sinogram) {
  const Scan scan = scan_of(settings, batch, vectors);
  Doubles gradient(Shape(vectors.shape(), vectors.shape() + vectors.ndim()));
  if (target.kernels) {
    geometry_gradient_on_cpu(static_cast<Operator>(op), scan, floats(volume), floats(sinogram),
                             gradient.mutable_data(), *target.kernels);
  } else {
    geometry_gradient_on_gpu(static_cast<Operator>(op), scan, floats(volume), floats(sinogram),
                             gradient.mutable_data(), target.queue);
  }
  return gradient;
}

}  // namespace

PYBIND11_MODULE(pyronn_harness, module) {
  py::register_exception<Error>(module, "Error");
  py::class_<Settings>(module, "Settings").def(py::init(&parse_settings));
  py::class_<Target>(module, "Target");
  module.def("cpu_target", cpu_target);
  module.def("gpu_target", gpu_target);
  module.def("apply", apply);
  module.def("differentiate", differentiate);
  module.def("set_thread_limit", set_thread_limit);
  module.def("instruction_sets", [] {
    std::vector<std::string> names;
    for (const Kernels* kernels : available_kernels()) names.push_back(kernels->name);
    return names;
  });
}
