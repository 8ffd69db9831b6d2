"""Finds out whether a scan is helical, and reconstructs each of its helices."""

from __future__ import annotations

from typing import Any

import numpy as np

from ... import advice, caution, checks, memo
from ...arrays import Array
from ...backend import Backend
from ...geometry import Scan
from ..extrapolation import extension
from ..filtering import by_geometry
from ..shares import WEIGHTINGS
from .helix import find_helices
from .wedge_sum import sum_of_wedges
from .wedges import Wedges


def wedges_of(scan: Scan, weighting: str, extrapolate: bool = False) -> list[Wedges] | None:
    """Those of each of a helical scan's geometries as of now, after any warnings about the scan.

    None for any other scan, and for one that has no values yet.
    """
    if scan.ndim == 2 or not scan.is_cone or (scan.is_regular and not scan.states("pitch")):
        return None
    now = scan.snapshot_if_known()
    found = now and _wedges_of(now, checks.flag("extrapolate", extrapolate))
    if not found:
        return None
    if checks.choice("weighting", weighting, WEIGHTINGS) != "auto":
        raise ValueError(f"weighting must be 'auto' for a helical scan, got {weighting!r}")
    advice.on_scan(scan)
    covered = [wedges.covered() for wedges in found]
    _check_coverage(scan, range(max(c.start for c in covered), min(c.stop for c in covered)))
    return found


@memo.once
def _wedges_of(scan: Scan, extrapolate: bool) -> list[Wedges] | None:
    more = extension(scan.detector_shape[-1]) if extrapolate else 0
    helices, sizes = find_helices(scan, more), scan.op_vectors()[:, 0, 4]
    if not helices:
        return None
    return [Wedges(scan, *each, more) for each in zip(helices, sizes, strict=True)]


@memo.once
def _check_coverage(scan: Scan, covered: range) -> None:
    depth = scan.volume_shape[0]
    if len(covered) < depth:
        which = f"only slices {covered[0]} to {covered[-1]}" if covered else "none"
        caution.warn(
            f"this helical scan covers {which} of the volume's {depth} slices from all directions, "
            "and fbp is wrong in the rest. The source is at z = pitch * angle / (2 pi): add "
            "turns, or change volume_shape or volume_offset"
        )


def fbp_of_helices(
    backend: Backend,
    data: Array,
    scan: Scan,
    found: list[Wedges],
    first_view: int,
    filter: Any,
    cutoff: float,
) -> Array:
    """What the views in `[batch, view, v, u]`, from `first_view` on, add to the reconstruction."""
    tie = _tie_to_tensors(scan)
    items = [data] if len(found) == 1 else by_geometry(backend, data, np.empty(len(found)))
    volumes = [
        sum_of_wedges(backend, scan, wedges, filter, cutoff, items[k], first_view, tie)
        for k, wedges in enumerate(found)
    ]
    return volumes[0] if len(found) == 1 else backend.concatenate(volumes, 0)


def _tie_to_tensors(scan: Scan) -> Array | None:
    """A zero to add to the kernels' vectors, which were planned from the tensors' values.

    A gradient by the geometry then reaches the kernels, which refuse it. Where a graph runs with
    other values, and has dropped its checks, it is NaN, which they refuse too.
    """
    now = scan.snapshot_if_known()
    if scan.is_constant or now is None:
        return None
    xp, vectors, planned = scan.xp, scan.op_vectors(), now.op_vectors()
    is_unchanged = xp.max(abs(vectors - xp.float64(planned))) <= 1e-7 * float(abs(planned).max())
    xp.check(
        is_unchanged,
        "geometry must keep the values that it was traced with for fbp of a helical scan, got "
        "others; trace the function anew, or call it eagerly",
    )
    total = xp.sum(vectors)
    return total - xp.stop_gradient(total) + xp.where(is_unchanged, *map(xp.float64, (0, np.nan)))
