"""This is the TensorFlow front. Its import registers the ops, gradients and any XLA plug-in."""

from . import gpu, xla  # noqa: F401
from .tracing import prepare_geometries

prepare_geometries()
