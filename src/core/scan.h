// What a caller asks of the kernels: an operator, sizes and per-view vectors.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace pyronn {

enum class Operator { kProject, kBackproject, kVoxelBackproject, kVoxelProject };
enum class Beam { kParallel, kCone };
enum class Detector { kFlat, kCurved };
// What the voxel-driven pair divides by: the square of a voxel's depth along the detector's normal,
// or of its distance from the source across v. A curved detector always takes the distance.
enum class Weighting { kDepth, kDistance };

using Shape = std::vector<int64_t>;

// A padded plane of this size still has 32-bit cell indices.
constexpr int64_t kMaxAxis = 65000;
constexpr int64_t kMaxViews = int64_t{1} << 24;
constexpr int64_t kMaxElements = int64_t{1} << 40;

// Each view is five (x, y, z) vectors, with the origin at the volume's centre: the source (or the
// ray direction), the detector's centre, its step along u, its step along v, and the voxel size.
constexpr int kViewNumbers = 15;

// The part of a call that is fixed when a graph is built.
struct Settings {
  Shape volume;    // z, y, x
  Shape detector;  // v, u
  Beam beam = Beam::kParallel;
  Detector surface = Detector::kFlat;
  Weighting weighting = Weighting::kDepth;
};

// Checks the attributes of an op. Throws Error.
Settings parse_settings(const Shape& volume, const Shape& detector, const std::string& beam,
                        const std::string& surface, const std::string& weighting);

struct Scan : Settings {
  int64_t batch = 0;
  int64_t geometries = 0;  // each serves batch / geometries items in a row
  int64_t views = 0;
  const double* vectors = nullptr;  // [geometries, views, kViewNumbers], in host memory

  Shape volume_shape() const { return {batch, volume[0], volume[1], volume[2]}; }
  Shape sinogram_shape() const { return {batch, views, detector[0], detector[1]}; }
};

constexpr bool makes_sinogram(Operator op) {
  return op == Operator::kProject || op == Operator::kVoxelProject;
}

constexpr bool is_ray_driven(Operator op) {
  return op == Operator::kProject || op == Operator::kBackproject;
}

// Checks the shapes of a call's inputs against each other and the limits. Throws Error.
Scan make_scan(Operator op, const Settings& settings, const Shape& data, const Shape& vectors_shape,
               const double* vectors);

// The same for a geometry gradient, which takes both a volume and a sinogram.
Scan make_gradient_scan(const Settings& settings, const Shape& volume, const Shape& sinogram,
                        const Shape& vectors_shape, const double* vectors);

Shape output_shape(Operator op, const Scan& scan);
int64_t element_count(const Shape& shape);
std::string describe(const Shape& shape);

}  // namespace pyronn
