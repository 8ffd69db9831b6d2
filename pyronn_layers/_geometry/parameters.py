"""The shapes that a geometry's parameters may have."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .. import _checks
from .._arrays import Array, Backend

# The parameter that holds the views, in each of the three ways to build a geometry.
FORMS = ("angles", "vectors", "matrices")
STATIC = ("volume_shape", "detector_shape", "detector")
# What `Geometry.moved` adds. These may differ per view.
MOTION = ("rotation", "translation")


def item_shape(name: str, ndim: int) -> tuple[Any, ...]:
    """The shape of a parameter for one batch item. None stands for the views."""
    if name in FORMS:
        return (None, *{"angles": (), "vectors": (ndim + 1, ndim), "matrices": (3, 4)}[name])
    if name in MOTION:
        return (None,) if (name, ndim) == ("rotation", 2) else (None, ndim)
    if name.startswith("volume_"):
        return (ndim,)
    return (ndim - 1,) if name.startswith("detector_") else ()


def check(given: dict[str, Any], ranks: tuple[int, ...]) -> tuple[dict[str, Any], tuple[Any, ...]]:
    """The checked parameters, and their batch shape: `()` or `(items,)`."""
    checked: dict[str, Any] = {
        "volume_shape": _checks.sizes("volume_shape", given["volume_shape"], ranks)
    }
    ndim = len(checked["volume_shape"])
    checked["detector_shape"] = _checks.sizes(
        "detector_shape", given["detector_shape"], (ndim - 1,)
    )
    batches = {}
    for name, value in given.items():
        if name == "detector":
            checked[name] = _checks.choice(name, value, ("flat", "curved"))
        if name in STATIC:
            continue
        checked[name] = _checks.numbers(
            name, value, positive=name.endswith(("spacing", "distance"))
        )
        shape, item = _checks.static_shape(name, checked[name]), item_shape(name, ndim)
        if name in MOTION:
            _check_motion(name, checked[name], item, view_count(given, ndim))
        elif not shape and name not in FORMS:
            continue
        elif not _checks.ends_with(shape, item) or len(shape) > len(item) + 1:
            sizes = ["views" if size is None else size for size in item]
            options = [] if name in FORMS else ["be a scalar"]
            options += [f"have shape {_checks.show(s)}" for s in (sizes, ["batch", *sizes]) if s]
            raise ValueError(f"{name} must {' or '.join(options)}, got shape {_checks.show(shape)}")
        if len(shape) > len(item):
            batches[name] = shape[0]
        if name in FORMS:
            _check_size(name, shape[-len(item)], checked)

    counts = set(batches.values()) - {1}
    if len(counts - {None}) > 1:
        raise ValueError(f"parameters that differ per item must have one batch size, got {batches}")
    if not batches:
        return checked, ()
    return checked, (next(iter(counts - {None} or counts or {1})),)


def view_count(given: dict[str, Any], ndim: int) -> Any:
    """None if only the run can tell."""
    form = next(name for name in FORMS if name in given)
    return _checks.static_shape(form, given[form])[-len(item_shape(form, ndim))]


def _check_motion(name: str, value: Any, item: tuple[Any, ...], views: int | None) -> None:
    shape, sizes = (
        _checks.static_shape(name, value),
        ("views" if views is None else views, *item[1:]),
    )
    if shape:
        padded = (1, *shape) if len(shape) < len(item) else shape
        valid = len(padded) <= len(item) + 1 and any(
            _checks.ends_with(padded, (count, *item[1:])) for count in (1, views)
        )
    else:  # one number names no axis to turn about
        valid = name != "rotation" or len(item) == 1 or not (_checks.is_live(value) or value)
    if not valid:
        options = ", ".join(_checks.show(s) for s in (sizes[1:], sizes))
        raise ValueError(
            f"{name} must have shape {options} or {_checks.show(['batch', *sizes])}, "
            f"got shape {_checks.show(shape)}"
        )


def _check_size(name: str, views: int | None, checked: dict[str, Any]) -> None:
    if views is not None and not 1 <= views <= _checks.MAX_VIEWS:
        raise ValueError(f"{name} must hold 1 to {_checks.MAX_VIEWS} views, got {views}")
    shapes = {
        "volume_shape": checked["volume_shape"],
        "detector_shape": (views or 1, *checked["detector_shape"]),
    }
    for label, shape in shapes.items():
        if math.prod(shape) > _checks.MAX_ELEMENTS:
            raise ValueError(f"{label} must give at most 2^40 elements, got {_checks.show(shape)}")


def read(xp: Backend, name: str, value: Any, ndim: int) -> Array:
    """A parameter as float64 `[geometries, views or 1, ...]`, in array order."""
    item = item_shape(name, ndim)
    array = xp.array(value)
    if name in MOTION:
        array = array * np.ones((1, 1, *item[1:]))
        return array if len(item) == 2 else array[..., None]
    if len(array.shape) == 0:
        array = array * np.ones(item)
    if len(array.shape) == len(item):
        array = array[None]
    return array if name in FORMS else array[:, None]
