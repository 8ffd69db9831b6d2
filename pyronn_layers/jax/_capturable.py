"""XLA may capture this module's call in a command buffer, which is its name for a CUDA graph.

XLA would take back memory that a captured call allocates. So this call has its scratch memory as a
second result, whose size must be known when it is compiled.
"""

from __future__ import annotations

import functools
from typing import Any

import jax
import numpy as np

from .._core.kernels import Operator, Settings
from .._native import xla


def serves(context: Any) -> bool:
    """Return whether a call is compiled for one device of this process, and so has known sizes.

    An exported program must not depend on how much scratch memory this version needs.
    """
    return jax.device_count() == 1 and not context.module_context.lowering_parameters.for_export


def run_operator(data: Any, operator: Operator, settings: Settings, vectors: np.ndarray) -> Any:
    item = operator.output_item(vectors.shape[1], settings)
    scratch = xla.scratch_shape(operator.value, settings, len(data), vectors)
    results = (
        jax.ShapeDtypeStruct((len(data), *item), np.float32),
        jax.ShapeDtypeStruct(scratch, np.uint32),
    )
    attributes = xla.attributes(operator.value, settings, vectors)
    return jax.ffi.ffi_call(_target(), results)(data, **attributes)[0]


@functools.cache
def _target() -> str:
    handler = jax.ffi.pycapsule(xla.graph_handler())
    jax.ffi.register_ffi_target(xla.GRAPH_TARGET, handler, platform="CUDA")
    return xla.GRAPH_TARGET
