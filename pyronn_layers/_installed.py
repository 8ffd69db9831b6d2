"""This module finds out whether TensorFlow is to be used, without importing it."""

import importlib.util
import os


def why_no_tensorflow() -> str:
    """Return a clause that says why TensorFlow is not used and what to do, or "" if it is used."""
    if os.environ.get("PYRONN_TENSORFLOW") == "0":
        return "which PYRONN_TENSORFLOW=0 turns off: unset that variable"
    if importlib.util.find_spec("tensorflow") is None:
        return "which is not installed: run `pip install tensorflow`"
    return ""
