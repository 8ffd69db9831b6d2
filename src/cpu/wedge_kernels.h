// The voxel-driven pair for the wedges of a helical scan. src/core/wedge.h has the formula.
//
// As in upright.h, volumes are held as columns along z and sinograms as columns along v. The
// half-turns along one line go together: they share the work in the plane, and their sum of
// confidences, so that a voxel takes one division for all of them.
#pragma once

#include "src/cpu/vector.h"

#include "src/core/wedge_optics.h"
#include "src/cpu/column_spread.h"

namespace pyronn::PYRONN_TARGET {

// Up to kLanes voxel columns in a row, as a run of consecutive half-turns sees them.
class WedgeRun {
 public:
  // Of the scratch memory, which must be zero, and is left so but for `blend`.
  static int scratch_floats(const Job& job) {
    return static_cast<int>(2 * kLanes * Columns::stride(job.n[2]) + Columns::stride(job.nv));
  }

  PYRONN_INLINE WedgeRun(const Job& job, const WedgeView* wedges, Range views, int y, Range xs,
                         float* scratch)
      : job_(job),
        views_(views),
        turns_{-wedges[views.begin].before, count_of(views) + wedges[views.end - 1].after},
        count_(count_of(xs)),
        shadow_(wedges[views.begin], lane_numbers() + (xs.begin - middle(job.n[0])),
                splat<Vec>(y - middle(job.n[1]))),
        blend_(scratch + 2 * kLanes * Columns::stride(job.n[2])) {
    for (int k = 0; k < kLanes; ++k) {
      terms_[k] = scratch + 2 * k * Columns::stride(job.n[2]);
      totals_[k] = terms_[k] + Columns::stride(job.n[2]);
      seen_[k] = {job.n[2], 0};
    }
  }

  // Adds to the voxel columns that lie `stride` apart from `volume` on.
  PYRONN_INLINE void backproject(const Columns& sinogram, float* volume, int64_t stride) {
    for (int turn = 0; turn < count_of(views_); ++turn) {
      const Links links = link(sinogram, turn);
      const auto mix = [&](int k) {
        return [blend = blend_, wa = splat<Vec>(links.first_weight[k]),
                wb = splat<Vec>(links.second_weight[k])](int v, Vec a, Vec b) {
          store(blend + v, fmadd(a, wa, b * wb));
        };
      };
      const auto read = [&](int k, Range vectors) {
        include(k, vectors);
        resample(
            blend_, job_.nv, links.ramp_of(k), vectors,
            [terms = terms_[k], totals = totals_[k],
             confidence = RowConfidence(links.ramp_of(k), job_.nv)](int z, const auto& window) {
              Vec left, right;
              window.taps(0, left, right);
              const Vec value = fmadd(right - left, window.fraction, left);
              const Vec weight = confidence(slices(z));
              store(terms + z, fmadd(weight, value, load(terms + z)));
              store(totals + z, weight + load(totals + z));
            });
      };
      for_each_link(links, mix, read, [](int, Range) { return false; });
    }
    add_confidences({turns_.begin, 0});
    add_confidences({count_of(views_), turns_.end});
    for_each_seen([&](int k, int z) {
      float* out = volume + k * stride + z;
      store(out, load(out) + normalised(load(terms_[k] + z), k, z));
      store(terms_[k] + z, Vec{});
      store(totals_[k] + z, Vec{});
    });
  }

  // The transpose.
  PYRONN_INLINE void project(const float* volume, int64_t stride, const Columns& sinogram) {
    for (int turn = 0; turn < count_of(views_); ++turn) {
      const VectorRanges vectors = vectors_in(shadow_.rows(turn));
      for (int k = 0; k < count_; ++k) {
        if (count_of(vectors[k]) > 0) include(k, vectors[k]);
      }
    }
    add_confidences(turns_);
    for_each_seen([&](int k, int z) {
      store(totals_[k] + z, normalised(load(volume + k * stride + z), k, z));
    });
    for (int turn = 0; turn < count_of(views_); ++turn) {
      const bool any = for_each_confidence(turn, [&](int k, int z, Vec weight) {
        store(terms_[k] + z, weight * load(totals_[k] + z));
      });
      if (!any) continue;
      spread_links(link(sinogram, turn));
      for_each_confidence(turn, [&](int k, int z, Vec) { store(terms_[k] + z, Vec{}); });
    }
    for_each_seen([&](int k, int z) { store(totals_[k] + z, Vec{}); });
  }

 private:
  PYRONN_INLINE static Vec slices(int first) { return lane_numbers() + static_cast<float>(first); }

  PYRONN_INLINE Vec normalised(Vec value, int k, int z) const {
    return value / maximum(load(totals_[k] + z), splat<Vec>(kLeastConfidence));
  }

