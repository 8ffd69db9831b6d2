"""This module turns a helical scan's views into the filtered wedges that are back projected."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ... import blocks, checks, tensors
from ...algebra import centred, clip
from ...arrays import NUMPY, Array, Arrays
from ...backend import Backend, Run
from ..antialiasing import Shadow, average_rows
from ..convolution import Convolution
from ..filters import kernel_of
from ..shear import catmull_rom
from ..truncation import extrapolate
from .helix import powers
from .wedges import Wedges


class Rebinning:
    """A rebinning makes and filters wedges, for the length of one call.

    Each column is interpolated between views, and then each wedge between columns. Rows keep their
    numbers, so with v as the last axis both steps move whole runs of memory. `held` are the first
    and the number of the views at hand; all others count as zero.
    """

    def __init__(
        self,
        backend: Backend,
        wedges: Wedges,
        filter: Any,
        cutoff: float,
        antialias: bool,
        rows_at_once: int = 0,
        held: tuple[int, float] = (0, np.inf),
    ) -> None:
        self._backend, self._wedges, helix = backend, wedges, wedges.helix
        self._learnable = tensors.holds_tensor(filter)
        self._shadow = shadow = wedges.shadow() if checks.flag("antialias", antialias) else Shadow()
        columns, lags = len(wedges.fan_angles), wedges.kept.stop - wedges.kept.start
        kernel = kernel_of(backend, filter, lags, cutoff, length=columns, shadow=shadow)
        self.convolution = Convolution(backend, kernel, columns, 0, shadow, rows_at_once)

        views = helix.order - held[0]
        self._is_held = (views >= 0) & (views < held[1])
        self._views, self._places = views[self._is_held], np.flatnonzero(self._is_held)
        self.needed = wedges.needed(self._places)

        sign = np.sign(wedges.column_step)
        column, fraction = _between(NUMPY, sign * wedges.fan_angles, sign * helix.fan_angles)
        slopes = (centred(wedges.rows) - helix.level_row) * helix.row_step / helix.radius
        cosines = 1 / np.hypot(1, np.outer(wedges.foreshortening(wedges.fan_angles), slopes))
        weights = cosines * np.pi / wedges.per_half_turn / abs(wedges.column_step)
        shares = (1 - fraction[:, None]) * weights, fraction[:, None] * weights
        self._between_columns = list(zip((column, column + 1), shares, strict=True))

    def __call__(self, data: Array, start: Any, indices: Array, factor: Array) -> Array:
        """Make wedges of `[batch, view, v, u]`, the held views from `start` along the helix."""
        backend, wedges, helix = self._backend, self._wedges, self._wedges.helix
        xp = NUMPY if isinstance(indices, np.ndarray) else backend
        if not all(shifts is None for shifts in helix.shifts):
            for shifts in helix.shifts:
                data = data if shifts is None else self._shifted(xp, data, start, shifts)
                data = backend.transpose(data, (0, 1, 3, 2))
        data = extrapolate(backend, data) if wedges.extension else data
        batch, views, rows, columns = backend.sizes(data)
        data = backend.transpose(data, (0, 1, 3, 2))
        data = backend.reshape(data, [batch, views * columns, rows])

        real, middle = xp.float64 if xp is NUMPY else xp.float32, helix.angles.mean()
        angles = xp.take(real(wedges.angles(np.arange(wedges.count)) - middle), indices, axis=0)
        sources = xp.reshape(angles[:, None] - real(helix.fan_angles), [-1])
        place, fraction = _between(xp, sources, real(helix.angles - middle))
        taps, slots = [], xp.indices(np.cumsum(self._is_held) - 1)
        for at, share in ((place, 1.0 - fraction), (place + 1, fraction)):
            view = xp.reshape(
                clip(xp, xp.take(slots, at, axis=0) - start, 0, views - 1), [-1, columns]
            )
            share = xp.reshape(share * xp.take(real(self._is_held), at, axis=0), [-1, columns, 1])
            taps.append((view * columns + xp.indices(np.arange(columns)), share))
        data = self._blend(self._blend(data, taps, 1), self._between_columns, 2)
        data, shadow = backend.transpose(data, (0, 1, 3, 2))[None], self._shadow
        if shadow.height is not None:
            data = average_rows(backend, data, shadow.height)
        if shadow.edges is not None:
            turned = angles + float(middle)
            shadow = shadow._replace(
                direction=xp.stack([xp.sin(turned), xp.cos(turned), 0 * turned], -1)[None]
            )
        data = self.convolution(data, factor, shadow)[0]
        data = data[..., wedges.kept] if wedges.extension else data
        if not wedges.padding:
            return data
        copies = np.pad(np.arange(wedges.rows), wedges.padding, "edge")
        return backend.take(data, backend.indices(copies), axis=2)

    def _shifted(self, xp: Arrays, data: Array, start: Any, shifts: np.ndarray) -> Array:
        """Resample the views along axis 2, where the smooth helix has its rays."""
        backend, (batch, views, count, other) = self._backend, self._backend.sizes(data)
        numbers = np.arange(views)
        shifts = xp.take(xp.float32(shifts[self._places]), start + xp.indices(numbers), axis=0)
        shift = xp.sum(shifts[..., None] * xp.float32(powers(centred(count), count)), axis=1)
        whole, terms = xp.floor(shift), []
        for k, weights in enumerate(catmull_rom(shift - whole), -1):
            at = clip(xp, whole + xp.float32(np.arange(count) + k), 0.0, count - 1.0)
            at = xp.reshape(xp.indices(at) + xp.indices(numbers[:, None] * count), [-1])
            terms.append((backend.indices(at), backend.float32(xp.reshape(weights, [-1]))))
        data = backend.weighted_take(backend.reshape(data, [batch, views * count, other]), terms)
        return backend.reshape(data, [batch, views, count, other])

    def _blend(self, data: Array, taps: list[tuple[Array, Array]], axis: int) -> Array:
        xp = self._backend
        first, second = (xp.take(data, xp.indices(at), axis=axis) * xp.float32(x) for at, x in taps)
        return first + second

    def in_blocks(self, data: Array, positions: Array, finish: Any = None) -> Array:
        """Make the needed wedges of the held views, and put them at these positions.

        With `finish(wedges, run)` it returns the sum of that function over the blocks instead.
        """
        backend, wedges, indices = self._backend, self._wedges, np.array(self.needed)
        items, volume = data.shape[0], wedges.volume_shape
        # A run reads a fan's worth of views more than it has wedges, so it should not be short.
        fan = np.ptp(wedges.helix.fan_angles) / np.pi * wedges.per_half_turn
        each = blocks.float_bytes(items) // 4 * self.wedge_bytes()
        # A loop also holds its result, and a gradient several copies of each block.
        room = max(blocks.room_to_filter(blocks.float_bytes(items, *volume)) / 3, fan * each / 2)
        size = blocks.views_per_filtered_block(backend, len(indices), each, room)
        runs = wedges.places(indices, np.minimum(indices + (size or len(indices)) - 1, indices[-1]))
        starts, stops = (np.searchsorted(self._places, places) for places in runs)
        length = max(int((stops - starts).max()), 1)
        starts = np.minimum(starts, len(self._places) - length)

        def at(table: np.ndarray, run: Run) -> Array:
            is_fixed = isinstance(run, (slice, np.ndarray))
            return table[run] if is_fixed else backend.take(backend.indices(table), run, axis=0)

        def reads(run: Run) -> Run:
            xp = NUMPY if isinstance(run, slice) else backend
            return at(self._views, at(starts, run)[:1] + xp.indices(np.arange(length)))

        def of_block(piece: Array, run: Run, factor: Array) -> Array:
            filtered = self(piece, at(starts, run)[:1], at(indices, run), factor)
            if finish:
                return finish(filtered, run)
            return filtered if size else blocks.cut(filtered, np.argsort(positions), backend)

        writes = None if finish else functools.partial(at, positions)
        loop = blocks.Loop(of_block, len(indices), size, reads, writes, None, not wedges.extension)
        return loop(backend, data, self.convolution.factor, self._learnable)

    def view_bytes(self) -> int:
        """Return the size of one item's view, with its extension."""
        return 4 * self._wedges.rows * len(self._wedges.helix.fan_angles)

    def wedge_bytes(self) -> int:
        """Return the working memory for one item's wedge: its copies, indices and filter."""
        wedges, copies = self._wedges, 5 if self._shadow.height is None else 7
        copies += 0 if all(shifts is None for shifts in wedges.helix.shifts) else 3
        own = copies * self.view_bytes() + blocks.float_bytes(32, len(wedges.helix.fan_angles))
        return own + (wedges.rows + wedges.padding) * self.convolution.row_bytes()


def _between(xp: Arrays, values: Array, ascending: Array) -> tuple[Array, Array]:
    """Return the entry before each value, and how far the value lies towards the next one."""
    before = xp.count_below(ascending[None, 1:-1], values[None])[0]
    low, high = (xp.take(ascending, before + k, axis=0) for k in (0, 1))
    return before, clip(xp, (values - low) / xp.maximum(high - low, 1e-12), 0.0, 1.0)
