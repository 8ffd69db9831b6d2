"""A sum of filtered back projections, and its gradient, in blocks.

Small blocks are filtered one after the other, and a group of them is back projected at once. So
the working memory is a fraction of the sinogram, and two volumes.
"""

from __future__ import annotations

import abc
import functools
from collections.abc import Iterator, Sequence
from typing import Any, Generic, TypeVar

from .. import blocks
from ..arrays import Array
from ..backend import Backend, Vjp
from ..kernels import Operator, Settings

Block = TypeVar("Block")
Factors = tuple[Array, ...]  # the convolution's, and then any others


class Summation(abc.ABC, Generic[Block]):
    """Tensors come as operands, for a gradient's sake: the geometry's, and the filter's."""

    def __init__(
        self, backend: Backend, groups: list[list[Block]], settings: Settings, learnable: bool
    ) -> None:
        """`learnable` says whether the filter or the geometry may have a gradient."""
        self._xp, self._groups = backend, groups
        self._settings, self._learnable = settings, learnable
        self._spans = [self._span(block) for group in groups for block in group]

    def add_to(self, total: Array, data: Array, geometry: Any, factors: Factors) -> Array:
        if self._spans == [blocks.EVERYTHING]:
            return self._value(total, data, geometry, factors)
        return self._xp.with_pull_back(self._value, self._pull_back, total, data, geometry, factors)

    @abc.abstractmethod
    def _span(self, block: Block) -> slice:
        """The views that a block is made of. Those of several blocks may overlap."""

    @abc.abstractmethod
    def _filter(self, block: Block, piece: Array, geometry: Any, factors: Factors) -> Array:
        """From the block's span of the sinogram to its part of the kernel's input."""

    @abc.abstractmethod
    def _join(self, filtered: list[Array]) -> Array:
        """The kernel's input for a group."""

    @abc.abstractmethod
    def _split(self, rays: Array, group: list[Block]) -> Iterator[Array]:
        """The inverse of `_join`."""

    @abc.abstractmethod
    def _apply(self, operator: Operator, group: list[Block], data: Array, geometry: Any) -> Array:
        """Runs a kernel on the group's vectors."""

    def _pull_back_to_piece(
        self, vjp: Vjp, block: Block, upstream: Array, piece: Array, geometry: Any, factors: Factors
    ) -> Array:
        return vjp(lambda x: self._filter(block, x, geometry, factors), piece)[1](upstream)[0]

    def _value(self, total: Array, data: Array, geometry: Any, factors: Factors) -> Array:
        xp, pieces = self._xp, blocks.split(self._xp, data, self._spans)
        for group in self._groups:
            filtered, earlier = [], total
            for block in group:
                with xp.following(earlier):
                    piece, factors = self._after(next(pieces), factors, earlier)
                    filtered.append(earlier := self._filter(block, piece, geometry, factors))
            joined = self._join(filtered)
            del filtered, earlier, piece
            term = self._apply(Operator.VOXEL_BACKPROJECT, group, joined, geometry)
            del joined
            total = term if total is None else total + term
            del term
        return total

    def _after(self, piece: Array, factors: Factors, earlier: Array) -> tuple[Array, Factors]:
        """A filter that learns waits too, or nothing would keep its gradient's blocks in turn."""
        if earlier is None:
            return piece, factors
        if self._learnable:
            factors = (self._xp.after(factors[0], earlier), *factors[1:])
        return self._xp.after(piece, earlier), factors

    def _pull_back(
        self, vjp: Vjp, upstream: Array, wanted: Sequence[bool], *operands: Any
    ) -> tuple[Any, ...]:
        """The gradients by the operands of `_value`. Each block is weighed again, and not kept."""
        total, data, geometry, factors = operands
        xp, moves = self._xp, self._settings.learnable
        pieces = blocks.split(xp, data, self._spans)
        by_data = xp.joiner(data.shape[1]) if wanted[1] else None
        by_rest: Any = None  # by the geometry and the factors
        earlier = None
        for group in self._groups:
            # <upstream, B filtered> = <B' upstream, filtered>, so B' gives the vectors' gradient.
            project = functools.partial(self._apply, Operator.VOXEL_PROJECT, group, upstream)
            with xp.following(earlier, by_rest):
                rays, to_geometry = vjp(project, geometry) if moves else (project(geometry), None)
            shares = self._split(rays, group)
            filtered: list[Array] = []
            for block in group:
                with xp.following(rays, earlier, by_rest):
                    value, (by_piece, *by_block) = self._pull_back_block(
                        vjp, block, next(shares), next(pieces), geometry, factors
                    )
                earlier = by_data and by_data.add(self._span(block), by_piece)
                by_rest = _added(by_rest, tuple(by_block) or None)
                filtered += [value] * moves
                del value, by_piece
            if to_geometry:
                by_rest = _added(by_rest, (*to_geometry(self._join(filtered)), None))
            del rays, to_geometry, shares, filtered
        by_total = None if total is None else upstream
        return by_total, by_data and by_data.result(), *(by_rest or (None, None))

    def _pull_back_block(
        self, vjp: Vjp, block: Block, upstream: Array, *operands: Any
    ) -> tuple[Array, tuple[Any, ...]]:
        """The filtered block if it is of use, and the gradients by the operands of `_filter`."""
        if not self._learnable:
            return None, (self._pull_back_to_piece(vjp, block, upstream, *operands),)
        value, back = vjp(functools.partial(self._filter, block), *operands)
        return value, back(upstream)


def _added(a: Any, b: Any) -> Any:
    """The sum of two gradients: arrays in tuples, at any depth, with None for zero."""
    if a is None or b is None:
        return b if a is None else a
    return tuple(map(_added, a, b)) if isinstance(a, tuple) else a + b
