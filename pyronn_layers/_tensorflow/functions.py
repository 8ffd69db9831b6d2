"""This module binds the core's public functions to TensorFlow's tensors."""

from .. import _public
from .._core.backend import bind
from .._public import *  # noqa: F403
from .backend import NATIVE
from .tracing import without_autograph

# All fronts share one `def project`, `def backproject`, `def fbp` and so on. `_public` lists them.
globals().update(
    _public.bound(lambda function: without_autograph(bind(function, NATIVE))),
    filter_response=without_autograph(_public.filter_response),
)
