"""Times whole Python calls beside ASTRA, RTK, LEAP and mbirjax, and compares errors.

    pip install ".[benchmark]"
    micromamba create -p leap -c conda-forge libleapct=1.26
    export LD_PRELOAD=$PWD/leap/lib/libstdc++.so.6  # where the system's is too old for LEAP
    python -m benchmarks.cpu --leap leap/lib/libleapct.so --page docs/performance.md

With `--page`, the table in that file and the chart beside it are replaced. `--all` adds the rows
that the page leaves out. The object is a Gaussian, so `project` has a closed form.
"""

from __future__ import annotations

import argparse
import functools
import importlib.util
import platform
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf

import pyronn_layers as pl
from pyronn_layers import _native

from . import cpu_peers
from .measure import measure
from .workloads import standard

OPERATORS = ("project", "backproject", "fbp")
# Each row is a kind of scan and a batch size. "uneven" angles leave a scan without symmetry.
ROWS = [
    ("parallel", 1),
    ("fan", 1),
    ("uneven fan", 1),
    ("fan", 4),
    ("uneven fan", 4),
    ("fan", 16),
    ("cone", 1),
    ("tilted", 1),
]
MORE_ROWS = [("fan", 2), ("parallel", 16), ("slices", 1), ("helical", 1), ("rolled", 1)]
MARK = "<!-- benchmarks.cpu writes this table -->"


def closed_forms(geometry: pl.Geometry) -> tuple[np.ndarray, np.ndarray]:
    """A Gaussian and its line integrals. Voxels have size 1."""
    if geometry.volume_shape[0] == 16:
        plane = geometry.replace(
            volume_shape=geometry.volume_shape[1:], detector_shape=geometry.detector_shape[1:]
        )
        volume, sinogram = closed_forms(plane)
        return np.stack([volume] * 16), np.stack([sinogram] * 16, 1)

    def centred(shape: tuple[int, ...]) -> np.ndarray:
        """Each cell's coordinates, along the last axis first."""
        return (np.moveaxis(np.indices(shape, np.float32), 0, -1) - (np.array(shape) - 1) / 2)[
            ..., ::-1
        ]

    def bell(offsets: np.ndarray) -> np.ndarray:
        return np.exp(-np.sum(offsets**2, -1) / (2 * sigma**2)).astype(np.float32)

    peak, sigma = np.array([20, -10, 5][: len(geometry.volume_shape)]), 12
    cells, views = centred(geometry.detector_shape), []
    for first, centre, *axes in geometry.vectors:
        pixels = centre + cells @ np.array(axes)
        rays = first if isinstance(geometry, pl.ParallelBeam) else pixels - first
        rays = rays / np.linalg.norm(rays, axis=-1, keepdims=True)
        views.append(bell(peak - pixels - np.sum((peak - pixels) * rays, -1, keepdims=True) * rays))
    return bell(centred(geometry.volume_shape) - peak), np.float32(
        np.sqrt(2 * np.pi) * sigma
    ) * np.array(views)


def relative_error(actual: np.ndarray, exact: np.ndarray) -> float:
    return float(np.linalg.norm(np.subtract(actual, exact, dtype=float)) / np.linalg.norm(exact))


@functools.cache
def fastest_astra(kind: str, operator: str) -> str:
    geometry = standard(kind, views=24)
    arrays = [
        np.ones((1, *shape), np.float32)
        for shape in (geometry.volume_shape, geometry.sinogram_shape)
    ]
    return min(
        cpu_peers.ASTRA_PROJECTORS[kind],
        key=lambda name: (
            measure(cpu_peers.astra_calls(geometry, *arrays, name)[operator], 0.1).seconds
        ),
    )


def peer_of(
    kind: str, geometry: pl.Geometry, *arrays: np.ndarray, leap: str | None
) -> tuple[str, dict[str, Callable[[], np.ndarray]]]:
    """Return the peer's name, and its calls by operator. There are none if it is not installed."""
    if leap:
        return "LEAP", cpu_peers.leap_calls(geometry, *arrays, leap)
    if (beam := kind.split()[-1]) in cpu_peers.ASTRA_PROJECTORS:
        if not importlib.util.find_spec("astra"):
            return "", {}
        return "ASTRA", {
            operator: cpu_peers.astra_calls(geometry, *arrays, fastest_astra(beam, operator))[
                operator
            ]
            for operator in OPERATORS[:2]
        }
    module, name, calls = (
        ("mbirjax", "mbirjax", cpu_peers.mbirjax_calls)
        if kind == "slices"
        else ("itk", "RTK", cpu_peers.rtk_calls)
    )
    return (name, calls(geometry, *arrays)) if importlib.util.find_spec(module) else ("", {})


