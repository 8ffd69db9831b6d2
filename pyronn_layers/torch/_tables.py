"""This module keeps the core's small NumPy tables on a GPU, so a repeated call uploads none.

A CUDA graph cannot capture an upload from ordinary memory, so this also lets it capture `fbp`.
"""

from __future__ import annotations

import dataclasses
import threading

import numpy as np
import torch

LARGEST_BYTES, _TOTAL_BYTES, _MOST_TABLES = 2**23, 2**26, 1024


@dataclasses.dataclass(frozen=True)
class _Content:
    shape: tuple[int, ...]
    dtype: np.dtype
    data: bytes

    def __hash__(self) -> int:  # Hashing every byte would take longer than an upload.
        return hash((self.shape, self.data[:: len(self.data) // 256 | 1]))


class Tables:
    """This holds the tables of one device, and finds them by their content. It is thread-safe."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._lock, self._bytes = device, threading.Lock(), 0
        # Each stream has its own copy, whose upload and release that stream then orders. The most
        # recently used come last.
        self._recent: dict[tuple[_Content, int], torch.Tensor] = {}
        self._captured: dict[_Content, torch.Tensor] = {}  # Nothing tells us when a graph is gone.

    def get(self, array: np.ndarray) -> torch.Tensor:
        """Return the array on the device. The caller must not change the result."""
        content = _Content(array.shape, array.dtype, array.tobytes())
        with self._lock:
            if torch.cuda.is_current_stream_capturing():
                return self._for_graph(content)
            key = content, torch.cuda.current_stream(self._device).cuda_stream
            if (table := self._recent.pop(key, None)) is None:
                with torch.inference_mode(False):  # A later call may record gradients.
                    table = torch.from_numpy(array.copy()).to(self._device, non_blocking=True)
                self._bytes += table.nbytes
            self._recent[key] = table
            while self._bytes > _TOTAL_BYTES or len(self._recent) > _MOST_TABLES:
                self._bytes -= self._recent.pop(next(iter(self._recent))).nbytes
            return table

    def _for_graph(self, content: _Content) -> torch.Tensor:
        if content not in self._captured:
            table = next((t for (each, _), t in self._recent.items() if each == content), None)
            if table is None:
                raise RuntimeError(
                    "this call cannot be captured in a CUDA graph before its tables are on the "
                    "GPU; make the same call once ahead of the capture"
                )
            self._captured[content] = table
        return self._captured[content]
