// Lets a caller stop a long call on the CPU, as Python does for Ctrl-C.
#pragma once

#include <atomic>
#include <chrono>
#include <thread>

namespace pyronn {

// While one of these lives, parallel_for() on its thread checks it before every task.
class Interruption {
 public:
  static constexpr std::chrono::milliseconds kInterval{100};

  // `should_stop` runs on the constructing thread, at most once in each interval.
  explicit Interruption(int (*should_stop)());
  ~Interruption();

  // Returns the one that governs this thread's tasks, or null. The pool sets it for its workers.
  static Interruption*& current();

  // Returns whether the caller has asked to stop. On the caller's thread it first asks, if due.
  bool is_requested();

 private:
  using Clock = std::chrono::steady_clock;

  int (*const should_stop_)();
  Interruption* const outer_;
  const std::thread::id caller_ = std::this_thread::get_id();
  Clock::time_point due_ = Clock::now() + kInterval;
  std::atomic<bool> requested_{false};
};

}  // namespace pyronn
