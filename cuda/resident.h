// Keeps a call's tables, such as its views, in device memory, so that a repeated call uploads
// nothing and a CUDA graph can replay it. Tables are recognised by their content.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "cuda/driver.h"

namespace pyronn::gpu {

// The tables of one context. Their memory is reused but never freed, because freeing device memory
// waits for the whole GPU. Every function here throws Error.
class ResidentTables {
 public:
  // Queues a copy from the host to this address, on the stream that the table is for.
  using Upload = std::function<void(void* device)>;

  // Returns the table's address for the work that is queued on the stream while the result is held.
  // The result is null if the table is too large to keep, or there is no memory for it.
  std::shared_ptr<const void> for_stream(const void* host, int64_t bytes, CUstream_st* stream,
                                         const Upload& upload);

  // Returns the table's address for the graph that the stream is capturing. The table stays there
  // until that graph, and every graph that was made from it, has been destroyed.
  const void* for_graph(const void* host, int64_t bytes, CUstream_st* stream);

 private:
  struct Table {
    void* device = nullptr;
    int64_t capacity = 0;
    std::vector<char> content;      // empty until the upload has been queued
    std::atomic<int> holders{0};    // calls in progress, or graphs
    unsigned long long stream = 0;  // the id of the only stream that reads it
    CUevent_st* last_use = nullptr;

    bool holds(const void* host, int64_t bytes) const;
    void remember(const void* host, int64_t bytes);
  };
  using Tables = std::list<Table>;

  static Tables::iterator make_room(Tables& tables, int64_t capacity, int64_t most);

  std::mutex mutex_;
  Tables of_streams_, of_graphs_;  // the most recently used come last
  CUstream_st* side_stream_ = nullptr;
};

}  // namespace pyronn::gpu
