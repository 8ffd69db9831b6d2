"""This module warns of a displaced detector that leaves lines through the object unmeasured."""

from __future__ import annotations

import numpy as np

from .. import caution, memo
from ..algebra import dot, norm
from ..arrays import NUMPY
from ..geometry import Scan
from .plan import Planner

_NEEDLESS = 0.1  # A row that ends below this share of the largest value ends in air.
_HALF_FAN = 0.25  # A detector whose short side lacks this share of the long one is meant as one.


def on_unmeasured_lines(scan: Scan, sinogram: np.ndarray | None) -> None:
    """Warn unless the data show that the object lies within the short side.

    Without data, as in a graph, it warns only of a detector that is far off centre.
    """
    lacking = lacks(scan)
    if not lacking or (sinogram is None and lacking < _HALF_FAN):
        return
    if sinogram is None or abs(sinogram[..., [0, -1]]).max(initial=0) > _NEEDLESS * sinogram.max(
        initial=0
    ):
        _warn(scan)


@memo.once
def _warn(scan: Scan) -> None:
    caution.warn(
        "this scan's displaced detector leaves lines through the volume unmeasured, as the views "
        "that would measure them are missing; fbp is right only for an object that lies within "
        "the detector's short side. Scan a full turn, or use sirt, cgls or tv_reconstruct"
    )


@memo.once
def lacks(scan: Scan) -> float:
    """Return the share of the long side that the short one lacks, if any line is unmeasured.

    It looks at the lines through the ellipsoid that the volume encloses, as the scan is now.
    """
    if scan.is_regular and not scan.states("detector_offset"):
        return 0.0
    try:
        planner = Planner(scan.snapshot_if_known() or scan.snapshot(), "auto")
    except ValueError:  # It has no values yet, or `fbp` raises this or was told how to weight it.
        return 0.0
    families, scan, orbit = planner.families(), planner.scan, planner.orbit
    if families.off_centre is None:
        return 0.0
    half = scan.voxel_size() * scan.settings.volume_shape[::-1] / 2
    angles = np.linspace(0, np.pi, 8, endpoint=False)[:, None]
    sides = np.cos(angles) * orbit.side[:, :1] + np.sin(angles) * orbit.inward[:, :1]
    reach = abs(dot(NUMPY, scan.volume_centre() - orbit.centre, sides)) + norm(NUMPY, half * sides)
    reach = planner.detector.fan_angle_of(reach.max(1, keepdims=True))[..., None]

    rule = families.rule(bridges_in_part=False)
    fan = (np.minimum(reach, rule.farthest) - rule.pixel) * np.linspace(-1, 1, 33)
    rule = rule._replace(
        angle=np.linspace(0, 2 * np.pi, 256)[:, None, None] + 0 * rule.angle[:, :1],
        families=tuple(each._replace(member=0.0) for each in rule.families),
    )
    centred = rule._replace(farthest=0 * rule.farthest - 1e3 * rule.pixel + rule.overlap)
    measured, if_centred = (each.confidences(NUMPY, fan, 0)[1] for each in (rule, centred))
    is_missed = (measured < 2e-12) & (if_centred > 1e-3)
    return float((1 - rule.overlap / rule.farthest).max()) if is_missed.any() else 0.0
