// Runs a block's threads as coroutines. Each runs alone from one barrier to the next, in rising
// order in one block and falling order in the next, so a missing barrier reads stale shared memory.
#include "tests/native/emulator.h"

#include <ucontext.h>

#include <optional>
#include <utility>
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

constexpr unsigned kLanes = 32;

enum class Stop { kWarpBarrier, kBlockBarrier, kEnd };

// A coroutine that runs one thread of every block in turn.
struct Thread {
  std::vector<char> stack = std::vector<char>(kStackBytes);
  void* resume[5];
  bool started = false;
  Stop stop;
};

std::vector<Thread> threads(1024);
Thread* current = nullptr;
void* scheduler[5];
[[maybe_unused]] const void* scheduler_stack;
[[maybe_unused]] size_t scheduler_bytes;
const std::function<void()>* body;
unsigned votes, ballot;  // of the warp that runs: those so far, and those at its last barrier

// These jumps skip the system call that swapcontext() makes.
[[gnu::noinline, gnu::no_sanitize_address]] void jump(void** to) { __builtin_longjmp(to, 1); }

[[gnu::noinline, gnu::no_sanitize_address]] void yield(Stop stop) {
  current->stop = stop;
  __sanitizer_start_switch_fiber(nullptr, scheduler_stack, scheduler_bytes);
  if (!__builtin_setjmp(current->resume)) jump(scheduler);
  __sanitizer_finish_switch_fiber(nullptr, &scheduler_stack, &scheduler_bytes);
}

void thread_main() {
  __sanitizer_finish_switch_fiber(nullptr, &scheduler_stack, &scheduler_bytes);
  for (;;) {
    (*body)();
    yield(Stop::kEnd);
  }
}

// Runs a thread up to its next barrier.
[[gnu::noinline, gnu::no_sanitize_address]] Stop advance(unsigned index) {
  threadIdx.x = index;
  current = &threads[index];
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
  return current->stop;
}

// Runs `count` threads or warps in the order of this block. Empty unless all stop for one reason.
template <class Run>
std::optional<Stop> run_each(unsigned count, const Run& run) {
  const auto nth = [&](unsigned k) { return run(blockIdx.x % 2 ? count - 1 - k : k); };
  const std::optional<Stop> stop = nth(0);
  for (unsigned k = 1; k < count; ++k) {
    if (nth(k) != stop) return {};
  }
  return stop;
}

std::optional<Stop> run_warp(unsigned warp) {
  for (;;) {
    ballot = std::exchange(votes, 0);
    const auto stop =
        run_each(kLanes, [&](unsigned lane) { return advance(warp * kLanes + lane); });
    if (stop != Stop::kWarpBarrier) return stop;
  }
}

bool run_block(unsigned count) {
  std::optional<Stop> stop = Stop::kBlockBarrier;
  while (stop == Stop::kBlockBarrier) stop = run_each(count / kLanes, run_warp);
  if (stop) return true;
  for (Thread& thread : threads) thread.started = false;
  return false;
}

}  // namespace

void __syncthreads() { yield(Stop::kBlockBarrier); }
void __syncwarp() { yield(Stop::kWarpBarrier); }

unsigned __ballot_sync(unsigned lanes, bool vote) {
  votes |= unsigned{vote} << threadIdx.x % kLanes;
  __syncwarp();
  return ballot & lanes;
}

bool run_grid(unsigned blocks, unsigned count, const std::function<void()>& kernel) {
  body = &kernel;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    if (!run_block(count)) return false;
  }
  return true;
}
