"""Keras layers and PyTorch modules share this code for channels, per-item views and filters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import checks, tensors
from .arrays import Array, StaticShape
from .backend import Backend
from .fbp import filters
from .fbp.helical.reconstruction import wedges_of
from .fbp.orbit import is_upright
from .fbp.plan import plan_for
from .fbp.two_steps import layout_of
from .geometry import Geometry, Scan, parameters, scan_of
from .shapes import ends_with, show
from .solvers.consistency import data_consistency


def output_shape(
    scan: Scan,
    takes: str,
    gives: str,
    data: StaticShape,
    views: StaticShape | None,
    weighting: str = "auto",
) -> StaticShape:
    """Check the shapes of the data and of the optional `views`, and return the output's shape.

    `takes` and `gives` are "volume", "sinogram" or "filtered".
    """
    ndim, items = scan.ndim, {"volume": scan.volume_shape, "sinogram": scan.sinogram_shape}
    if views is not None:
        item = parameters.item_shape(scan.form, ndim)
        if len(views) != len(item) + 1 or not ends_with(views, item):
            raise ValueError(
                f"the second input must be {scan.form} of shape "
                f"{show(['batch', 'views', *item[1:]])}, got {show(views)}"
            )
        items["sinogram"] = (views[1], *scan.detector_shape)
    if "filtered" in (takes, gives):
        items["filtered"] = items["sinogram"]
        if scan.is_constant and views is None:
            items["filtered"] = layout_of(scan, weighting).shape(scan)
        elif not (
            is_upright(scan)
            and not scan.states("pitch")
            and scan.tensors.keys() <= {"angles"}
            and not scan.states("detector_offset")
        ):
            items["filtered"] = (None,) * ndim  # It depends on values that only a call has.
    item = items[takes]
    if len(data) - ndim not in (1, 2) or not ends_with(data[1 : ndim + 1], item):
        raise ValueError(
            f"{takes} must have shape {show(['batch', *item])} or "
            f"{show(['batch', *item, 'channels'])}, got {show(data)}"
        )
    return (data[0], *items[gives], *data[ndim + 1 :])


def with_views(geometry: Geometry, views: Any) -> Geometry:
    """Replace a geometry's angles, vectors or matrices with `views`, unless that is None."""
    if views is None:
        return geometry
    return geometry.replace(**{scan_of(geometry).form: views})


def by_channel(backend: Backend, function: Callable[..., Array], ndim: int, *data: Array) -> Array:
    """Apply a function to arrays that all have a last channel axis, or all have none."""
    rank = len(tensors.static_shape("data", data[0]))
    if rank == ndim + 1:
        return function(*data)
    # Next to the batch axis, an item's channels are consecutive items with one geometry.
    result = function(*(backend.transpose(x, [0, rank - 1, *range(1, rank - 1)]) for x in data))
    return backend.transpose(result, [0, *range(2, rank), 1])


class Lags(NamedTuple):
    needed: int  # A filter's response must cover this many lags, which are distances in pixels.
    widest: int  # A response that is made from a filter's name covers this many.


def fbp_lags(scan: Scan, weighting: str) -> Lags:
    """Check a layer's scan, and return its lags. Saved trainable filters depend on this length."""
    if wedges_of(scan.snapshot(), weighting):
        return ramp_lags(scan)
    plan = plan_for(scan.snapshot(), weighting)
    columns = plan.settings.detector_shape[1]
    is_wide = weighting == "displaced" or plan.lags > columns or plan.is_irregular
    return Lags(columns, columns * (1 + is_wide))


def ramp_lags(scan: Scan) -> Lags:
    """Return the lags that the ramp filter needs on its own."""
    return Lags(scan.detector_shape[-1], scan.detector_shape[-1])


class Filter(NamedTuple):
    given: Any  # This is a checked name, numbers, or the user's own variables.
    start: np.ndarray | None  # This is the float32 response for a weight that the layer must add.
    cutoff: float  # Each call applies this cutoff.


def choose_filter(backend: Backend, filter: Any, trainable: Any, cutoff: Any, lags: Lags) -> Filter:
    """Check a layer's `filter`, `trainable_filter` and `cutoff`."""
    checks.flag("trainable_filter", trainable)
    cutoff = filters.check_cutoff(cutoff)
    if isinstance(filter, str):
        checks.choice("filter", filter, filters.WINDOWS)
    else:
        filter = checks.numbers("filter", filter)
        filters.kernel_of(backend, filter, lags.needed)  # checks its shape
    if not trainable or tensors.holds_tensor(filter):
        return Filter(filter, None, cutoff)
    if not isinstance(filter, str):
        return Filter(filter, filter.astype(np.float32), cutoff)
    # The cutoff shapes only the response that training starts from.
    start = filters.named_response(filter, lags.widest, cutoff)
    return Filter(filter, start.astype(np.float32), 1.0)


def check_damping(damping: Any, trainable: Any) -> tuple[Any, np.ndarray | None]:
    """Return a layer's checked damping, and its float32 logarithm if the layer must train that."""
    damping = checks.numbers("damping", damping, positive=True)
    if shape := tensors.static_shape("damping", damping):
        raise ValueError(f"damping must be a scalar, got shape {show(shape)}")
    if not checks.flag("trainable_damping", trainable) or tensors.holds_tensor(damping):
        return damping, None
    return damping, np.log(damping).astype(np.float32)


def solve_for_consistency(
    backend: Backend, data: Sequence[Any], geometry: Geometry, *, iterations: int, damping: Any
) -> Array:
    """Call `data_consistency` on a layer's image, its sinogram and any weights."""
    image, sinogram, *weights = data
    return data_consistency(backend, image, sinogram, geometry, iterations, damping, *weights)
