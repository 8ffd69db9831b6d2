// Finds the quarter turns and mirrors of the image grid that map a 2D scan's views onto each other.
//
// If such a map T takes view r to view j, then view j of an image is view r of the copy
// image(T(x, y)), perhaps with the detector reversed. One image on all views is thus a batch of up
// to eight copies on an eighth of the views, and the kernels for a batch are several times faster.
//
//   project:      sinogram[target(r, c)] += reduced_project(copy c)[r]
//   backproject:  image(T_c(x, y)) += reduced_backproject(sinogram[target(., c)])(x, y)
//
// A half turn maps each view of a centred parallel beam onto itself. There each copy holds only
// half of the rows, and two copies add up to every view.
#pragma once

#include <vector>

#include "src/core/plan.h"

namespace pyronn {

// The bits of a map T of the grid. It first negates x and y as they say, and then swaps the two.
enum GridMap : int { kFlipX = 1, kFlipY = 2, kSwap = 4 };

struct Symmetry {
  // The view of the whole scan that one copy gives on one view of the reduced scan.
  struct Target {
    int view;  // -1 if the scan has no such view, or another copy already gives it
    int reversed;
  };

  // The scan that the copies go through. Its batch and slices are 1, and its sizes.n[1] is that of
  // a copy: all rows of the image, or the first half of them, rounded up.
  Plan reduced;
  std::vector<int> maps;        // of each copy; there are 2, 4 or 8, and the first is the identity
  std::vector<Target> targets;  // [reduced.sizes.views, copies]
  int height;                   // of the whole image

  int copies() const { return static_cast<int>(maps.size()); }
  bool is_halved() const { return reduced.sizes.n[1] < height; }
  // The rows of a copy that count. Any row after them is zero, because the middle row of an odd
  // image belongs to only one of the two halves.
  int rows_of(int copy) const {
    return is_halved() && maps[copy] & kFlipY ? height / 2 : reduced.sizes.n[1];
  }
};

// Returns the best symmetry with 2, with 4 and with 8 copies, in that order, and leaves out those
// that save no more than the one before. Only a planar scan with one geometry has any. Views match
// if they differ by no more than angles that were rounded to float32 do.
std::vector<Symmetry> find_symmetries(const Plan& plan);

}  // namespace pyronn
