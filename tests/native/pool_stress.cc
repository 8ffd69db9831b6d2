// Nested, failing and concurrent calls of the thread pool, for ThreadSanitizer. Prints how many
// tasks ran exactly once, and how many errors came back.
#include <atomic>
#include <cstdio>
#include <stdexcept>
#include <thread>
#include <vector>

#include "src/core/thread_pool.h"

using pyronn::parallel_for;

int main() {
  std::atomic<int> ran_once{0}, caught{0};
  const auto caller = [&] {
    for (int round = 0; round < 100; ++round) {
      const int threads = 1 + round % 6;
      std::vector<int> runs(40), by_slot(threads);  // plain ints: a shared slot would be a race
      parallel_for(10, threads, [&](int64_t outer, int slot) {
        ++by_slot.at(slot);
        parallel_for(4, 3, [&](int64_t inner, int) { ++runs[4 * outer + inner]; });
      });
      for (int count : runs) ran_once += count == 1;
      try {
        parallel_for(20, threads, [](int64_t task, int) {
          if (task % 7 == 3) throw std::runtime_error("planted");
        });
      } catch (const std::runtime_error&) {
        ++caught;
      }
    }
  };
  std::vector<std::thread> callers;
  for (int k = 0; k < 8; ++k) callers.emplace_back(caller);
  for (std::thread& thread : callers) thread.join();
  std::printf("%d %d\n", ran_once.load(), caught.load());
}
