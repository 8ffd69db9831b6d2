"""This backend runs the native kernels on PyTorch's tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch

from .._core import heap, tensors
from .._core.backend import Backend, Run, bind
from .._core.geometry import Geometry, geometry_of, scan_of
from .._core.kernels import Operator, Settings
from . import _capturable, _checks, _gradients, _kernels, _ops, _state
from ._arrays import TorchArrays, tensor_of
from ._state import trees

R = TypeVar("R")
State = TypeVar("State")
_LARGE_BYTES = 2**20  # the gaps that smaller arrays leave in the heap are not worth a system call


class TorchBackend(TorchArrays, Backend):
    """There is one backend for each device."""

    front = "pyronn_layers.torch"

    def for_call(self, arguments: Sequence[Any]) -> Backend:
        """Return the backend for the first tensor with axes, or else for the default device."""
        if torch.compiler.is_dynamo_compiling():
            return self  # `_call_anew` asks again
        for argument in arguments:
            while isinstance(argument, (list, tuple)) and argument:
                argument = argument[0]
            if isinstance(argument := tensor_of(argument), torch.Tensor) and argument.ndim:
                return on(argument.device)
        return on(torch.empty(0).device)

    def call(self, function: Callable[..., R], /, *arguments: Any, **options: Any) -> R:
        if torch.compiler.is_dynamo_compiling():
            from . import _dynamo  # importing Dynamo takes a second, which only its users pay

            return _dynamo.call(_call_anew, (function, *arguments), options)
        if _state.is_traced():
            arguments = tuple(map(_for_tracing, arguments))
            options = {name: _for_tracing(value) for name, value in options.items()}
            return _checks.with_checks(
                functools.partial(super().call, function, *arguments, **options)
            )
        return super().call(function, *arguments, **options)

    def apply(
        self, operator: Operator, data: torch.Tensor, vectors: Any, settings: Settings
    ) -> torch.Tensor:
        is_fixed = isinstance(vectors, np.ndarray)
        if is_fixed and _state.is_plain(data) and not _state.may_differentiate(data):
            return _kernels.apply(operator, data, vectors, settings)
        if is_fixed and _capturable.serves(data):
            return _capturable.apply(operator, data, vectors, settings)
        return _ops.Apply.apply(data, HOST.float64(vectors), operator, settings)

    def data(self, name: str, value: Any) -> torch.Tensor:
        held = [value] if self.owns(value) else list(filter(self.owns, tensors.leaves(value)))
        if not held:
            # The user's data are no table: they change, and a result may be the same tensor.
            return self.float32(Backend.data(HOST, name, value))
        for tensor in map(tensor_of, held):
            if tensor.layout != torch.strided or tensor.is_nested:
                kind = "nested" if tensor.is_nested else tensor.layout
                raise TypeError(f"{name} must be a dense tensor, got a {kind} one")
            if tensor.is_complex() or tensor.is_quantized:
                raise TypeError(f"{name} must hold real numbers, got {self.dtype_name(tensor)}")
            if tensor.ndim and tensor.device != self.device:
                raise ValueError(
                    f"{name} must be on {self.device} like the other data, got {tensor.device}"
                )
        return self.float32(value)

    def to_numpy(self, array: torch.Tensor) -> np.ndarray:
        return array.numpy(force=True)

    def zeros(self, shape: Sequence[Any]) -> torch.Tensor:
        return torch.zeros(shape, dtype=torch.float32, device=self.device)

    def is_eager(self) -> bool:
        return not _state.is_traced()

    def with_pull_back(
        self,
        function: Callable[..., Any],
        pull_back: Callable[..., Any],
        operands: list[Any],
        is_linear: bool,
    ) -> torch.Tensor:
        if _state.in_forward_mode() or not all(map(_state.is_plain, operands)):
            return function(*operands)
        return _gradients.PulledBack.apply(function, pull_back, is_linear, *operands)

    def unrolls_loops(self) -> bool:
        return _state.is_traced()

    def add_views(self, total: Any, views: Run, part: torch.Tensor, length: int) -> torch.Tensor:
        total = part.new_zeros(part.shape[0], length, *part.shape[2:]) if total is None else total
        if isinstance(views, slice):
            total[:, views].add_(part)
            return total
        return total.index_add_(1, self.indices(views), part)

    def is_on_gpu(self) -> bool:
        return self.device.type == "cuda"

    def loop(
        self,
        step: Callable[[State], State],
        state: State,
        count: int,
        goes_on: Callable[[State], torch.Tensor] | None = None,
    ) -> State:
        def releasing(before: State) -> State:
            after = step(before)
            kept = next(filter(_gradients.is_recorded, trees.tree_leaves(after)), None)
            if kept is not None and _state.is_plain(kept) and kept.nbytes >= _LARGE_BYTES:
                heap.return_freed_memory()
            return after

        return super().loop(releasing, state, count, goes_on)

    def checkpoint(self, function: Callable[..., R], *operands: Any) -> R:
        return _gradients.checkpoint(function, operands)

    def with_gradient(
        self, value: torch.Tensor, sources: Any, pull_back: Callable[..., Any], constants: Any
    ) -> torch.Tensor:
        return _gradients.attached(value, sources, pull_back, constants)

    def count_non_finite(self, array: torch.Tensor) -> int:
        if not array.is_cpu or _state.is_transformed():
            return 0
        return super().count_non_finite(array)

    def free_device_bytes(self) -> int | None:
        if self.device.type != "cuda":
            return None
        cached = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return int(torch.cuda.mem_get_info(self.device)[0] + cached)

    def filter_method(self) -> str:
        """Autocast and `set_float32_matmul_precision` round a matrix product, and never an FFT."""
        return "product" if self is HOST and not _state.may_round_products() else "fft"


def _for_tracing(value: Any) -> Any:
    """Let a geometry of real tensors keep their values, which the trace would hide from it."""
    if not isinstance(value, Geometry) or (scan := scan_of(value)).is_constant:
        return value
    leaves = tensors.leaves([x for name, x in scan.tensors.items() if name not in scan.frozen])
    with _state.unobserved():
        now = None if scan.original else scan.snapshot_if_known()
        learns = any(_gradients.is_recorded(x) and HOST.known(x) is not None for x in leaves)
    if learns and getattr(torch.compiler, "is_exporting", bool)():  # from PyTorch 2.7 on
        raise ValueError(
            "geometry must take its parameters from the module that is exported, got one that "
            "holds them itself, where they would become constants; pass strict=True, or call "
            "replace() inside forward, or export under torch.no_grad() for inference"
        )
    return geometry_of(now.with_tensors(scan.tensors, scan.frozen)) if now else value


def _call_anew(function: Callable[..., R], /, *arguments: Any, **options: Any) -> R:
    """Run the function that a node of Dynamo's graph stands for."""
    return bind(function, HOST)(*arguments, **options)


@functools.cache
def on(device: torch.device) -> TorchBackend:
    if device.type not in ("cpu", "cuda", "meta") or (device.type == "cuda" and torch.version.hip):
        raise ValueError(
            f"pyronn_layers.torch takes tensors on the CPU or on an NVIDIA GPU, got one on "
            f"{device}; move it with .cpu()"
        )
    return TorchBackend(device)


# A geometry computes on the host wherever its tensors are, where the kernels read its vectors.
HOST = on(torch.device("cpu"))
tensors.register(HOST)
