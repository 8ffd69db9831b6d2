"""The summation for one helix: its blocks are runs of wedges, each made of a window of views."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ... import blocks, tensors
from ...arrays import Array
from ...backend import Backend
from ...geometry import Scan
from ...kernels import Operator
from ...shapes import runs
from ..summation import Factors, Summation
from .rebinning import Rebinning
from .wedges import Wedges


def sum_of_wedges(
    backend: Backend,
    scan: Scan,
    wedges: Wedges,
    filter: Any,
    cutoff: float,
    data: Array,
    first_view: int,
    tie: Array,
) -> Array:
    """What the views in `data`, from `first_view` on, add. `tie` goes onto the kernels' vectors."""
    rebinning = Rebinning(backend, wedges, filter, cutoff)
    shape = tensors.static_shape("sinogram", data)
    views = _Views(wedges.helix.order - first_view, data.shape[1])
    volume = blocks.float_bytes(shape[0], *scan.volume_shape)
    sinogram = blocks.float_bytes(*shape)
    room = max(blocks.room_for_kernel(volume, sinogram), sinogram // 6)  # for fewer, longer runs
    most = max(room // ((shape[0] or 1) * rebinning.view_bytes()), 1)
    needed = _needed(wedges, views.places, scan.volume_shape[0])
    groups = [
        [views.block(run, rebinning.places(run)) for run in group]
        for group in _groups(wedges, needed, most)
    ]
    summation = _WedgeSum(backend, scan, wedges, rebinning, groups, tensors.holds_tensor(filter))
    return summation.add_to(None, data, tie, (rebinning.convolution.factor,))


def _groups(wedges: Wedges, needed: range, most: int) -> Iterator[list[range]]:
    """For each call of the kernel, about `most` wedges in equal runs that lie half a turn apart."""
    period = wedges.per_half_turn
    # A run reads a fan's worth of views more than it has wedges, so it should not be short.
    fan = round(np.ptp(wedges.helix.fan_angles) / np.pi * period)
    longest = min(max(most // -(-len(needed) // period), fan, 1), most)
    cuts = sorted({0, needed.start % period, needed.stop % period, period})
    for start, stop in itertools.pairwise(cuts):
        turns = [first for first in range(start, needed.stop, period) if first in needed]
        for lines in runs(stop - start, longest) if turns else ():
            for part in runs(len(turns), max(most // (lines.stop - lines.start), 4)):
                yield [range(first + lines.start, first + lines.stop) for first in turns[part]]


def _needed(wedges: Wedges, places: range, depth: int) -> range:
    """The wedges that see the volume and take from some views; at least one, for a result."""
    helix = wedges.helix
    angles = np.concatenate([[-np.inf], helix.angles, [np.inf]])
    ends = angles[[places.start, places.stop + 1]] + np.sort(helix.fan_angles[[0, -1]])
    start, stop = np.searchsorted(wedges.angles(np.arange(wedges.count)), ends).tolist()
    seeing = wedges.seeing(slice(0, depth))
    return range(max(start, seeing.start), min(stop, seeing.stop)) or range(1)


class _Block(NamedTuple):
    wedges: range
    places: range  # along the helix, of the views that they are made of
    indices: np.ndarray  # each place's view in the data
    is_held: np.ndarray  # false for a place whose view is not in the data


class _Views:
    """Some of a scan's views, which are taken by their places along the helix."""

    def __init__(self, order: np.ndarray, count: int) -> None:
        """`order` has each place's index among the `count` views at hand, or one beyond them."""
        self._is_held = (order >= 0) & (order < count)
        self._order, (held,) = np.clip(order, 0, count - 1), np.nonzero(self._is_held)
        self.places = range(held[0], held[-1] + 1)

    def block(self, wedges: range, places: range) -> _Block:
        """It leaves out places at the ends that are not held."""
        last = self.places[-1]
        start = min(max(places.start, self.places.start), last)
        stop = max(min(places.stop, last + 1), start + 1)
        kept = slice(start, stop)
        return _Block(wedges, range(start, stop), self._order[kept], self._is_held[kept])


class _WedgeSum(Summation[_Block]):
    def __init__(
        self,
        backend: Backend,
        scan: Scan,
        wedges: Wedges,
        rebinning: Rebinning,
        groups: list[list[_Block]],
        filter_is_learnable: bool,
    ) -> None:
        self._scan, self._wedges, self._rebinning = scan, wedges, rebinning
        self._slices = slice(0, scan.volume_shape[0])
        settings = wedges.settings(self._slices)._replace(learnable=scan.learnable)
        super().__init__(backend, groups, settings, filter_is_learnable or scan.learnable)

    def _span(self, block: _Block) -> slice:
        return slice(int(block.indices.min()), int(block.indices.max()) + 1)

    def _filter(self, block: _Block, piece: Array, tie: Array, factors: Factors) -> Array:
        xp = self._xp
        if np.any(np.diff(block.indices) != 1):
            piece = xp.take(piece, xp.indices(block.indices - block.indices.min()), axis=1)
        if not block.is_held.all():
            piece = piece * xp.float32(block.is_held[:, None, None])
        return self._rebinning.using(*factors)(piece, block.places, block.wedges)

    def _join(self, filtered: list[Array]) -> Array:
        """With the half-turns along each line next to each other, as the kernels are fastest."""
        stacked = self._xp.stack(filtered, 2)
        batch, lines, turns, *view = self._xp.sizes(stacked)
        return self._xp.reshape(stacked, [batch, lines * turns, *view])

    def _split(self, rays: Array, group: list[_Block]) -> Iterator[Array]:
        return (rays[:, turn :: len(group)] for turn in range(len(group)))

    def _apply(self, operator: Operator, group: list[_Block], data: Array, tie: Array) -> Array:
        indices = np.transpose([block.wedges for block in group]).ravel()
        vectors = self._wedges.vectors(indices, self._slices)
        if tie is not None:
            vectors = self._scan.xp.float64(vectors) + tie
        return self._xp.apply(operator, data, vectors, self._settings)
