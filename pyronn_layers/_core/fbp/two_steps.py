"""This module has the two halves of `fbp`, for networks that put layers between them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .. import advice, checks, projector
from ..arrays import Array, StaticShape
from ..backend import Backend
from ..batching import Batch, scan_for
from ..geometry import Geometry, Scan
from ..kernels import Operator, Settings
from .filtering import Filtering
from .helical.cone_correction import correction_of
from .helical.rebinning import Rebinning
from .helical.reconstruction import backproject_wedges, for_each_helix, wedges_of
from .helical.wedges import Wedges
from .plan import plan_for
from .reconstruction import advise, copy_views
from .redundancy import WEIGHTINGS


def filter_sinogram(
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
    """Do every step of `fbp` but the last, which is `weighted_backproject`.

    The arguments are those of `fbp`. For a centred, upright detector the result has the sinogram's
    shape. A displaced detector's has more columns and may have more views, and a helix is rebinned.
    A slow helix's rows end in a few more columns, which hold a smoothed copy of them.

    >>> import numpy as np, pyronn_layers.numpy as pl
    >>> geometry = pl.ParallelBeam(volume_shape=(8, 8), detector_shape=12, angles=[0.0, 1.5])
    >>> pl.filter_sinogram(np.ones((5, 2, 12)), geometry, "hann").shape
    (5, 2, 12)
    """
    scan = scan_for(backend, geometry)
    batch = Batch(backend, "sinogram", sinogram, scan)
    advice.on_sinogram(backend, batch.data)
    if found := wedges_of(scan, weighting, extrapolate):
        layout_of(scan, weighting)

        def rebinned(wedges: Wedges, data: Array) -> Array:
            rebinning = Rebinning(backend, wedges, filter, cutoff, antialias)
            filtered = rebinning.in_blocks(data, np.arange(len(rebinning.needed)))
            if not (correction := correction_of(wedges)):
                return filtered
            low = correction.smoothed(backend, filtered)
            return backend.concatenate([filtered, low if antialias else 0 * low], 3)

        return batch.restore("sinogram", for_each_helix(backend, rebinned, found, batch.data))
    plan = plan_for(scan, weighting, extrapolate, antialias)
    advise(backend, scan, batch.data)
    filtering, parts = Filtering(backend, plan, filter, cutoff), []
    for views in plan.view_sets:
        data = batch.data if views.source is None else copy_views(backend, batch.data, views)
        parts.append(filtering.in_blocks(data, views, filtering.convolution.factor))
    return batch.restore("sinogram", backend.concatenate(parts, 1) if parts[1:] else parts[0])


def weighted_backproject(
    backend: Backend, filtered: Any, geometry: Geometry, weighting: str = "auto"
) -> Array:
    """Do the last step of `fbp`: back project voxel by voxel, and weight by distance.

    Args:
        filtered: What `filter_sinogram` gives, or an array of that shape. For a trajectory that
            `fbp` refuses, it has the sinogram's shape.
        geometry: The scan.
        weighting: The one that `filter_sinogram` was given, since the shape may depend on it.

    >>> import numpy as np, pyronn_layers.numpy as pl
    >>> geometry = pl.ParallelBeam(volume_shape=(8, 8), detector_shape=12, angles=[0.0, 1.5])
    >>> filtered = pl.filter_sinogram(np.ones((2, 12)), geometry)
    >>> np.allclose(pl.weighted_backproject(filtered, geometry), pl.fbp(np.ones((2, 12)), geometry))
    True
    """
    scan, filtered = scan_for(backend, geometry), backend.data("filtered", filtered)
    # A graph cannot tell a free trajectory from a circle, but the circle's views have a margin.
    is_open = weighting == "auto" and not scan.is_regular and scan.snapshot_if_known() is None
    is_open = is_open and tuple(filtered.shape[-1:]) == scan.detector_shape[-1:]
    layout = _as_measured(scan) if is_open else layout_of(scan, weighting)
    batch = Batch(backend, "filtered", filtered, scan, layout.vectors, layout.shape(scan)[1:])
    advice.on_scan(scan)

    def of_helix(wedges: Wedges, data: Array) -> Array:
        columns = len(wedges.distances())
        is_corrected = correction_of(wedges) is not None
        parts = (data[..., :columns], data[..., columns:]) if is_corrected else (data, None)
        return backproject_wedges(backend, scan, wedges, _all_needed(wedges), *parts)

    if layout.wedges:
        return batch.restore("volume", for_each_helix(backend, of_helix, layout.wedges, batch.data))
    operator = Operator.VOXEL_BACKPROJECT
    volume = projector.apply(backend, operator, batch.data, layout.vectors, layout.settings)
    return batch.restore("volume", volume)


class Layout(NamedTuple):
    """A layout describes the filtered views of a scan."""

    vectors: Array
    settings: Settings
    wedges: list[Wedges] | None = None

    def shape(self, scan: Scan) -> StaticShape:
        return (self.vectors.shape[1], *self.settings.detector_shape[3 - scan.ndim :])


def layout_of(scan: Scan, weighting: str) -> Layout:
    checks.choice("weighting", weighting, WEIGHTINGS)
    try:
        found = wedges_of(scan, weighting)
        plan = None if found else plan_for(scan, weighting)
    except ValueError:
        return _as_measured(scan)
    if plan:
        rows, columns = plan.settings.detector_shape
        settings = plan.settings._replace(detector_shape=(rows, columns + 2 * plan.margin))
        return Layout(scan.xp.concatenate([each.vectors for each in plan.view_sets], 1), settings)
    assert found
    shapes = {(len(_all_needed(x)), *_wedge_shape(x)) for x in found}
    if len(shapes) > 1:
        raise ValueError(
            "geometry must have helices that are rebinned to one shape for filter_sinogram, got "
            f"{sorted(shapes)}; filter its items one at a time"
        )
    settings = scan.settings._replace(detector_shape=_wedge_shape(found[0]))
    return Layout(np.empty((len(found), shapes.pop()[0])), settings, found)


def _wedge_shape(wedges: Wedges) -> tuple[int, int]:
    rows, columns = wedges.settings(slice(0, 1)).detector_shape
    correction = correction_of(wedges)
    return rows, columns + (correction.columns if correction else 0)


def _as_measured(scan: Scan) -> Layout:
    return Layout(scan.op_vectors(), scan.settings)


def _all_needed(wedges: Wedges) -> np.ndarray:
    return np.array(wedges.needed(np.arange(len(wedges.helix.angles))))
