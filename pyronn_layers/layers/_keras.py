"""This module imports Keras. With TensorFlow that is `tf.keras`, which may be version 2."""

from typing import Any

from .. import _installed
from .._core.geometry import ConeBeam, FanBeam, ParallelBeam

_REMEDY = "set KERAS_BACKEND to 'torch' or 'jax' before Keras is imported"


def _import_keras() -> Any:
    if not (why := _installed.why_no_tensorflow()):
        import tensorflow

        return tensorflow.keras
    refusal = f"Keras's backend is TensorFlow, {why}, or {_REMEDY}"
    try:
        import keras
    except ModuleNotFoundError as error:
        if error.name == "keras":
            raise ImportError(
                f"the layers need Keras: `pip install keras`, and {_REMEDY}"
            ) from None
        if (error.name or "").startswith("tensorflow"):
            raise ImportError(refusal) from None
        raise
    if keras.backend.backend() == "tensorflow":
        raise ImportError(refusal)
    return keras


keras: Any = _import_keras()
IS_KERAS_3 = hasattr(keras, "ops")
PACKAGE = "pyronn_layers"

# Saved files name a class as "pyronn_layers>Class", whichever module it is in.
serializable = keras.utils.register_keras_serializable(PACKAGE)

# Users' own layers and models may then keep a geometry in their configs.
for _kind in (ParallelBeam, FanBeam, ConeBeam):
    serializable(_kind)
