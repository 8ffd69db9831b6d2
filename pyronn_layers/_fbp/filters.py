"""Ramp filters, and their convolution with detector rows."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from .. import _checks, _portable
from .._arrays import Array

# Functions of the frequency in cycles per pixel.
WINDOWS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "ram-lak": np.ones_like,
    "shepp-logan": np.sinc,
    "cosine": lambda f: np.cos(np.pi * f),
    "hamming": lambda f: 0.54 + 0.46 * np.cos(2 * np.pi * f),
    "hann": lambda f: 0.5 + 0.5 * np.cos(2 * np.pi * f),
}
# On a CPU a matrix product beats TensorFlow's FFT for rows up to about this long.
_LONGEST_PRODUCT = 1280
# oneDNN keeps about 1 MB for each shape that it has multiplied, so a frugal product has only one.
_FRUGAL_ROWS = 256


def _padded(lags: int) -> int:
    return max(1 << (2 * lags - 1).bit_length(), 64)


def named_response(name: str, lags: int) -> np.ndarray:
    """The spectrum of the band-limited ramp kernel, times a window. It serves lags below `lags`."""
    window, length = WINDOWS[_checks.choice("filter", name, WINDOWS)], _padded(lags)
    lag = np.minimum(np.arange(length), length - np.arange(length))
    kernel = np.where(lag % 2 == 1, -1 / (np.pi * np.maximum(lag, 1)) ** 2, 0.0)
    kernel[0] = 0.25
    return np.fft.rfft(kernel).real * window(np.fft.rfftfreq(length))


@functools.lru_cache(maxsize=32)
def _named_kernel(name: str, lags: int) -> np.ndarray:
    return np.fft.irfft(named_response(name, lags))[:lags]


def kernel_of(filter: Any, lags: int, arc: Array | None = None) -> tf.Tensor:
    """A filter's even kernel at lags 0 to `lags - 1`, as `[1 or geometries, lags]`.

    `arc` is a curved detector's radians per column, as `[geometries, 1]`.
    """
    if isinstance(filter, str):
        kernel = tf.constant(_named_kernel(filter, lags), tf.float32)
    else:
        response = _checks.float32("filter", filter)
        shape = _checks.static_shape("filter", response)
        if len(shape) != 1 or shape[0] is None or shape[0] <= lags:
            raise ValueError(
                f"filter must be a name, or a response of shape [n] with n above {lags} such as "
                f"filter_response returns, got shape {_checks.show(shape)}"
            )
        kernel = _inverse_transform(response, lags)
    if arc is None:
        return kernel[None]
    angle = tf.cast(arc if tf.is_tensor(arc) else arc.astype(np.float32), tf.float32)
    angle = angle * np.maximum(np.arange(lags, dtype=np.float32), 1e-3)
    return kernel * (angle / tf.sin(angle)) ** 2


def _inverse_transform(response: tf.Tensor, lags: int) -> tf.Tensor:
    if not _portable.is_active():
        return tf.signal.irfft(tf.complex(response, tf.zeros_like(response)))[:lags]
    # Not every runtime has an FFT. Unlike matmul, a product and a sum never use TensorFloat-32.
    cosines = np.fft.irfft(np.eye(response.shape[0]))[:, :lags].astype(np.float32)
    return tf.reduce_sum(response[:, None] * cosines, 0)


def convolve(
    rows: tf.Tensor, kernel: tf.Tensor, margin: int = 0, frugal: bool = False
) -> tf.Tensor:
    """Convolves `[geometries, rows, u]`, padded with zeros, and keeps `margin` more each side."""
    if _takes_fft(rows.shape[-1]):
        return _convolve_by_fft(rows, kernel, margin)
    return _convolve_by_product(rows, kernel, margin, frugal)


def working_bytes(columns: int, margin: int) -> tuple[int, int]:
    """The memory that a frugal `convolve` takes for one geometry: once, and for each row."""
    width, lags = columns + 2 * margin, columns + margin
    if _takes_fft(columns):
        return 0, 4 * (6 * _padded(lags) + width)
    once = (columns + 1) * (4 * lags + width) + _FRUGAL_ROWS * (columns + width)
    return 4 * once, 4 * (3 * columns + 2 * width)


def _takes_fft(columns: int) -> bool:
    return not _portable.is_active() and (
        columns > _LONGEST_PRODUCT or bool(tf.config.get_visible_devices("GPU"))
    )


def _convolve_by_fft(rows: tf.Tensor, kernel: tf.Tensor, margin: int) -> tf.Tensor:
    columns, lags = rows.shape[-1], kernel.shape[-1]
    length = _padded(lags)
    wrapped = tf.concat([tf.pad(kernel, [[0, 0], [0, length - 2 * lags + 1]]), kernel[:, :0:-1]], 1)
    padded = tf.pad(rows, [[0, 0], [0, 0], [margin, length - columns - margin]])
    spectrum = tf.signal.rfft(padded) * tf.signal.rfft(wrapped)[:, None]
    return tf.signal.irfft(spectrum)[..., : columns + 2 * margin]


def _convolve_by_product(
    rows: tf.Tensor, kernel: tf.Tensor, margin: int, frugal: bool = False
) -> tf.Tensor:
    columns = rows.shape[-1]
    taps = tf.concat([kernel[:, :0:-1], kernel], 1)
    if _portable.is_active():
        # The rows' differences times the kernel's running sum. That takes three more passes, but
        # has no cancellation, so it stays accurate where a GPU rounds factors to TensorFloat-32.
        taps = tf.pad(tf.cumsum(taps, 1), [[0, 0], [1, 0]])
        rows = tf.pad(rows, [[0, 0], [0, 0], [0, 1]]) - tf.pad(rows, [[0, 0], [0, 0], [1, 0]])
    # Tiling a row and reading it back one shorter shifts each copy by one: a Toeplitz matrix.
    count, size = rows.shape[-1], taps.shape[-1]
    shifted = tf.tile(tf.pad(taps, [[0, 0], [0, 1]]), [1, count])[:, : count * size]
    matrix = tf.reshape(shifted, [-1, count, size])[:, :, count - 1 :][:, :, : columns + 2 * margin]
    if frugal:
        return _frugal_product(rows, matrix)
    if matrix.shape[0] == 1 and not _portable.is_active():
        # Under vectorized_map a batched product broadcasts, which 2.19's oneDNN gets wrong.
        return tf.matmul(tf.squeeze(rows, 0), tf.squeeze(matrix, 0))[None]
    return tf.matmul(rows, matrix)


def _frugal_product(rows: tf.Tensor, matrix: tf.Tensor) -> tf.Tensor:
    parts = []
    for first in range(0, rows.shape[1], _FRUGAL_ROWS):
        part = rows[:, first : first + _FRUGAL_ROWS]
        count = part.shape[1]
        padded = tf.pad(part, [[0, 0], [0, _FRUGAL_ROWS - count], [0, 0]])
        parts.append(tf.matmul(padded, matrix)[:, :count])
    return tf.concat(parts, 1)
