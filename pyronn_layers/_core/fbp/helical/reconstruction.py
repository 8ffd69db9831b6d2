"""This module finds out whether a scan is helical, and reconstructs each of its helices."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ... import advice, blocks, caution, checks, memo, projector
from ...arrays import Array
from ...backend import Backend, Run
from ...geometry import Scan
from ...kernels import Operator
from ..filtering import by_geometry
from ..redundancy import WEIGHTINGS
from ..truncation import extension
from .cone_correction import correction_of
from .helix import find_helices
from .rebinning import Rebinning
from .wedges import Wedges


def wedges_of(scan: Scan, weighting: str, extrapolate: bool = False) -> list[Wedges] | None:
    """Return a rebinning plan for each geometry of a helical scan, and warn if it is too short.

    Return None for any other scan, and for one that has no values yet.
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
    options: tuple[Any, float, bool],
) -> Array:
    """Return what the views in `[batch, view, v, u]`, from `first_view` on, add to the volume.

    `options` are the filter, its cutoff and `antialias`.
    """

    def of_helix(wedges: Wedges, data: Array) -> Array:
        rebinning = Rebinning(backend, wedges, *options, held=(first_view, data.shape[1]))
        indices = np.array(rebinning.needed)

        def finish(indices: np.ndarray, filtered: Array, run: Run = blocks.EVERYTHING) -> Array:
            correction = correction_of(wedges) if options[2] else None
            low = correction.smoothed(backend, filtered) if correction else None
            return backproject_wedges(backend, scan, wedges, indices, filtered, low, run)

        if blocks.sums_cheaply(backend, scan.volume_shape, data):
            return rebinning.in_blocks(data, None, functools.partial(finish, indices))
        # The kernels are fastest if the half-turns along each line are next to each other.
        order = np.argsort(indices % wedges.per_half_turn, kind="stable")
        return finish(indices[order], rebinning.in_blocks(data, np.argsort(order)))

    return for_each_helix(backend, of_helix, found, data)


def for_each_helix(
    backend: Backend, function: Callable[[Wedges, Array], Array], found: list[Wedges], data: Array
) -> Array:
    if len(found) == 1:
        return function(found[0], data)
    items = by_geometry(backend, data, np.empty(len(found)))
    return backend.concatenate([function(each, items[k]) for k, each in enumerate(found)], 0)


def backproject_wedges(
    backend: Backend,
    scan: Scan,
    wedges: Wedges,
    indices: np.ndarray,
    filtered: Array,
    low: Array | None,
    run: Run = blocks.EVERYTHING,
) -> Array:
    """Back project filtered wedges, and add the cone correction if `low` holds its input."""
    slices, tie = slice(0, scan.volume_shape[0]), _tie_to_tensors(scan)

    def backproject(wedges: Wedges, data: Array) -> Array:
        vectors, settings = wedges.vectors(indices, slices), wedges.settings(slices)
        vectors = vectors if tie is None else scan.xp.float64(vectors) + tie
        settings = settings._replace(learnable=scan.learnable)
        return projector.apply(backend, Operator.VOXEL_BACKPROJECT, data, vectors, settings, run)

    correction = correction_of(wedges)
    if low is None or correction is None:
        return backproject(wedges, filtered)
    coarse = correction.on_grid(backend, backproject, low, slices)
    return backproject(wedges, filtered) + correction.enlarged(backend, coarse)


def _tie_to_tensors(scan: Scan) -> Array | None:
    """Return a zero that makes the kernels' vectors depend on the geometry's tensors.

    The geometry's gradient then reaches the kernels, which refuse it. Where a graph runs with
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
