// Copies between the caller's arrays and the kernels' layouts, as blocks of vector transposes.
#pragma once

#include "src/core/optics.h"

namespace pyronn::PYRONN_TARGET {

// to(c)[r] = from(r)[c] for r < rows and c < columns; with kAdd, +=.
template <bool kAdd = false, class From, class To>
PYRONN_INLINE void transpose_copy(int rows, int columns, const From& from, const To& to) {
  for (int r0 = 0; r0 < rows; r0 += kLanes) {
    for (int c0 = 0; c0 < columns; c0 += kLanes) {
      if (r0 + kLanes <= rows && c0 + kLanes <= columns) {
        Vec block[kLanes];
        for (int r = 0; r < kLanes; ++r) block[r] = load(from(r0 + r) + c0);
        transpose(block);
        for (int c = 0; c < kLanes; ++c) {
          float* target = to(c0 + c) + r0;
          store(target, kAdd ? load(target) + block[c] : block[c]);
        }
        continue;
      }
      for (int r = r0; r < std::min(r0 + kLanes, rows); ++r) {
        const float* source = from(r);
        for (int c = c0; c < std::min(c0 + kLanes, columns); ++c) {
          to(c)[r] = kAdd ? to(c)[r] + source[c] : source[c];
        }
      }
    }
  }
}

PYRONN_INLINE void fill_zero(float* to, int64_t count) {
  std::memset(to, 0, count * sizeof(float));
}

// Rows of a matrix, for transpose_copy.
template <class Float>
struct Strided {
  Float* data;
  int64_t stride;

  PYRONN_INLINE Float* operator()(int row) const { return data + row * stride; }
};

template <class Float>
Strided(Float*, int64_t) -> Strided<Float>;

// A caller's array seen as rows of nq x np cells. Either p or the rows are contiguous.
struct Stack {
  int rows, nq, np;
  int64_t row_stride, q_stride, p_stride;
  bool is_sinogram;

