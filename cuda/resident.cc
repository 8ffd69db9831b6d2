#include "cuda/resident.h"

#include <algorithm>
#include <cstring>

#include "src/core/error.h"

namespace pyronn::gpu {
namespace {

// Capacities are powers of two. Each has its own limit, so that many small tables cannot crowd out
// a large one. The limits add up to 79 MiB.
constexpr int64_t kLeastCapacity = 16 << 10, kMostCapacity = 16 << 20;
int64_t most_tables(int64_t capacity) { return std::clamp<int64_t>((4 << 20) / capacity, 2, 64); }

int64_t capacity_for(int64_t bytes) {
  int64_t capacity = kLeastCapacity;
  while (capacity < bytes) capacity *= 2;
  return capacity;
}

}  // namespace

bool ResidentTables::Table::holds(const void* host, int64_t bytes) const {
  return content.size() == static_cast<size_t>(bytes) && !std::memcmp(content.data(), host, bytes);
}

void ResidentTables::Table::remember(const void* host, int64_t bytes) {
  content.assign(static_cast<const char*>(host), static_cast<const char*>(host) + bytes);
}

// Adds a table if there are fewer than `most` of this capacity that nobody holds, and else empties
// the one of those that was used longest ago. Returns the list's end if the GPU's memory is full.
ResidentTables::Tables::iterator ResidentTables::make_room(Tables& tables, int64_t capacity,
                                                           int64_t most) {
  const auto is_free = [&](const Table& table) {
    return table.capacity == capacity && table.holders == 0;
  };
  if (std::count_if(tables.begin(), tables.end(), is_free) < most) {
    unsigned long long address = 0;
    const int result = driver().cuMemAlloc_v2(&address, capacity);
    if (result == 0) {
      Table& added = tables.emplace_front();
      added.device = reinterpret_cast<void*>(address);
      added.capacity = capacity;
    } else if (result != kOutOfMemory) {
      check(result, "cuMemAlloc");
    }
  }
  const auto table = std::find_if(tables.begin(), tables.end(), is_free);
  if (table != tables.end()) table->content.clear();
  return table;
}

// Each stream has its own copy, so the stream's order alone puts the upload ahead of every reader.
std::shared_ptr<const void> ResidentTables::for_stream(const void* host, int64_t bytes,
                                                       CUstream_st* stream, const Upload& upload) {
  if (bytes > kMostCapacity) return nullptr;
  unsigned long long id = 0;  // a stream's handle may be reused, but its id is not
  PYRONN_CALL(cuStreamGetId, stream, &id);
  const std::lock_guard<std::mutex> lock(mutex_);
  auto table = std::find_if(of_streams_.begin(), of_streams_.end(), [&](const Table& each) {
    return each.stream == id && each.holds(host, bytes);
  });
  if (table == of_streams_.end()) {
    const int64_t capacity = capacity_for(bytes);
    table = make_room(of_streams_, capacity, most_tables(capacity));
    if (table == of_streams_.end()) return nullptr;
    if (!table->last_use) PYRONN_CALL(cuEventCreate, &table->last_use, kEventDisableTiming);
    PYRONN_CALL(cuStreamWaitEvent, stream, table->last_use, 0);
    upload(table->device);
    table->stream = id;
    table->remember(host, bytes);
  }
  of_streams_.splice(of_streams_.end(), of_streams_, table);
  ++table->holders;
  // If the event cannot be recorded, nothing tells when the table is free, so it stays held.
  return {table->device, [&held = *table, stream](const void*) {
            if (driver().cuEventRecord(held.last_use, stream) == 0) --held.holders;
          }};
}

const void* ResidentTables::for_graph(const void* host, int64_t bytes, CUstream_st* stream) {
  int status = 0;
  CUgraph_st* graph = nullptr;
  PYRONN_CALL(cuStreamGetCaptureInfo_v2, stream, &status, nullptr, &graph, nullptr, nullptr);
  const std::lock_guard<std::mutex> lock(mutex_);
  auto table = std::find_if(of_graphs_.begin(), of_graphs_.end(),
                            [&](const Table& each) { return each.holds(host, bytes); });
  if (table == of_graphs_.end()) {
    table = make_room(of_graphs_, capacity_for(bytes), 1);
    if (table == of_graphs_.end())
      fail(Code::kResourceExhausted, "there are no ", bytes, " bytes of GPU memory left");
    // The copy runs now, beside the capture, and so is no part of the graph.
    if (!side_stream_) PYRONN_CALL(cuStreamCreate, &side_stream_, kStreamNonBlocking);
    PYRONN_CALL(cuMemcpyHtoDAsync_v2, reinterpret_cast<uintptr_t>(table->device), host, bytes,
                side_stream_);
    PYRONN_CALL(cuStreamSynchronize, side_stream_);
    table->remember(host, bytes);
  }
  // The driver calls this once the last graph is gone and its last launch has ended.
  const auto release = [](void* held) { --static_cast<Table*>(held)->holders; };
  CUuserObject_st* holder = nullptr;
  PYRONN_CALL(cuUserObjectCreate, &holder, &*table, release, 1, kNoDestructorSync);
  ++table->holders;
  PYRONN_CALL(cuGraphRetainUserObject, graph, holder, 1, kMoveReference);
  return table->device;
}

}  // namespace pyronn::gpu
