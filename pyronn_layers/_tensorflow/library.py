"""This module loads the native library into TensorFlow, without running an op."""

from __future__ import annotations

import ctypes
import os

import tensorflow as tf
from tensorflow.python.eager.context import context

from .._native.library import PATH, LoadError, load, load_error

try:
    # TensorFlow must be the first to open the file, or it returns no wrappers.
    ops = tf.load_op_library(str(PATH))
except (tf.errors.OpError, OSError) as error:
    raise load_error(error) from None
exports = load()
exports.pyronn_load_error.restype = ctypes.c_char_p
_THREADS = os.environ.get("TF_NUM_INTRAOP_THREADS", "").strip()

if exports.pyronn_load_error():
    raise LoadError(
        f"{PATH} could not register its ops with TensorFlow {tf.__version__}: "
        + exports.pyronn_load_error().decode(),
        "Use TensorFlow 2.16 or later, or 2.10 on Windows.",
    )
if not hasattr(ops, "pyronn_project"):
    raise LoadError(
        f"This process already had the ops of {PATH}, from another copy or through ctypes.",
        "Load one copy of pyronn_layers only, and import it before you open its library yourself.",
    )


def follow_thread_setting() -> None:
    """Pass TensorFlow's intra-op thread count to our pool, which cannot read it from the C API."""
    # The public getter lists the GPUs, which starts CUDA and so fixes CUDA_VISIBLE_DEVICES.
    threads = getattr(context(), "_intra_op_parallelism_threads", None)
    exports.pyronn_set_thread_limit(threads or (int(_THREADS) if _THREADS.isdecimal() else 0))


follow_thread_setting()


def is_under_xla() -> bool:
    """Return whether XLA will compile the graph that is being traced."""
    return tf.__internal__.get_enclosing_xla_context() is not None
