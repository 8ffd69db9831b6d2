// What XLA runs for a custom call of ours, under JAX and under TensorFlow's plug-in alike.
//
// Operands and the result are those of pyronn_run(). So are the attributes: the texts `operation`,
// `beam`, `detector` and `weighting`, and the int64 arrays `volume_shape` and `detector_shape`.
//
// The vectors and their gradient may be pairs of uint32, [geometries, views, 5, 3, 2], since JAX
// has no float64 by default. Vectors that are known when the call is compiled should instead be
// the flat float64 attribute `vectors`, with `vectors_shape`: that stays on the host, whereas an
// operand on a GPU has to be copied back, which waits for the stream.
#pragma once

#include "src/api/pyronn.h"
#include "src/xla/ffi.h"

PYRONN_EXPORT pyronn::ffi::Error* pyronn_xla_host(pyronn::ffi::CallFrame* frame);
PYRONN_EXPORT pyronn::ffi::Error* pyronn_xla_cuda(pyronn::ffi::CallFrame* frame);

// XLA may capture this one in a command buffer. It takes an operator with fixed vectors, and has a
// second result: a uint32 matrix of at least pyronn_scratch_bytes().
PYRONN_EXPORT pyronn::ffi::Error* pyronn_xla_cuda_graph(pyronn::ffi::CallFrame* frame);
