"""Makes a `[batch, view, v, u]` array of runs of its views, as they come."""

from __future__ import annotations

import numpy as np

from .arrays import Array, Arrays


class Joiner:
    """For consecutive runs. It holds them all until the end, and then the array twice."""

    def __init__(self, xp: Arrays) -> None:
        self._xp = xp
        self._runs: list[Array] = []

    def add(self, views: slice, run: Array) -> Array:
        """Gives an array that is done once this run is in."""
        self._runs.append(run)
        return run

    def result(self) -> Array:
        return self._runs[0] if len(self._runs) == 1 else self._xp.concatenate(self._runs, 1)


class FillingJoiner(Joiner):
    """Adds any runs to an array of zeros in place: NumPy's, unless a front's subclass says how."""

    def __init__(self, xp: Arrays, views: int) -> None:
        super().__init__(xp)
        self._views = views
        self._whole: Array = None

    def add(self, views: slice, run: Array) -> Array:
        if self._whole is None:
            batch, _, *view = self._xp.sizes(run)
            self._whole = self._zeros([batch, self._views, *view], run)
        self._whole = self._add(self._whole, views, run)
        return self._whole

    def result(self) -> Array:
        return self._whole

    def _zeros(self, shape: list[int], like: Array) -> Array:
        return np.zeros(shape, like.dtype)

    def _add(self, whole: Array, views: slice, run: Array) -> Array:
        whole[:, views] += run
        return whole
