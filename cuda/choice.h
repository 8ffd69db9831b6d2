// Chooses how a call runs on the GPU: with which symmetry, and with which row of the kernel table.
#pragma once

#include <vector>

#include "cuda/kernel_table.h"
#include "src/core/symmetry.h"

namespace pyronn::gpu {

// A row of the table.
struct Variant {
  const char* name;
  Kernel kernel;
  Task task;
  Family family;
  int resident_blocks;  // on one multiprocessor, at least
  TileShape tile;
};

inline int64_t ceil_div(int64_t count, int64_t step) { return (count + step - 1) / step; }

// The number of 2D items that are packed side by side.
int width_for(const Plan& plan, int64_t items);

// Returns the symmetry that promises the shortest time, or null if none saves any.
const Symmetry* choose_symmetry(const Plan& plan, const std::vector<Symmetry>& symmetries);

// Returns the kernel for a task, where `width` is that of a planar group. A plan without views
// holds wedges. If `name` is not null this returns that kernel, or throws Error if it cannot serve.
const Variant& choose_variant(Task task, const Plan& plan, int width, const char* name);

}  // namespace pyronn::gpu
