// Raw float32 files and timing, for both programs.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <string>

[[noreturn]] inline void fail(const std::string& message) {
  std::fprintf(stderr, "error: %s\n", message.c_str());
  std::exit(1);
}

inline void read_file(const std::string& path, void* data, size_t bytes) {
  std::ifstream file(path, std::ios::binary);
  if (!file.read(static_cast<char*>(data), bytes) || file.peek() != EOF)
    fail(path + " must be a file of " + std::to_string(bytes) + " bytes");
}

inline void write_file(const std::string& path, const void* data, size_t bytes) {
  std::ofstream file(path, std::ios::binary);
  if (!file.write(static_cast<const char*>(data), bytes).flush()) fail("could not write " + path);
}

// Calls at least once, and prints the seconds of the fastest call.
template <class Call>
void time_calls(int repeats, const Call& call) {
  double best = std::numeric_limits<double>::infinity();
  do {
    const auto start = std::chrono::steady_clock::now();
    call();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    best = std::min(best, taken.count());
  } while (--repeats > 0);
  std::printf("%g\n", best);
}
