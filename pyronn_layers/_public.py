"""This module lists the names that every front has.

A front imports them all, which tells editors and type checkers their signatures. It then replaces
the functions that take a backend with those from `bound`.
"""

from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from . import phantoms, preprocess
from ._core import fbp as _fbp
from ._core import operators, slabs, solvers
from ._core.backend import Backend
from ._core.fbp import filter_response
from ._core.geometry import ConeBeam, FanBeam, Geometry, ParallelBeam

P = ParamSpec("P")
R = TypeVar("R")

_unbound: list[Callable[..., Any]] = []


def _declare(function: Callable[Concatenate[Backend, P], R]) -> Callable[P, R]:
    _unbound.append(function)
    return cast(Callable[P, R], function)


def bound(bind: Callable[[Any], Any]) -> dict[str, Any]:
    """Return a front's functions by name. `bind` gives a core function its backend."""
    return {function.__name__: bind(function) for function in _unbound}


project = _declare(operators.project)
backproject = _declare(operators.backproject)
fbp = _declare(_fbp.fbp)
filter_sinogram = _declare(_fbp.filter_sinogram)
weighted_backproject = _declare(_fbp.weighted_backproject)
fbp_in_slabs = _declare(slabs.fbp_in_slabs)
sirt = _declare(solvers.sirt)
cgls = _declare(solvers.cgls)
tv_reconstruct = _declare(solvers.tv_reconstruct)
operator_norm = _declare(solvers.operator_norm)

__all__ = [
    "ConeBeam",
    "FanBeam",
    "Geometry",
    "ParallelBeam",
    "backproject",
    "cgls",
    "fbp",
    "fbp_in_slabs",
    "filter_response",
    "filter_sinogram",
    "operator_norm",
    "phantoms",
    "preprocess",
    "project",
    "sirt",
    "tv_reconstruct",
    "weighted_backproject",
]
