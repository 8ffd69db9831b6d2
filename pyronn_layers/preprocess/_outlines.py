"""This module tells the outlines of centred parts from stripes, in a row's mean over the views.

Beside the outline of anything round, line integrals rise as the square root of the distance, while
a stripe returns to where it began. Both shapes are sought by orthogonal matching pursuit: the one
that best matches the profile's fine detail is added, all are fitted anew, and so on.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_REACH = 16  # of the filter that keeps the fine detail, in pixels
_SIGNIFICANT = 4.5  # standard deviations
# An outline's side, and how far inside it the first pixel lies, in even steps of the square root.
_OUTLINES = [(side, (step / 12) ** 2) for side in (-1, 1) for step in range(12)]


class _Feature(NamedTuple):
    column: int
    kind: int  # A stripe's width in pixels if positive, and otherwise an index into _OUTLINES.
    shape: np.ndarray
    detail: np.ndarray


def outlines_and_stripes(
    profile: np.ndarray, floor: float, widest: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the outlines in a profile, and its strong stripes of up to `widest` pixels.

    What remains is smooth but for weak stripes. Detail below `floor` counts as noise.
    """
    target = _detail(profile)
    features: list[_Feature] = []
    for _ in range(len(profile) // 6):
        new, significance = _best_feature(_fit(features, target)[1], floor, widest)
        if significance < _SIGNIFICANT:
            break
        features.append(new)
        # Features that overlap, like a tube's two walls, misled each other: choose them again.
        close = [k for k, each in enumerate(features) if abs(each.column - new.column) < _REACH]
        for k in close[-3:] * 2 * (len(close) > 1):
            features[k] = _best_feature(
                _fit(features[:k] + features[k + 1 :], target)[1], floor, widest
            )[0]

    edges = [each.column for each in features if each.kind < 0]
    outlines, stripes = np.zeros((2, len(profile)))
    for feature, height in zip(features, _fit(features, target)[0], strict=True):
        # What looks like a stripe on an outline is more likely a part of it.
        part = outlines if any(abs(feature.column - edge) <= 3 for edge in edges) else stripes
        part += height * feature.shape
    return outlines, stripes


def _fit(features: list[_Feature], target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the features' heights by least squares, and the residual."""
    details = np.reshape([each.detail for each in features], (-1, len(target)))
    heights = np.linalg.solve(details @ details.T + 1e-9 * np.eye(len(details)), details @ target)
    return heights, target - heights @ details


def _best_feature(detail: np.ndarray, floor: float, widest: int) -> tuple[_Feature, float]:
    """Return the best match, and by how many standard deviations it stands out."""
    kinds, patterns = _patterns(widest)
    reach = patterns.shape[1] // 2
    scores = abs(sliding_window_view(np.pad(detail, reach), 2 * reach + 1) @ patterns.T)
    column, best = divmod(int(scores.argmax()), len(kinds))
    kind = kinds[best]
    shape = _shape(kind, np.arange(len(detail)) - column)
    noise = max(1.48 * np.median(scores[:, best]), floor)
    return _Feature(column, kind, shape, _detail(shape)), scores[column, best] / noise


def _shape(kind: int, distance: np.ndarray) -> np.ndarray:
    if kind > 0:
        return 1.0 * (abs(2 * distance - 0.5) < kind)
    side, inside = _OUTLINES[kind]
    return np.sqrt(np.maximum(side * distance + inside, 0))


@functools.cache
def _patterns(widest: int) -> tuple[list[int], np.ndarray]:
    """Return the kinds of feature, and the fine detail of each with a norm of 1."""
    reach = 2 * _REACH + widest // 2 - 1
    distance = np.arange(-reach, reach + 1)
    kinds = [*range(1, widest + 1), *range(-len(_OUTLINES), 0)]
    patterns = np.array([_detail(_shape(kind, distance))[_REACH:-_REACH] for kind in kinds])
    return kinds, patterns / np.linalg.norm(patterns, axis=1, keepdims=True)


def _detail(profile: np.ndarray) -> np.ndarray:
    """High-pass a profile by subtracting its Gaussian blur twice, which removes any cubic."""
    blur = np.exp(-0.5 * np.linspace(-3, 3, 2 * _REACH + 1) ** 2)
    for _ in range(2):
        padded = np.pad(profile, _REACH, "reflect", reflect_type="odd")
        profile = profile - np.convolve(padded, blur / blur.sum(), "valid")
    return profile
