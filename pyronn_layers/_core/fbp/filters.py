"""This module has the ramp filters' frequency responses and convolution kernels."""

from __future__ import annotations

import functools
import numbers
import reprlib
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from .. import checks, tensors
from ..arrays import NUMPY, Array, Arrays
from ..backend import Backend
from ..shapes import show
from .antialiasing import Shadow, mean_gain

# Functions of the frequency in cycles per pixel.
WINDOWS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "ram-lak": np.ones_like,
    "ramp": np.ones_like,
    "shepp-logan": np.sinc,
    "cosine": lambda f: np.cos(np.pi * f),
    "hamming": lambda f: 0.54 + 0.46 * np.cos(2 * np.pi * f),
    "hann": lambda f: 0.5 + 0.5 * np.cos(2 * np.pi * f),
}


def padded_length(lags: int) -> int:
    """Return a power of two at which a circular convolution with `lags` does not wrap around."""
    return max(1 << (2 * lags - 1).bit_length(), 64)


def check_cutoff(cutoff: Any) -> float:
    expected = "cutoff must be a number above 0 and at most 1"
    if isinstance(cutoff, bool) or not isinstance(cutoff, numbers.Real):
        raise TypeError(f"{expected}, got {reprlib.repr(cutoff)}")
    if not 0 < float(cutoff) <= 1:
        raise ValueError(f"{expected}, got {cutoff}")
    return float(cutoff)


def _passband(count: int, cutoff: float) -> np.ndarray:
    """Return how much of each frequency's interval lies below the cutoff."""
    if cutoff == 1:
        return np.ones(count)
    return np.clip(cutoff * (count - 1) - np.arange(count) + 0.5, 0, 1)


def named_response(name: str, lags: int, cutoff: float = 1.0) -> np.ndarray:
    """Return the band-limited ramp's spectrum times a window, for lags below `lags`."""
    window, length = WINDOWS[checks.choice("filter", name, WINDOWS)], padded_length(lags)
    lag = np.minimum(np.arange(length), length - np.arange(length))
    kernel = np.where(lag % 2 == 1, -1 / (np.pi * np.maximum(lag, 1)) ** 2, 0.0)
    kernel[0] = 0.25
    frequencies = np.minimum(np.fft.rfftfreq(length) / cutoff, 0.5)
    return np.fft.rfft(kernel).real * window(frequencies) * _passband(len(frequencies), cutoff)


@functools.lru_cache(maxsize=32)
def _named_kernel(name: str, lags: int, cutoff: float, widths: tuple[Any, ...]) -> np.ndarray:
    response = named_response(name, lags, cutoff)
    gain = mean_gain(NUMPY, np.array(widths), len(response))
    return np.fft.irfft(response * gain)[:, :lags].astype(np.float32)


def kernel_of(
    backend: Backend,
    filter: Any,
    columns: int,
    cutoff: float = 1.0,
    length: int = 0,
    arc: Array = None,
    shadow: Shadow = Shadow(),  # noqa: B008
) -> Array:
    """Return a filter's even kernel as `[1 or geometries, length or columns]`, from lag 0 on.

    Lags that a response does not serve take the ramp's mean, -1 / (2 pi^2 lag^2), which every
    window leaves. `arc` is a curved detector's radians per column, as `[geometries, 1]`. A voxel's
    shadow goes into the kernel if it serves all views. A kernel that depends on no tensor is a
    NumPy array.
    """
    cutoff, length, xp = check_cutoff(cutoff), length or columns, cast(Arrays, backend)
    serves_all_views = shadow.width is not None and shadow.edges is None
    width = shadow.width[:, 0] if serves_all_views else np.ones((1, 2))
    if isinstance(filter, str) and isinstance(width, np.ndarray):
        widths = tuple(map(tuple, width.round(6).tolist()))
        widths = widths[:1] if len(set(widths)) == 1 else widths
        xp = backend if tensors.holds_tensor(arc) else NUMPY
        kernel = xp.float32(_named_kernel(filter, length, cutoff, widths))
    else:
        response = _response(backend, filter, columns, length, cutoff)
        response = response * mean_gain(backend, width, response.shape[0])
        kernel = _inverse_transform(backend, response, min(length, response.shape[1] - 1))
    if tail := length - (lags := kernel.shape[1]):
        far = np.concatenate([np.zeros(lags), -0.5 / (np.pi * np.arange(lags, length)) ** 2])
        kernel = xp.pad(kernel, 0, tail) + xp.float32(far)
    if arc is None:
        return kernel
    # Rays that are further apart than 3.1 radians meet no voxel of the field.
    angle = xp.float32(arc) * xp.float32(np.maximum(np.arange(length), 1e-3))
    angle = xp.minimum(angle, 3.1)
    return kernel * (angle / xp.sin(angle)) ** 2


def _response(backend: Backend, filter: Any, columns: int, lags: int, cutoff: float) -> Array:
    if isinstance(filter, str):
        return backend.float32(named_response(filter, lags, cutoff))
    response = backend.data("filter", filter)
    shape = tensors.static_shape("filter", response)
    if len(shape) != 1 or shape[0] is None or shape[0] <= columns:
        raise ValueError(
            f"filter must be a name, or a response of shape [n] with n above {columns} such as "
            f"filter_response returns, got shape {show(shape)}"
        )
    return response * backend.float32(_passband(shape[0], cutoff)) if cutoff < 1 else response


def _inverse_transform(backend: Backend, responses: Array, lags: int) -> Array:
    if backend.filter_method() != "portable":
        return backend.irfft(responses)[:, :lags]
    # Not every runtime has an FFT. Unlike matmul, a product and a sum never use TensorFloat-32.
    cosines = backend.float32(np.fft.irfft(np.eye(responses.shape[1]))[:, :lags])
    return backend.sum(responses[..., None] * cosines, axis=1)
