"""One scan's views, split over the replicas of a tf.distribute strategy."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from .. import _checks
from .._batching import Batch, check_geometry
from .._checks import entry_point
from .._fbp import fbp_of_views
from .._geometry import Geometry
from .replicas import Replicas
from .system import System


class ViewSplit:
    """A scan whose views are shared out over the replicas of a strategy.

    Each replica holds consecutive views of a sinogram, and every worker holds whole volumes. The
    solvers take a `ViewSplit` in place of a geometry. All workers must make the same calls in the
    same order, outside `strategy.run`.

    Wherever a sinogram goes in, it may be whole or split. Of a whole one, such as an HDF5 dataset,
    a worker reads its own views alone.
    """

    def __init__(self, geometry: Geometry, strategy: tf.distribute.Strategy) -> None:
        views = check_geometry(geometry).sinogram_shape[0]
        if not isinstance(strategy, tf.distribute.Strategy):
            raise TypeError(
                f"strategy must be a tf.distribute.Strategy, got {type(strategy).__name__}"
            )
        if views is None or views < strategy.num_replicas_in_sync:
            raise ValueError(
                f"geometry must have a view for each of the {strategy.num_replicas_in_sync} "
                f"replicas, got {'an unknown number' if views is None else views}"
            )
        self._geometry, self._strategy = geometry, strategy
        self._replicas = Replicas(strategy, views)

    @property
    def geometry(self) -> Geometry:
        """The whole scan."""
        return self._geometry

    @entry_point
    def scatter(self, sinogram: Any) -> Any:
        """Each replica's views of a whole sinogram, as `strategy.run` takes them."""
        return self._replicas.per_replica(self._shares(sinogram))

    @entry_point
    def gather(self, sinogram: Any) -> tf.Tensor:
        """The whole of a split sinogram, in every worker."""
        shares = self._shares(sinogram)
        leading = shares[0].shape[: -self._geometry._ndim]
        whole = self._replicas.joined(shares, len(leading))
        return tf.ensure_shape(whole, (*leading, *self._geometry.sinogram_shape))

    @entry_point
    def project(self, volume: Any) -> Any:
        """Like `pl.project`. The sinogram stays split."""
        return self._replicas.per_replica(self._system().project(_checks.float32("volume", volume)))

    @entry_point
    def backproject(self, sinogram: Any) -> tf.Tensor:
        """Like `pl.backproject`."""
        return self._system().backproject(self._shares(sinogram))

    @entry_point
    def fbp(self, sinogram: Any, filter: Any = "ram-lak", weighting: str = "auto") -> tf.Tensor:
        """Like `pl.fbp`."""
        replicas, shares = self._replicas, self._shares(sinogram)
        filters = [filter] * len(shares)
        if _checks.is_live(filter):
            filters = replicas.copies(_checks.float32("filter", filter))
        arguments = (
            shares,
            self._system().wholes,
            replicas.views,
            filters,
            [weighting] * len(shares),
        )
        return replicas.total(replicas.each(fbp_of_views, *arguments))

    @entry_point
    def replica_geometry(self) -> Geometry:
        """Inside `strategy.run`: the running replica's views, for `project` and `backproject`."""
        return self._geometry._with_views(self._replicas.running())

    def _system(self) -> System:
        return System(self._geometry, self._replicas)

    def _shares(self, sinogram: Any) -> list[tf.Tensor]:
        geometry, replicas = self._geometry, self._replicas
        if isinstance(sinogram, tf.distribute.DistributedValues) and not tf.is_tensor(sinogram):
            shares = list(self._strategy.experimental_local_results(sinogram))
        else:
            shares = self._cut(sinogram)

        def checked(share: Any, views: slice) -> tf.Tensor:
            batch = Batch("sinogram", share, geometry._with_views(views))
            return batch.restore("sinogram", batch.data)

        return replicas.each(checked, shares, replicas.views)

    def _cut(self, sinogram: Any) -> list[Any]:
        whole, views = self._geometry.sinogram_shape, self._replicas.views
        live = _checks.is_live(sinogram)
        if live:
            sinogram = _checks.float32("sinogram", sinogram)
        elif not hasattr(sinogram, "shape"):
            sinogram = _checks.real_array("sinogram", sinogram)
        shape = _checks.static_shape("sinogram", sinogram)
        if _checks.ends_with(shape, whole):
            if live:
                sinogram = tf.ensure_shape(sinogram, (*shape[: -len(whole)], *whole))
            sources = self._replicas.copies(sinogram) if live else [sinogram] * len(views)
            leading = [slice(None)] * (len(shape) - len(whole))
            return [source[(*leading, own)] for source, own in zip(sources, views, strict=True)]
        # With one replica in the process, `strategy.run` returns its share as a plain tensor.
        own = (views[0].stop - views[0].start, *whole[1:])
        if live and len(views) == 1 and _checks.ends_with(shape, own):
            return [sinogram]
        raise ValueError(
            f"sinogram must be split, or have shape {_checks.show(['...', *whole])}, "
            f"got {_checks.show(shape)}"
        )
