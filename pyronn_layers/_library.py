"""Loads the native library. Loading runs no op."""

import ctypes
import sys
from pathlib import Path

import tensorflow as tf

PATH = Path(__file__).with_name("pyronn_ops.dll" if sys.platform == "win32" else "pyronn_ops.so")

if not PATH.exists():
    raise ImportError(
        f"{PATH} is missing. If this folder is a checkout that shadows the installed package, "
        "start Python from another folder, or build in place with `pip install -e .`."
    )

# TensorFlow must be the first to open the file, or it returns no wrappers.
ops = tf.load_op_library(str(PATH))
exports = ctypes.CDLL(str(PATH))
exports.pyronn_load_error.restype = ctypes.c_char_p
exports.pyronn_instruction_set.restype = ctypes.c_char_p

if exports.pyronn_load_error():
    raise ImportError(
        f"{PATH} could not register its ops with TensorFlow {tf.__version__}: "
        + exports.pyronn_load_error().decode()
    )


def follow_thread_setting() -> None:
    """Hands TensorFlow's intra-op setting to the thread pool, which the C API does not show it."""
    exports.pyronn_set_thread_limit(tf.config.threading.get_intra_op_parallelism_threads())


follow_thread_setting()
