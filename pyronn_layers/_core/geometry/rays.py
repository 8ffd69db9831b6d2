"""This module computes the origin and the direction of the ray through each pixel's centre."""

from __future__ import annotations

from ..algebra import centred, unit
from ..arrays import Array
from . import views
from .scan import Scan


def origins_and_directions(scan: Scan) -> tuple[Array, Array]:
    xp, vectors = scan.xp, scan.world_vectors()
    rows, columns = map(centred, scan.settings.detector_shape)
    first, _, _, step_v = views.split(vectors[:, :, None, None])
    pixels = views.column_centres(xp, vectors, columns, scan.is_curved)[:, :, None]
    pixels = pixels + step_v * xp.float64(rows[:, None, None])
    origins, directions = (first, pixels - first) if scan.is_cone else (pixels, first)

    def as_result(array: Array) -> Array:
        array = array[:, :, 0, :, :2] if scan.ndim == 2 else array
        return xp.float32(array if scan.batch_shape else array[0])

    origins, directions = xp.broadcast(origins, unit(xp, directions))
    return as_result(origins), as_result(directions)
