// The six op types of PYRO-NN-Layers 0.1.0.
#pragma once

namespace pyronn::tf {

// Throws Error.
void register_original_ops();

}  // namespace pyronn::tf
