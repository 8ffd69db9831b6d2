// What the two halves of the stand-in for CUDA share. fake_driver.cc describes it.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "cuda/driver.h"

#define EXPORT extern "C" __attribute__((visibility("default")))

namespace fake {

constexpr int kDevices = 2, kMultiprocessors = 4;

// The calling thread's context, or 0. Device k has the primary context k + 1. Tests may make any
// larger number current, which is then another context of device 0.
extern thread_local uintptr_t context;

// Records a call, and returns the error that a test has asked for, or 0.
int enter(const std::string& name, const std::string& detail = "", CUstream_st* stream = nullptr);

// Records and queues a call that touches the memory of any device.
int queue_copy(const std::string& name, size_t bytes, CUstream_st* stream,
               const std::function<void()>& copy);

CUstream_st* create_stream();
int finish_stream(CUstream_st* stream);

// Memory of the current device. It faults on any access but a copy's, or a kernel's of that device.
void* allocate(size_t bytes);
int device_of(const void* address);  // -1 for the host

}  // namespace fake
