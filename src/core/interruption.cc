#include "src/core/interruption.h"

#include <utility>

namespace pyronn {

Interruption::Interruption(int (*should_stop)())
    : should_stop_(should_stop), outer_(std::exchange(current(), this)) {}

Interruption::~Interruption() { current() = outer_; }

Interruption*& Interruption::current() {
  static thread_local Interruption* own = nullptr;
  return own;
}

bool Interruption::is_requested() {
  if (!requested_ && std::this_thread::get_id() == caller_ && Clock::now() >= due_) {
    current() = nullptr;  // the caller's function may run operators of its own
    requested_ = should_stop_() != 0;
    current() = this;
    due_ = Clock::now() + kInterval;
  }
  return requested_;
}

}  // namespace pyronn
