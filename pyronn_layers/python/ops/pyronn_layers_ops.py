"""Programs for PYRO-NN-Layers 0.1.0 import its six functions from here."""

from ..._tensorflow import original as _original
from ..._tensorflow.original import *  # noqa: F403

# The original's module also had them as attributes of an object with its own name.
pyronn_layers_ops = _original
