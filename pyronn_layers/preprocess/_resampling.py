"""This module bins, blurs and interpolates `[view, v, u]` images."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

_LONGEST_STEP = np.radians(20)
_LONGEST_SHORTFALL = np.radians(3.01)  # by which a dense scan may miss a half turn


class Between(NamedTuple):
    """These are the two views and the weight from which each angle is interpolated."""

    first: np.ndarray
    second: np.ndarray
    fraction: np.ndarray  # the second view's weight
    confidence: np.ndarray  # 1 on the measured arc, and soon 0 beyond it


class Turn:
    """This interpolates between views, and extrapolates a little into missing angles.

    That lets the two ends of a parallel half turn meet, though no ray of it has an opposite.
    """

    def __init__(self, angles: np.ndarray) -> None:
        angles = angles % (2 * np.pi)
        self._views = np.tile(np.argsort(angles), 3)
        self._angles = (np.sort(angles) + 2 * np.pi * np.arange(-1, 2)[:, None]).ravel()
        gaps = np.sort(np.diff(self._angles)[: len(angles)])
        steps = gaps[gaps < _LONGEST_STEP]
        # The step that most of the arc is sampled with, whatever views are repeated.
        self.step = _LONGEST_STEP
        if steps.sum() > 0.1:
            self.step = steps[np.searchsorted(np.cumsum(steps), steps.sum() / 2)]
        # The scale of the extrapolation. A dense scan needs more than a step to close a half turn.
        shortfall = gaps[-1] - np.pi
        self._reach = shortfall if self.step < shortfall < _LONGEST_SHORTFALL else self.step

    def locate(self, angle: np.ndarray) -> Between:
        known, angle = self._angles, angle % (2 * np.pi)
        high = np.searchsorted(known, angle, "right").clip(1, len(known) - 1)
        low = high - 1
        in_wedge = known[high] - known[low] > 3.5 * self.step
        nearer_low = angle - known[low] < known[high] - angle
        end = np.where(nearer_low, low, high)
        # The line that is continued runs through views about a step apart.
        inner = np.where(
            nearer_low,
            np.searchsorted(known, known[low] - 0.7 * self._reach) - 1,
            np.searchsorted(known, known[high] + 0.7 * self._reach),
        ).clip(0, len(known) - 1)
        first, second = np.where(in_wedge, (end, inner), (low, high))
        span = known[second] - known[first]
        fraction = np.divide(angle - known[first], span, np.zeros_like(span), where=span != 0)
        beyond = in_wedge * abs(angle - known[end]) / self._reach
        confidence = np.clip(1 - beyond / 1.5, 0, 1) ** 2
        return Between(self._views[first], self._views[second], fraction, confidence)


def binned(images: np.ndarray, most: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Bin images to at most `most` pixels, dropping any remainder, and return the bin size too."""
    bins = -(-np.array(images.shape[1:]) // most)
    rows, columns = images.shape[1:] // bins
    blocks = images[:, : rows * bins[0], : columns * bins[1]]
    blocks = blocks.reshape(-1, rows, bins[0], columns, bins[1])
    return blocks.mean((2, 4), np.float32), bins


def smoothed(images: np.ndarray, along_v: float, along_u: float) -> np.ndarray:
    """Blur images with Gaussians of these standard deviations in pixels."""

    def matrix(size: int, sigma: float) -> np.ndarray:
        distance = abs(np.arange(size)[:, None] - np.arange(size)) / max(sigma, 0.1)
        kernel = np.exp(-(distance**2) / 2) * (distance < 5)
        return (kernel / kernel.sum(1, keepdims=True)).astype(np.float32)

    return matrix(images.shape[1], along_v) @ images @ matrix(images.shape[2], along_u).T


def sample(images: np.ndarray, between: Between, row: np.ndarray, column: np.ndarray) -> np.ndarray:
    """Interpolate linearly at angles `[n, u]` and positions `[v, u]`, giving `[n, v, u]`."""
    _, rows, columns = images.shape
    corners = [
        (i * columns + j, up * across)
        for i, up in _neighbours(row, rows)
        for j, across in _neighbours(column, columns)
    ]
    first, second = (
        sum(images.take(view[:, None] * rows * columns + pixel) * part for pixel, part in corners)
        for view in (between.first, between.second)
    )
    return first + (second - first) * between.fraction[:, None].astype(np.float32)


def _neighbours(position: np.ndarray, size: int) -> list[tuple[np.ndarray, np.ndarray]]:
    position = position.clip(0, size - 1)
    low = position.astype(int)
    part = (position - low).astype(np.float32)
    return [(low, 1 - part), (np.minimum(low + 1, size - 1), part)][:size]
