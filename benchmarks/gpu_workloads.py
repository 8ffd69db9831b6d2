"""The scans that the GPU benchmarks time, and how they time a call."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

import pyronn_layers.torch as pl


class Workload(NamedTuple):
    beam: str  # "parallel", "fan" or "cone"
    volume: tuple[int, ...]
    views: int
    detector: tuple[int, ...]
    batch: int = 1
    pixel: float = 1.0  # its width at the axis, in voxels
    roll: float = 0.0  # of the detector, in radians
    feed: float = 0.0  # of a helix of three turns, in voxels for each turn
    jitter: float = 0.0  # of the angles, in steps; it takes away the scan's symmetry

    @property
    def distances(self) -> tuple[float, float]:
        """From the source to the axis and to the detector."""
        return 2.0 * self.volume[-1], 3.2 * self.volume[-1]

    @property
    def spacing(self) -> float:
        return self.pixel * (1.0 if self.beam == "parallel" else 1.6)

    @property
    def updates(self) -> float:
        return float(np.prod(self.volume)) * self.views * self.batch

    def geometry(self) -> Any:
        steps = np.arange(self.views) + self.jitter * np.random.default_rng(0).random(self.views)
        turn = steps * 2 * np.pi / self.views
        sizes: dict[str, Any] = {"volume_shape": self.volume, "detector_shape": self.detector}
        if self.beam == "parallel":
            return pl.ParallelBeam(**sizes, angles=turn / 2)
        sizes["source_isocenter_distance"], sizes["source_detector_distance"] = self.distances
        sizes["detector_spacing"] = self.spacing
        if self.beam == "fan":
            return pl.FanBeam(**sizes, angles=turn)
        if self.feed:
            return pl.ConeBeam(**sizes, angles=3 * (turn - np.pi), pitch=self.feed)
        return pl.ConeBeam(**sizes, angles=turn, detector_roll=self.roll)

    def arrays(self, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
        """A noisy blob in the middle of the volume, and a sinogram of noise."""
        axes = [torch.arange(n, device=device) - (n - 1) / 2 for n in self.volume]
        radii = sum(axis**2 for axis in torch.meshgrid(*axes, indexing="ij"))
        noise = torch.randn((self.batch, *self.volume), device=device)
        volume = torch.exp(-radii / (self.volume[-1] / 8) ** 2) * (1 + 0.1 * noise)
        return volume, torch.randn((self.batch, self.views, *self.detector), device=device)

    def shrunk(self, factor: int) -> Workload:
        volume, detector = (tuple(n // factor for n in s) for s in (self.volume, self.detector))
        views = max(self.views // factor, min(self.views, 32))
        return self._replace(volume=volume, detector=detector, views=views, feed=self.feed / factor)


_FAN = Workload("fan", (512, 512), 720, (768,))
_CONE = Workload("cone", (512,) * 3, 360, (768, 768))
WORKLOADS = {
    "parallel 256^2 x 256, batch 128": Workload("parallel", (256, 256), 256, (384,), 128),
    "parallel 362^2 x 1000": Workload("parallel", (362, 362), 1000, (513,)),
    "parallel 362^2 x 1000, batch 8": Workload("parallel", (362, 362), 1000, (513,), 8),
    "fan 256^2 x 256, batch 128": Workload("fan", (256, 256), 256, (384,), 128),
    "fan 512^2 x 720": _FAN,
    "fan 512^2 x 720, uneven": _FAN._replace(jitter=0.2),
    "fan 512^2 x 720, batch 4": _FAN._replace(batch=4),
    "fan 512^2 x 720, batch 16": _FAN._replace(batch=16),
    "fan 512^2 x 60": _FAN._replace(views=60),
    "fan 256^2 x 60, batch 4": Workload("fan", (256, 256), 60, (384,), 4),
    "slices 32 x 2048^2 x 1500": Workload("parallel", (32, 2048, 2048), 1500, (32, 2048)),
    "cone 128^3 x 60": Workload("cone", (128,) * 3, 60, (192, 192)),
    "cone 256^3 x 360": Workload("cone", (256,) * 3, 360, (384, 384)),
    "cone 256^3 x 50, half pixels": Workload("cone", (256,) * 3, 50, (512, 512), pixel=0.5),
    "cone 512^3 x 360": _CONE,
    "cone 512^3 x 360, rolled 1 degree": _CONE._replace(roll=np.pi / 180),
    "helix 128 x 512^2 x 3456": Workload("cone", (128, 512, 512), 3456, (64, 736), feed=64.0),
}


def milliseconds(call: Callable[[], object], device: torch.device) -> float:
    """The median time until the result is there, the host's share included."""
    times: list[float] = []
    while len(times) < 2 or (sum(times[1:]) < 0.1 and len(times) < 40):
        start = time.perf_counter()
        call()
        torch.get_device_module(device).synchronize()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[1:])  # the first warms up
