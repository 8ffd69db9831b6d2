// The voxel-driven pair for the wedges of a helical scan. src/core/wedge.h has the formula.
//
// These kernels read the caller's array as it is. A warp's lanes lie along x or u, and a thread
// owns a few cells along z or v, which share the costly shadow of a voxel column.
#pragma once

#include "cuda/device.h"
#include "src/core/wedge_optics.h"

namespace pyronn::gpu {

// The first of a thread's cells along each axis.
template <class Tile>
struct WedgeThread {
  int at[3];

  PYRONN_INLINE explicit WedgeThread(const Block& block)
      : at{(block.at[0] * kWarp + lane()) * Tile::kCells0, block.at[1] * kWarps + warp(),
           block.at[2] * Tile::kCells2} {}
};

// Whether a half-turn's rows come near any slice from `low` to `high`.
PYRONN_INLINE bool sees(Ramp<float> rows, int nv, float low, float high) {
  const float a = fmadd(low, rows.step, rows.start), b = fmadd(high, rows.step, rows.start);
  return maximum(a, b) > 0 && minimum(a, b) < nv - 1;
}

// Blocks: x, y, z.
template <class Tile>
PYRONN_INLINE void wedge_backproject(const Arguments& a) {
  constexpr int kDepth = Tile::kCells2;
  const Block block(a);
  const WedgeThread<Tile> thread(block);
  if (thread.at[0] >= a.n[0] || thread.at[1] >= a.n[1]) return;
  const float x = thread.at[0] - middle(a.n[0]), y = thread.at[1] - middle(a.n[1]),
              z = thread.at[2];
  const WedgeView* wedges = a.wedges + block.geometry(a) * a.views;
  const Range views = block.share(a, {0, a.views});
  const unsigned nu = a.nu;

  // The half-turns along one line share their shadow and their sum of confidences.
  float sums[kDepth] = {};
  for (int first = views.begin, end = first + 1; first < views.end; first = end++) {
    while (end < views.end && wedges[end].follows) ++end;
    const WedgeShadow<float> shadow(wedges[first], x, y);
    float terms[kDepth] = {}, totals[kDepth] = {};
    const int last_turn = end - first + wedges[end - 1].after;
    for (int turn = -wedges[first].before; turn < last_turn; ++turn) {
      const Ramp<float> rows = shadow.rows(turn);
      if (!sees(rows, a.nv, z, z + (kDepth - 1))) continue;
      const RowConfidence confidence(rows, a.nv);
      float weights[kDepth];
#pragma unroll
      for (int k = 0; k < kDepth; ++k) totals[k] += weights[k] = confidence(z + k);
      const Split u(shadow.column(turn), a.nu);
      if (turn < 0 || turn >= end - first || u.cell < -1 || u.cell >= a.nu) continue;
      // A column past the detector's edge is read as its neighbour, with no weight.
      const float left = u.cell < 0 ? 0 : 1 - u.fraction,
                  right = u.cell + 1 < a.nu ? u.fraction : 0;
      const float* view = block.input(a.sinogram) + (first + turn) * int64_t{a.nv} * a.nu;
      const uint64_t columns[2] = {opaque(view + max(u.cell, 0)),
                                   opaque(view + min(u.cell + 1, a.nu - 1))};
      const auto in_row = [&](unsigned start) {
        const auto cell = [&](int side) {
          return __ldg(reinterpret_cast<const float*>(columns[side]) + start);
        };
        return fmadd(cell(0), left, cell(1) * right);
      };
#pragma unroll
      for (int k = 0; k < kDepth; ++k) {
        const float position = fmadd(z + k, rows.step, rows.start);
        const Split row(position, 0, a.nv - 2.0f);
        const float low = in_row(row.cell * nu), high = in_row(row.cell * nu + nu);
        if (weights[k] > 0) terms[k] += weights[k] * fmadd(high - low, position - row.whole, low);
      }
    }
#pragma unroll
    for (int k = 0; k < kDepth; ++k)
      sums[k] = fmadd(terms[k], reciprocal(maximum(totals[k], kLeastConfidence)), sums[k]);
  }
#pragma unroll
  for (int k = 0; k < kDepth; ++k)
    block.write(a, a.n[2], thread.at[1], thread.at[0], thread.at[2] + k, sums[k]);
}

// A thread follows its rays along the axis of the plane that crosses the fewest voxels per step,
// and gathers from the voxels whose shadows lie within one pixel of its own. Blocks: u, views, v.
template <class Tile>
PYRONN_INLINE void wedge_project(const Arguments& a) {
  constexpr int kStrip = Tile::kCells0, kRows = Tile::kCells2;
  constexpr float kReach = 1.01f;
  const Block block(a);
  const WedgeThread<Tile> thread(block);
  if (thread.at[0] >= a.nu || thread.at[1] >= a.views) return;
  const float u = thread.at[0], v = thread.at[2];
  const WedgeView wedge = a.wedges[block.geometry(a) * a.views + thread.at[1]];
  const bool along_x = magnitude(wedge.across[1]) >= magnitude(wedge.across[0]);
  const int steps = along_x ? a.n[0] : a.n[1], width = along_x ? a.n[1] : a.n[0];
  const float per_step = wedge.columns * (along_x ? wedge.across[0] : wedge.across[1]);
  const float per_cell = wedge.columns * (along_x ? wedge.across[1] : wedge.across[0]);
  const float centre = fmadd(wedge.columns, wedge.across[3], wedge.axis_column);
  const int64_t plane = int64_t{a.n[0]} * a.n[1];

  float sums[kStrip][kRows] = {};
  const auto add_column = [&](int x, int y) {
    const WedgeShadow<float> shadow(wedge, x - middle(a.n[0]), y - middle(a.n[1]));
    const Ramp<float> rows = shadow.rows(0);
    Span<float> level{-1e9f, 1e9f};
    level.narrow(fmadd(middle(a.n[2]), rows.step, rows.start), rows.step, v - kReach,
                 v + (kRows - 1 + kReach));
    const Range slices = cells_in(level, a.n[2]);
    const float* voxels = block.input(a.volume) + int64_t{y} * a.n[0] + x;
    const RowConfidence own(rows, a.nv);
    constexpr int kAtOnce = kRows + 2;
    float in_rows[kRows] = {};
    for (int first = slices.begin; first < slices.end; first += kAtOnce) {
      const float z = first;
      float totals[kAtOnce] = {};
      for (int turn = -wedge.before; turn <= wedge.after; ++turn) {
        if (!sees(shadow.rows(turn), a.nv, z, z + (kAtOnce - 1))) continue;
        const RowConfidence confidence(shadow.rows(turn), a.nv);
#pragma unroll
        for (int k = 0; k < kAtOnce; ++k) totals[k] += confidence(z + k);
      }
#pragma unroll
      for (int k = 0; k < kAtOnce; ++k) {
        const float weight = own(z + k) * reciprocal(maximum(totals[k], kLeastConfidence));
        const bool counts = first + k < slices.end && weight > 0;
        const float value = counts ? weight * __ldg(voxels + (first + k) * plane) : 0;
        const float distance = fmadd(z + k, rows.step, rows.start) - v;
#pragma unroll
        for (int r = 0; r < kRows; ++r) in_rows[r] = fmadd(value, hat(distance - r), in_rows[r]);
      }
    }
#pragma unroll
    for (int s = 0; s < kStrip; ++s) {
      const float share = hat(shadow.column(0) - (u + s));
#pragma unroll
      for (int r = 0; r < kRows; ++r) sums[s][r] = fmadd(in_rows[r], share, sums[s][r]);
    }
  };
  const Range own_steps = block.share(a, {0, steps});
  for (int step = own_steps.begin; step < own_steps.end; ++step) {
    Span<float> near{-1e9f, 1e9f};
    near.narrow(fmadd(step - middle(steps), per_step, centre), per_cell, u - kReach,
                u + (kStrip - 1 + kReach));
    const Range cells = cells_in(near, width);
    for (int k = cells.begin; k < cells.end; ++k)
      add_column(along_x ? step : k, along_x ? k : step);
  }
#pragma unroll
  for (int cell = 0; cell < kStrip * kRows; ++cell) {
    const int s = cell / kRows, r = cell % kRows;
    if (thread.at[0] + s < a.nu)
      block.write(a, a.nv, thread.at[1], thread.at[0] + s, thread.at[2] + r, sums[s][r]);
  }
}

}  // namespace pyronn::gpu
