"""This module converts between a user's batch axes and the kernels' single batch axis."""

from __future__ import annotations

import math
from typing import Any

from . import tensors
from .arrays import NUMPY, Array, StaticShape
from .backend import Backend
from .geometry import Scan, scan_of
from .shapes import ends_with, show


def scan_for(backend: Backend, geometry: Any) -> Scan:
    """Return a geometry's scan, and check that the backend can use any tensors in it."""
    scan = scan_of(geometry)
    if scan.xp is NUMPY:
        return scan
    foreign = [
        leaf for leaf in tensors.leaves(list(scan.tensors.values())) if not backend.owns(leaf)
    ]
    for leaf in foreign:
        if not backend.accepts(leaf):
            raise TypeError(
                f"geometry must hold numbers, or the tensors that {backend.front} takes, got a "
                f"{type(leaf).__name__}; use {getattr(tensors.arrays_for(leaf), 'front', '')}"
            )
    return scan.snapshot() if foreign else scan


class Batch:
    """A batch holds a volume or sinogram as `data`: `[batch, z, y, x]` or `[batch, view, v, u]`."""

    def __init__(
        self,
        backend: Backend,
        name: str,
        value: Any,
        scan: Scan,
        vectors: Array = None,
        view_shape: StaticShape | None = None,
    ) -> None:
        """Pass the kernels' `vectors` if the sinogram's views are not those of the scan."""
        self._backend, self._ndim = backend, scan.ndim
        views = scan.sinogram_shape[0] if vectors is None else vectors.shape[1]
        sinogram_shape = (views, *(view_shape or scan.detector_shape))
        item = scan.volume_shape if name == "volume" else sinogram_shape
        data = backend.data(name, value)
        shape = tensors.static_shape(name, data)
        if not ends_with(shape, item):
            channels = ends_with(shape[:-1], item)
            hint = "; only the layers take a channel axis" if channels else _column_hint(scan)
            raise ValueError(
                f"{name} must have shape {show(['...', *item])}, got {show(shape)}{hint}"
            )
        if None in shape[-self._ndim :]:
            data = backend.ensure_shape(data, (*shape[: -self._ndim], *item))
        self.as_given = data

        sizes = backend.sizes(data)
        self._leading, sizes = sizes[: -self._ndim], sizes[-self._ndim :]
        if scan.batch_shape not in ((), (1,)):
            self._check_items(name, shape, scan, vectors)
        if self._ndim == 2:
            sizes.insert(0 if name == "volume" else 1, 1)
        is_static = None not in shape[: -self._ndim]
        self.data = backend.reshape(data, [math.prod(self._leading) if is_static else -1, *sizes])

    def _check_items(self, name: str, shape: StaticShape, scan: Scan, vectors: Array) -> None:
        backend, (items,) = self._backend, scan.batch_shape
        expected = f"{name} must have a first axis with one entry for each of the geometry's"
        if not self._leading or (None not in (items, shape[0]) and items != shape[0]):
            raise ValueError(
                f"{expected} {items} items, got shape {show(shape)}{_column_hint(scan)}"
            )
        if None in (items, shape[0]):
            if items is None:
                items = backend.sizes(scan.op_vectors() if vectors is None else vectors)[0]
            items = backend.float32(items)
            miss = abs(items - 1) * abs(items - backend.float32(self._leading[0]))
            backend.check(miss <= 0, f"{expected} items, got another number")

    def restore(self, name: str, result: Array) -> Array:
        """Reshape a kernel's result, a volume or a sinogram, to the user's batch axes."""
        sizes = self._backend.sizes(result)[1:]
        if self._ndim == 2:
            del sizes[0 if name == "volume" else 1]
        return self._backend.reshape(result, [*self._leading, *sizes])


def _column_hint(scan: Scan) -> str:
    """Return a hint if the angles came as a column, which means many scans of one view."""
    shape = tensors.static_shape("angles", scan.parameters.get("angles", 0.0))
    if len(shape) != 2 or shape[0] == 1 or shape[1] != 1:
        return ""
    return (
        f"; angles of shape {show(shape)} are {shape[0]} scans of one view each, and one scan "
        f"takes angles of shape {show(shape[:1])}"
    )
