"""This module convolves detector rows with an even kernel, by a matrix product or by FFT."""

from __future__ import annotations

import functools

import numpy as np

from .. import tensors
from ..arrays import Array
from ..backend import Backend
from .antialiasing import Shadow, gains
from .filters import padded_length

_LONGEST_PRODUCT = 1280  # On a CPU, a matrix product beats the FFT for rows up to about this long.
_LARGEST_MATRICES = 2**22  # entries, where each of several geometries has its own
_NO_SHADOW = Shadow()


@functools.lru_cache(maxsize=2)
def _known_matrix(kernel: bytes, columns: int, width: int) -> np.ndarray:
    """Return the Toeplitz matrix of a float32 kernel. The caller must not change it."""
    lags = np.frombuffer(kernel, np.float32)
    taps = np.concatenate([lags[:0:-1], lags])
    return np.lib.stride_tricks.sliding_window_view(taps, width)[:columns][::-1].copy()


class Convolution:
    """This convolves zero-padded rows of `columns`, and adds `margin` columns on each side.

    `kernel` is `[1 or geometries, columns + margin]`, and `factor` is its matrix or its spectrum.
    With `rows_at_once`, every product has that many rows, because oneDNN keeps about 1 MB for each
    shape that it has ever multiplied.
    """

    def __init__(
        self,
        backend: Backend,
        kernel: Array,
        columns: int,
        margin: int = 0,
        shadow: Shadow = _NO_SHADOW,
        rows_at_once: int = 0,
    ) -> None:
        self._xp, self._columns, self._margin = backend, columns, margin
        self._width, self._length = columns + 2 * margin, padded_length(columns + margin)
        self._rows_at_once, self._method = rows_at_once, backend.filter_method()
        self._kernels = tensors.static_shape("filter", kernel)[0]
        many = self._kernels != 1 and (self._kernels or 1) * columns**2 > _LARGEST_MATRICES
        if shadow.edges is not None:  # Each view has a filter of its own.
            self._method = "dft" if self._method == "portable" else "fft"
        elif self._method == "product" and (columns > _LONGEST_PRODUCT or many):
            self._method = "fft"
        # A graph would store the whole matrix, so it builds that from the kernel when it runs.
        is_known = isinstance(kernel, np.ndarray) and self._kernels == 1 and backend.is_eager()
        if is_known and self._method == "product":
            self.factor = backend.float32(_known_matrix(kernel.tobytes(), columns, self._width))
        else:
            kernel = backend.float32(kernel)
            self.factor = self._spectrum(kernel) if "ft" in self._method else self._matrix(kernel)

    def fixed_bytes(self) -> int:
        """Return the memory that it takes for one geometry, whatever the number of rows."""
        if self._method == "fft":
            return 0
        matrix = (self._columns + 1) * (4 * (self._columns + self._margin) + self._width)
        return 4 * (matrix + self._rows_at_once * (self._columns + self._width))

    def row_bytes(self) -> int:
        """Return the memory that it takes for each row, the result included."""
        if "ft" in self._method:
            return 4 * (6 * self._length + self._width)
        return 4 * (3 * self._columns + 2 * self._width if self._rows_at_once else self._width)

    def __call__(self, data: Array, factor: Array, shadow: Shadow = _NO_SHADOW) -> Array:
        """Convolve `[geometries, items, view, v, u]`."""
        if "ft" in self._method:
            return self._by_transform(data, factor, shadow, self._margin)
        if self._method == "portable":
            # The rows' differences times the kernel's running sum have no cancellation, so they
            # stay accurate where a GPU uses TensorFloat-32.
            data = self._xp.pad(data, 0, 1) - self._xp.pad(data, 1, 0)
        return self._by_product(data, factor)

    def transposed(self, data: Array, factor: Array, shadow: Shadow) -> Array:
        """Apply the transpose, which for an even kernel only swaps the two row lengths."""
        if "ft" in self._method:
            return self._by_transform(data, factor, shadow, -self._margin)
        axes = (1, 0) if self._kernels == 1 else (0, 2, 1)
        return self._by_product(data, self._xp.transpose(factor, axes))

    def _waves(self, count: int, first: int = 0) -> np.ndarray:
        """Return a Fourier transform as a matrix, for runtimes that have no FFT."""
        phases = 2 * np.pi * np.outer(first + np.arange(count), np.fft.rfftfreq(self._length))
        return np.stack([np.cos(phases), np.sin(phases)])

    def _spectrum(self, kernel: Array) -> Array:
        xp, lags = self._xp, self._columns + self._margin
        if self._method == "dft":
            cosines = self._waves(lags)[0] * np.where(np.arange(lags), 2, 1)[:, None]
            return xp.sum(kernel[..., None] * xp.float32(cosines), axis=1)[:, None, None, None]
        halves = [xp.pad(kernel, 0, self._length - 2 * lags + 1), xp.flip(kernel[:, 1:])]
        return xp.rfft(xp.concatenate(halves, 1))[:, None, None, None]

    def _by_transform(self, data: Array, spectrum: Array, shadow: Shadow, margin: int) -> Array:
        xp, length, columns = self._xp, self._length, data.shape[-1]
        if shadow.edges is not None:
            gain = gains(xp, shadow, length // 2 + 1)[:, None, :, None]
            spectrum = spectrum * (gain if self._method == "dft" else xp.as_complex(gain))
        if self._method == "dft":
            counts = np.where(np.arange(length // 2 + 1) % (length // 2), 2, 1) / length
            pairs = zip(self._waves(columns), self._waves(self._width, -margin), strict=True)
            return sum(
                self._by_product(
                    self._by_product(data, xp.float32(there)) * spectrum,
                    xp.float32((back * counts).T),
                )
                for there, back in pairs
            )
        added, dropped = max(margin, 0), max(-margin, 0)
        data = xp.irfft(xp.rfft(xp.pad(data, added, length - columns - added)) * spectrum)
        return data[..., dropped : columns + 2 * added - dropped]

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

    def _by_product(self, data: Array, matrix: Array) -> Array:
        xp, step = self._xp, self._rows_at_once
        geometries, items, views, rows, columns = xp.sizes(data)
        count = items * views * rows
        grouped = [geometries * count] if len(matrix.shape) == 2 else [geometries, count]
        lines = xp.reshape(data, [*grouped, columns])
        if step:
            lines = xp.concatenate([lines, xp.zeros([-count % step, columns])], 0)
            parts = [xp.matmul(lines[k : k + step], matrix) for k in range(0, count, step)]
            lines = xp.concatenate(parts, 0)[:count]
        else:
            lines = xp.matmul(lines, matrix)
        return xp.reshape(lines, [geometries, items, views, rows, matrix.shape[-1]])
