"""This module detects angles that were given in degrees."""

from __future__ import annotations

import numpy as np

from ..geometry import Scan

_GOLDEN = (1 + np.sqrt(5)) / 2
# The golden steps of a half and of a full turn, their complements, and the tiny golden angles.
_GOLDEN_STEPS = np.outer([np.pi, 2 * np.pi], [*1 / (_GOLDEN + np.arange(16)), 1 - 1 / _GOLDEN])


def why_degrees(scan: Scan) -> str | None:
    """Return a warning if a constant scan's angles suit degrees, but no usual scan in radians."""
    if scan.form != "angles" or scan.states("pitch"):
        return None
    for angles in filter(_look_like_degrees, scan.read("angles")):
        return (
            f"angles run from {angles.min():.6g} to {angles.max():.6g}, which looks like degrees; "
            "they must be radians, so pass np.radians(angles)"
        )
    return None


def _look_like_degrees(angles: np.ndarray) -> bool:
    turns = np.ptp(angles) / (2 * np.pi)  # if they are radians
    if turns < 2.1 or abs(angles).max() > 721:
        return False
    step = np.median(np.diff(np.unique(angles)))
    views_per_turn = 2 * np.pi / step
    is_golden = np.isclose(step, _GOLDEN_STEPS, 2e-3).any()
    repeats_each_turn = views_per_turn > 1.5 and abs(views_per_turn - round(views_per_turn)) < 0.02
    is_a_few_dense_turns = turns < 20 and views_per_turn > 30
    return not (is_golden or repeats_each_turn or is_a_few_dense_turns)
