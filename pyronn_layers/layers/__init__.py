"""These are the Keras layers, which run on TensorFlow, PyTorch or JAX.

The import registers them, so saved models load without `custom_objects`.

>>> import keras, pyronn_layers as pl
>>> geometry = pl.ParallelBeam(volume_shape=(8, 8), detector_shape=12, angles=[0.0, 1.0, 2.0])
>>> tuple(pl.layers.Projection(geometry)(keras.Input((8, 8, 4))).shape)
(None, 3, 12, 4)
"""

from ._consistency import DataConsistency
from ._filtering import FilteredBackprojection, RampFilter, SinogramFilter, WeightedBackprojection
from ._projectors import Backprojection, Projection

__all__ = [
    "Backprojection",
    "DataConsistency",
    "FilteredBackprojection",
    "Projection",
    "RampFilter",
    "SinogramFilter",
    "WeightedBackprojection",
]
