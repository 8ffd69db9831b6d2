#include "src/tensorflow/wrappers.h"

#include <algorithm>

namespace pyronn::tf {
namespace {

class Status {
 public:
  Status() : status_(api().NewStatus(), api().DeleteStatus) {}
  Status(Code code, const char* message) : Status() {
    api().SetStatus(*this, static_cast<int>(code), message);
  }

  operator TF_Status*() const { return status_.get(); }
  void check() const {
    if (const int code = api().GetCode(*this)) {
      throw Error(static_cast<Code>(code), api().Message(*this));
    }
  }

 private:
  std::unique_ptr<TF_Status, void (*)(TF_Status*)> status_;
};

struct AttributeSize {
  int32_t entries = 0, bytes = 0;

  AttributeSize(TF_OpKernelConstruction* construction, const char* name) {
    const Status status;
    api().OpKernelConstruction_GetAttrSize(construction, name, &entries, &bytes, status);
    status.check();
  }
};

}  // namespace

Shape Tensor::shape() const {
  Shape shape(api().NumDims(tensor_.get()));
  for (size_t k = 0; k < shape.size(); ++k)
    shape[k] = api().Dim(tensor_.get(), static_cast<int>(k));
  return shape;
}

Shape Attributes::integers(const char* name) const {
  const int count = std::max(AttributeSize(construction_, name).entries, 0);
  Shape values(count);
  const Status status;
  api().OpKernelConstruction_GetAttrInt64List(construction_, name, values.data(), count, status);
  status.check();
  return values;
}

std::string Attributes::text(const char* name) const {
  std::string value(std::max(AttributeSize(construction_, name).bytes, 0), '\0');
  const Status status;
  api().OpKernelConstruction_GetAttrString(construction_, name, value.data(), value.size(), status);
  status.check();
  return value;
}

void Attributes::report(Code code, const char* message) const {
  api().OpKernelConstruction_Failure(construction_, Status(code, message));
}

Tensor Context::input(int index) const {
  const Status status;
  TF_Tensor* raw = nullptr;
  api().GetInput(context_, index, &raw, status);
  Tensor tensor(raw);
  status.check();
  return tensor;
}

Tensor Context::output(const Shape& shape, int type) const {
  const Status status;
  const size_t bytes = element_count(shape) * (type == kDouble ? sizeof(double) : sizeof(float));
  Tensor tensor(api().AllocateOutput(context_, 0, type, shape.data(),
                                     static_cast<int>(shape.size()), bytes, status));
  status.check();
  return tensor;
}

Tensor Context::temporary(int64_t floats) const {
  const Status status;
  TF_AllocatorAttributes on_device{offsetof(TF_AllocatorAttributes, on_host) + 1, 0};
  Tensor tensor(api().AllocateTemp(context_, kFloat, &floats, 1, &on_device, status));
  status.check();
  return tensor;
}

void Context::report(Code code, const char* message) const {
  api().OpKernelContext_Failure(context_, Status(code, message));
}

void register_op(const char* name, const Specs& inputs, const char* output,
                 const Specs& attributes) {
  TF_OpDefinitionBuilder* builder = api().NewOpDefinitionBuilder(name);
  for (const char* input : inputs) api().OpDefinitionBuilderAddInput(builder, input);
  api().OpDefinitionBuilderAddOutput(builder, output);
  for (const char* attribute : attributes) api().OpDefinitionBuilderAddAttr(builder, attribute);
  api().OpDefinitionBuilderSetShapeInferenceFunction(builder,
                                                     api().ShapeInferenceContextSetUnknownShape);
  const Status status;
  api().RegisterOpDefinition(builder, status);
  status.check();
}

void register_kernel(const char* op, const char* device, const Specs& host_memory,
                     void* (*create)(TF_OpKernelConstruction*),
                     void (*compute)(void*, TF_OpKernelContext*), void (*destroy)(void*)) {
  TF_KernelBuilder* builder = api().NewKernelBuilder(op, device, create, compute, destroy);
  for (const char* name : host_memory) api().KernelBuilder_HostMemory(builder, name);
  const Status status;
  api().RegisterKernelBuilder(op, builder, status);
  status.check();
}

}  // namespace pyronn::tf