  PYRONN_INLINE int64_t offset(int row, int q, int p) const {
    return row * row_stride + q * q_stride + p * p_stride;
  }
};

// The slices across an axis of the volume.
inline Stack slices_of(const Job& job, int axis) {
  const int64_t strides[3] = {1, job.n[0], int64_t{job.n[0]} * job.n[1]};
  const int p = p_axis(axis), q = q_axis(axis);
  return {job.n[axis], job.n[q], job.n[p], strides[axis], strides[q], strides[p], false};
}

inline Stack views_of(const Job& job) {
  return {job.views, job.nv, job.nu, job.view_stride, job.nu, 1, true};
}

enum class Transfer { kRead, kWrite, kAdd };

// Where a line of cells along x or u starts in one item's array, and which way it runs there.
struct Line {
  int64_t start;
  int step;  // 1 or -1; 0 if the item has no such line
};

// Returns the line that starts at cell `first` of an image row or a view of a symmetric job.
PYRONN_INLINE Line line_of_copy(const Job& job, bool is_sinogram, int item, int line, int first) {
  const Symmetry& symmetry = *job.symmetry;
  const int copy = item & (symmetry.copies() - 1);
  const auto in_row = [&](int64_t start, int length, bool reversed) {
    return reversed ? Line{start + length - 1 - first, -1} : Line{start + first, 1};
  };
  if (is_sinogram) {
    const auto [view, reversed] = symmetry.targets[int64_t{line} * symmetry.copies() + copy];
    return view < 0 ? Line{} : in_row(view * job.view_stride, job.nu, reversed);
  }
  const int map = symmetry.maps[copy], y = map & kFlipY ? symmetry.height - 1 - line : line;
  return line < symmetry.rows_of(copy) ? in_row(int64_t{y} * job.n[0], job.n[0], map & kFlipX)
                                       : Line{};
}

// Moves `count` cells of up to kLanes items, from `item` on. A read gives absent lines zeros.
template <Transfer kHow, class LineOf>
PYRONN_INLINE void transfer_lines(const Job& job, int item, const LineOf& line_of, int count,
                                  Strided<float> cells) {
  Line lines[kLanes];
  for (int k = 0; k < kLanes; ++k) lines[k] = line_of(item + k);
  int first = 0;
  for (; first + kLanes <= count; first += kLanes) {
    Vec block[kLanes];
    const auto start = [&](int k) PYRONN_INLINED {
      return lines[k].start + (lines[k].step > 0 ? first : -first - (kLanes - 1));
    };
    for (int k = 0; k < kLanes; ++k) {
      if constexpr (kHow == Transfer::kRead) {
        block[k] = lines[k].step ? load(job.input[item + k] + start(k)) : Vec{};
        if (lines[k].step < 0) block[k] = reverse(block[k]);
      } else {
        block[k] = load(cells(first + k));
      }
    }
    transpose(block);
    for (int k = 0; k < kLanes; ++k) {
      if constexpr (kHow == Transfer::kRead) {
        store(cells(first + k), block[k]);
      } else if (lines[k].step) {
        float* target = job.output[item + k] + start(k);
        const Vec values = lines[k].step > 0 ? block[k] : reverse(block[k]);
        store(target, kHow == Transfer::kAdd ? load(target) + values : values);
      }
    }
  }
  for (; first < count; ++first) {
    for (int k = 0; k < kLanes; ++k) {
      const int64_t index = lines[k].start + first * lines[k].step;
      float& packed = cells(first)[k];
      if (kHow == Transfer::kRead) packed = lines[k].step ? job.input[item + k][index] : 0;
      if (kHow == Transfer::kWrite && lines[k].step) job.output[item + k][index] = packed;
      if (kHow == Transfer::kAdd && lines[k].step) job.output[item + k][index] += packed;
    }
  }
}

// Moves `rows` x `np` cells, from `offset` on in the job's arrays, to or from `cells`, where each
// cell is kWidth floats, one for each item.
template <int kWidth, Transfer kHow>
void transfer(const Job& job, const Stack& stack, int64_t offset, int rows, int np,
              Strided<float> cells) {
  const bool along_p = stack.p_stride == 1;
  if constexpr (kWidth > 1) {
    const int64_t stride = stack.is_sinogram ? job.view_stride : job.n[0];
    const int top = static_cast<int>(offset / stride), first = static_cast<int>(offset % stride);
    for (int line = 0; line < (along_p ? rows : np); ++line) {
      const int64_t start = offset + line * (along_p ? stack.row_stride : stack.p_stride);
      for (int item = 0; item < kWidth; item += kLanes) {
        const auto move = [&](const auto& line_of) PYRONN_INLINED {
          transfer_lines<kHow>(job, item, line_of, along_p ? np : rows,
                               along_p ? Strided{cells(line) + item, kWidth}
                                       : Strided{cells.data + line * kWidth + item, cells.stride});
        };
        if (!job.symmetry && item + kLanes <= job.items) {
          move([&](int) { return Line{start, 1}; });  // which compiles to a loop without branches
          continue;
        }
        move([&](int k) PYRONN_INLINED {
          if (k >= job.items) return Line{};
          return job.symmetry ? line_of_copy(job, stack.is_sinogram, k, top + line, first)
                              : Line{start, 1};
        });
      }
    }
  } else if (!along_p) {
    const int64_t stride = stack.p_stride;
    if constexpr (kHow == Transfer::kRead) {
      transpose_copy(np, rows, Strided{job.input[0] + offset, stride}, cells);
    } else {
      transpose_copy<kHow == Transfer::kAdd>(rows, np, cells,
                                             Strided{job.output[0] + offset, stride});
    }
  } else {
    for (int row = 0; row < rows; ++row) {
      const int64_t start = offset + row * stack.row_stride;
      float* packed = cells(row);
      for (int p = 0; p < np; ++p) {
        if (kHow == Transfer::kRead) packed[p] = job.input[0][start + p];
        if (kHow == Transfer::kWrite) job.output[0][start + p] = packed[p];
        if (kHow == Transfer::kAdd) job.output[0][start + p] += packed[p];
      }
    }
  }
}

// The k-th block of `size` among n cells.
PYRONN_INLINE Range block_of(int64_t k, int size, int n) {
  const int begin = static_cast<int>(k) * size;
  return {begin, std::min(begin + size, n)};
}

PYRONN_INLINE int count_of(Range range) { return range.end - range.begin; }

PYRONN_INLINE Range overlap(Range a, Range b) {
  return {std::max(a.begin, b.begin), std::min(a.end, b.end)};
}

// The centred coordinates of a range of n cells, with a margin on both sides.
PYRONN_INLINE Span<float> span_of(Range range, int n, float margin) {
  return {range.begin - middle(n) - margin, range.end - 1 - middle(n) + margin};
}

// Calls pass(axis, whether a pass came before).
template <class Pass>
void for_each_axis(const Job& job, const Pass& pass) {
  for (int axis = 0; axis < 3; ++axis) {
    if (job.axes >> axis & 1) pass(axis, (job.axes & ((1 << axis) - 1)) != 0);
  }
}

// Calls body(a, b, c, scratch) for every block of a 3D index space, in parallel. Each call has
// `floats` of scratch to itself.
template <class Body>
void for_each_block(const Job& job, const int (&n)[3], const int (&size)[3], int64_t floats,
                    const Body& body) {
  const int64_t na = ceil_div(n[0], size[0]), nc = ceil_div(n[2], size[2]);
  const int64_t tasks = na * ceil_div(n[1], size[1]) * nc, stride = (floats + 31) / 16 * 16;
  const Scratch scratch(std::min<int64_t>(job.threads, tasks) * stride);
  // The middle axis is the slowest: all views of a band of detector rows see one slab of the
  // volume.
  parallel_for(tasks, job.threads, [&](int64_t task, int slot) {
    body(block_of(task / nc % na, size[0], n[0]), block_of(task / nc / na, size[1], n[1]),
         block_of(task % nc, size[2], n[2]), scratch.data() + slot * stride);
  });
}

}  // namespace pyronn::PYRONN_TARGET
