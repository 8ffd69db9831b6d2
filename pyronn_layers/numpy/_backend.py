"""This backend runs the native kernels on NumPy arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _native
from .._core.backend import Backend
from .._core.kernels import Operator, Settings


class NumpyBackend(Backend):
    front = "pyronn_layers.numpy"
    converts_tensors = True

    def accepts(self, tensor: Any) -> bool:
        return True  # nothing here has a gradient that could be lost

    def apply(
        self, operator: Operator, data: np.ndarray, vectors: np.ndarray, settings: Settings
    ) -> np.ndarray:
        data = np.require(data, np.float32, ["C_CONTIGUOUS", "ALIGNED"])
        output = np.empty(
            (len(data), *operator.output_item(vectors.shape[1], settings)), np.float32
        )
        _native.run(
            operator.value, settings, len(data), vectors, data.ctypes.data, output.ctypes.data
        )
        return output


BACKEND = NumpyBackend()
