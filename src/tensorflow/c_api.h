// The part of TensorFlow's C API that the ops use, looked up in the running process.
//
// Nothing is linked and no TensorFlow header is read, so one binary serves every version.
#pragma once

#include <cstddef>
#include <cstdint>

struct TF_AllocatorAttributes {
  size_t struct_size;
  unsigned char on_host;
};
struct TF_KernelBuilder;
struct TF_OpDefinitionBuilder;
struct TF_OpKernelConstruction;
struct TF_OpKernelContext;
struct TF_ShapeInferenceContext;
typedef struct TSL_Status TF_Status;
struct TF_Tensor;

// clang-format off
#define PYRONN_TF_FUNCTIONS(F)                                                                     \
  F(TF_Status*, NewStatus, ())                                                                     \
  F(void, DeleteStatus, (TF_Status*))                                                              \
  F(void, SetStatus, (TF_Status*, int, const char*))                                               \
  F(int, GetCode, (const TF_Status*))                                                              \
  F(const char*, Message, (const TF_Status*))                                                      \
  F(int, NumDims, (const TF_Tensor*))                                                              \
  F(int64_t, Dim, (const TF_Tensor*, int))                                                         \
  F(void*, TensorData, (const TF_Tensor*))                                                         \
  F(void, DeleteTensor, (TF_Tensor*))                                                              \
  F(TF_OpDefinitionBuilder*, NewOpDefinitionBuilder, (const char*))                                \
  F(void, OpDefinitionBuilderAddAttr, (TF_OpDefinitionBuilder*, const char*))                      \
  F(void, OpDefinitionBuilderAddInput, (TF_OpDefinitionBuilder*, const char*))                     \
  F(void, OpDefinitionBuilderAddOutput, (TF_OpDefinitionBuilder*, const char*))                    \
  F(void, OpDefinitionBuilderSetShapeInferenceFunction,                                            \
    (TF_OpDefinitionBuilder*, void (*)(TF_ShapeInferenceContext*, TF_Status*)))                    \
  F(void, ShapeInferenceContextSetUnknownShape, (TF_ShapeInferenceContext*, TF_Status*))           \
  F(void, RegisterOpDefinition, (TF_OpDefinitionBuilder*, TF_Status*))                             \
  F(TF_KernelBuilder*, NewKernelBuilder,                                                           \
    (const char*, const char*, void* (*)(TF_OpKernelConstruction*),                                \
     void (*)(void*, TF_OpKernelContext*), void (*)(void*)))                                       \
  F(void, KernelBuilder_HostMemory, (TF_KernelBuilder*, const char*))                              \
  F(void, RegisterKernelBuilder, (const char*, TF_KernelBuilder*, TF_Status*))                     \
  F(void, OpKernelConstruction_GetAttrSize,                                                        \
    (TF_OpKernelConstruction*, const char*, int32_t*, int32_t*, TF_Status*))                       \
  F(void, OpKernelConstruction_GetAttrInt64List,                                                   \
    (TF_OpKernelConstruction*, const char*, int64_t*, int, TF_Status*))                            \
  F(void, OpKernelConstruction_GetAttrString,                                                      \
    (TF_OpKernelConstruction*, const char*, char*, size_t, TF_Status*))                            \
  F(void, OpKernelConstruction_Failure, (TF_OpKernelConstruction*, TF_Status*))                    \
  F(void, GetInput, (TF_OpKernelContext*, int, TF_Tensor**, TF_Status*))                           \
  F(TF_Tensor*, AllocateOutput,                                                                    \
    (TF_OpKernelContext*, int, int, const int64_t*, int, size_t, TF_Status*))                      \
  F(TF_Tensor*, AllocateTemp,                                                                      \
    (TF_OpKernelContext*, int, const int64_t*, int, TF_AllocatorAttributes*, TF_Status*))          \
  F(void, OpKernelContext_Failure, (TF_OpKernelContext*, TF_Status*))
// clang-format on

namespace pyronn::tf {

constexpr int kFloat = 1, kDouble = 2;  // TF_DataType

struct Api {
#define PYRONN_DECLARE(result, name, parameters) result(*name) parameters;
  PYRONN_TF_FUNCTIONS(PYRONN_DECLARE)
#undef PYRONN_DECLARE
};

// Throws Error if TensorFlow is not loaded or lacks a function.
const Api& api();

}  // namespace pyronn::tf
