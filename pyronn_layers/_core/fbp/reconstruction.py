"""Filtered back projection: weigh, filter along u, and back project voxel by voxel."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import advice, blocks
from ..algebra import clip
from ..arrays import Array
from ..backend import Backend
from ..batching import Batch, scan_for
from ..geometry import Geometry, Scan, scan_of
from . import filters
from .filtering import Filtering, by_geometry
from .helical import fbp_of_helices, wedges_of
from .plan import Plan, Views, plan_for
from .survey import warn_of_doubts
from .view_sum import sum_of_views


def fbp(
    backend: Backend,
    sinogram: Any,
    geometry: Geometry,
    filter: Any = "ram-lak",
    weighting: str = "auto",
    *,
    cutoff: float = 1.0,
    extrapolate: bool = False,
) -> Array:
    """Inverts `project` for a near-circular or a helical scan; FDK for a cone on a circle.

    Args:
        sinogram: `[..., view, u]` or `[..., view, v, u]`. Views may come in any order.
        geometry: The scan.
        filter: `"ram-lak"`, `"shepp-logan"`, `"cosine"`, `"hamming"` or `"hann"`; or an array or
            variable like those of `filter_response`.
        weighting: How rays along the same line share it. `"auto"` serves any gaps, repeats and
            offsets. `"uniform"` shares equally, `"parker"` is for a short scan, and `"displaced"`
            for a full turn with an off-centre detector. A helix takes `"auto"` alone.
        cutoff: The filter's window ends at this share of the detector's Nyquist frequency.
        extrapolate: Continues each row beyond the detector's edges, for an object that is wider
            than the field. The result is then no longer linear in the sinogram.

    Returns:
        The float32 volume, in the sinogram's unit per length.

    >>> import numpy as np, pyronn_layers.numpy as pl
    >>> angles = np.linspace(0, np.pi, 90, endpoint=False)
    >>> geometry = pl.ParallelBeam(volume_shape=(64, 64), detector_shape=96, angles=angles)
    >>> disc = pl.phantoms.Phantom([1.0], [[0, 0]], [[0.8, 0.8]])
    >>> round(float(pl.fbp(disc.sinogram(geometry), geometry)[32, 32]), 2)
    1.0
    """
    scan, sinogram = scan_for(backend, geometry), backend.data("sinogram", sinogram)
    volume = fbp_of_views(
        backend, sinogram, scan, blocks.EVERYTHING, filter, weighting, cutoff, extrapolate
    )
    advice.on_sinogram(backend, sinogram, volume)
    return volume


def filter_response(
    filter: str, geometry: Geometry, weighting: str = "auto", *, cutoff: float = 1.0
) -> np.ndarray:
    """A named filter as the float32 array that `fbp` takes for this geometry and weighting.

    Its entries are the gains at equally spaced frequencies from 0 to 0.5 cycles per detector pixel.
    Ram-Lak's gain is close to the frequency itself. The arguments are those of `fbp`.

    >>> import pyronn_layers.numpy as pl
    >>> geometry = pl.ParallelBeam(volume_shape=(8, 8), detector_shape=12, angles=[0.0, 1.5])
    >>> pl.filter_response("ram-lak", geometry)[::16].round(2).tolist()
    [0.0, 0.25, 0.5]
    """
    scan = scan_of(geometry)
    lags = scan.detector_shape[-1]
    if not wedges_of(scan, weighting):
        plan = plan_for(scan, weighting)
        columns = plan.settings.detector_shape[1]
        # A scan with tensors in it may come to need the widest margin.
        may_change = not scan.is_constant and weighting in ("auto", "displaced")
        lags = columns + (columns if may_change else plan.margin)
    return filters.named_response(filter, lags, filters.check_cutoff(cutoff)).astype(np.float32)


def checked_plan(scan: Scan, weighting: str, extrapolate: bool) -> Plan:
    """The plan, after any warnings about the scan."""
    plan = plan_for(scan, weighting, extrapolate)
    advice.on_scan(scan)
    warn_of_doubts(scan)
    return plan


def fbp_of_views(
    backend: Backend,
    sinogram: Any,
    scan: Scan,
    views: slice,
    filter: Any,
    weighting: str,
    cutoff: float,
    extrapolate: bool,
) -> Array:
    """What some of a scan's views add to its reconstruction. `sinogram` holds those alone."""
    if wedges := wedges_of(scan, weighting, extrapolate):
        held = np.empty((len(wedges), len(wedges[0].helix.order[views])))
        batch = Batch(backend, "sinogram", sinogram, scan, held)
        total = fbp_of_helices(backend, batch.data, scan, wedges, views.start or 0, filter, cutoff)
        return batch.restore("volume", total)
    plan = checked_plan(scan, weighting, extrapolate)
    measured = plan.measured.of_views(views)
    batch = Batch(backend, "sinogram", sinogram, scan, measured.vectors)
    filtering = Filtering(backend, plan, filter, cutoff)
    total = sum_of_views(backend, plan, filtering, batch.data, measured)
    if plan.stand_ins is not None:
        copies = _copy_views(backend, batch.data, plan.stand_ins, views.start or 0)
        total = sum_of_views(backend, plan, filtering, copies, plan.stand_ins, total)
    return batch.restore("volume", total)


def _copy_views(xp: Backend, data: Array, stand_ins: Views, first: int) -> Array:
    """The stand-ins' data, from views that start at `first`. Copies of other views are zero."""
    grouped = by_geometry(xp, data, stand_ins.vectors)
    geometries, items, views, *_ = xp.sizes(grouped)
    wanted = xp.indices(stand_ins.source) - first
    held, count = clip(xp, wanted, 0, views - 1), wanted.shape[1]
    copies = xp.pick(grouped, xp.broadcast_to(held[:, None], [geometries, items, count]))
    is_held = (abs(wanted - held) < 1)[:, None, :, None, None]
    copies = xp.where(is_held, copies, xp.zeros_like(copies))
    return xp.reshape(copies, [geometries * items, *xp.sizes(copies)[2:]])
