// What the library keeps for each CUDA context. Every function here throws Error.
#pragma once

#include <array>
#include <cstdint>
#include <mutex>

#include "cuda/driver.h"
#include "cuda/kernel_table.h"
#include "cuda/resident.h"

namespace pyronn::gpu {

class Context {
 public:
  // That of the calling thread. The first call in a context loads the kernels.
  static Context& current();

  // Why the kernels cannot run on this driver or GPU. Null if they can, and only then may the
  // functions below be called.
  const char* obstacle() const { return obstacle_; }

  int multiprocessors() const { return multiprocessors_; }

  // Queues the blocks, in as many launches as it takes to keep each one short. `updates` estimates
  // the work of them all, as the number of interpolations.
  void launch(Kernel kernel, int64_t blocks, double updates, Arguments arguments,
              void* stream) const;

  // Queues a copy to the device. `host` may be freed on return.
  void upload(void* device, const void* host, int64_t bytes, void* stream);

  // Makes a table readable by the work that is queued on the stream while the result is held. Only
  // a table that the device does not have yet is uploaded, to `spare` if it cannot be kept there.
  std::shared_ptr<const void> place(const void* host, int64_t bytes, void* spare, void* stream);

 private:
  explicit Context(const char* obstacle = nullptr) : obstacle_(obstacle) {}
  static Context* load();

  const char* const obstacle_;
  std::array<CUfunc_st*, static_cast<size_t>(Kernel::kCount)> functions_{};
  int multiprocessors_ = 0, has_time_limit_ = 0;

  ResidentTables tables_;

  // An asynchronous copy may read its source at any time until it is done. So uploads go through a
  // ring of page-locked slots, each with an event that tells when it is free again.
  static constexpr int64_t kSlots = 64, kSlotBytes = 256 << 10;
  std::mutex ring_mutex_;
  void* ring_ = nullptr;
  std::array<CUevent_st*, kSlots> slot_free_{};
  int64_t next_slot_ = 0;
};

// While this lasts, a context of the device with that ordinal is current: the one that was, or else
// its primary one. A negative ordinal changes nothing.
class DeviceScope {
 public:
  explicit DeviceScope(int ordinal);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  bool pushed_ = false;
};

// While a stream is being captured, CUDA refuses calls such as an allocation, even from other
// threads, in case they belong in the graph. Ours do not, so this lifts that rule for its thread.
class RelaxedCapture {
 public:
  RelaxedCapture() { exchange(); }
  ~RelaxedCapture() { exchange(); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

 private:
  void exchange();

  int other_mode_ = kRelaxedCapture;
};

// These work on any driver. The copies follow the stream's earlier work, and wait until done.
void copy_to_host(void* host, const void* device, int64_t bytes, void* stream);
void copy_to_device(void* device, const void* host, int64_t bytes, void* stream);
void synchronise_context();
bool is_capturing(void* stream);

}  // namespace pyronn::gpu