  // Ties the terms to the pairs of detector columns between which they fall.
  PYRONN_INLINE Links link(const Columns& sinogram, int turn) {
    const Vec u = shadow_.column(turn), whole = round_down(clamp(u, -1, job_.nu - 1));
    const auto hits = (u >= whole) & (u < whole + 1.0f);
    const Ints cells = truncate(whole);
    for (int k = 0; k < count_; ++k) pairs_[k] = sinogram.at(views_.begin + turn, cells[k]);
    return {count_,
            terms_,
            pairs_,
            sinogram.inner_stride(),
            job_.n[2],
            job_.nv,
            hits ? 1.0f - (u - whole) : Vec{},
            hits ? u - whole : Vec{},
            shadow_.rows(turn)};
  }

  PYRONN_INLINE VectorRanges vectors_in(const Ramp<Vec>& rows) const {
    const Vec inverse = inverse_of(rows.step);
    return {-rows.start * inverse, (job_.nv - 1.0f - rows.start) * inverse, job_.n[2]};
  }

  PYRONN_INLINE void include(int k, Range vectors) {
    seen_[k] = {std::min(seen_[k].begin, vectors.begin), std::max(seen_[k].end, vectors.end)};
  }

  // Calls visit(column, first slice) for the vectors that the run's own views see.
  template <class Visit>
  PYRONN_INLINE void for_each_seen(const Visit& visit) const {
    for (int k = 0; k < count_; ++k) {
      const Range vectors = seen_[k];
      for (int z = vectors.begin * kLanes; z < vectors.end * kLanes; z += kLanes) visit(k, z);
    }
  }

  // The same with a half-turn's confidence, where it sees them too. False if that is nowhere.
  template <class Visit>
  PYRONN_INLINE bool for_each_confidence(int turn, const Visit& visit) const {
    const Ramp<Vec> rows = shadow_.rows(turn);
    const VectorRanges ranges = vectors_in(rows);
    if (!lane_bits(ranges.begin < ranges.end)) return false;
    for (int k = 0; k < count_; ++k) {
      const Range vectors = overlap(ranges[k], seen_[k]);
      const RowConfidence confidence({rows.start[k], rows.step[k]}, job_.nv);
      for (int z = vectors.begin * kLanes; z < vectors.end * kLanes; z += kLanes)
        visit(k, z, confidence(slices(z)));
    }
    return true;
  }

  PYRONN_INLINE void add_confidences(Range turns) {
    for (int turn = turns.begin; turn < turns.end; ++turn) {
      for_each_confidence(turn, [&](int k, int z, Vec weight) {
        store(totals_[k] + z, weight + load(totals_[k] + z));
      });
    }
  }

  const Job& job_;
  const Range views_;
  const Range turns_;  // all that share the run's voxels, counted from its first view
  const int count_;
  const WedgeShadow<Vec> shadow_;
  float* const blend_;
  float *terms_[kLanes], *totals_[kLanes], *pairs_[kLanes];
  Range seen_[kLanes];
};

// Calls visit(run, y, first x) for some views and a block of voxel columns.
template <class Visit>
PYRONN_INLINE void for_each_run(const Job& job, const WedgeView* wedges, Range views, Range ys,
                                Range xs, float* scratch, const Visit& visit) {
  for (int first = views.begin, end = first + 1; first < views.end; first = end++) {
    while (end < views.end && wedges[end].follows) ++end;
    for (int y = ys.begin; y < ys.end; ++y) {
      for (int x = xs.begin; x < xs.end; x += kLanes) {
        WedgeRun run(job, wedges, {first, end}, y, {x, std::min(x + kLanes, xs.end)}, scratch);
        visit(run, y, x);
      }
    }
  }
}

inline void wedge_backproject(const Job& job, const WedgeView* wedges) {
  constexpr int kTile = 16;
  for_each_view_group(job, 1, Unchanged{}, [&](const Columns& sinogram, bool add) {
    const auto fill = [&](const Columns& sums, float* scratch) {
      for_each_run(job, wedges, sinogram.outer, sums.outer, sums.inner, scratch,
                   [&](WedgeRun& run, int y, int x) {
                     run.backproject(sinogram, sums.at(y, x), sums.inner_stride());
                   });
    };
    fill_columns(job, volume_columns(job), kTile, kTile, WedgeRun::scratch_floats(job), add, fill);
  });
}

inline void wedge_project(const Job& job, const WedgeView* wedges) {
  constexpr int kViews = 8;  // of a task
  const PackedColumns packed(job, volume_columns(job));
  const Columns& volume = packed.columns;
  const auto fill = [&](const Columns& sums, float* scratch) {
    for_each_run(job, wedges, sums.outer, volume.outer, volume.inner, scratch,
                 [&](WedgeRun& run, int y, int x) {
                   run.project(volume.at(y, x), volume.inner_stride(), sums);
                 });
  };
  fill_columns(job, sinogram_columns(job), kViews, job.nu, WedgeRun::scratch_floats(job), false,
               fill);
}

}  // namespace pyronn::PYRONN_TARGET
