"""This module switches between the native ops and the portable ones."""

from __future__ import annotations

from contextlib import AbstractContextManager

from ..switch import Switch

_SWITCH = Switch()
is_active = _SWITCH.is_on


def portable() -> AbstractContextManager[None]:
    """Build every operator from standard TensorFlow ops while the block is open.

    What is traced or exported inside needs neither this package nor the XLA plug-in, and is much
    slower. The switch holds for the whole process. A `tf.function` keeps the ops that it was first
    traced with, wherever it is called later.

    >>> import tensorflow as tf, pyronn_layers as pl
    >>> geometry = pl.ParallelBeam(volume_shape=(3, 5), detector_shape=3, angles=[0.0])
    >>> with pl.portable():
    ...     pl.project(tf.ones((3, 5)), geometry).numpy().tolist()
    [[5.0, 5.0, 5.0]]
    """
    return _SWITCH.on()
