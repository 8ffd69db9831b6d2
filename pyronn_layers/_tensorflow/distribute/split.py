"""This module splits one scan's views over the replicas of a tf.distribute strategy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from ..._core import advice, tensors
from ..._core.backend import Backend
from ..._core.batching import scan_for
from ..._core.fbp.reconstruction import fbp_of_views
from ..._core.geometry import Geometry, Scan, geometry_of, scan_of
from ..._core.sampling import Sampling, sampling_of, single_rays
from ..._core.solvers.system import system_for
from .. import backend as backends
from ..tracing import without_autograph
from .replicas import Replicas
from .system import Shares, SplitScan


class ViewSplit:
    """A `ViewSplit` divides the views of a scan among the replicas of a strategy.

    Each replica holds consecutive views of a sinogram, and every worker holds whole volumes. The
    solvers take a `ViewSplit` in place of a geometry. All workers must make the same calls in the
    same order, outside `strategy.run`.

    Wherever a sinogram goes in, it may be whole or split. Of a whole one, such as an HDF5 dataset,
    a worker reads its own views alone.

    Args:
        geometry: The whole scan, with at least one view for each replica.
        strategy: A `MirroredStrategy` or a `MultiWorkerMirroredStrategy`.

    >>> import pyronn_layers as pl
    >>> geometry = pl.ParallelBeam(volume_shape=(8, 8), detector_shape=12, angles=[0.0, 1.5])
    >>> split = pl.ViewSplit(geometry, tf.distribute.MirroredStrategy(["CPU:0"]))
    >>> tuple(pl.cgls(split.project(tf.ones((8, 8))), split, 2).shape)
    (8, 8)
    """

    def __init__(self, geometry: Geometry, strategy: tf.distribute.Strategy) -> None:
        views = scan_of(geometry).sinogram_shape[0]
        if not isinstance(strategy, tf.distribute.Strategy):
            raise TypeError(
                f"strategy must be a tf.distribute.Strategy, got {type(strategy).__name__}"
            )
        if views is None or views < strategy.num_replicas_in_sync:
            raise ValueError(
                f"geometry must have a view for each of the {strategy.num_replicas_in_sync} "
                f"replicas, got {'an unknown number' if views is None else views}"
            )
        self._geometry, self._replicas = geometry, Replicas(strategy, views)

    @property
    def geometry(self) -> Geometry:
        """This is the geometry of the whole scan."""
        return self._geometry

    @without_autograph
    def scatter(self, sinogram: Any) -> Any:
        """Split a whole sinogram into each replica's views, as `strategy.run` takes them."""
        return self._replicas.per_replica(self._shares(sinogram))

    @without_autograph
    def gather(self, sinogram: Any) -> tf.Tensor:
        """Join a split sinogram into the whole one, in every worker."""
        shares = self._shares(sinogram)
        leading = shares[0].shape[: -len(self._geometry.volume_shape)]
        whole = self._replicas.joined(shares, len(leading))
        return tf.ensure_shape(whole, (*leading, *self._geometry.sinogram_shape))

    @without_autograph
    def project(self, volume: Any) -> Any:
        """Project a volume like `pl.project`. The sinogram stays split."""
        system = self._system(backends.current())
        return self._replicas.per_replica(system.project(system.backend.data("volume", volume)))

    @without_autograph
    def backproject(self, sinogram: Any) -> tf.Tensor:
        """Back project a whole or a split sinogram like `pl.backproject`."""
        system = self._system(backends.current())
        return system.backproject(self._measured(system, sinogram))

    @without_autograph
    def fbp(
        self,
        sinogram: Any,
        filter: Any = "ram-lak",
        weighting: str = "auto",
        *,
        cutoff: float = 1.0,
        extrapolate: bool = False,
        antialias: bool = True,
    ) -> tf.Tensor:
        """Reconstruct a whole or a split sinogram like `pl.fbp`."""
        backend, replicas = backends.current(), self._replicas
        system = self._system(backend, single_rays)
        filters = [filter] * len(replicas.views)
        if tensors.holds_tensor(filter):
            filters = replicas.copies(backend.data("filter", filter))

        def of_share(share: tf.Tensor, scan: Scan, views: slice, filter: Any) -> tf.Tensor:
            options = filter, weighting, cutoff, extrapolate, antialias
            return fbp_of_views(backend, share, scan, views, *options)

        shares = self._measured(system, sinogram)
        return replicas.total(
            replicas.each(of_share, shares, system.scans, replicas.views, filters)
        )

    @without_autograph
    def replica_geometry(self) -> Geometry:
        """Return the geometry of the running replica's views. Call this inside `strategy.run`."""
        scan, views = scan_of(self._geometry), self._replicas.running()
        return geometry_of(scan.with_views(np.arange(views.start, views.stop)))

    def _measured(self, system: SplitScan, sinogram: Any) -> Shares:
        shares = system.sinogram("sinogram", sinogram)
        for share in shares:
            advice.on_sinogram(system.backend, share)
        return shares

    def _shares(self, sinogram: Any) -> Shares:
        return self._system(backends.current(), single_rays).sinogram("sinogram", sinogram)

    def _system(
        self, backend: Backend, sample: Callable[[Scan], Sampling] = sampling_of
    ) -> SplitScan:
        scan = scan_for(backend, self._geometry)
        return SplitScan(backend, scan, sample, self._replicas)


system_for.register(ViewSplit, ViewSplit._system)
