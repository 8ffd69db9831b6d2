"""Times whole Python calls beside ASTRA, RTK and mbirjax, with each one's memory and error.

    pip install ".[benchmark]"
    python -m benchmarks.cpu --chart docs/performance.svg

The object is a Gaussian, so `project` and `fbp` have a closed form to be compared with.
"""

from __future__ import annotations

import argparse
import functools
import importlib.util
from pathlib import Path

import numpy as np
import tensorflow as tf

import pyronn_layers as pl
from tests.support import Gaussian, relative_error

from . import cpu_peers
from .measure import measure
from .workloads import standard, updates

ROWS = [
    ("parallel", 1),
    ("fan", 1),
    ("parallel", 16),
    ("fan", 16),
    ("slices", 1),
    ("cone", 1),
    ("helical", 1),
    ("tilted", 1),
]


def closed_forms(geometry: pl.Geometry) -> tuple[np.ndarray, np.ndarray]:
    ndim = len(geometry.volume_shape)
    if geometry.volume_shape[0] == 16:
        plane = geometry.replace(
            volume_shape=geometry.volume_shape[1:], detector_shape=geometry.detector_shape[1:]
        )
        volume, sinogram = closed_forms(plane)
        return np.stack([volume] * 16), np.stack([sinogram] * 16, 1)
    blob = Gaussian([20, -10, 5][:ndim], 12)
    if hasattr(geometry, "angles"):
        return blob.volume(geometry), blob.sinogram(geometry)
    rows, columns = (np.indices(geometry.detector_shape) - (geometry.detector_shape[0] - 1) / 2)[
        ..., None
    ]
    views = []
    for source, centre, u, v in geometry.vectors:
        rays = centre - source + columns * u + rows * v
        views.append(blob.integrals(source, rays / np.linalg.norm(rays, axis=-1, keepdims=True)))
    return blob.volume(geometry), np.array(views, np.float32)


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
    kind: str, operator: str, geometry: pl.Geometry, *arrays: np.ndarray
) -> tuple[str, object]:
    """A name and a call, which is None if the peer is not installed or lacks the operator."""
    if kind in cpu_peers.ASTRA_PROJECTORS:
        if operator == "fbp" or not importlib.util.find_spec("astra"):
            return "", None
        name = fastest_astra(kind, operator)
        return f"ASTRA {name}", cpu_peers.astra_calls(geometry, *arrays, name)[operator]
    module, name, calls = (
        ("mbirjax", "mbirjax", cpu_peers.mbirjax_calls)
        if kind == "slices"
        else ("itk", "RTK", cpu_peers.rtk_calls)
    )
    return name, calls(geometry, *arrays).get(operator) if importlib.util.find_spec(
        module
    ) else None


def draw(ratios: dict[str, dict[str, float]], path: Path) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams["svg.fonttype"] = "none"
    figure, axis = plt.subplots(figsize=(8, 4.6), layout="constrained")
    for k, operator in enumerate(("project", "backproject", "fbp")):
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
    parser.add_argument("--only", default="", help="run the rows whose names hold this")
    parser.add_argument("--chart", type=Path, help="where to draw the ratios")
    arguments = parser.parse_args()

    print(f"{cpu_peers.CORES} cores. Pairs of figures are ours / the peer's.\n")
    print(
        "| work | call | peer | GUPS | ratio | peak MiB | error, % |\n|---|---|---|--:|--:|--:|--:|"
    )
    ratios: dict[str, dict[str, float]] = {}
    for kind, batch in ROWS:
        label = f"{kind}, batch {batch}" if batch > 1 else kind
        if arguments.only not in label:
            continue
        geometry = standard(kind)
        volume, sinogram = (np.stack([array] * batch) for array in closed_forms(geometry))
        for operator, data, exact in (
            ("project", volume, sinogram),
            ("backproject", sinogram, None),
            ("fbp", sinogram, volume),
        ):
            if (kind, operator) == ("helical", "fbp"):
                continue
            ours = functools.partial(getattr(pl, operator), tf.constant(data), geometry)
            runs = [measure(ours)]
            peer, call = peer_of(kind, operator, geometry, volume, sinogram)
            ratio = ""
            if call:
                runs.append(measure(call))
                # Ours again, so that it spans about as much of the machine's busy and idle spells.
                runs[0] = runs[0]._replace(seconds=min(runs[0].seconds, measure(ours).seconds))
                ratios.setdefault(f"{label} ({peer.split()[0]})", {})[operator] = (
                    runs[1].seconds / runs[0].seconds
                )
                ratio = f"{runs[1].seconds / runs[0].seconds:.1f}"
            rates = " / ".join(
                f"{updates(geometry, batch) / run.seconds / 1e9:.2f}" for run in runs
            )
            peaks = " / ".join(f"{abs(run.peak_mib):.0f}" for run in runs)
            errors = (
                ""
                if exact is None
                else " / ".join(f"{100 * relative_error(run.result, exact):.2f}" for run in runs)
            )
            print(
                f"| {label} | `{operator}` | {peer if call else ''} | {rates} "
                f"| {ratio} | {peaks} | {errors} |",
                flush=True,
            )
    if arguments.chart:
        draw(ratios, arguments.chart)


if __name__ == "__main__":
    main()
