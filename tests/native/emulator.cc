// Runs a block's threads as coroutines. Each runs alone from one barrier to the next, in rising
// order in one block and falling order in the next, so a missing barrier reads stale shared memory.
#include "tests/native/emulator.h"

#include <ucontext.h>

#include <vector>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#else
#define __sanitizer_start_switch_fiber(...)
#define __sanitizer_finish_switch_fiber(...)
#endif

Index threadIdx, blockIdx;

namespace {

constexpr size_t kStackBytes = 64 << 10;

// A coroutine that runs one thread of every block in turn.
struct Thread {
  std::vector<char> stack = std::vector<char>(kStackBytes);
  void* resume[5];
  bool started = false, finished = false;
};

std::vector<Thread> threads(1024);
Thread* current = nullptr;
void* scheduler[5];
[[maybe_unused]] const void* scheduler_stack;
[[maybe_unused]] size_t scheduler_bytes;
const std::function<void()>* body;
bool stray_barrier;

// These jumps skip the system call that swapcontext() makes.
[[gnu::noinline, gnu::no_sanitize_address]] void jump(void** to) { __builtin_longjmp(to, 1); }

[[gnu::noinline, gnu::no_sanitize_address]] void yield() {
  __sanitizer_start_switch_fiber(nullptr, scheduler_stack, scheduler_bytes);
  if (!__builtin_setjmp(current->resume)) jump(scheduler);
  __sanitizer_finish_switch_fiber(nullptr, &scheduler_stack, &scheduler_bytes);
}

void thread_main() {
  __sanitizer_finish_switch_fiber(nullptr, &scheduler_stack, &scheduler_bytes);
  for (;;) {
    (*body)();
    current->finished = true;
    yield();
  }
}

// Runs a thread up to its next barrier. True if it has finished instead.
[[gnu::noinline, gnu::no_sanitize_address]] bool advance(unsigned index) {
  threadIdx.x = index;
  current = &threads[index];
  current->finished = false;
  __sanitizer_start_switch_fiber(nullptr, current->stack.data(), kStackBytes);
  if (!__builtin_setjmp(scheduler)) {
    if (current->started) jump(current->resume);
    current->started = true;
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = {current->stack.data(), 0, kStackBytes};
    makecontext(&context, thread_main, 0);
    setcontext(&context);
  }
  __sanitizer_finish_switch_fiber(nullptr, nullptr, nullptr);
  const bool finished = current->finished;
  current = nullptr;
  return finished;
}

bool run_block(unsigned count) {
  const auto nth = [&](unsigned k) { return blockIdx.x % 2 ? count - 1 - k : k; };
  if (advance(nth(0))) {  // without a barrier, so the rest need no coroutine
    stray_barrier = false;
    for (unsigned k = 1; k < count; ++k) {
      threadIdx.x = nth(k);
      (*body)();
    }
    return !stray_barrier;
  }
  for (unsigned first = 1;; first = 0) {
    unsigned finished = 0;
    for (unsigned k = first; k < count; ++k) finished += advance(nth(k));
    if (finished == count) return true;
    if (finished > 0) {
      for (Thread& thread : threads) thread.started = false;
      return false;
    }
  }
}

}  // namespace

void __syncthreads() {
  if (current) return yield();
  stray_barrier = true;
}

bool run_grid(unsigned blocks, unsigned count, const std::function<void()>& kernel) {
  body = &kernel;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    if (!run_block(count)) return false;
  }
  return true;
}
