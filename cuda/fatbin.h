// The compiled kernels, as the driver loads them.
#pragma once

namespace pyronn::gpu {

const void* fatbin();  // null in a build without nvcc

}  // namespace pyronn::gpu
