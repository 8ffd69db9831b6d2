"""This module selects some of a scan's views."""

from __future__ import annotations

import reprlib
from typing import Any

import numpy as np

from .. import tensors
from ..shapes import show
from . import parameters


def check(indices: Any, views: int | None) -> Any:
    """Return a user's choice of views as indices from 0 on, in an array or a symbolic tensor."""
    expected = (
        "indices must be a slice, a mask of the views, or integers of shape [count] or "
        "[batch, count]"
    )
    if tensors.holds_tensor(indices) and not isinstance(indices, (list, tuple)):
        xp = tensors.arrays_for(indices)
        if (known := xp.known(indices)) is not None and views is not None:
            return check(known, views)
        shape, dtype = tensors.static_shape("indices", indices), xp.dtype_name(indices)
        if len(shape) not in (1, 2) or not dtype.startswith(("int", "uint")):
            raise TypeError(f"{expected}, got a symbolic {dtype} tensor of shape {show(shape)}")
        return indices if views is None else _checked_in_graph(xp.indices(indices), views)
    if views is None:
        raise ValueError("indices must be a tensor where only a graph knows the number of views")
    if isinstance(indices, slice):
        return np.arange(views)[indices]
    chosen = np.asarray(indices)
    if chosen.dtype == bool and chosen.shape == (views,):
        return np.flatnonzero(chosen)
    if chosen.ndim not in (1, 2) or (chosen.size and chosen.dtype.kind not in "iu"):
        raise TypeError(f"{expected}, got {reprlib.repr(indices)}")
    chosen = chosen.astype(np.intp)
    for index in chosen[(chosen < -views) | (chosen >= views)][:1]:
        raise ValueError(f"indices must lie among the geometry's {views} views, got {index}")
    return chosen % views


def _checked_in_graph(indices: Any, views: int) -> Any:
    xp = tensors.arrays_for(indices)
    xp.check(
        (indices >= -views) & (indices < views),
        f"indices must lie among the geometry's {views} views, got one that does not",
    )
    return xp.where(indices < 0, indices + views, indices)


def differs_per_view(name: str, value: Any, ndim: int) -> bool:
    if name not in parameters.MOTION:
        return name in parameters.FORMS
    shape, rank = tensors.static_shape(name, value), len(parameters.item_shape(name, ndim))
    return len(shape) >= rank and shape[-rank] != 1


def take_views(name: str, value: Any, ndim: int, indices: Any) -> Any:
    """Return the entries of a parameter that belong to some views, which may differ by item."""
    xp = tensors.arrays_for([value, indices])
    array, indices = xp.float64(value), xp.indices(indices)
    axis = len(array.shape) - len(parameters.item_shape(name, ndim))
    if not axis or len(indices.shape) == 1:
        return xp.take(array, indices, axis=axis)
    items, subsets = array.shape[0], indices.shape[0]
    if subsets == 1:
        return xp.take(array, indices[0], axis=1)
    if items == 1:
        return xp.take(array[0], indices, axis=0)
    if items is not None and subsets is not None and items != subsets:
        raise ValueError(
            f"indices must have one row for each of the geometry's {items} items, got {subsets}"
        )
    return xp.pick(array, indices)
