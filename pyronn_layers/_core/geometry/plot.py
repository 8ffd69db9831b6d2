"""This module draws a scan with matplotlib."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from .. import checks
from ..algebra import norm, unit
from ..arrays import NUMPY
from . import views
from .scan import Scan
from .shadows import CORNERS


def draw_scan(scan: Scan, ax: Any, view: int) -> Any:
    ndim, count = scan.ndim, scan.sinogram_shape[0]
    if checks.integer("view", view, -count) >= count:
        raise ValueError(f"view must be below the geometry's {count} views, got {view}")
    ax = _axes(ax, ndim)

    def draw(label: str, strokes: Any, style: str, **options: Any) -> None:
        """`strokes` are `[strokes, points, 3]`; NaN lifts the pen between them."""
        points = np.pad(np.array(strokes), [(0, 0), (0, 1), (0, 0)], constant_values=np.nan)
        ax.plot(*points.reshape(-1, 3)[:-1, :ndim].T, style, label=label, **options)

    vectors, middle = scan.world_vectors()[0], scan.volume_centre()[0, 0]
    half = scan.voxel_size()[0, 0] * scan.settings.volume_shape[::-1] / 2
    edges = [pair for pair in itertools.combinations(CORNERS, 2) if np.dot(*pair) == 1]
    draw("volume", np.array(edges) * half + middle, "k-")

    first, _, _, v = views.split(vectors[view])
    rows, columns = scan.settings.detector_shape
    along_u = np.linspace(-columns / 2, columns / 2, 33)
    line = views.column_centres(NUMPY, vectors[view], along_u, scan.is_curved)
    corner = views.column_centres(
        NUMPY, vectors[view], np.array([(1 - columns) / 2]), scan.is_curved
    )
    outline = np.concatenate([line - v * rows / 2, line[::-1] + v * rows / 2])
    pixel = corner + v * (1 - rows) / 2
    if scan.is_cone:
        draw("trajectory", [vectors[:, 0]], "C0.", markersize=2)
        draw("source", [[first]], "C3*", markersize=10)
        starts = np.broadcast_to(first, (4, 3))
    else:
        # A parallel beam's detector may be anywhere along its rays: it is put behind the volume.
        reach = 1.2 * np.linalg.norm(half[:ndim])
        draw("trajectory", [middle - reach * unit(NUMPY, vectors[:, 0])], "C0.", markersize=2)
        ray = first / norm(NUMPY, first)
        behind = ray * (reach + np.dot(middle - vectors[view, 1], ray))
        outline, pixel = outline + behind, pixel + behind
        starts = outline[[0, 32, 33, -1]] - 2 * reach * ray
    draw("rays", np.stack([starts, outline[[0, 32, 33, -1]]], 1), "C1-", linewidth=0.7)
    draw("detector", [[*outline, outline[0]]], "C2-", linewidth=2)
    draw("pixel 0", [pixel], "C2o")

    ax.set(title=f"{scan.kind}, view {view % count} of {count}")
    ax.set(**{f"{axis}label": axis for axis in "xyz"[:ndim]})
    ax.set_aspect("equal", adjustable="datalim")
    ax.legend(fontsize="small")
    return ax


def _axes(ax: Any, ndim: int) -> Any:
    if ax is None:
        try:
            from matplotlib import pyplot
        except ImportError as error:
            raise ImportError("geometry.plot() needs matplotlib: pip install matplotlib") from error
        return pyplot.figure().add_subplot(projection="3d" if ndim == 3 else None)
    if not hasattr(ax, "plot") or hasattr(ax, "set_zlabel") != (ndim == 3):
        raise TypeError(
            f"ax must be {ndim}D matplotlib axes for a {ndim}D geometry, got {type(ax).__name__}"
        )
    return ax
