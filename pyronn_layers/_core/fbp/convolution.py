"""The convolution of detector rows with an even kernel, by a matrix product or by FFT."""

from __future__ import annotations

import copy
from collections.abc import Callable

from .. import tensors
from ..arrays import Array
from ..backend import Backend
from .filters import padded_length

# On a CPU a matrix product beats the FFT for rows up to about this long.
_LONGEST_PRODUCT = 1280
_LARGEST_MATRICES = 2**22  # entries, where each of several geometries has its own


class Convolution:
    """It pads rows of `columns` with zeros, and keeps `margin` more columns on each side.

    `kernel` is `[1 or geometries, columns + margin]`. With `rows_at_once`, every product has that
    many rows: oneDNN keeps about 1 MB for each shape that it has ever multiplied.
    """

    def __init__(
        self, backend: Backend, kernel: Array, columns: int, margin: int, rows_at_once: int = 0
    ) -> None:
        self._xp, self._columns, self._margin = backend, columns, margin
        self._width, self._length = columns + 2 * margin, padded_length(columns + margin)
        self._rows_at_once, self._method = rows_at_once, backend.filter_method()
        self._kernels = tensors.static_shape("filter", kernel)[0]
        many = self._kernels != 1 and (self._kernels or 1) * columns**2 > _LARGEST_MATRICES
        if self._method == "product" and (columns > _LONGEST_PRODUCT or many):
            self._method = "fft"
        self.factor = self._spectrum(kernel) if self._method == "fft" else self._matrix(kernel)

    def using(self, factor: Array) -> Convolution:
        """The same convolution, on another copy of its `factor`."""
        other = copy.copy(self)
        other.factor = factor
        return other

    def fixed_bytes(self) -> int:
        """The memory that it takes for one geometry, whatever the number of rows."""
        if self._method == "fft":
            return 0
        matrix = (self._columns + 1) * (4 * (self._columns + self._margin) + self._width)
        return 4 * (matrix + self._rows_at_once * (self._columns + self._width))

    def row_bytes(self) -> int:
        """The memory that it takes for each row, the result included."""
        if self._method == "fft":
            return 4 * (6 * self._length + self._width)
        return 4 * (3 * self._columns + 2 * self._width if self._rows_at_once else self._width)

    def __call__(self, data: Array) -> Array:
        """For `[geometries, items, view, v, u]`."""
        if self._method == "fft":
            return self._on_lines(lambda x: self._by_fft(x, self._margin, 0), data, self._width)
        return self._on_lines(self._by_product, data, self._width)

    def transposed(self, data: Array) -> Array:
        """From rows with the margin to rows without. It does not serve the portable method."""
        xp = self._xp
        if self._method == "fft":  # an even kernel is its own transpose
            return self._on_lines(lambda x: self._by_fft(x, 0, self._margin), data, self._columns)
        return self._on_lines(lambda x: xp.matmul(x, self._swapped_matrix()), data, self._columns)

    def _swapped_matrix(self) -> Array:
        return self._xp.transpose(self.factor, (1, 0) if self._kernels == 1 else (0, 2, 1))

    def _on_lines(self, function: Callable[[Array], Array], data: Array, width: int) -> Array:
        xp = self._xp
        geometries, items, views, rows, columns = xp.sizes(data)
        shared = self._kernels == 1
        grouped = (
            [geometries * items * views * rows] if shared else [geometries, items * views * rows]
        )
        lines = function(xp.reshape(data, [*grouped, columns]))
        return xp.reshape(lines, [geometries, items, views, rows, width])

    def _spectrum(self, kernel: Array) -> Array:
        xp, lags = self._xp, self._columns + self._margin
        halves = [xp.pad(kernel, 0, self._length - 2 * lags + 1), xp.flip(kernel[:, 1:])]
        spectrum = xp.rfft(xp.concatenate(halves, 1))
        return spectrum if self._kernels == 1 else spectrum[:, None]

    def _by_fft(self, lines: Array, added: int, dropped: int) -> Array:
        """The result has so many more columns on each side, or so many fewer."""
        xp, columns = self._xp, lines.shape[-1]
        padded = xp.pad(lines, added, self._length - columns - added)
        kept = xp.irfft(xp.rfft(padded) * self.factor)[..., dropped : columns + 2 * added - dropped]
        return xp.reshape(kept, [-1])  # a copy, since a slice may keep the padding alive

    def _matrix(self, kernel: Array) -> Array:
        xp, count = self._xp, self._columns
        taps = xp.concatenate([xp.flip(kernel[:, 1:]), kernel], 1)
        if self._method == "portable":
            taps, count = xp.pad(xp.cumsum(taps, axis=1), 1, 0), count + 1
        # Tiling a row and reading it back one shorter shifts each copy by one: a Toeplitz matrix.
        size = taps.shape[-1]
        shifted = xp.tile(xp.pad(taps, 0, 1), (1, count))[:, : count * size]
        # One matrix has no batch axis, which TensorFlow 2.19's oneDNN would broadcast wrongly.
        shape = [count, size] if self._kernels == 1 else [xp.sizes(taps)[0], count, size]
        return xp.reshape(shifted, shape)[..., count - 1 : count - 1 + self._width]

    def _by_product(self, lines: Array) -> Array:
        xp, step = self._xp, self._rows_at_once
        if self._method == "portable":
            # The rows' differences times the kernel's running sum. That takes three more passes,
            # but has no cancellation, so it stays accurate where a GPU uses TensorFloat-32.
            lines = xp.pad(lines, 0, 1) - xp.pad(lines, 1, 0)
        if not step:
            return xp.matmul(lines, self.factor)
        parts = []
        for first in range(0, lines.shape[0], step):
            part = lines[first : first + step]
            count, columns = part.shape
            padded = xp.concatenate([part, xp.zeros([step - count, columns])], 0)
            parts.append(xp.matmul(padded, self.factor)[:count])
        return xp.concatenate(parts, 0)
