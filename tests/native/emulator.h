// Just enough of CUDA C++ to compile cuda/kernels.cu for the host. emulator.cc runs the threads.
#pragma once

#include <math.h>
#include <string.h>

#include <cstdlib>
#include <functional>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static  // blocks run one after another

struct Index {
  unsigned x;
};
extern Index threadIdx, blockIdx;

struct alignas(16) float4 {
  float x, y, z, w;
};

void __syncthreads();
void __syncwarp();
unsigned __ballot_sync(unsigned lanes, bool vote);

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int min(int a, int b) { return a < b ? a : b; }
inline int max(int a, int b) { return a > b ? a : b; }

template <class T>
T __ldg(const T* address) {
  if (reinterpret_cast<size_t>(address) % alignof(T)) std::abort();  // a fault on a GPU too
  return *address;
}

inline float __fdividef(float a, float b) { return a / b; }

inline float __fadd_rd(float a, float b) {
  const float sum = a + b, part = sum - a;
  const float error = (a - (sum - part)) + (b - part);  // exact
  return error < 0 ? nextafterf(sum, -INFINITY) : sum;
}

inline float __fmaf_rd(float a, float b, float c) {
  const double sum = double{a} * b + c;
  const float nearest = static_cast<float>(sum);
  return nearest > sum ? nextafterf(nearest, -INFINITY) : nearest;
}

inline int __float_as_int(float a) {
  int bits;
  memcpy(&bits, &a, sizeof bits);
  return bits;
}

// False if the threads of a block, or of a warp, did not all meet at the same barriers.
bool run_grid(unsigned blocks, unsigned threads, const std::function<void()>& kernel);
