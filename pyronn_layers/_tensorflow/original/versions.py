"""This module recognises calls that were written for PYRO-NN-Layers 0.0.x, to explain the error."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ..tracing import without_autograph

F = TypeVar("F", bound=Callable[..., Any])


def of_version_0_1(function: F) -> F:
    """Refuse a call for 0.0.x, which passed both shapes, and the scan as `TensorProto`s."""
    foreign = {"volume_shape", "sinogram_shape"} - inspect.signature(function).parameters.keys()

    @functools.wraps(function)
    def checked(*arguments: Any, **options: Any) -> Any:
        signs = sorted(foreign & options.keys())
        values = (*arguments, *options.values())
        signs += ["a TensorProto" for value in values if type(value).__name__ == "TensorProto"][:1]
        if signs:
            raise TypeError(
                f"{function.__name__} takes the arguments of PYRO-NN-Layers 0.1.0, got "
                f"{' and '.join(signs)}, as in 0.0.x; programs for 0.0.x are not served, so move "
                "to the client pyronn 0.1.0, which adds a batch axis to every argument"
            )
        return function(*arguments, **options)

    return without_autograph(cast(F, checked))