def compare(kind: str, batch: int, leap: str | None) -> tuple[str, list[str], dict[str, float]]:
    """Return the peer's name, a row's cells after that name, and the ratios by operator.

    The peers take one item at a time, so they are timed on one.
    """
    geometry = standard(kind)
    volume, sinogram = (array[None] for array in closed_forms(geometry))
    peer, calls = peer_of(kind, geometry, volume, sinogram, leap=leap)
    cells, ratios, errors = [], {}, ""
    for operator in OPERATORS:
        if (kind, operator) == ("helical", "fbp"):
            cells.append("")
            continue
        data = tf.constant(np.repeat(volume if operator == "project" else sinogram, batch, 0))
        ours = functools.partial(getattr(pl, operator), data, geometry)
        runs = [measure(ours, 0.5)]
        seconds = runs[0].seconds
        if operator in calls:
            runs.append(measure(calls[operator], 1))
            # Ours runs again, so that it spans about as much of the machine's busy and idle spells.
            seconds = min(seconds, measure(ours, 0.5).seconds)
            ratios[operator] = batch * runs[1].seconds / seconds
        ratio = f" ({ratios[operator]:.0f}x)" if operator in ratios else ""
        cells.append(f"{seconds * 1e3:.0f}{ratio}")
        if operator == "project":
            errors = " / ".join(
                f"{100 * relative_error(r.result[0], sinogram[0]):.2f}" for r in runs
            )
    return peer, [*cells, errors], ratios


def processor() -> str:
    info = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.+)", info.read_text()) if info.exists() else []
    return str(names[0] if names else platform.processor() or platform.machine())


def draw(ratios: dict[str, dict[str, float]], path: Path) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams["svg.fonttype"] = "none"
    figure, axis = plt.subplots(figsize=(8, 4.6), layout="constrained")
    for k, operator in enumerate(OPERATORS):
        rows = [(i, row[operator]) for i, row in enumerate(ratios.values()) if operator in row]
        bars = axis.barh(
            [i + 0.27 * (k - 1) for i, _ in rows],
            [ratio for _, ratio in rows],
            0.26,
            label=operator,
        )
        axis.bar_label(bars, fmt="%.0f", padding=2, fontsize=8)
    axis.set_yticks(range(len(ratios)), ratios)
    axis.invert_yaxis()
    axis.set_xlabel("times as fast as the peer")
    axis.spines[["top", "right"]].set_visible(False)
    axis.legend(frameon=False)
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="run the rows whose names match this pattern")
    parser.add_argument("--all", action="store_true", help="add further scans and batch sizes")
    parser.add_argument("--page", type=Path, help="the page whose table and chart to replace")
    parser.add_argument("--leap", help="the path of LEAP's library, for a second row of the cone")
    arguments = parser.parse_args()
    rows: list[tuple[str, int, str | None]] = [
        (*row, None) for row in ROWS + (MORE_ROWS if arguments.all else [])
    ]
    if arguments.leap:
        rows.insert(ROWS.index(("cone", 1)) + 1, ("cone", 1, arguments.leap))

    lines = [
        f"Measured on {cpu_peers.CORES} cores ({processor()}), "
        f"with the `{_native.instruction_set()}` kernels:",
        "",
        "| scan | peer | `project` | `backproject` | `fbp` | error, % |",
        "|---|---|--:|--:|--:|--:|",
    ]
    print(*lines, sep="\n")
    ratios = {}
    for kind, batch, leap in rows:
        label = f"{kind}, batch {batch}" if batch > 1 else kind
        if re.search(arguments.only, label):
            peer, cells, ratios_of_row = compare(kind, batch, leap)
            ratios |= {f"{label} ({peer})": ratios_of_row} if peer else {}
            lines.append(f"| {' | '.join([label, peer, *cells])} |")
            print(lines[-1], flush=True)
    if page := arguments.page:
        before, _, after = page.read_text("utf-8").split(MARK)
        page.write_text("\n".join([before + MARK, "", *lines, "", MARK + after]), "utf-8")
        draw(ratios, page.with_suffix(".svg"))


if __name__ == "__main__":
    main()
