"""Reconstructs a cone scan four times as large as the memory budget, from one file into another.

It measures the process's peak memory (on Linux), and then compares with `fbp` in memory.

    python examples/large_scan.py --budget 72 --format hdf5
"""

from __future__ import annotations

import argparse
import math
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from tqdm import trange

import pyronn_layers as pl

MIB = 2**20


def open_array(format: str, path: Path, shape: tuple[int, ...] | None = None) -> Any:
    """A new float32 array on the disk or, without a shape, the one that is there."""
    mode = "w" if shape else "r"
    if format == "memmap":
        return np.lib.format.open_memmap(path, "w+" if shape else "r", np.float32, shape)
    if format == "hdf5":
        import h5py

        file = h5py.File(path, mode)
        return file.create_dataset("data", shape, np.float32) if shape else file["data"]
    import zarr

    layout = {"shape": shape, "dtype": "f4", "chunks": (8, 32, shape[2])} if shape else {}
    return zarr.open_array(path, mode=mode, **layout)


def simulate(geometry: pl.ConeBeam, sinogram: Any) -> None:
    """Writes the exact projections of a few balls, some views at a time."""
    phantom = pl.phantoms.Phantom(
        [1, 0.5, -0.5],
        [[0, 0, 0], [0.3, 0.2, 0], [-0.2, -0.3, 0.1]],
        np.outer([8, 2, 3], [0.1] * 3),
    )
    for first in trange(0, len(geometry.angles), 8, desc="simulating"):
        views = slice(first, first + 8)
        sinogram[views] = phantom.sinogram(geometry.replace(angles=geometry.angles[views]))


def resident_mib(field: str) -> float:
    """`VmRSS` is the process's memory now, and `VmHWM` its peak since the last reading of VmRSS."""
    status = Path("/proc/self/status")
    if not status.exists():
        return math.nan
    if field == "VmRSS":
        Path("/proc/self/clear_refs").write_text("5")
    return int(status.read_text().split(f"{field}:")[1].split()[0]) / 1024


def main(argv: Sequence[str] | None = None) -> dict[str, float]:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--budget", type=int, default=72, help="in MiB")
    parser.add_argument("--times", type=float, default=4, help="the scan's size, in budgets")
    parser.add_argument("--format", choices=["memmap", "hdf5", "zarr"], default="hdf5")
    parser.add_argument("--folder", type=Path, help="for the temporary files")
    parser.add_argument("--output", type=Path, default=Path("out/large_scan.png"))
    arguments = parser.parse_args(argv)

    side = math.ceil((arguments.times * arguments.budget * MIB / 4) ** (1 / 3))
    size = side * 3 // 4
    geometry = pl.ConeBeam(
        volume_shape=size,
        detector_shape=side,
        detector_spacing=1.2,
        angles=np.linspace(0, 2 * np.pi, side, endpoint=False),
        source_isocenter_distance=4 * size,
        source_detector_distance=6 * size,
    )
    with tempfile.TemporaryDirectory(dir=arguments.folder, ignore_cleanup_errors=True) as folder:
        simulate(geometry, open_array(arguments.format, Path(folder, "scan"), (side,) * 3))
        sinogram = open_array(arguments.format, Path(folder, "scan"))
        volume = open_array(arguments.format, Path(folder, "volume"), geometry.volume_shape)

        before, start = resident_mib("VmRSS"), time.perf_counter()
        pl.fbp_in_slabs(sinogram, geometry, volume, memory=arguments.budget * MIB, progress=True)
        peak, seconds = resident_mib("VmHWM") - before, time.perf_counter() - start

        before, start = resident_mib("VmRSS"), time.perf_counter()
        expected = np.asarray(pl.fbp(sinogram[:], geometry))
        whole_peak, whole_seconds = resident_mib("VmHWM") - before, time.perf_counter() - start
        result = np.array(volume[:])

    scan = 4 * side**3 / MIB
    difference = float(np.linalg.norm(result - expected) / np.linalg.norm(expected))
    print(
        f"scan {scan:.0f} MiB, volume {result.nbytes / MIB:.0f} MiB, budget {arguments.budget} MiB"
    )
    print(f"in slabs:  {peak:.0f} MiB at the peak, {seconds:.1f} s")
    print(f"in memory: {whole_peak:.0f} MiB at the peak, {whole_seconds:.1f} s")
    print(f"difference: {difference:.1e} (relative L2)")

    figure, axes = plt.subplots(1, 2, figsize=(9, 4.6), layout="constrained")
    panels = {"A slice": result[size // 2], "Across the slabs": result[:, size * 2 // 5]}
    for axis, (title, image) in zip(axes, panels.items(), strict=True):
        axis.imshow(image, cmap="gray", vmin=0, vmax=1.5, origin="lower")
        axis.set_title(title)
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(arguments.output)
    print(f"wrote {arguments.output}")
    return {
        "scan": scan,
        "peak": peak,
        "difference": difference,
        "centre": result[(size // 2,) * 3].item(),
    }


if __name__ == "__main__":
    main()
