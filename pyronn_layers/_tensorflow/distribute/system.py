"""This module gives the solvers the projector and its transpose for a split sinogram."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..._core import advice, blocks, checks, tensors
from ..._core.backend import Backend
from ..._core.geometry import Scan
from ..._core.sampling import Sampling
from ..._core.shapes import ends_with, show
from ..._core.solvers.system import WholeScan
from .replicas import Replicas

Shares = list[tf.Tensor]


class SplitScan:
    """This is the linear system of one solver call. It reads a learnable scan's variables once."""

    def __init__(
        self, backend: Backend, scan: Scan, sample: Callable[[Scan], Sampling], replicas: Replicas
    ) -> None:
        advice.on_scan(scan)
        self.backend, self.scan, self._replicas = backend, scan, replicas
        copies = {name: replicas.copies(backend.float64(x)) for name, x in scan.tensors.items()}
        # Each replica gets the whole scan, with its own copies of the scan's tensors.
        self.scans = [
            scan.derive(scan.parameters | {n: x[k] for n, x in copies.items()}, scan.frozen)
            if copies
            else scan
            for k in range(len(replicas.views))
        ]

        def projector(whole: Scan, views: slice) -> WholeScan:
            return WholeScan(backend, whole, sample(whole), blocks.cut(whole.op_vectors(), views))

        self._projectors = replicas.each(projector, self.scans, replicas.views)

    def project(self, volume: tf.Tensor) -> Shares:
        volumes = self._replicas.copies(volume)
        return self._replicas.each(WholeScan.project, self._projectors, volumes)

    def backproject(self, sinogram: Shares) -> tf.Tensor:
        return self.total(WholeScan.backproject, self._projectors, sinogram)

    def parts(self, sinogram: Shares) -> Shares:
        return sinogram

    def subset(self, first: int, step: int) -> tuple[SplitScan, Callable[[Shares], Shares]]:
        own = [
            projector.subset((first - views.start) % step, step)
            for projector, views in zip(self._projectors, self._replicas.views, strict=True)
        ]
        takers = [take for _, take in own]
        system = self._with_projectors([projector for projector, _ in own])
        return system, lambda sinogram: self.map(lambda take, x: take(x), takers, sinogram)

    def with_volume(self, scan: Scan) -> SplitScan:
        other = self._with_projectors(
            self._replicas.each(lambda each: each.with_volume(scan), self._projectors)
        )
        other.scan = scan
        return other

    def fewest_views(self) -> int:
        return int(self.scan.sinogram_shape[0] // self._replicas.count)

    def tensors(self) -> list[Any] | None:
        return None if self.scan.is_constant else [each.tensors() for each in self._projectors]

    def using(self, tensors: list[Any] | None) -> SplitScan:
        if tensors is None:
            return self
        return self._with_projectors(self.map(WholeScan.using, self._projectors, list(tensors)))

    def _with_projectors(self, projectors: list[WholeScan]) -> SplitScan:
        other = copy.copy(self)
        other._projectors = projectors
        return other

    def map(self, function: Callable[..., tf.Tensor], *operands: Any) -> Shares:
        copies = self._replicas.copies
        return self._replicas.each(
            function, *(x if type(x) is list else copies(x) for x in operands)
        )

    def total(self, function: Callable[..., tf.Tensor], *operands: Any) -> tf.Tensor:
        return self._replicas.total(self.map(function, *operands))

    def sinogram(self, name: str, value: Any) -> Shares:
        """Check a whole or a split sinogram, and return this process's shares."""
        shares = self._replicas.local_shares(value) or self._cut(name, value)
        return self.map(lambda own, share: own.sinogram(name, share), self._projectors, shares)

    def _cut(self, name: str, sinogram: Any) -> list[Any]:
        whole, views = self.scan.sinogram_shape, self._replicas.views
        is_tensor = tensors.holds_tensor(sinogram)
        if is_tensor:
            sinogram = self.backend.data(name, sinogram)
        elif not hasattr(sinogram, "shape"):
            sinogram = checks.real_array(name, sinogram)
        shape = tensors.static_shape(name, sinogram)
        if ends_with(shape, whole):
            sources = [sinogram] * len(views)
            if is_tensor:
                sinogram = tf.ensure_shape(sinogram, (*shape[: -len(whole)], *whole))
                sources = self._replicas.copies(sinogram)
            leading = [slice(None)] * (len(shape) - len(whole))
            return [source[(*leading, own)] for source, own in zip(sources, views, strict=True)]
        # With one replica in the process, `strategy.run` returns its share as a plain tensor.
        own = (views[0].stop - views[0].start, *whole[1:])
        if is_tensor and len(views) == 1 and ends_with(shape, own):
            return [sinogram]
        raise ValueError(
            f"{name} must be split, or have shape {show(['...', *whole])}, got {show(shape)}"
        )
