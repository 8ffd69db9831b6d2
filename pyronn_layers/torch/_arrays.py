"""This module implements the core's array functions in PyTorch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from .._core import checks
from .._core.arrays import Arrays
from . import _checks, _memory, _state, _tables

_NUMPY_TYPES = {torch.float64: np.float64, torch.float32: np.float32, torch.int64: np.int64}


def _maximum(a: torch.Tensor, b: Any) -> torch.Tensor:
    return torch.maximum(a, b) if isinstance(b, torch.Tensor) else a.clamp(min=b)


def _minimum(a: torch.Tensor, b: Any) -> torch.Tensor:
    return torch.minimum(a, b) if isinstance(b, torch.Tensor) else a.clamp(max=b)


def _take(array: torch.Tensor, indices: torch.Tensor, axis: int) -> torch.Tensor:
    # This is several times faster than indexing, but copies all of an array that is broadcast.
    if indices.ndim == 1 and array.stride(axis) != 0:
        return array.index_select(axis, indices)
    return array[(*[slice(None)] * (axis % array.ndim), indices)]


def _is_keras_variable(value: Any) -> bool:
    return hasattr(value, "__torch_function__") and hasattr(value, "assign")


def tensor_of(value: Any) -> Any:
    """Return the tensor that a Keras variable holds, or any other value unchanged."""
    return value.value if _is_keras_variable(value) else value


class TorchArrays(Arrays):
    """This implements `Arrays` for tensors. Conversions put their results on `device`."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._tables = _tables.Tables(device) if device.type == "cuda" else None
        super().__init__(
            torch,
            argsort=lambda array, axis: torch.argsort(array, dim=axis, stable=True),
            max=torch.amax,
            maximum=_maximum,
            min=torch.amin,
            minimum=_minimum,
            sort=lambda array, axis: torch.sort(array, dim=axis).values,
            take=_take,
            transpose=torch.permute,
        )

    def float64(self, value: Any) -> torch.Tensor:
        return self._convert(value, torch.float64)

    def float32(self, value: Any) -> torch.Tensor:
        return self._convert(value, torch.float32)

    def indices(self, value: Any) -> torch.Tensor:
        return self._convert(value, torch.int64)

    def _convert(self, value: Any, dtype: torch.dtype) -> torch.Tensor:
        if not isinstance(value := tensor_of(value), torch.Tensor):
            if self._holds_tensor(value):
                return torch.stack([self._convert(entry, dtype) for entry in value])
            array = np.asarray(value, _NUMPY_TYPES[dtype])
            is_small = array.nbytes <= _tables.LARGEST_BYTES
            if self._tables and is_small and not _state.is_observed():
                return self._tables.get(array)
            can_share = array.flags.behaved and all(
                stride >= 0 and stride % array.itemsize == 0 for stride in array.strides
            )
            value = torch.from_numpy(array if can_share else array.copy())
        if value.dtype == dtype and value.device == self.device:
            return value
        # CUDA has read pageable memory by the time it returns, so an upload need not wait.
        is_upload = self.device.type == "cuda" and not (
            _state.is_plain(value) and value.is_pinned()
        )
        return value.to(self.device, dtype, non_blocking=is_upload)

    def _holds_tensor(self, value: Any) -> bool:
        is_sequence = isinstance(value, (list, tuple))
        return any(map(self._holds_tensor, value)) if is_sequence else self.owns(value)

    def stop_gradient(self, array: torch.Tensor) -> torch.Tensor:
        return array.detach()

    def owns(self, value: Any) -> bool:
        return isinstance(value, torch.Tensor) or _is_keras_variable(value)

    def is_reading_bytecode(self) -> bool:
        return bool(torch.compiler.is_dynamo_compiling())

    def dtype_name(self, array: torch.Tensor) -> str:
        return str(array.dtype).removeprefix("torch.")

    def known(self, array: Any) -> np.ndarray | None:
        return _state.value_of(tensor_of(array)) if self.owns(array) else np.asarray(array)

    def check(self, condition: Any, message: str) -> None:
        if self.owns(condition) and self.known(condition) is None:
            _checks.defer(condition, message)
        else:
            super().check(condition, message)

    def broadcast(self, *arrays: torch.Tensor) -> Sequence[torch.Tensor]:
        return torch.broadcast_tensors(*arrays)

    def pad(self, array: torch.Tensor, before: int, after: int) -> torch.Tensor:
        return torch.nn.functional.pad(array, (before, after))

    def flip(self, array: torch.Tensor) -> torch.Tensor:
        return array.flip(-1)

    def pick(self, array: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
        further = array.shape[indices.ndim :]
        spread = indices[(..., *[None] * len(further))].expand(*indices.shape, *further)
        return torch.gather(array, indices.ndim - 1, spread)

    def count_below(self, ordered: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        return torch.searchsorted(ordered.detach().contiguous(), values.detach().contiguous())

    def draw(self, mean: torch.Tensor, seed: Any) -> tuple[torch.Tensor, ...]:
        if seed is not None and _state.is_traced():
            raise ValueError("seed must be None in a PyTorch graph; call torch.manual_seed outside")
        if seed is not None and not isinstance(seed, torch.Generator):
            seed = torch.Generator(mean.device).manual_seed(checks.integer("seed", seed, 0))
        state = {} if seed is None else {"generator": seed}
        counts = torch.poisson(mean, **state)
        return counts, *torch.randn(2, *mean.shape, dtype=mean.dtype, device=mean.device, **state)

    def rfft(self, array: torch.Tensor) -> torch.Tensor:
        if not array.numel():  # MKL refuses an empty batch
            return array[..., : array.shape[-1] // 2 + 1].to(torch.complex64)
        return _memory.Rfft.apply(array)

    def irfft(self, spectrum: torch.Tensor) -> torch.Tensor:
        if not spectrum.numel():
            return spectrum.real.reshape(*spectrum.shape[:-1], 2 * spectrum.shape[-1] - 2)
        return torch.fft.irfft(spectrum)
