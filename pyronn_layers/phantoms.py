"""Phantoms are sums of ellipses or ellipsoids, and have exact sinograms.

A phantom lives in the square or cube from -1 to 1, which is stretched over a geometry's volume.

>>> import pyronn_layers as pl
>>> geometry = pl.ParallelBeam(volume_shape=(64, 64), detector_shape=96, angles=[0.0, 1.0])
>>> phantom = pl.phantoms.shepp_logan()
>>> phantom.volume(geometry).shape, phantom.sinogram(geometry).shape
((64, 64), (2, 96))
"""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from ._core import checks
from ._core.algebra import centred
from ._core.arrays import NUMPY
from ._core.geometry import Geometry, Scan, scan_of, views
from ._core.shapes import show

__all__ = ["Phantom", "random_ellipses", "shepp_logan"]

# Shepp and Logan's head with Toft's higher contrasts, and its usual extension along z. The columns
# are the value, the centre (x, y, z), the half axes, and the turn about z in degrees.
_HEAD = np.array(
    [
        [1.0, 0.0, 0.0, 0.0, 0.69, 0.92, 0.81, 0],
        [-0.8, 0.0, -0.0184, 0.0, 0.6624, 0.874, 0.78, 0],
        [-0.2, 0.22, 0.0, 0.0, 0.11, 0.31, 0.22, -18],
        [-0.2, -0.22, 0.0, 0.0, 0.16, 0.41, 0.28, 18],
        [0.1, 0.0, 0.35, -0.15, 0.21, 0.25, 0.41, 0],
        [0.1, 0.0, 0.1, 0.25, 0.046, 0.046, 0.05, 0],
        [0.1, 0.0, -0.1, 0.25, 0.046, 0.046, 0.05, 0],
        [0.1, -0.08, -0.605, 0.0, 0.046, 0.023, 0.05, 0],
        [0.1, 0.0, -0.606, 0.0, 0.023, 0.023, 0.02, 0],
        [0.1, 0.06, -0.605, 0.0, 0.023, 0.046, 0.02, 0],
    ]
)


