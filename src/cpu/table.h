// The arrays of the planar and the general layout, as their engines read and write them.
//
// A table is a stack of rows: the slices of a volume, or the views of a sinogram. A row is a line
// of cells along p or, in 3D, a plane of them along q and p. It has a border of zeros, so a
// position that is clamped to the border needs no bounds check.
#pragma once

#include "src/cpu/repack.h"

namespace pyronn::PYRONN_TARGET {

constexpr int kBorder = 2;

// It may hold just a block of its array: these rows, and these cells of each.
struct Table {
  float* data;
  Range rows, q, p;
  int64_t row_stride;  // in floats
  uint32_t q_stride;   // in cells

  PYRONN_INLINE float* row(int index) const { return data + (index - rows.begin) * row_stride; }
};

// A table of `cell` floats per cell, without its memory. Rows are an odd number of cache lines
// apart, so that they fall into different cache sets.
template <class Engine>
Table lay_out(Range rows, Range q, Range p, int cell) {
  const uint32_t q_stride = count_of(p) + 2 * kBorder;
  const int64_t cells = int64_t{q_stride} * (Engine::kPlanes ? count_of(q) + 2 * kBorder : 1);
  return {nullptr, rows, q, p, ((cells * cell + 15) / 16 | 1) * 16, q_stride};
}

// The first cell of line q that is not border.
template <class Engine>
PYRONN_INLINE int64_t line_start(const Table& table, int q) {
  return (Engine::kPlanes ? int64_t{q - table.q.begin + kBorder} * table.q_stride : 0) + kBorder;
}

// The job's input as a table.
template <class Engine>
class PackedInput {
 public:
  PackedInput(const Job& job, const Stack& stack)
      : table_(lay_out<Engine>({0, stack.rows}, {0, stack.nq}, {0, stack.np}, Engine::kWidth)),
        // The last packet and the last window of the last row may reach past its end.
        memory_(stack.rows * table_.row_stride + kLanes * Engine::kWidth + kOverreach) {
    table_.data = memory_.data();
    fill_zero(table_.row(stack.rows), kLanes * Engine::kWidth);
    parallel_for(ceil_div(stack.rows, 16), job.threads, [&](int64_t task, int) {
      const Range rows = block_of(task, 16, stack.rows);
      if (Engine::kPlanes) fill_zero(table_.row(rows.begin), count_of(rows) * table_.row_stride);
      for (int row = rows.begin; row < rows.end && !Engine::kPlanes; ++row) {
        fill_zero(table_.row(row), kBorder * Engine::kWidth);
        std::fill(cell(row, 0, stack.np), table_.row(row + 1), 0.0f);
      }
      for (int q = 0; q < stack.nq; ++q) {
        transfer<Engine::kWidth, Transfer::kRead>(job, stack, stack.offset(rows.begin, q, 0),
                                                  count_of(rows), stack.np,
                                                  {cell(rows.begin, q, 0), table_.row_stride});
      }
    });
  }

  PYRONN_INLINE const Table& table() const { return table_; }
  PYRONN_INLINE float* cell(int row, int q, int p) const {
    return table_.row(row) + (line_start<Engine>(table_, q) + p) * Engine::kWidth;
  }

 private:
  Table table_;
  Scratch memory_;
};

// Like for_each_block(), for the blocks of a job's output. The copies of a symmetric job add to the
// mirror images of their block too. So an axis that has several blocks is cut at its middle, and
// the parts take turns: within one part, no two blocks have a cell or a mirror image in common.
template <class Body>
void for_each_output_block(const Job& job, const Stack& stack, const int (&size)[3], int64_t floats,
                           const Body& body) {
  const int n[3] = {stack.rows, stack.nq, stack.np};
  int cut[3];
  for (int k = 0; k < 3; ++k) {
    const bool is_mirrored = job.symmetry && (k == 2 || !stack.is_sinogram);
    cut[k] = is_mirrored && n[k] > size[k] ? (n[k] + 1) / 2 : n[k];
  }
  for (int part = 0; part < 8; ++part) {
    int first[3], count[3];
    for (int k = 0; k < 3; ++k) {
      first[k] = part >> k & 1 ? cut[k] : 0;
      count[k] = (part >> k & 1 ? n[k] : cut[k]) - first[k];
    }
    if (std::min({count[0], count[1], count[2]}) == 0) continue;
    const auto moved = [&](int k, Range range) {
      return Range{first[k] + range.begin, first[k] + range.end};
    };
    for_each_block(job, count, size, floats, [&](Range rows, Range qs, Range ps, float* scratch) {
      body(moved(0, rows), moved(1, qs), moved(2, ps), scratch);
    });
  }
}

// Writes or adds line q of a block's rows to the job's output.
template <class Engine>
void write_block(const Job& job, const Stack& stack, bool add, Range rows, int q, Range ps,
                 Strided<float> cells) {
  const auto move = add || job.symmetry ? transfer<Engine::kWidth, Transfer::kAdd>
                                        : transfer<Engine::kWidth, Transfer::kWrite>;
  move(job, stack, stack.offset(rows.begin, q, ps.begin), count_of(rows), count_of(ps), cells);
}

// Calls fill(table) for each block of the stack, with a zeroed table to scatter into, and then
// writes that to the job's output, or adds it.
template <class Engine, class Fill>
void scatter_blocks(const Job& job, const Stack& stack, const int (&size)[3], bool add,
                    const Fill& fill) {
  const int n[3] = {stack.rows, stack.nq, stack.np};
  const Table largest = lay_out<Engine>(block_of(0, size[0], n[0]), block_of(0, size[1], n[1]),
                                        block_of(0, size[2], n[2]), Engine::kSumCell);
  const int64_t floats = count_of(largest.rows) * largest.row_stride;
  for_each_output_block(
      job, stack, size, floats, [&](Range rows, Range qs, Range ps, float* scratch) {
        Table table = lay_out<Engine>(rows, qs, ps, Engine::kSumCell);
        table.data = scratch;
        fill_zero(scratch, count_of(rows) * table.row_stride);
        fill(table);
        for (int q = qs.begin; q < qs.end; ++q) {
          float* plain = nullptr;
          for (int row = rows.end - 1; row >= rows.begin; --row) {
            plain = Engine::fold(table.row(row) + line_start<Engine>(table, q) * Engine::kSumCell,
                                 count_of(ps), table.q_stride);
          }
          write_block<Engine>(job, stack, add, rows, q, ps, {plain, table.row_stride});
        }
      });
}

// Calls fill(rows, qs, ps, sums) for each block of the stack, with zeroed sums laid out as
// [size[0]][size[1]][size[2]][kWidth], and then writes those to the job's output, or adds them.
template <class Engine, class Fill>
void gather_blocks(const Job& job, const Stack& stack, const int (&size)[3], bool add,
                   const Fill& fill) {
  const int64_t line = size[2] * Engine::kWidth, row = size[1] * line;
  for_each_output_block(
      job, stack, size, size[0] * row, [&](Range rows, Range qs, Range ps, float* sums) {
        fill_zero(sums, count_of(rows) * row);
        fill(rows, qs, ps, sums);
        for (int q = qs.begin; q < qs.end; ++q) {
          write_block<Engine>(job, stack, add, rows, q, ps, {sums + (q - qs.begin) * line, row});
        }
      });
}

}  // namespace pyronn::PYRONN_TARGET
