#include "src/core/scratch.h"

#include <atomic>
#include <cstdlib>

#include "src/core/error.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace pyronn {
namespace {

#ifdef _WIN32
// Windows gives large freed blocks back to the system, and faulting their pages in again can take a
// tenth of a call. So one block of middling size is kept, with its size in its first bytes.
std::atomic<void*> spare{nullptr};

bool is_worth_keeping(size_t size) { return size >= size_t{1} << 20 && size <= size_t{32} << 20; }

void* acquire(size_t& size) {
  void* block = is_worth_keeping(size) ? spare.exchange(nullptr) : nullptr;
  if (block && *static_cast<size_t*>(block) >= size) {
    size = *static_cast<size_t*>(block);
    return block;
  }
  std::free(block);
  return std::malloc(size);
}

void release(void* block, size_t size) {
  if (is_worth_keeping(size)) {
    *static_cast<size_t*>(block) = size;
    block = spare.exchange(block);
  }
  std::free(block);
}
#else
void* acquire(size_t& size) { return std::malloc(size); }
void release(void* block, size_t) { std::free(block); }
#endif

}  // namespace

Scratch::Scratch(int64_t count) {
  // Huge pages save most of the page faults and TLB misses of a large, short-lived buffer.
  constexpr size_t kHugePage = size_t{2} << 20;
  const size_t bytes = static_cast<size_t>(count) * sizeof(float);
  const size_t alignment = bytes >= 2 * kHugePage ? kHugePage : 64;
  size_ = bytes + alignment;
  block_ = acquire(size_);
  if (!block_) fail(Code::kResourceExhausted, "out of memory for ", bytes, " bytes of scratch");
  const uintptr_t address = reinterpret_cast<uintptr_t>(block_);
  data_ = reinterpret_cast<float*>(static_cast<char*>(block_) + (0 - address) % alignment);
#ifdef __linux__
  if (alignment == kHugePage) madvise(data_, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
}

Scratch::~Scratch() { release(block_, size_); }

}  // namespace pyronn
