#include "src/core/scratch.h"

#include <cstdlib>

#include "src/core/error.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace pyronn {

Scratch::Scratch(int64_t count) {
  // Huge pages save most of the page faults and TLB misses of a large, short-lived buffer.
  constexpr size_t kHugePage = size_t{2} << 20;
  const size_t bytes = static_cast<size_t>(count) * sizeof(float);
  const size_t alignment = bytes >= 2 * kHugePage ? kHugePage : 64;
  block_ = std::malloc(bytes + alignment);
  if (!block_) fail(Code::kResourceExhausted, "out of memory for ", bytes, " bytes of scratch");
  const uintptr_t address = reinterpret_cast<uintptr_t>(block_);
  data_ = reinterpret_cast<float*>(static_cast<char*>(block_) + (0 - address) % alignment);
#ifdef __linux__
  if (alignment == kHugePage) madvise(data_, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
}

Scratch::~Scratch() { std::free(block_); }

}  // namespace pyronn
