"""This module passes tensors between a process and the replicas of a strategy.

A volume is whole, and the same in every worker. A sinogram is a list of shares, one for each
replica in this process. `copies` and `total` convert between the two kinds of value, and each is
the other's gradient, so gradients cover the whole scan in every worker.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf


class Replicas:
    """Each replica gets a share of consecutive views. The shares differ by one view at most."""

    def __init__(self, strategy: tf.distribute.Strategy, views: int) -> None:
        self._strategy, count = strategy, strategy.num_replicas_in_sync
        self.count = count  # This counts the replicas of all workers.
        self._ids: list[int] = []
        strategy.experimental_distribute_values_from_function(
            lambda context: self._ids.append(context.replica_id_in_sync_group)
        )
        try:
            self._devices = strategy.extended.worker_devices
        except RuntimeError:  # the default strategy places nothing
            self._devices = ("",)
        self.views = [slice(k * views // count, (k + 1) * views // count) for k in self._ids]

    def each(self, function: Callable[..., Any], *shares: Sequence[Any]) -> list[Any]:
        """Call a function with each share's arguments, on that share's device."""
        if tf.distribute.has_strategy() and not tf.distribute.in_cross_replica_context():
            raise RuntimeError(
                "a ViewSplit drives all replicas, so it must be used outside strategy.run, got a "
                "call inside; there, use pl.project and the like with its replica_geometry()"
            )
        results = []
        for device, *arguments in zip(self._devices, *shares, strict=True):
            with tf.device(device):
                results.append(function(*arguments))
        return results

    def copies(self, value: tf.Tensor) -> list[tf.Tensor]:
        @tf.custom_gradient
        def copy(value: tf.Tensor) -> Any:
            return self.each(tf.identity, [value] * len(self.views)), lambda *up: self.total(up)

        return copy(value)

    def total(self, shares: Sequence[tf.Tensor]) -> tf.Tensor:
        """Sum the shares of all workers."""

        @tf.custom_gradient
        def add(*shares: tf.Tensor) -> Any:
            with tf.device(self._devices[0]):  # or else the strategy sums on the host
                result = self._strategy.reduce("SUM", self._untaped(shares), axis=None)
            return tf.ensure_shape(result, shares[0].shape), self.copies

        return add(*self.each(tf.convert_to_tensor, shares))

    def joined(self, shares: Sequence[tf.Tensor], axis: int) -> tf.Tensor:
        """Concatenate the shares of all workers along an axis."""

        @tf.custom_gradient
        def join(*shares: tf.Tensor) -> Any:
            def split(upstream: tf.Tensor) -> list[tf.Tensor]:
                return [upstream[(*[slice(None)] * axis, views)] for views in self.views]

            return self._strategy.gather(self._untaped(shares), axis), split

        return join(*shares)

    def per_replica(self, shares: Sequence[Any]) -> Any:
        """Wrap the shares as `strategy.run` takes them."""
        return self._strategy.experimental_distribute_values_from_function(
            lambda context: shares[self._ids.index(context.replica_id_in_sync_group)]
        )

    def local_shares(self, value: Any) -> list[Any] | None:
        """Undo `per_replica`, or return None for a value that is not split."""
        if isinstance(value, tf.distribute.DistributedValues) and not tf.is_tensor(value):
            return list(self._strategy.experimental_local_results(value))
        return None

    def _untaped(self, shares: Sequence[tf.Tensor]) -> Any:
        """Hide the shares from tapes, since collective ops have no gradient."""
        return self.per_replica(self.each(tf.stop_gradient, shares))

    def running(self) -> slice:
        """Return the views of the replica that is running."""
        if tf.distribute.get_strategy() is not self._strategy or (
            tf.distribute.in_cross_replica_context()
        ):
            raise RuntimeError(
                "replica_geometry must be called inside its strategy's run, got a call outside"
            )
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        return self.views[self._ids.index(int(tf.get_static_value(replica)))]
