"""This module fits a detector's pose to opposite rays: on a grid, then by Newton's method."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

from .._core.geometry import Scan
from ._opposite_rays import OppositeRays, Sums, given_pose

_MOST_ROLL = np.radians(6)


class Candidate(NamedTuple):
    pose: np.ndarray
    mismatch: float
    objection: str | None  # why the pose cannot be trusted


def search(rays: OppositeRays, scan: Scan) -> Candidate:
    """Try every offset that leaves the axis on the detector, and then rolls near the scan's."""
    pose, columns = given_pose(scan), scan.detector_shape[-1]
    chosen = rays.choose(pose * [0, 1], rows=8, count=15_000)
    if not chosen.directions.size:
        return Candidate(pose, 1.0, "no ray has an opposite one; the scan must cover half a turn")
    offsets = _steps(columns / 2 - 3 * rays.resolution, rays.resolution / 1.5)

    def move_to_best(axis: int, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        poses = np.where(np.arange(2) == axis, values[:, None], pose)
        sums = [rays.compare(chosen, each) for each in poses]
        mismatch = np.array([each.mismatch for each in sums])
        # Fisher's transformation gives the standard deviations by which a correlation beats chance.
        # It keeps a few rays that happen to agree at the detector's edge from winning.
        scores = np.arctanh((1 - mismatch).clip(0, 0.999))
        scores *= np.sqrt([rays.independent(each) for each in sums])
        pose[axis] = values[scores.argmax()]
        return mismatch, scores

    mismatch, scores = move_to_best(0, offsets)
    if rays.sees_roll:
        before, step = pose[1], _roll_resolution(rays, scan)
        move_to_best(1, before + _steps(_MOST_ROLL, step))
        if abs(pose[1] - before) > 1.5 * step:
            mismatch, scores = move_to_best(0, offsets)
    return Candidate(pose, float(mismatch[scores.argmax()]), _objection(offsets, mismatch, scores))


def _steps(reach: float, longest: float) -> np.ndarray:
    return np.linspace(-reach, reach, 2 * int(np.ceil(reach / longest)) + 1)


def _roll_resolution(rays: OppositeRays, scan: Scan) -> float:
    """Return the roll that moves the outer pixels as far as they are blurred."""
    return 2 * rays.resolution / max(scan.detector_shape)


def _objection(offsets: np.ndarray, mismatch: np.ndarray, scores: np.ndarray) -> str | None:
    """Return the reason why the best offset cannot be trusted, or None if it can."""
    best = int(scores.argmax())
    if mismatch[best] > 0.6 or scores[best] < 5:
        return (
            "opposite rays agree nowhere; check the angles, that the axis meets the detector, and "
            "that there is more than noise"
        )
    if best in (0, len(offsets) - 1):
        return "the fit is best at the detector's edge, where too few rays have an opposite one"
    is_apart = abs(np.arange(len(offsets)) - best) > 4
    rivals = is_apart & (scores > scores[best] / 1.3) & (mismatch < 1.3 * mismatch[best])
    if rivals.any():
        rival = offsets[rivals][mismatch[rivals].argmin()]
        return f"offsets of {offsets[best]:.0f} and {rival:.0f} pixels fit about equally well"
    return None


def refine(rays: OppositeRays, scan: Scan, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the best pose near this one and its standard errors, inf for an undecided roll.

    The gradient and the curvature come from a paraboloid through the cost at neighbouring poses.
    How the gradient scatters between parts of the scan gives the errors.
    """
    chosen, fitted = rays.choose(pose, rows=64, count=300_000), 1 + rays.sees_roll
    units = np.diag([rays.resolution, _roll_resolution(rays, scan)])[:fitted] / 6
    stencil = np.array(list(itertools.product((0, -1, 1), repeat=fitted)))
    squares = (stencil[:, :, None] * stencil[:, None]).reshape(len(stencil), -1)
    paraboloid = np.linalg.pinv(np.c_[np.ones(len(stencil)), stencil, squares / 2])[1:]
    for _ in range(12):
        expected = rays.cone_difference(chosen, pose)
        costs = _costs([rays.compare(chosen, pose + shift @ units, expected) for shift in stencil])
        gradients, curvatures = np.split(paraboloid @ costs, [fitted])
        values, axes = np.linalg.eigh(curvatures.sum(1).reshape(fitted, fitted))
        steps = -(axes / np.maximum(abs(values), 1e-9) @ axes.T) @ gradients  # always downhill
        step = steps.sum(1)
        pose = pose + step / max(abs(step).max() / 6, 1) @ units
        if abs(step).max() < 0.1:
            break
    errors = np.full(2, np.inf)
    errors[:fitted] = np.hypot(np.linalg.norm(steps, axis=1), step) * units.sum(1)
    if rays.sees_roll:
        # Noise and aliasing leave shallow dips at any roll. A real one is far deeper.
        best, *others = (
            rays.compare(chosen, pose + np.array([0, side * _MOST_ROLL]), expected).mismatch
            for side in (0, -1, 1)
        )
        errors[1] = errors[1] if min(others) > 1.1 * best + 0.002 else np.inf
    return pose, errors


def _costs(sums: list[Sums]) -> np.ndarray:
    """Return the cost's first-order change from the first pose, as `[poses, parts of the scan]`.

    The cost is the sum of the logarithms of the rows' mismatches. So each row counts by how well
    it can agree, which rows of air and a cone's outer rows do less.
    """
    difference, energy, count = map(np.array, zip(*sums, strict=True))
    row_difference, row_energy, row_count = (
        each.sum((1, 3), keepdims=True) + 1e-100 for each in (difference, energy, count)
    )
    mismatch = row_difference[0] / row_energy[0]
    parts = row_count[0] * (difference / mismatch - energy) / row_energy
    return np.add.reduceat(parts, np.arange(0, parts.shape[2], 4), 2).reshape(len(sums), -1)
