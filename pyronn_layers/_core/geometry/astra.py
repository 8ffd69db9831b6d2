"""This module reads the geometry dictionaries of the ASTRA Toolbox.

In 2D ASTRA's y falls as the row index grows, so its scanner is mirrored in y here. In 3D all of its
axes grow with the indices, as ours do.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import checks
from ..algebra import norm
from ..arrays import NUMPY
from ..shapes import show
from . import views
from .scan import Scan

_PLANE = ("parallel", "parallel_vec", "fanflat", "fanflat_vec")
_SPACE = ("parallel3d", "parallel3d_vec", "cone", "cone_vec", "cyl_cone_vec")
_GRID = {"Z": "GridSliceCount", "Y": "GridRowCount", "X": "GridColCount"}


class _Dictionary:
    """This wraps one of ASTRA's two dictionaries, so that an error names the argument."""

    def __init__(self, name: str, entries: Any, maker: str) -> None:
        self._expected = f"{name} must be a dictionary from astra.{maker}"
        if not isinstance(entries, Mapping):
            raise TypeError(f"{self._expected}, got {type(entries).__name__}")
        self.entries = entries
        self.options = {**entries.get("options", {}), **entries.get("option", {})}

    def __getitem__(self, key: str) -> Any:
        if key not in self.entries:
            raise ValueError(f"{self._expected}, got one without {key!r}")
        return self.entries[key]

    def number(self, key: str) -> np.ndarray:
        return checks.numbers(key, self[key])


def read(volume_geometry: Any, projection_geometry: Any) -> Scan:
    grid = _Dictionary("volume_geometry", volume_geometry, "create_vol_geom")
    beam = _Dictionary("projection_geometry", projection_geometry, "create_proj_geom")
    given = _volume(grid)
    kind = checks.choice("projection_geometry's type", beam["type"], _PLANE + _SPACE)
    ndim = 2 if kind in _PLANE else 3
    if len(given["volume_shape"]) != ndim:
        raise ValueError(f"volume_geometry must be {ndim}D for {kind!r}, got a {5 - ndim}D one")
    if np.any(beam.options.get("ExtraDetectorOffset", 0)):
        raise ValueError(
            "projection_geometry must hold a detector's shift in its vectors, got the option "
            "ExtraDetectorOffset; use astra.geom_postalignment"
        )
    counts = ("DetectorCount",) if ndim == 2 else ("DetectorRowCount", "DetectorColCount")
    given["detector_shape"] = tuple(beam[key] for key in counts)
    build = _from_vectors if kind.endswith("_vec") else _from_angles
    return build(kind, beam, given)


def _volume(grid: _Dictionary) -> dict[str, Any]:
    axes = "ZYX" if _GRID["Z"] in grid.entries else "YX"
    shape = checks.sizes("volume_geometry's counts", [grid[_GRID[a]] for a in axes], (2, 3))
    low, high = (
        checks.numbers(
            f"volume_geometry's {end}",
            [grid.options.get(end + a, sign * n / 2) for a, n in zip(axes, shape, strict=True)],
        )
        for end, sign in (("WindowMin", -1), ("WindowMax", 1))
    )
    return {
        "volume_shape": shape,
        "volume_spacing": (high - low) / shape,
        "volume_offset": (high + low) / 2 * (1 if len(axes) == 3 else np.array([-1, 1])) + 0.0,
    }


def _from_angles(kind: str, beam: _Dictionary, given: dict[str, Any]) -> Scan:
    angles = beam.number("ProjectionAngles").ravel()
    if kind in _PLANE:
        circle = {"angles": -angles - np.pi / 2, "detector_spacing": beam.number("DetectorWidth")}
    else:
        spacing = [beam.number(f"DetectorSpacing{axis}") for axis in "YX"]
        circle = {"angles": angles - np.pi / 2, "detector_spacing": spacing}
    if kind.startswith("parallel"):
        return Scan.of("ParallelBeam", **given, **circle)

    near = beam.number("DistanceOriginSource")
    circle["source_isocenter_distance"] = near
    circle["source_detector_distance"] = near + beam.number("DistanceOriginDetector")
    if kind == "fanflat":
        return Scan.of("FanBeam", **given, **circle)
    # Seen from the source, ASTRA's u runs the other way than ours: only vectors can say that.
    vectors = Scan.of(
        "ConeBeam", **given, **{**circle, "angles": angles + np.pi / 2}
    ).user_vectors()
    return Scan.of("ConeBeam", vectors=vectors * np.array([[1], [1], [-1], [1]]), **given)


def _from_vectors(kind: str, beam: _Dictionary, given: dict[str, Any]) -> Scan:
    ndim, curved = len(given["volume_shape"]), kind == "cyl_cone_vec"
    table, width = beam.number("Vectors"), (ndim + 1) * ndim
    if table.ndim != 2 or table.shape[1] != width + curved:
        raise ValueError(
            f"Vectors must have shape [views, {width + curved}] for {kind!r}, "
            f"got shape {show(table.shape)}"
        )
    vectors = table[:, :width].reshape(-1, ndim + 1, ndim) * np.array([1, -1] if ndim == 2 else 1)
    if kind.startswith("parallel"):
        return Scan.of("ParallelBeam", vectors=vectors, **given)
    if ndim == 2:
        return Scan.of("FanBeam", vectors=vectors, **given)
    scan = Scan.of("ConeBeam", vectors=vectors, **given, detector="curved" if curved else "flat")
    if curved:
        _check_focused(vectors, table[:, width])
    return scan


def _check_focused(vectors: np.ndarray, radii: np.ndarray) -> None:
    """Our curved detector is a cylinder about the source; ASTRA's may have any axis."""
    source, centre, u, v = views.split(vectors)
    normal = np.cross(u, v)
    normal *= np.sign(np.sum(normal * (centre - source), -1, keepdims=True)) / norm(NUMPY, normal)
    miss = norm(NUMPY, normal * radii[:, None] - views.cylinder(NUMPY, vectors)[0])[:, 0]
    for view in np.flatnonzero(miss > 1e-5 * abs(radii))[:1]:
        raise ValueError(
            "a 'cyl_cone_vec' detector must be curved about the source, got an axis of curvature "
            f"{miss[view]:.3g} away from it in view {view}"
        )