class Phantom:
    """A phantom is a set of ellipses or ellipsoids whose values add up.

    Positions are in the order (x, y, z), the reverse of a volume's axes. Along each, the volume
    spans -1 to 1.

    Args:
        values: `[count]`, per unit of length.
        centers: `[count, 2]` as (x, y), or `[count, 3]` as (x, y, z).
        radii: The half axes, shaped like `centers`.
        angles: `[count]`, the turns about z in radians; none by default.

    >>> import pyronn_layers.numpy as pl
    >>> geometry = pl.ParallelBeam(volume_shape=(8, 8), detector_shape=1, angles=[0.0])
    >>> ellipse = Phantom([1.0], centers=[[0, 0]], radii=[[0.5, 0.25]])
    >>> ellipse.sinogram(geometry).tolist()  # the ray runs along x
    [[4.0]]
    """

    def __init__(self, values: Any, centers: Any, radii: Any, angles: Any = None) -> None:
        self.values = checks.numbers("values", values)
        self.centers = checks.numbers("centers", centers)
        self.radii = checks.numbers("radii", radii, positive=True)
        self.angles = checks.numbers(
            "angles", np.zeros_like(self.values) if angles is None else angles
        )
        if self.centers.ndim != 2 or self.centers.shape[1] not in (2, 3):
            raise ValueError(
                f"centers must have shape [count, 2] or [count, 3], got {show(self.centers.shape)}"
            )
        count, self._ndim = self.centers.shape
        for name, expected in (
            ("values", (count,)),
            ("radii", (count, self._ndim)),
            ("angles", (count,)),
        ):
            if (shape := getattr(self, name).shape) != expected:
                raise ValueError(f"{name} must have shape {show(expected)}, got {show(shape)}")

    def volume(self, geometry: Geometry, oversample: int = 2) -> np.ndarray:
        """Return the float32 volume. A voxel is the mean of `oversample` points along each axis."""
        shape = self._check(geometry).volume_shape
        shifts = centred(checks.integer("oversample", oversample, 1)) / oversample
        volume = np.zeros(shape, np.float32)
        for value, centre, matrix in self._shapes():
            reach = np.linalg.norm(np.linalg.inv(matrix), axis=1)
            # Only the voxels in the ellipse's bounding box; all of this is in (x, y, z) order.
            cells = [
                np.flatnonzero(abs(centred(n) - c * n / 2) <= r * n / 2 + 0.5)
                for n, c, r in zip(shape[::-1], centre, reach, strict=True)
            ]
            for shift in itertools.product(shifts, repeat=self._ndim):
                axes = [
                    (centred(n)[k] + s) * 2 / n - c
                    for n, k, s, c in zip(shape[::-1], cells, shift, centre, strict=True)
                ]
                points = np.ix_(*axes[::-1])[::-1]
                radius = sum(
                    sum(m * p for m, p in zip(row, points, strict=True) if m) ** 2 for row in matrix
                )
                volume[np.ix_(*cells[::-1])] += (radius <= 1) * np.float32(
                    value / oversample**self._ndim
                )
        return volume

    def sinogram(self, geometry: Geometry) -> np.ndarray:
        """Return the float32 line integrals along the rays to the pixels' centres, in closed form.

        They are `[view, u]` or `[view, v, u]`, in value x length, whatever `rays_per_pixel` is.
        A geometry that differs per item gives one sinogram for each.
        """
        scan = self._check(geometry).snapshot()
        vectors = scan.op_vectors()
        rows, columns = scan.settings.detector_shape
        sinogram = np.zeros((*vectors.shape[:2], rows, columns), np.float32)
        shapes, chunk = self._shapes(), max(1, 2**17 // (rows * columns))
        for item, first in itertools.product(
            range(len(vectors)), range(0, vectors.shape[1], chunk)
        ):
            view = vectors[item, first : first + chunk]
            source, _, _, v, size = (view[:, k, None, None] for k in range(5))
            pixels = views.column_centres(NUMPY, view, centred(columns), scan.is_curved)[:, None]
            pixels = pixels + v * centred(rows)[:, None, None]
            start, ray = (source, pixels - source) if scan.is_cone else (pixels, source)
            half = (size * scan.settings.volume_shape[::-1] / 2)[..., : self._ndim]
            ray = (ray / np.linalg.norm(ray, axis=-1, keepdims=True))[..., : self._ndim] / half
            start = start[..., : self._ndim] / half
            for value, centre, matrix in shapes:
                chords = _chords((start - centre) @ matrix.T, ray @ matrix.T, scan.is_cone)
                sinogram[item, first : first + chunk] += value * chords
        return sinogram.reshape((*vectors.shape[: len(scan.batch_shape)], *geometry.sinogram_shape))

    def _check(self, geometry: Geometry) -> Scan:
        scan = scan_of(geometry)
        if scan.ndim != self._ndim:
            raise ValueError(
                f"geometry must be {self._ndim}D like the phantom, got a {scan.ndim}D one"
            )
        return scan

    def _shapes(self) -> list[tuple[float, np.ndarray, np.ndarray]]:
        """Return each shape's value, its centre, and the matrix that makes it the unit ball."""
        shapes = []
        for value, centre, radii, angle in zip(
            self.values, self.centers, self.radii, self.angles, strict=True
        ):
            turn = np.eye(self._ndim)
            turn[:2, :2] = [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
            shapes.append((value, centre, turn / radii[:, None]))
        return shapes


def _chords(start: np.ndarray, ray: np.ndarray, from_start: bool) -> np.ndarray:
    """Return the length of the interval of t in which start + t * ray is in the unit ball."""
    speed = np.sum(ray * ray, -1)
    nearest = -np.sum(start * ray, -1) / speed
    miss = np.sum((start + nearest[..., None] * ray) ** 2, -1)
    half = np.sqrt(np.maximum(1 - miss, 0) / speed)
    return np.maximum(nearest + half, 0) - np.maximum(nearest - half, 0) if from_start else 2 * half


def _check_ndim(ndim: int) -> None:
    if checks.integer("ndim", ndim, 2) > 3:
        raise ValueError(f"ndim must be 2 or 3, got {ndim}")


def shepp_logan(ndim: int = 2) -> Phantom:
    """Return the Shepp-Logan head with Toft's contrasts, from 0 to 1. `ndim` is 2 or 3.

    >>> shepp_logan(3).centers.shape
    (10, 3)
    """
    _check_ndim(ndim)
    return Phantom(
        _HEAD[:, 0], _HEAD[:, 1 : 1 + ndim], _HEAD[:, 4 : 4 + ndim], np.radians(_HEAD[:, 7])
    )


def random_ellipses(ndim: int = 2, *, count: int = 10, seed: Any = None) -> Phantom:
    """Return `count` shapes inside the unit circle or ball, with values from 0.1 to 0.5.

    `ndim` is 2 or 3. `seed` is anything that `numpy.random.default_rng` takes.

    >>> random_ellipses(count=4, seed=0).centers.shape
    (4, 2)
    """
    _check_ndim(ndim)
    random = np.random.default_rng(seed)
    radii = random.uniform(0.05, 0.45, (checks.integer("count", count, 1), ndim))
    centers = random.standard_normal((count, ndim))
    distance = (0.95 - radii.max(1)) * random.random(count) ** (1 / ndim)
    centers *= (distance / np.linalg.norm(centers, axis=1))[:, None]
    return Phantom(random.uniform(0.1, 0.5, count), centers, radii, random.uniform(0, np.pi, count))
