// C++ owners for the C API's objects. A failed status becomes an Error, and the other way round.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "src/core/error.h"
#include "src/core/scan.h"
#include "src/tensorflow/c_api.h"

namespace pyronn::tf {

class Tensor {
 public:
  explicit Tensor(TF_Tensor* tensor) : tensor_(tensor, api().DeleteTensor) {}

  Shape shape() const;
  template <class T>
  T* data() const {
    return static_cast<T*>(api().TensorData(tensor_.get()));
  }

 private:
  std::unique_ptr<TF_Tensor, void (*)(TF_Tensor*)> tensor_;
};

class Attributes {
 public:
  explicit Attributes(TF_OpKernelConstruction* construction) : construction_(construction) {}

  Shape integers(const char* name) const;
  std::string text(const char* name) const;
  void report(Code code, const char* message) const;

 private:
  TF_OpKernelConstruction* construction_;
};

class Context {
 public:
  explicit Context(TF_OpKernelContext* context) : context_(context) {}

  Tensor input(int index) const;
  // TensorFlow aborts on a shape that overflows, so these take only shapes that make_scan() passed.
  Tensor output(const Shape& shape, int type = kFloat) const;
  Tensor temporary(int64_t floats) const;
  void report(Code code, const char* message) const;
  TF_OpKernelContext* raw() const { return context_; }

 private:
  TF_OpKernelContext* context_;
};

using Specs = std::vector<const char*>;

// An op type with one output, whose static shape is left to Python: a C shape function cannot read
// attributes.
void register_op(const char* name, const Specs& inputs, const char* output,
                 const Specs& attributes);

void register_kernel(const char* op, const char* device, const Specs& host_memory,
                     void* (*create)(TF_OpKernelConstruction*),
                     void (*compute)(void*, TF_OpKernelContext*), void (*destroy)(void*));

// A Kernel is made from Attributes and has `void compute(const Context&) const`. Both may throw.
template <class Kernel>
void register_kernel(const char* op, const char* device, const Specs& host_memory = {}) {
  register_kernel(
      op, device, host_memory,
      [](TF_OpKernelConstruction* construction) -> void* {
        const Attributes attributes(construction);
        Kernel* kernel = nullptr;
        guarded([&] { kernel = new Kernel(attributes); },
                [&](Code code, const char* message) { attributes.report(code, message); });
        return kernel;
      },
      [](void* kernel, TF_OpKernelContext* raw) {
        const Context context(raw);
        guarded([&] { static_cast<const Kernel*>(kernel)->compute(context); },
                [&](Code code, const char* message) { context.report(code, message); });
      },
      [](void* kernel) { delete static_cast<Kernel*>(kernel); });
}

}  // namespace pyronn::tf
