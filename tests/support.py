"""Closed forms and small geometries, written from docs/conventions.md alone."""

import ctypes
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.special import erfc

import pyronn_layers.numpy as pl

ROOT = Path(__file__).parents[1]
KINDS = ("parallel", "parallel3d", "fan", "cone")
OPERATORS = ("project", "backproject", "fbp")


def relative_error(actual, expected):
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    assert actual.shape == expected.shape
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def circle(count, degrees=360.0, start=0.0):
    return np.radians(start + np.arange(count) * degrees / count)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def small_geometry(kind, **changes):
    """Odd sizes, unequal spacings and offsets."""
    given = {"angles": circle(7, start=5.0), "detector_spacing": 1.1, "detector_offset": 0.3}
    if kind in ("parallel", "fan"):
        given |= {"volume_shape": (11, 14), "volume_spacing": (0.9, 0.7), "detector_shape": 23}
    else:
        given |= {
            "volume_shape": (5, 9, 8),
            "volume_spacing": (1.2, 0.9, 0.7),
            "detector_shape": (7, 17),
        }
    if kind in ("fan", "cone"):
        given |= {"source_isocenter_distance": 30.0, "source_detector_distance": 45.0}
    build = {"fan": pl.FanBeam, "cone": pl.ConeBeam}.get(kind, pl.ParallelBeam)
    return build(**{**given, "volume_offset": 0.2, **changes})


def input_for(operator, geometry, *batch, seed=0):
    shape = geometry.volume_shape if operator == "project" else geometry.sinogram_shape
    return noise(*batch, *shape, seed=seed)


def in_unit(geometry, unit):
    """With every length multiplied."""
    lengths = ("spacing", "offset", "distance", "pitch")
    names = [name for name in geometry.get_config()["arguments"] if name.endswith(lengths)]
    return geometry.replace(**{name: getattr(geometry, name) * unit for name in names})


def matrix_of(geometry):
    """`project` as a dense float64 matrix."""
    cells = np.prod(geometry.volume_shape)
    columns = pl.project(np.eye(cells).reshape(cells, *geometry.volume_shape), geometry)
    return columns.reshape(cells, -1).T.astype(float)


def cell_centres(shape, spacing, offset):
    """One coordinate array for each axis, in array order."""
    spacing, offset = (np.broadcast_to(x, len(shape)) for x in (spacing, offset))
    return [
        (np.arange(n) - (n - 1) / 2) * s + o for n, s, o in zip(shape, spacing, offset, strict=True)
    ]


def rays_of(geometry):
    """A start and a unit direction for each pixel of a geometry with angles, as (x, y, z)."""
    *v, u = cell_centres(
        geometry.detector_shape, geometry.detector_spacing, geometry.detector_offset
    )
    u, v = u[:, None], (v[0] if v else np.zeros(1))[:, None, None]
    a = geometry.angles[:, None, None, None]
    x, y, z = np.eye(3)
    d, side = np.cos(a) * x + np.sin(a) * y, np.cos(a) * y - np.sin(a) * x
    if isinstance(geometry, pl.ParallelBeam):
        return np.broadcast_arrays(u * side + v * z, d)
    far = geometry.source_detector_distance
    if geometry.detector == "curved":
        ray = far * (np.cos(u / far) * d + np.sin(u / far) * side) + v * z
    else:
        ray = far * d + u * side + v * z
    source = (
        -geometry.source_isocenter_distance * d
        + getattr(geometry, "pitch", 0) * a / (2 * np.pi) * z
    )
    return np.broadcast_arrays(source, ray / np.linalg.norm(ray, axis=-1, keepdims=True))


def matrices_of(geometry):
    """The projection matrices of a circular ConeBeam with a flat detector."""
    v, u = cell_centres(
        geometry.detector_shape, geometry.detector_spacing, geometry.detector_offset
    )
    far, du, dv = geometry.source_detector_distance, u[1] - u[0], v[1] - v[0]
    camera = np.array([[far / du, 0, -u[0] / du], [0, far / dv, -v[0] / dv], [0, 0, 1]])
    near = geometry.source_isocenter_distance
    poses = [
        [[-np.sin(a), np.cos(a), 0, 0], [0, 0, 1, 0], [np.cos(a), np.sin(a), 0, near]]
        for a in geometry.angles
    ]
    return camera @ np.array(poses)


class Gaussian:
    """exp(-|x - centre|^2 / (2 sigma^2)), with the centre as (x, y) or (x, y, z)."""

    def __init__(self, centre, sigma):
        self.centre, self.sigma = np.pad(np.asarray(centre, float), (0, 3 - len(centre))), sigma

    def volume(self, geometry):
        axes = cell_centres(geometry.volume_shape, geometry.volume_spacing, geometry.volume_offset)
        square = sum((x - c) ** 2 for x, c in zip(np.ix_(*axes)[::-1], self.centre, strict=False))
        return np.exp(-square / (2 * self.sigma**2)).astype(np.float32)

    def integrals(self, start, direction, from_start=False):
        along = np.sum((self.centre - start) * direction, -1)
        miss = np.sum((start + along[..., None] * direction - self.centre) ** 2, -1)
        share = erfc(-along / (np.sqrt(2) * self.sigma)) / 2 if from_start else 1.0
        return share * np.sqrt(2 * np.pi) * self.sigma * np.exp(-miss / (2 * self.sigma**2))

    def sinogram(self, geometry):
        values = self.integrals(*rays_of(geometry), not isinstance(geometry, pl.ParallelBeam))
        return values.reshape(geometry.sinogram_shape).astype(np.float32)


def least_memory(geometry, **options):
    arrays = np.zeros(geometry.sinogram_shape), geometry, np.zeros(geometry.volume_shape)
    with pytest.raises(ValueError, match=r"memory must be at least .* bytes, .* got 1$") as refusal:
        pl.fbp_in_slabs(*arrays, memory=1, **options)
    return int(re.search(r"\d+", str(refusal.value))[0])


def allocated_mib():
    """What malloc has handed out. Unlike the resident size, it does not depend on earlier tests."""
    if sys.platform != "linux" or not hasattr(library := ctypes.CDLL(None), "mallinfo2"):
        pytest.skip("needs glibc 2.33 or later")

    class Counts(ctypes.Structure):
        _fields_ = (("fields", ctypes.c_size_t * 10),)

    library.mallinfo2.restype = Counts
    fields = library.mallinfo2().fields
    return (fields[4] + fields[7]) / 2**20  # hblkhd and uordblks


def run_python(code, *arguments, cwd=None, **environment):
    """Runs code in a new process that imports the same package, and returns what it printed."""
    paths = [str(Path(pl.__file__).parents[2]), str(ROOT), os.environ.get("PYTHONPATH", "")]
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, paths)), **environment}
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        cwd=cwd,
        env=env,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
