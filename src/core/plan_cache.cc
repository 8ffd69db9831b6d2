#include "src/core/plan_cache.h"

#include <algorithm>
#include <cstring>
#include <list>
#include <mutex>
#include <tuple>

namespace pyronn {
namespace {

// A view takes about 400 bytes with its vectors and symmetries.
constexpr size_t kMostPlans = 32, kMostViews = 1 << 14;

struct Entry {
  Scan scan;  // it points to these vectors
  std::vector<double> vectors;
  std::shared_ptr<const PreparedPlan> prepared;

  bool serves(const Scan& other) const {
    const auto key = [](const Scan& s) {
      return std::tie(s.views, s.geometries, s.batch, s.beam, s.surface, s.weighting, s.volume,
                      s.detector);
    };
    return key(scan) == key(other) &&
           std::memcmp(vectors.data(), other.vectors, vectors.size() * sizeof(double)) == 0;
  }
};

// Nobody waits for the mutex: a thread that finds it locked does without the cache. That keeps a
// child alive which was forked while another thread held it.
struct Cache {
  std::mutex mutex;
  std::list<Entry> entries;  // the last one used comes first
  size_t views = 0;
};

Cache& cache = *new Cache;  // never destroyed, since other threads may still call at exit

}  // namespace

std::shared_ptr<const PreparedPlan> cached_plan(const Scan& scan) {
  const size_t views = scan.geometries * scan.views;
  if (views == 0 || views > kMostViews) return std::make_shared<PreparedPlan>(make_plan(scan));
  std::list<Entry>& entries = cache.entries;
  if (const std::unique_lock lock{cache.mutex, std::try_to_lock}) {
    const auto found = std::find_if(entries.begin(), entries.end(),
                                    [&](const Entry& entry) { return entry.serves(scan); });
    if (found != entries.end()) {
      entries.splice(entries.begin(), entries, found);
      return found->prepared;
    }
  }
  Entry entry{scan, {scan.vectors, scan.vectors + views * kViewNumbers}, nullptr};
  entry.scan.vectors = entry.vectors.data();
  const auto prepared = entry.prepared = std::make_shared<PreparedPlan>(make_plan(entry.scan));
  if (const std::unique_lock lock{cache.mutex, std::try_to_lock}) {
    entries.push_front(std::move(entry));
    cache.views += views;
    for (; entries.size() > kMostPlans || cache.views > kMostViews; entries.pop_back()) {
      cache.views -= entries.back().prepared->plan.views.size();
    }
  }
  return prepared;
}

}  // namespace pyronn
