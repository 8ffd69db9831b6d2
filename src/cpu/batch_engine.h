// The engine for a batch of 2D images that share a geometry. Lanes are batch items.
//
//   point[item] += sum over taps of weight[tap] * row[index + tap][item]
//
// A cell holds the values of up to kVectors * kLanes items side by side. So one index and one
// weight serve whole vectors, and each tap is a plain load and an FMA. The inner loops are bound by
// their loads, so they fetch as few weights from memory as they can.
#pragma once

#include "src/cpu/engine.h"

namespace pyronn::PYRONN_TARGET {

constexpr float kOnes[16] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};

template <int kVectors>
struct BatchEngine {
  static constexpr bool kPlanes = false;
  static constexpr int kWidth = kVectors * kLanes, kSumCell = kWidth;

  static constexpr uint32_t kCellBytes = kWidth * sizeof(float);

  // For each row and point, the weights of kTaps neighbouring cells. If kStored is smaller, there
  // are two weights that add up to 1, and only the second is stored.
  template <int kTaps, int kStored = kTaps>
  struct Taps {
    alignas(64) uint32_t offset[kRun][kLanes];  // in bytes, from the run's first row
    alignas(64) float weight[kRun][kStored][kLanes];
    char* const first_row;
    const Vec one = load(in_register(kOnes));  // hidden, or GCC would subtract scalars

    PYRONN_INLINE explicit Taps(float* row)
        : first_row(in_register(reinterpret_cast<char*>(row))) {}

    PYRONN_INLINE float* cell(int k, int point) const {
      return reinterpret_cast<float*>(first_row + offset[k][point]);
    }
    template <bool kIsPointConstant>
    PYRONN_INLINE void weights(int k, int point, Vec (&of_tap)[kTaps]) const {
      for (int tap = 0; tap < kStored; ++tap) {
        of_tap[kTaps - kStored + tap] = kIsPointConstant ? splat_cell(weight[k][tap], point)
                                                         : splat<Vec>(weight[k][tap][point]);
      }
      if constexpr (kStored < kTaps) of_tap[0] = one - of_tap[1];
    }
  };

  template <class Packet>
  struct LinearTaps : Taps<2, Packet::kWeighted ? 2 : 1> {
    PYRONN_INLINE LinearTaps(const Table& table, Range rows, const Packet& packet)
        : LinearTaps::Taps(table.row(rows.begin)) {
      const uint32_t stride = static_cast<uint32_t>(table.row_stride * sizeof(float));
      Indices row = Indices{} - table.p.begin * kCellBytes;
      const Ruler ruler(table.p);
      auto walk = packet.walk(rows.begin);
      for (int k = 0, count = count_of(rows); k < count; ++k, row += stride) {
        const Spot spot = walk.next();
        Vec fraction;
        store(this->offset[k], ruler.split(spot.p, fraction) * kCellBytes + row);
        if constexpr (Packet::kWeighted) {
          const Vec right = spot.weight * fraction;
          store(this->weight[k][0], spot.weight - right);
          store(this->weight[k][1], right);
        } else {
          store(this->weight[k][0], fraction);
        }
      }
    }
  };

  // Adds `count` rows of taps to the sums of a packet. Where weights add up to 1, each point's sum
  // is first multiplied by its `scale`.
  template <int kTaps, int kStored>
  static PYRONN_INLINE void add_taps(const Taps<kTaps, kStored>& taps, int count, Vec scale,
                                     float* sums) {
    constexpr int kPoints = std::min(kLanes, 8 / kVectors);  // enough sums to hide FMA latency
    float scales[kLanes];
    store(scales, scale);
#pragma GCC unroll 2
    for (int first = 0; first < kLanes; first += kPoints, sums += kPoints * kWidth) {
      Vec sum[kPoints * kVectors] = {};
      for (int k = 0; k < count; ++k) {
#pragma GCC unroll 8
        for (int point = 0; point < kPoints; ++point) {
          const float* cell = taps.cell(k, first + point);
          Vec weights[kTaps];
          taps.template weights<true>(k, first + point, weights);
          for (int tap = 0; tap < kTaps; ++tap) {
            for (int j = 0; j < kVectors; ++j) {
              Vec& total = sum[point * kVectors + j];
              total = fmadd(load(cell + tap * kWidth + j * kLanes), weights[tap], total);
            }
          }
        }
      }
#pragma GCC unroll 8
      for (int j = 0; j < kPoints * kVectors; ++j) {
        const Vec before = load(sums + j * kLanes),
                  factor = splat<Vec>(scales[first + j / kVectors]);
        store(sums + j * kLanes, kStored < kTaps ? fmadd(sum[j], factor, before) : before + sum[j]);
      }
    }
  }

