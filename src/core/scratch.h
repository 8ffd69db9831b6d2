// Uninitialised, cache-line aligned floats that last for one call.
#pragma once

#include <cstddef>
#include <cstdint>

namespace pyronn {

class Scratch {
 public:
  explicit Scratch(int64_t count);  // throws Error if the memory is not there
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  float* data() const { return data_; }

 private:
  size_t size_;
  void* block_;
  float* data_;
};

}  // namespace pyronn
