"""This module checks the arguments that several preprocessing functions share."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core import checks


def finite_array(name: str, value: Any) -> np.ndarray:
    array = checks.real_array(name, value)
    if bad := array.size - np.count_nonzero(np.isfinite(array)):
        raise ValueError(
            f"{name} must be finite, got {bad} NaN or infinite values; "
            "preprocess.line_integrals repairs such pixels"
        )
    return array


def check_broadcasts(name: str, shape: tuple[int, ...], onto: tuple[int, ...], what: str) -> None:
    pairs = zip(shape[::-1], onto[::-1], strict=False)
    differs = any(a is not None and b is not None and a != 1 and a != b for a, b in pairs)
    if len(shape) > len(onto) or differs:
        raise ValueError(f"{name} must broadcast to {what}, {list(onto)}, got {list(shape)}")