  template <class Packet>
  static PYRONN_INLINE void gather(const Table& table, Range rows, const Packet& packet,
                                   float* sums) {
    add_taps(LinearTaps<Packet>(table, rows, packet), count_of(rows), packet.scale(), sums);
  }

  template <class Packet>
  static PYRONN_INLINE void scatter(const Table& table, Range rows, const Packet& packet,
                                    const float* values) {
    const LinearTaps<Packet> taps(table, rows, packet);
    const int count = count_of(rows);
    float scales[kLanes];
    store(scales, packet.scale());
    // Rows are the inner loop, since neighbouring points would wait for each other's stores.
    for (int point = 0; point < kLanes; ++point) {
      Vec value[kVectors];
      for (int j = 0; j < kVectors; ++j) {
        value[j] = load(values + point * kWidth + j * kLanes);
        if (!Packet::kWeighted) value[j] *= scales[point];
      }
#pragma GCC unroll 4
      for (int k = 0; k < count; ++k) {
        float* cell = taps.cell(k, point);
        Vec weights[2], sum[2 * kVectors];
        taps.template weights<false>(k, point, weights);
        for (int j = 0; j < 2 * kVectors; ++j) {
          sum[j] = fmadd(value[j % kVectors], weights[j / kVectors], load(cell + j * kLanes));
        }
        for (int j = 0; j < 2 * kVectors; ++j) store(cell + j * kLanes, sum[j]);
      }
    }
  }

  // Where a packet's points fall in a run of rows of a whole table.
  struct Samples {
    alignas(64) uint32_t cells[kRun][kLanes];
    Vec fraction[kRun];
    const float* first_row;
    int64_t row_stride;

    template <class Packet>
    PYRONN_INLINE Samples(const Table& table, Range rows, const Packet& packet)
        : first_row(table.row(rows.begin)), row_stride(table.row_stride) {
      const Ruler ruler(table.p);
      auto walk = packet.walk(rows.begin);
      for (int k = 0; k < count_of(rows); ++k)
        store(cells[k], ruler.split(walk.next().p, fraction[k]) * kWidth);
    }

    PYRONN_INLINE const float* left(int k, int point) const {
      return first_row + k * row_stride + cells[k][point];
    }

    // For the j-th vector of items.
    PYRONN_INLINE Probe<Vec> at(int k, int point, int j) const {
      const float* cell = left(k, point) + j * kLanes;
      const Vec a = load(cell), slope = load(cell + kWidth) - a;
      return {fmadd(slope, splat<Vec>(fraction[k][point]), a), slope, Vec{}};
    }
  };

  template <class Packet, class Visit>
  static PYRONN_INLINE void probe(const Table& table, Range rows, const Packet& packet,
                                  const float* values, const Visit& visit) {
    const Samples samples(table, rows, packet);
    for (int k = 0; k < count_of(rows); ++k) {
      // Each point's dot product over the items with one of its taps.
      const auto dots = [&](int tap) {
        Vec products[kLanes];
        for (int point = 0; point < kLanes; ++point) {
          const float* cell = samples.left(k, point) + tap * kWidth;
          products[point] = load(cell) * load(values + point * kWidth);
          for (int j = kLanes; j < kWidth; j += kLanes) {
            products[point] =
                fmadd(load(cell + j), load(values + point * kWidth + j), products[point]);
          }
        }
        return sum_each(products);
      };
      const Vec a = dots(0), b = dots(1);
      visit(rows.begin + k, Probe<Vec>{fmadd(b - a, samples.fraction[k], a), b - a, {}});
    }
  }

  static float* fold(float* line, int, uint32_t) { return line; }
};

}  // namespace pyronn::PYRONN_TARGET
