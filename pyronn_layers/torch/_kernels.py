"""This module runs the native kernels on tensors' memory. Their derivatives are in `_ops`."""

from __future__ import annotations

import numpy as np
import torch

from .. import _native
from .._core.kernels import Operator, Settings


def empty_output(
    operator: Operator, data: torch.Tensor, views: int, settings: Settings
) -> torch.Tensor:
    return data.new_empty((data.shape[0], *operator.output_item(views, settings)))


def apply(
    operator: Operator, data: torch.Tensor, vectors: np.ndarray, settings: Settings
) -> torch.Tensor:
    data = _dense(data)
    output = empty_output(operator, data, vectors.shape[1], settings)
    addresses = data.data_ptr(), output.data_ptr()
    _native.run(operator.value, settings, data.shape[0], vectors, *addresses, _target(data))
    return output


def geometry_gradient(
    pair: str,
    volume: torch.Tensor,
    sinogram: torch.Tensor,
    vectors: torch.Tensor,
    settings: Settings,
) -> torch.Tensor:
    volume, sinogram, on_host = _dense(volume), _dense(sinogram), vectors.numpy(force=True)
    addresses = volume.data_ptr(), sinogram.data_ptr()
    gradient = _native.geometry_gradient(
        pair, settings, volume.shape[0], on_host, *addresses, _target(volume)
    )
    return torch.from_numpy(gradient).to(vectors.device)


def _dense(data: torch.Tensor) -> torch.Tensor:
    if data.dtype != torch.float32:
        raise TypeError(f"the kernels' data must be float32, got {data.dtype}")
    return data.contiguous()


def _target(data: torch.Tensor) -> _native.Gpu | None:
    """Return PyTorch's CUDA stream and allocator. For the CPU, set the threads and return None."""
    if data.is_cpu:
        _native.set_thread_limit(torch.get_num_threads())
        return None
    device = data.get_device()
    scratch = []  # It lives until the call returns, and is then freed in the stream's order.

    def allocate(size: int) -> int:
        scratch.append(data.new_empty(size, dtype=torch.uint8))
        return scratch[-1].data_ptr()

    return _native.Gpu(torch.cuda.current_stream(device).cuda_stream, allocate, device)
