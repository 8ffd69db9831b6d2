"""The projector and its transpose on a sinogram in shares."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from .._arrays import TENSORFLOW
from .._geometry import Geometry
from .._geometry.visibility import warn_if_blind
from .._operators import backproject, project
from .replicas import Alone


class System:
    """A scan for the length of one call: it reads a learnable geometry's variables once."""

    def __init__(self, geometry: Geometry, replicas: Alone) -> None:
        warn_if_blind(geometry)
        self.geometry, self.replicas = geometry, replicas
        live = {
            name: replicas.copies(TENSORFLOW.array(value))
            for name, value in geometry._live().items()
        }
        # For each share: the whole scan, and its own views.
        self.wholes = [
            geometry.replace(**{name: copies[k] for name, copies in live.items()})
            if live
            else geometry
            for k in range(len(replicas.views))
        ]
        self.parts = replicas.each(Geometry._with_views, self.wholes, replicas.views)

    def project(self, volume: tf.Tensor) -> list[tf.Tensor]:
        return self.replicas.each(project, self.replicas.copies(volume), self.parts)

    def backproject(self, shares: Sequence[Any]) -> tf.Tensor:
        return self.replicas.total(self.replicas.each(backproject, shares, self.parts))
