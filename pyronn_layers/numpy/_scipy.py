"""This module presents a scan as a matrix for SciPy's solvers."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.geometry import Geometry
from .._core.operators import projector_for
from ._backend import BACKEND


def linear_operator(geometry: Geometry) -> Any:
    """Return `project` as a float32 SciPy `LinearOperator`, with `backproject` as its `.T`.

    It maps flattened volumes to flattened sinograms. If the geometry differs per item, those hold
    all items. A matrix's columns go through the kernels as one batch. It needs SciPy.

    >>> import pyronn_layers.numpy as pl
    >>> geometry = pl.ParallelBeam(volume_shape=(2, 3), detector_shape=2, angles=[0.0])
    >>> (pl.linear_operator(geometry) @ np.arange(6)).tolist()
    [3.0, 12.0]
    """
    try:
        from scipy.sparse.linalg import LinearOperator
    except ImportError as error:
        raise ImportError("linear_operator needs SciPy: pip install scipy") from error
    projector = projector_for(BACKEND, geometry)
    scan, items = projector.scan, math.prod(projector.scan.batch_shape)

    def on_columns(function: Callable[[Any], np.ndarray], item: tuple[int, ...]) -> Any:
        def multiply(columns: np.ndarray) -> np.ndarray:
            batch = np.moveaxis(np.asarray(columns).reshape(items, *item, -1), -1, 1)
            return np.moveaxis(function(batch), 1, -1).reshape(-1, batch.shape[1])

        return multiply

    forward = on_columns(projector.project, scan.volume_shape)
    transposed = on_columns(projector.backproject, scan.sinogram_shape)
    shape = (items * math.prod(scan.sinogram_shape), items * math.prod(scan.volume_shape))
    return LinearOperator(
        shape, forward, transposed, matmat=forward, rmatmat=transposed, dtype=np.float32
    )
