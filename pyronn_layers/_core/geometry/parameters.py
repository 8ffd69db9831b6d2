"""This module checks the shapes and values of a geometry's parameters."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Collection
from typing import Any

import numpy as np

from .. import checks, tensors
from ..arrays import Array, Arrays
from ..shapes import MAX_ELEMENTS, MAX_VIEWS, ends_with, show

RANKS = {"ParallelBeam": (2, 3), "FanBeam": (2,), "ConeBeam": (3,)}
# The parameter that holds the views, in each of the three ways to build a geometry.
FORMS = ("angles", "vectors", "matrices")
STATIC = ("volume_shape", "detector_shape", "detector", "rays_per_pixel")
ONLY_3D = ("detector_roll", "axis_tilt")
MOST_RAYS = 64  # along one axis of a pixel
# What `Geometry.moved` adds. These may differ per view.
MOTION = ("rotation", "translation")


def with_defaults(kind: str, given: dict[str, Any]) -> dict[str, Any]:
    """Add the default of each optional argument that the public constructor has."""
    defaults: dict[str, Any] = {
        "volume_spacing": 1.0,
        "volume_offset": 0.0,
        "rays_per_pixel": "auto",
    }
    if "angles" in given:
        defaults |= {"detector_spacing": 1.0, "detector_offset": 0.0, **dict.fromkeys(ONLY_3D, 0.0)}
        defaults |= {"pitch": 0.0} if kind == "ConeBeam" else {}
    if kind != "ParallelBeam" and "matrices" not in given:
        defaults["detector"] = "flat"
    return given | {name: value for name, value in defaults.items() if name not in given}


def item_shape(name: str, ndim: int) -> tuple[Any, ...]:
    """Return the shape of a parameter for one batch item. None stands for the number of views."""
    if name in FORMS:
        return (None, *{"angles": (), "vectors": (ndim + 1, ndim), "matrices": (3, 4)}[name])
    if name in MOTION:
        return (None,) if (name, ndim) == ("rotation", 2) else (None, ndim)
    if name.startswith("volume_"):
        return (ndim,)
    return (ndim - 1,) if name in ("detector_spacing", "detector_offset") else ()


def check(
    given: dict[str, Any], ranks: tuple[int, ...], only: Collection[str] | None = None
) -> tuple[dict[str, Any], tuple[Any, ...]]:
    """Return the checked parameters, and their batch shape: `()` or `(items,)`.

    If `only` names some parameters, the others have passed this check before.
    """
    checked = {name: given[name] for name in ("volume_shape", "detector_shape")}
    if only is None:
        checked["volume_shape"] = checks.sizes("volume_shape", given["volume_shape"], ranks)
        ranks = (len(checked["volume_shape"]) - 1,)
        checked["detector_shape"] = checks.sizes("detector_shape", given["detector_shape"], ranks)
    ndim = len(checked["volume_shape"])
    batches = {}
    for name, value in given.items():
        # Only arrays can have a batch axis, which must still be compared with the others.
        if only is not None and name not in only and not getattr(value, "ndim", 0):
            checked[name] = value
            continue
        if name == "detector":
            checked[name] = checks.choice(name, value, ("flat", "curved"))
        if name == "rays_per_pixel":
            checked[name] = _check_rays(value, ndim)
        if name in STATIC:
            continue
        if name in ONLY_3D and ndim == 2:
            if tensors.holds_tensor(value) or np.any(value):
                raise ValueError(f"{name} must be 0 for a 2D scan, got {reprlib.repr(value)}")
            continue
        is_new, positive = only is None or name in only, name.endswith(("spacing", "distance"))
        checked[name] = checks.numbers(name, value, positive=positive) if is_new else value
        shape, item = tensors.static_shape(name, checked[name]), item_shape(name, ndim)
        if name in MOTION:
            _check_motion(name, checked[name], item, view_count(given, ndim))
        elif not shape and name not in FORMS:
            continue
        elif not ends_with(shape, item) or len(shape) > len(item) + 1:
            sizes = ["views" if size is None else size for size in item]
            options = [] if name in FORMS else ["be a scalar"]
            options += [f"have shape {show(s)}" for s in (sizes, ["batch", *sizes]) if s]
            raise ValueError(f"{name} must {' or '.join(options)}, got shape {show(shape)}")
        if len(shape) > len(item):
            batches[name] = shape[0]
        if name in FORMS:
            _check_size(name, shape[-len(item)], checked)

    # A compiler's symbolic sizes can be compared, but not put into a set.
    counts = [count for count in batches.values() if count is not None and count != 1]
    if any(count != counts[0] for count in counts[1:]):
        raise ValueError(f"parameters that differ per item must have one batch size, got {batches}")
    if counts or not batches:
        return checked, tuple(counts[:1])
    return checked, (None if None in batches.values() else 1,)


def view_count(given: dict[str, Any], ndim: int) -> Any:
    """Return the number of views, or None if it is known only when a graph runs."""
    form = next(name for name in FORMS if name in given)
    return tensors.static_shape(form, given[form])[-len(item_shape(form, ndim))]


def _check_rays(value: Any, ndim: int) -> Any:
    """Return "auto", a count, or a tuple with a count for each axis of the detector."""
    if value is None or (isinstance(value, str) and value == "auto"):
        return "auto"
    counts = np.array(value, object)
    expected = f"rays_per_pixel must be 'auto', or an integer from 1 to {MOST_RAYS}"
    expected += ", or one each for (v, u)" if ndim == 3 else ""
    if not all(map(checks.is_integer, counts.flat)):
        error = ValueError if isinstance(value, str) else TypeError
        raise error(f"{expected}, got {reprlib.repr(value)}")
    if counts.shape not in ((), (ndim - 1,)) or not all(1 <= n <= MOST_RAYS for n in counts.flat):
        raise ValueError(f"{expected}, got {reprlib.repr(value)}")
    return tuple(map(int, counts)) if counts.ndim else int(value)


def _check_motion(name: str, value: Any, item: tuple[Any, ...], views: int | None) -> None:
    shape, sizes = (
        tensors.static_shape(name, value),
        ("views" if views is None else views, *item[1:]),
    )
    if shape:
        padded = (1, *shape) if len(shape) < len(item) else shape
        valid = len(padded) <= len(item) + 1 and any(
            ends_with(padded, (count, *item[1:])) for count in (1, views)
        )
    else:  # one number names no axis to turn about
        valid = name != "rotation" or len(item) == 1 or not (tensors.holds_tensor(value) or value)
    if not valid:
        options = ", ".join(show(s) for s in (sizes[1:], sizes))
        raise ValueError(
            f"{name} must have shape {options} or {show(['batch', *sizes])}, "
            f"got shape {show(shape)}"
        )


def _check_size(name: str, views: int | None, checked: dict[str, Any]) -> None:
    if views is not None and not 1 <= views <= MAX_VIEWS:
        raise ValueError(f"{name} must hold 1 to {MAX_VIEWS} views, got {views}")
    shapes = {
        "volume_shape": checked["volume_shape"],
        "detector_shape": (views or 1, *checked["detector_shape"]),
    }
    for label, shape in shapes.items():
        if math.prod(shape) > MAX_ELEMENTS:
            raise ValueError(f"{label} must give at most 2^40 elements, got {show(shape)}")


def read(xp: Arrays, name: str, value: Any, ndim: int) -> Array:
    """Return a parameter as float64 `[geometries, views or 1, ...]`, in array order."""
    item = item_shape(name, ndim)
    array = xp.float64(value)
    if name in MOTION:
        array = array * xp.float64(np.ones((1, 1, *item[1:])))
        return array if len(item) == 2 else array[..., None]
    if len(array.shape) == 0:
        array = array * xp.float64(np.ones(item))
    if len(array.shape) == len(item):
        array = array[None]
    return array if name in FORMS else array[:, None]
