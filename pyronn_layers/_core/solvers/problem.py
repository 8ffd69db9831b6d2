"""This module checks and prepares the arguments that all solvers share."""

from __future__ import annotations

import copy
import functools
import operator
from typing import Any, NamedTuple

import numpy as np

from .. import advice, checks, tensors
from ..algebra import clip
from ..arrays import Array
from ..backend import Backend
from ..geometry import Scan
from ..shapes import ends_with, show
from . import extension
from .system import Sinogram, system_for


class Inputs(NamedTuple):
    """These are the arrays of a problem that may have gradients."""

    geometry: Any
    measured: Sinogram
    weights: Sinogram | None


class Problem:
    """A problem is a system with its measured sinogram and the weights of its pixels.

    With `extend`, `system` and `scan` may have a longer volume than the user's, and `weights` is
    then zero for the rays that the solver ignores. `volume` and `crop` convert between the two.
    """

    def __init__(
        self,
        backend: Backend,
        sinogram: Any,
        geometry: Any,
        weights: Any = None,
        extend: bool = False,
    ) -> None:
        self.xp, self.system = backend, system_for(geometry, backend)
        self.scan, self.measured = self.system.scan, self.system.sinogram("sinogram", sinogram)
        self._asked_shape, self._extra_slices = self.scan.volume_shape, 0
        part = self.system.parts(self.measured)[0]
        self._batch = tensors.static_shape("sinogram", part)[: -self.scan.ndim]
        self._batch_sizes = backend.sizes(part)[: -self.scan.ndim]
        self.weights: Sinogram | None = None
        self.weight_unit: Array | None = None  # The user's weights were divided by this.
        if weights is not None:
            self._set_weights(self._checked_weights(weights))
        self.is_long: Array | None = None  # 1 for each geometry that needs the added slices
        if checks.flag("extend", extend):
            self._extend()
        if self.weights is not None:  # a product would keep a NaN of weight zero
            self.measured = self.system.map(self._where_counted, self.weights, self.measured)
        for part in self.system.parts(self.measured):
            advice.on_sinogram(backend, part)

    def _set_weights(self, weights: Sinogram) -> None:
        """Scale the weights to at most 1, so that their unit cannot cause an overflow."""
        xp, axes = self.xp, tuple(range(-self.scan.ndim, 0))
        largest = self.system.total(lambda x: xp.max(x, axis=axes, keepdims=True), weights)
        largest = xp.minimum(xp.stop_gradient(largest), 1e37)
        self.weight_unit = xp.where(largest > 0, xp.maximum(largest, 1e-37), xp.ones_like(largest))
        self.weights = self.system.map(operator.truediv, weights, self.weight_unit)

    def _extend(self) -> None:
        length = extension.extra_length(self.xp, self.scan)
        if not length.slices:
            return
        slices, *plane = self._asked_shape
        self.scan = self.scan.replace(volume_shape=(slices + 2 * length.slices, *plane))
        self.system, self._extra_slices = self.system.with_volume(self.scan), length.slices
        self._counted, self.is_long = extension.counted_rays(self.system, self.ones(), length)
        self.weights = self.weighted(self._counted)

    @functools.cached_property
    def unknowns(self) -> Array | None:
        """Mark the user's voxels and the added ones that a ray meets. None if none are added."""
        if not self._extra_slices:
            return None
        xp, seen = self.xp, self.system.backproject(self._counted)
        is_seen = seen > 1e-4 * xp.max(seen, axis=(-3, -2, -1), keepdims=True)
        is_asked = extension.slices_beyond(self.scan, self._extra_slices) == 0
        return xp.maximum(xp.float32(is_seen), xp.float32(is_asked))

    def crop(self, volume: Array) -> Array:
        """Return the part of a volume that the user asked for."""
        if not self._extra_slices:
            return volume
        return self._take_slices(volume, self._extra_slices + np.arange(self._asked_shape[0]))

    def _take_slices(self, volume: Array, slices: np.ndarray) -> Array:
        return self.xp.take(volume, self.xp.indices(slices), axis=len(volume.shape) - 3)

    def _where_counted(self, weights: Array, measured: Array) -> Array:
        xp = self.xp
        return xp.where((weights > 0) | xp.isfinite(measured), measured, xp.zeros_like(measured))

    def _checked_weights(self, value: Any) -> Sinogram:
        xp, system, item = self.xp, self.system, self.scan.sinogram_shape
        if self.scan.batch_shape and self._batch and _rank(value) == len(item):
            value = xp.broadcast_to(xp.data("weights", value), [*self._batch_sizes, *item])
        weights = system.sinogram("weights", value)
        for part in system.parts(weights):
            leading = tensors.static_shape("weights", part)[: -len(item)]
            self._check_shape("weights", (*leading, *item), item)
            valid, expected = (
                (part >= 0) & xp.isfinite(part),
                "weights must be finite and at least 0",
            )
            if (known := xp.known(valid)) is None:
                xp.check(valid, f"{expected}, got others")
            elif not known.all():
                raise ValueError(f"{expected}, got {xp.to_numpy(part)[~known].flat[0]}")
        return weights

    def _check_shape(self, name: str, shape: tuple[Any, ...], item: tuple[int, ...]) -> None:
        """Raise unless the shape is `item`, with or without the batch axes before it."""
        batched = (*self._batch, *item)
        if not any(len(shape) == len(s) and ends_with(shape, s) for s in (item, batched)):
            options = " or ".join(dict.fromkeys(map(show, (item, batched))))
            raise ValueError(f"{name} must have shape {options}, got {show(shape)}")

    def _checked(self, name: str, value: Any, item: tuple[int, ...]) -> Array:
        array = self.xp.data(name, value)
        self._check_shape(name, tensors.static_shape(name, array), item)
        return array

    def volume(self, name: str, value: Any) -> Array:
        """Return a user's volume with all of the batch's axes, or zeros for None.

        Added slices repeat the first and the last one.
        """
        zeros = self.xp.zeros([*self._batch_sizes, *self.scan.volume_shape])
        zeros = self.xp.minimum(zeros, self._zero_or_one())
        if value is None:
            return zeros
        volume = self._checked(name, value, self._asked_shape)
        if self._extra_slices:
            slices = np.pad(np.arange(self._asked_shape[0]), self._extra_slices, "edge")
            volume = self._take_slices(volume, slices) * self.unknowns
        return zeros + volume

    def penalty(self, name: str, value: Any, *, may_be_zero: bool = False) -> Array:
        """Return the factor of a penalty term, in the unit of `weights`.

        It is one number or one for each item, in a shape that broadcasts against volumes.
        """
        value = checks.numbers(name, value, positive=not may_be_zero)
        now = tensors.current_value(value)
        if now is not None and np.any(now < 0):
            raise ValueError(f"{name} must be at least 0, got {now.min()}")
        factor = self._checked(name, value, ())[(..., *[None] * self.scan.ndim)]
        if self.weight_unit is None:
            return factor
        return clip(self.xp, factor / self.weight_unit, 0.0 if may_be_zero else 1e-30, 1e30)

    def ones(self) -> Array:
        """Return a volume of ones for each geometry, which broadcasts against the batch."""
        return self.xp.maximum(ones(self.xp, self.scan, len(self._batch)), self._zero_or_one())

    def _zero_or_one(self) -> Array:
        """Return a scalar that depends on the data, to prevent constant folding.

        A graph's optimiser would otherwise project constant volumes at every trace.
        """
        xp, part = self.xp, self.system.parts(self.measured)[0]
        pixel = xp.sum(xp.stop_gradient(part[(..., *[slice(1)] * self.scan.ndim)]))
        return xp.float32(xp.isfinite(pixel))

    def spacing(self) -> list[Array]:
        """Return the voxel size along each axis, in shapes that broadcast against the batch."""
        sizes = self.xp.float32(self.scan.read("volume_spacing")[:, 0])
        shape = [-1, *[1] * (len(self._batch) + self.scan.ndim - 1)]
        return [self.xp.reshape(sizes[:, k], shape) for k in range(self.scan.ndim)]

    def residual(self, volume: Array) -> Sinogram:
        """Return the measured sinogram minus the projection of a volume."""
        return self.system.map(operator.sub, self.measured, self.system.project(volume))

    def weighted(self, sinogram: Sinogram) -> Sinogram:
        if self.weights is None:
            return sinogram
        return self.system.map(operator.mul, self.weights, sinogram)

    def inputs(self) -> Inputs:
        return Inputs(self.system.tensors(), self.measured, self.weights)

    def using(self, inputs: Inputs) -> Problem:
        """Return the same problem with other copies of its `inputs`, such as a checkpoint's."""
        other = copy.copy(self)
        other.system = self.system.using(inputs.geometry)
        other.measured, other.weights = inputs.measured, inputs.weights
        return other


def _rank(value: Any) -> int:
    return len(value.shape) if hasattr(value, "shape") else np.ndim(value)


def ones(xp: Backend, scan: Scan, batch_rank: int) -> Array:
    leading = [1] * batch_rank
    if scan.batch_shape and leading:
        (items,) = scan.batch_shape
        leading[0] = xp.sizes(scan.op_vectors())[0] if items is None else items
    return xp.ones_like(xp.zeros([*leading, *scan.volume_shape]))
