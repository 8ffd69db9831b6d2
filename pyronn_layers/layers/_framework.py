"""This module holds what differs between the frameworks that Keras runs on."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from .._core.backend import Backend
from ._keras import keras


class Framework(NamedTuple):
    backend: Callable[[], Backend]
    variables: tuple[
        Any, ...
    ] = ()  # These are the framework's variable types, which Keras 3 wraps.
    shapes: tuple[type, ...] = ()  # These are its types of shape that are not tuples.
    can_compile: Callable[[], bool] = lambda: True
    as_written: Callable[[Any], Any] = lambda function: function  # It bypasses AutoGraph.


def _tensorflow() -> Framework:
    import tensorflow as tf

    from .._tensorflow import backend, portable, tracing, xla

    return Framework(
        backend.current,
        (tf.Variable,),
        (tf.TensorShape,),
        lambda: xla.is_loaded() or portable.is_active(),
        tracing.without_autograph,
    )


def _torch() -> Framework:
    import torch

    from ..torch._backend import HOST

    return Framework(lambda: HOST, (torch.nn.Parameter,))


def _jax() -> Framework:
    from ..jax._backend import BACKEND

    return Framework(lambda: BACKEND)


def _unsupported() -> Backend:
    raise RuntimeError(
        "pyronn_layers.layers needs the Keras backend 'tensorflow', 'torch' or 'jax', got "
        f"{keras.backend.backend()!r}; set KERAS_BACKEND before Keras is imported"
    )


_NAME = keras.backend.backend()
_load = {"tensorflow": _tensorflow, "torch": _torch, "jax": _jax}.get(_NAME)
FRAMEWORK = _load() if _load else Framework(_unsupported)


def current_backend() -> Backend:
    """Return our backend for Keras's framework. Raise RuntimeError if Keras has switched it."""
    return FRAMEWORK.backend() if keras.backend.backend() == _NAME else _unsupported()
