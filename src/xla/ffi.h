// The part of XLA's foreign function interface that the handlers use. It is a C ABI whose minor
// versions only append, so no XLA header is read and one binary serves JAX and TensorFlow alike.
//
// Names follow xla/ffi/api/c_api.h, and a test compares every offset with that header. A struct
// that only XLA creates ends at the last member that is read here.
#pragma once

#include <cstddef>
#include <cstdint>

namespace pyronn::ffi {

constexpr int kMajorVersion = 0, kOldestMinorVersion = 1;
constexpr int kMetadataExtension = 1, kExecuteStage = 3;
constexpr uint32_t kCommandBufferCompatible = 1;  // a handler's trait
constexpr int kArrayAttribute = 1, kStringAttribute = 4;
constexpr int kS64 = 5, kU32 = 8, kF32 = 11, kF64 = 12;  // element types

struct Error;
struct ExecutionContext;

struct Extension {
  size_t struct_size;
  int type;
  Extension* next;
};

// Most structs start with these. `struct_size` reaches to the end of the last member.
#define PYRONN_FFI_HEADER \
  size_t struct_size;     \
  Extension* extension_start

struct Api_Version {
  PYRONN_FFI_HEADER;
  int major_version, minor_version;
};

struct Metadata {
  size_t struct_size;
  Api_Version api_version;
  uint32_t traits;
};

struct Metadata_Extension {
  Extension extension_base;
  Metadata* metadata;
};

struct Buffer {
  PYRONN_FFI_HEADER;
  int dtype;
  void* data;
  int64_t rank;
  int64_t* dims;
};

struct ByteSpan {
  const char* ptr;
  size_t len;
};

struct Array {
  int dtype;
  size_t size;
  void* data;
};

struct Args {
  PYRONN_FFI_HEADER;
  int64_t size;
  int* types;
  Buffer** args;
};

struct Rets {
  PYRONN_FFI_HEADER;
  int64_t size;
  int* types;
  Buffer** rets;
};

struct Attrs {
  PYRONN_FFI_HEADER;
  int64_t size;
  int* types;
  ByteSpan** names;
  void** attrs;
};

struct Error_Create_Args {
  PYRONN_FFI_HEADER;
  const char* message;
  int errc;
};

struct Error_Destroy_Args {
  PYRONN_FFI_HEADER;
  Error* error;
};

struct Stream_Get_Args {
  PYRONN_FFI_HEADER;
  ExecutionContext* ctx;
  void* stream;
};

struct DeviceMemory_Allocate_Args {
  PYRONN_FFI_HEADER;
  ExecutionContext* ctx;
  size_t size, alignment;
  void* data;
};

struct DeviceMemory_Free_Args {
  PYRONN_FFI_HEADER;
  ExecutionContext* ctx;
  size_t size;
  void* data;
};

struct Api {
  PYRONN_FFI_HEADER;
  Api_Version api_version;
  const void* internal_api;
  Error* (*XLA_FFI_Error_Create)(Error_Create_Args*);
  void* unused_1;
  void (*XLA_FFI_Error_Destroy)(Error_Destroy_Args*);
  void* unused_2;
  Error* (*XLA_FFI_Stream_Get)(Stream_Get_Args*);
  void* unused_3[4];
  Error* (*XLA_FFI_DeviceMemory_Allocate)(DeviceMemory_Allocate_Args*);
  Error* (*XLA_FFI_DeviceMemory_Free)(DeviceMemory_Free_Args*);
};

struct CallFrame {
  PYRONN_FFI_HEADER;
  const Api* api;
  ExecutionContext* ctx;
  int stage;
  Args args;
  Rets rets;
  Attrs attrs;
};

#undef PYRONN_FFI_HEADER

}  // namespace pyronn::ffi
