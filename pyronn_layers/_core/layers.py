"""What Keras layers and PyTorch modules share: channels, the second input, and their filters."""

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
    """Checks the shapes of the data and of the second input, which may be None.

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
    """With a second input, unless that is None, in place of its angles, vectors or matrices."""
    if views is None:
        return geometry
    return geometry.replace(**{scan_of(geometry).form: views})


def by_channel(backend: Backend, function: Callable[..., Array], ndim: int, *data: Array) -> Array:
    """Applies a function to arrays that all have a last channel axis, or all have none."""
    rank = len(tensors.static_shape("data", data[0]))
    if rank == ndim + 1:
        return function(*data)
    # Next to the batch axis, an item's channels are consecutive items with one geometry.
    result = function(*(backend.transpose(x, [0, rank - 1, *range(1, rank - 1)]) for x in data))
    return backend.transpose(result, [0, *range(2, rank), 1])


class Lags(NamedTuple):
    needed: int  # a filter's response must serve so many
    widest: int  # one that is made from a name serves so many


def fbp_lags(scan: Scan, weighting: str) -> Lags:
    """Checks a layer's scan as it is now. The length of a trainable filter is a stored format."""
    if wedges_of(scan.snapshot(), weighting):
        return ramp_lags(scan)
    plan = plan_for(scan.snapshot(), weighting)
    columns = plan.settings.detector_shape[1]
    is_wide = weighting == "displaced" or plan.lags > columns or plan.is_irregular
    return Lags(columns, columns * (1 + is_wide))


def ramp_lags(scan: Scan) -> Lags:
    """Those of the ramp filter alone."""
    return Lags(scan.detector_shape[-1], scan.detector_shape[-1])


class Filter(NamedTuple):
    given: Any  # checked: a name, numbers, or the user's own variables
    start: np.ndarray | None  # the float32 response of the weight that the layer must add, if any
    cutoff: float  # for each call


def choose_filter(backend: Backend, filter: Any, trainable: Any, cutoff: Any, lags: Lags) -> Filter:
    """Checks a layer's `filter`, `trainable_filter` and `cutoff`."""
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
    # The cutoff shapes the window that training starts from, and holds no further.
    start = filters.named_response(filter, lags.widest, cutoff)
    return Filter(filter, start.astype(np.float32), 1.0)


def check_damping(damping: Any, trainable: Any) -> tuple[Any, np.ndarray | None]:
    """A layer's damping, and the float32 logarithm that it must add as a weight, if any."""
    damping = checks.numbers("damping", damping, positive=True)
    if shape := tensors.static_shape("damping", damping):
        raise ValueError(f"damping must be a scalar, got shape {show(shape)}")
    if not checks.flag("trainable_damping", trainable) or tensors.holds_tensor(damping):
        return damping, None
    return damping, np.log(damping).astype(np.float32)


def solve_for_consistency(
    backend: Backend, data: Sequence[Any], geometry: Geometry, *, iterations: int, damping: Any
) -> Array:
    """`data_consistency` for a layer's image, its sinogram and any weights."""
    image, sinogram, *weights = data
    return data_consistency(backend, image, sinogram, geometry, iterations, damping, *weights)
