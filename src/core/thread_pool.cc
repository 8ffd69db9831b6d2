#include "src/core/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "src/core/error.h"
#include "src/core/interruption.h"

#ifdef _WIN32
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <windows.h>
#else
#include <pthread.h>
#include <sched.h>
#endif
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace pyronn {
namespace {

// Sets flush-to-zero and round-to-nearest, so that a result does not depend on the thread.
class FloatMode {
 public:
#if defined(__x86_64__)
  FloatMode() : saved_(_mm_getcsr()) { _mm_setcsr(0x9fc0); }
  ~FloatMode() { _mm_setcsr(static_cast<unsigned>(saved_)); }
#elif defined(__aarch64__)
  FloatMode() {
    asm volatile("mrs %0, fpcr" : "=r"(saved_));
    asm volatile("msr fpcr, %0" : : "r"(uint64_t{1} << 24) : "memory");
  }
  ~FloatMode() { asm volatile("msr fpcr, %0" : : "r"(saved_) : "memory"); }
#endif

 private:
  uint64_t saved_ = 0;
};

// The tasks of one run_tasks() call.
struct TaskGroup {
  const int64_t tasks;
  const int threads;
  const TaskFunction function;
  const void* const context;
  Interruption* const interruption = Interruption::current();
  std::atomic<int64_t> next{0};
  std::atomic<bool> failed{false};
  std::exception_ptr error{};
  int slots = 1;    // handed out so far; guarded by the pool's mutex
  int helpers = 0;  // still at work; likewise

  void work(int slot) noexcept {
    [[maybe_unused]] const FloatMode mode;
    try {
      for (int64_t task = next++; task < tasks; task = next++) {
        if (interruption && interruption->is_requested()) fail(Code::kCancelled, "interrupted");
        function(context, task, slot);
      }
    } catch (...) {
      next = tasks;
      if (!failed.exchange(true)) error = std::current_exception();
    }
  }
};

class Pool {
 public:
  void run(TaskGroup& group) {
    std::unique_lock<std::mutex> lock(mutex_);
    try {
      for (; workers_ < group.threads - 1; ++workers_) std::thread(&Pool::serve, this).detach();
    } catch (const std::system_error&) {
      // The threads that exist do the work.
    }
    open_.push_back(&group);
    lock.unlock();
    for (int k = 1; k < group.threads; ++k) opened_.notify_one();
    group.work(0);
    lock.lock();
    close(&group);
    const auto is_done = [&] { return group.helpers == 0; };
    // A helper's task may hold many nested ones, which stop only if this thread goes on asking.
    while (group.interruption && !left_.wait_for(lock, Interruption::kInterval, is_done)) {
      lock.unlock();
      group.interruption->is_requested();
      lock.lock();
    }
    left_.wait(lock, is_done);
  }

 private:
  void close(TaskGroup* group) {
    open_.erase(std::remove(open_.begin(), open_.end(), group), open_.end());
  }

  void serve() {
    std::unique_lock<std::mutex> lock(mutex_);
    for (;;) {
      opened_.wait(lock, [&] { return !open_.empty(); });
      TaskGroup* group = open_.front();
      const int slot = group->slots++;
      ++group->helpers;
      if (group->slots == group->threads) close(group);
      lock.unlock();
      Interruption::current() = group->interruption;
      group->work(slot);
      lock.lock();
      close(group);
      if (--group->helpers == 0) left_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable opened_, left_;
  std::vector<TaskGroup*> open_;
  int workers_ = 0;
};

// Never destroyed: joining threads while the process exits hangs on Windows. A forked child has
// none of the parent's threads, so it starts a pool of its own.
std::atomic<Pool*> the_pool{nullptr};
std::atomic<int> thread_limit{0};
#ifndef _WIN32
[[maybe_unused]] const int fork_handler =
    pthread_atfork(nullptr, nullptr, [] { the_pool = nullptr; });
#endif

Pool& pool() {
  Pool* current = the_pool;
  if (current) return *current;
  Pool* fresh = new Pool;
  if (the_pool.compare_exchange_strong(current, fresh)) return *fresh;
  delete fresh;
  return *current;
}

}  // namespace

int usable_cpus() {
#if defined(_WIN32)
  DWORD_PTR process = 0, system = 0;
  if (GetProcessAffinityMask(GetCurrentProcess(), &process, &system) && process != system) {
    return __builtin_popcountll(process);
  }
#elif defined(__linux__)
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof set, &set) == 0) return CPU_COUNT(&set);
#endif
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

void set_thread_limit(int limit) { thread_limit = limit; }

int thread_count() {
  const int limit = thread_limit;
  return limit > 0 ? std::min(limit, usable_cpus()) : usable_cpus();
}

void run_tasks(int64_t tasks, int threads, TaskFunction function, const void* context) {
  TaskGroup group{tasks, static_cast<int>(std::min<int64_t>(threads, tasks)), function, context};
  if (group.threads > 1) {
    pool().run(group);
  } else {
    group.work(0);
  }
  if (group.error) std::rethrow_exception(group.error);
}

}  // namespace pyronn
