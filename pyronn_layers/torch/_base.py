"""The modules' base class holds a geometry's tensors, and defines how a module is called."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from .._core import layers, tensors
from .._core.backend import Backend
from .._core.batching import scan_for
from .._core.geometry import Geometry, geometry_of
from . import _state
from ._backend import HOST


class _Attribute(NamedTuple):
    """This stands for a module's tensor. Each call looks it up, as PyTorch may replace it."""

    name: str


class ScanModule(torch.nn.Module):
    """A geometry's `torch.nn.Parameter`s become its parameters, and other tensors its buffers."""

    _dtype = torch.float32  # The type of the result. Casting the module changes it.

    def __init__(self, geometry: Geometry) -> None:
        super().__init__()
        self._dtype = torch.get_default_dtype()
        scan = scan_for(HOST, geometry)
        self._original = geometry_of(scan.snapshot())
        self._frozen = tuple(sorted(scan.frozen))
        self._given = {
            name: self._hold(name, _copied(value) if name in scan.frozen else value)
            for name, value in scan.tensors.items()
        }

    @property
    def geometry(self) -> Geometry:
        """Return the scan, with the module's parameters and buffers in it."""
        given = {name: self._read(held) for name, held in self._given.items()}
        return self._original._with_tensors(given, self._frozen) if given else self._original

    def _hold(self, name: str, value: Any) -> Any:
        """Register an argument's tensors, and return it with `_Attribute`s in their places."""
        if isinstance(value, (list, tuple)):
            return tuple(self._hold(f"{name}_{k}", entry) for k, entry in enumerate(value))
        if isinstance(value, torch.nn.Parameter):
            self.register_parameter(name, value)
        elif not isinstance(value, torch.Tensor):
            return value
        elif value.requires_grad:
            raise ValueError(
                f"a module's {name} must hold numbers, parameters or tensors without a gradient, "
                "got a tensor that requires one; wrap it in torch.nn.Parameter, or pass views "
                "that a model computes as a further input"
            )
        else:
            self.register_buffer(name, value)
        return _Attribute(name)

    def _read(self, held: Any) -> Any:
        if isinstance(held, _Attribute):
            return getattr(self, held.name)
        return tuple([self._read(entry) for entry in held]) if isinstance(held, tuple) else held

    def _run(self, function: Callable[..., Any], data: Any, views: Any, **options: Any) -> Any:
        """Call `function(backend, data, geometry, **options)`, and cast to the module's type."""
        backend = HOST.for_call([data])
        result = backend.call(_with_views, data, function, self.geometry, views, **options)
        return result if result.dtype == self._dtype else result.to(self._dtype)

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Any:
        """Follow `.to()` and `.half()`, but keep the module's own tensors out of half precision.

        Angles in half precision would move rays by whole pixels.
        """
        self._dtype = fn(torch.empty(0, dtype=self._dtype, device="cpu")).dtype

        def without_rounding(tensor: torch.Tensor) -> torch.Tensor:
            result = fn(tensor)
            is_rounded = result.is_floating_point() and result.element_size() < 4
            return tensor.to(result.device) if is_rounded else result

        return super()._apply(without_rounding, recurse)

    def extra_repr(self) -> str:
        return repr(self.geometry)


def _copied(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_copied, value))
    return value.detach().clone() if tensors.holds_tensor(value) else value


def _with_views(
    backend: Backend, data: Any, function: Any, geometry: Geometry, views: Any, /, **options: Any
) -> Any:
    if isinstance(views, torch.Tensor) and views.dtype in (torch.float32, torch.float64):
        is_fixed = _state.is_plain(views) and not _state.may_differentiate(views)
        views = views.numpy(force=True) if is_fixed else views  # NumPy is quicker on small arrays.
    return function(backend, data, layers.with_views(geometry, views), **options)
