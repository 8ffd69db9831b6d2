#include "src/core/scan.h"

#include "src/core/error.h"

namespace pyronn {
namespace {

void check_axes(const char* name, const Shape& shape, size_t rank) {
  bool valid = shape.size() == rank;
  for (int64_t size : shape) valid = valid && size >= 1 && size <= kMaxAxis;
  require(valid, name, " must hold ", rank, " sizes from 1 to ", kMaxAxis, ", got ",
          describe(shape));
}

// An empty batch counts as one item, so that strides are safe to compute too.
void check_count(const char* name, const Shape& shape) {
  double count = 1;
  for (int64_t size : shape) count *= size > 1 ? static_cast<double>(size) : 1.0;
  require(count <= static_cast<double>(kMaxElements), "the ", name,
          " must have at most 2^40 elements, got shape ", describe(shape));
}

bool is_second(const char* name, const std::string& value, const char* first, const char* second) {
  require(value == first || value == second, name, " must be '", first, "' or '", second,
          "', got '", value, "'");
  return value == second;
}

}  // namespace

Settings parse_settings(const Shape& volume, const Shape& detector, const std::string& beam,
                        const std::string& surface, const std::string& weighting) {
  check_axes("volume_shape", volume, 3);
  check_axes("detector_shape", detector, 2);
  Settings settings{volume, detector};
  if (is_second("beam", beam, "parallel", "cone")) settings.beam = Beam::kCone;
  if (is_second("detector", surface, "flat", "curved")) settings.surface = Detector::kCurved;
  if (is_second("weighting", weighting, "depth", "distance")) {
    settings.weighting = Weighting::kDistance;
  }
  require(settings.beam == Beam::kCone || settings.surface == Detector::kFlat,
          "detector must be 'flat' for a parallel beam, got 'curved'");
  return settings;
}

Scan make_scan(Operator op, const Settings& settings, const Shape& data, const Shape& vectors_shape,
               const double* vectors) {
  const char* name = makes_sinogram(op) ? "volume" : "sinogram";
  require(data.size() == 4, name, " must have rank 4, got shape ", describe(data));
  require(vectors_shape.size() == 4 && vectors_shape[2] == 5 && vectors_shape[3] == 3,
          "vectors must have shape [geometries, views, 5, 3], got ", describe(vectors_shape));
  const Scan scan{settings, data[0], vectors_shape[0], vectors_shape[1], vectors};
  require(scan.views >= 1 && scan.views <= kMaxViews, "vectors must hold 1 to ", kMaxViews,
          " views, got ", scan.views);
  require(scan.batch == 0 || (scan.geometries > 0 && scan.batch % scan.geometries == 0),
          "vectors must hold a number of geometries that divides the batch of ", scan.batch,
          ", got ", scan.geometries);
  const Shape expected = makes_sinogram(op) ? scan.volume_shape() : scan.sinogram_shape();
  require(data == expected, name, " must have shape ", describe(expected), ", got ",
          describe(data));
  check_count("volume", scan.volume_shape());
  check_count("sinogram", scan.sinogram_shape());
  return scan;
}

Scan make_gradient_scan(const Settings& settings, const Shape& volume, const Shape& sinogram,
                        const Shape& vectors_shape, const double* vectors) {
  const Scan scan = make_scan(Operator::kProject, settings, volume, vectors_shape, vectors);
  require(sinogram == scan.sinogram_shape(), "sinogram must have shape ",
          describe(scan.sinogram_shape()), ", got ", describe(sinogram));
  return scan;
}

Shape output_shape(Operator op, const Scan& scan) {
  return makes_sinogram(op) ? scan.sinogram_shape() : scan.volume_shape();
}

int64_t element_count(const Shape& shape) {
  int64_t count = 1;
  for (int64_t size : shape) count *= size;
  return count;
}

std::string describe(const Shape& shape) {
  std::string text;
  for (int64_t size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

}  // namespace pyronn
