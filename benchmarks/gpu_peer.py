"""diffct's projector pair on one of our scans."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable

import numpy as np
import torch

from tests.native.scans import Scan


def peer_calls(
    scan: Scan, volume: torch.Tensor, sinogram: torch.Tensor
) -> list[Callable[[], object]]:
    """Its projection and back projection; none if it is missing or cannot take the scan."""
    if importlib.util.find_spec("diffct") is None or len(scan.vectors) > 1:
        return []
    from diffct import Projector

    first, centre, u, v = (scan.vectors[0, :, k] for k in range(4))
    pitch = float(np.linalg.norm(u[0]))
    rows = [first, centre, u / pitch, v / pitch]
    if scan.volume[0] == 1:
        rows, volume, sinogram = [row[:, :2] for row in rows[:3]], volume[:, 0], sinogram[:, :, 0]
        shapes, beam = (
            (scan.volume[1:], scan.detector[1]),
            "fan" if scan.beam == "cone" else "parallel",
        )
    else:
        volume, sinogram = volume[0], sinogram[0].transpose(1, 2).contiguous()
        shapes, beam = (scan.volume, scan.detector[::-1]), "cone"
    trajectory = tuple(torch.tensor(row, dtype=torch.float32, device="cuda") for row in rows)
    projector = Projector(trajectory, *shapes, beam=beam, detector_spacing=pitch)
    return [lambda: projector.project(volume), lambda: projector.backproject(sinogram)]
