"""Filtered back projection weights the rays, filters along u, and back projects voxel by voxel."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import advice, blocks, projector
from ..algebra import clip
from ..arrays import Array
from ..backend import Backend, Run
from ..batching import Batch, scan_for
from ..geometry import Geometry, Scan, scan_of
from ..kernels import Operator
from . import filters
from .filtering import Filtering, by_geometry
from .helical.reconstruction import fbp_of_helices, wedges_of
from .plan import Views, plan_for
from .unmeasured import lacks, on_unmeasured_lines


def fbp(
    backend: Backend,
    sinogram: Any,
    geometry: Geometry,
    filter: Any = "ram-lak",
    weighting: str = "auto",
    *,
    cutoff: float = 1.0,
    extrapolate: bool = False,
    antialias: bool = True,
) -> Array:
    """Invert `project` for a near-circular or a helical scan. For a cone on a circle it is FDK.

    Args:
        sinogram: `[..., view, u]` or `[..., view, v, u]`. Views may come in any order.
        geometry: The scan.
        filter: `"ram-lak"` or `"ramp"`, `"shepp-logan"`, `"cosine"`, `"hamming"` or `"hann"`. It
            may also be an array or variable like those of `filter_response`.
        weighting: The redundancy weighting, by which rays share a line that they all measure.
            `"auto"` serves any gaps, repeats and offsets. `"uniform"` shares equally, `"parker"`
            is for a short scan, and `"displaced"` for a full turn with an off-centre detector. A
            helix takes `"auto"` alone.
        cutoff: The filter's window ends at this share of the detector's Nyquist frequency.
        extrapolate: Whether to correct truncation by continuing each row beyond the detector. The
            result is then no longer linear in the sinogram.
        antialias: Whether a voxel that is wider than the pixels at the axis gets the mean over its
            cell. Otherwise it gets the value at its centre, and a helix gets no cone correction.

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
    options = filter, weighting, cutoff, extrapolate, antialias
    volume = fbp_of_views(backend, sinogram, scan, blocks.EVERYTHING, *options)
    advice.on_sinogram(backend, sinogram, volume)
    return volume


def fbp_of_views(
    backend: Backend,
    sinogram: Array,
    scan: Scan,
    views: slice,
    filter: Any,
    weighting: str,
    cutoff: float,
    extrapolate: bool,
    antialias: bool,
) -> Array:
    """Return what some of a scan's views add to its volume. `sinogram` holds those alone."""
    if wedges := wedges_of(scan, weighting, extrapolate):
        held = np.empty((len(wedges), len(wedges[0].helix.order[views])))
        batch = Batch(backend, "sinogram", sinogram, scan, held)
        options = filter, cutoff, antialias
        volume = fbp_of_helices(backend, batch.data, scan, wedges, views.start or 0, options)
        return batch.restore("volume", volume)
    plan = plan_for(scan, weighting, extrapolate, antialias)
    measured, *virtual = plan.view_sets
    batch = Batch(backend, "sinogram", sinogram, scan, blocks.cut(measured.vectors, views))
    advise(backend, scan, batch.data)
    filtering = Filtering(backend, plan, filter, cutoff)
    total = _backproject_filtered(backend, filtering, batch.data, measured.of_views(views))
    for each in virtual:
        copies = copy_views(backend, batch.data, each, views.start or 0)
        total = total + _backproject_filtered(backend, filtering, copies, each)
    return batch.restore("volume", total)


def _backproject_filtered(xp: Backend, filtering: Filtering, data: Array, views: Views) -> Array:
    """Filter and back project views, in groups if their margins would take too much memory."""
    settings, (items, count) = filtering.settings, data.shape[:2]

    def of_group(piece: Array, run: Run, shared: tuple[Views, Array]) -> Array:
        some, factor = shared
        filtered = filtering.in_blocks(piece, some.of_views(run, xp), factor)
        operator = Operator.VOXEL_BACKPROJECT
        return projector.apply(xp, operator, filtered, some.vectors, settings, run)

    room = blocks.LEAST_BYTES + blocks.float_bytes(*data.shape)
    room += blocks.float_bytes(items, *settings.volume_shape)
    if blocks.sums_cheaply(xp, settings.volume_shape, data):
        room = blocks.LEAST_BYTES + blocks.float_bytes(*data.shape) // 4
    view_bytes = blocks.float_bytes(items, *settings.detector_shape)
    size = blocks.views_per_filtered_block(xp, count, view_bytes, room)
    loop = blocks.Loop(
        of_group, count, size and -(-size // 2), writes=None, is_linear=filtering.is_linear
    )
    return loop(xp, data, (views, filtering.convolution.factor), filtering.learnable)


def copy_views(xp: Backend, data: Array, virtual: Views, first: int = 0) -> Array:
    """Return the data of virtual views. Those that copy a view that is not at hand are zero."""
    grouped = by_geometry(xp, data, virtual.vectors)
    geometries, items, views, *_ = xp.sizes(grouped)
    wanted = xp.indices(virtual.source) - first
    held, count = clip(xp, wanted, 0, views - 1), xp.sizes(wanted)[1]
    copies = xp.pick(grouped, xp.broadcast_to(held[:, None], [geometries, items, count]))
    is_held = (abs(wanted - held) < 1)[:, None, :, None, None]
    copies = xp.where(is_held, copies, xp.zeros_like(copies))
    return xp.reshape(copies, [geometries * items, *xp.sizes(copies)[2:]])


def advise(backend: Backend, scan: Scan, data: Array) -> None:
    advice.on_scan(scan)
    if lacks(scan):
        is_at_hand = backend.is_eager() and not backend.is_on_gpu()
        on_unmeasured_lines(scan, backend.known(data) if is_at_hand else None)


def filter_response(
    filter: str, geometry: Geometry, weighting: str = "auto", *, cutoff: float = 1.0
) -> np.ndarray:
    """Return a named filter as the float32 array that `fbp` takes for this geometry and weighting.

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
        # A scan with tensors in it may come to need the widest margin.
        may_change = not scan.is_constant and weighting in ("auto", "displaced")
        lags = 2 * plan.settings.detector_shape[1] if may_change else plan.lags
    return filters.named_response(filter, lags, filters.check_cutoff(cutoff)).astype(np.float32)
