"""This module issues warnings that point at the user's own line."""

from __future__ import annotations

import inspect
import os
import warnings

_LIBRARIES = ("pyronn_layers", "tensorflow", "keras", "tf_keras", "torch", "jax")
_FOLDERS = tuple(f"{os.sep}{name}{os.sep}" for name in _LIBRARIES)


def warn(message: str) -> None:
    """Issue a UserWarning from the first frame outside this package and the frameworks."""
    level, frame = 1, inspect.currentframe()
    while frame and any(folder in frame.f_code.co_filename for folder in _FOLDERS):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, stacklevel=level)
