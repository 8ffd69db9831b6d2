"""This module checks the four kernels on one device, against a closed form and by dot tests."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

import pyronn_layers as pl

from .frameworks import Device

KINDS = ("parallel", "fan", "cone")
SIGMA, CENTRE = 8.0, np.array([3.0, -2.0, 1.5])  # of a Gaussian, as (x, y, z)
NEAR, FAR = 900.0, 1200.0
SIZE, BINS = 71, 125
ANGLES = 0.1 + np.arange(60) * np.pi / 30


class Result(NamedTuple):
    name: str
    error: float
    limit: float


def measure(kind: str, device: Device) -> list[Result]:
    geometry, volume, sinogram = _gaussian(kind)
    limit = 1e-2 if kind == "cone" else 5e-3
    random = np.random.default_rng(0)
    x, y = (random.standard_normal(a.shape, np.float32) for a in (volume, sinogram))

    def run(name: str, data: np.ndarray) -> np.ndarray:
        function = getattr(device.front, name)
        return device.numpy(function(device.tensor(data.astype(np.float32)), geometry))

    results = [
        Result("project", _distance(run("project", volume), sinogram), limit),
        Result("fbp", _distance(run("fbp", sinogram), volume), limit),
        Result("dot test", _gap(x, run("project", x), y, run("backproject", y)), 3e-4),
    ]
    if device.gradient:
        fbp = functools.partial(device.front.fbp, geometry=geometry)
        gradient = device.numpy(device.gradient(fbp, device.tensor(y), device.tensor(x)))
        results.append(Result("of fbp", _gap(y, run("fbp", y), x, gradient), 3e-4))
    return results


def _gaussian(kind: str) -> tuple[pl.Geometry, np.ndarray, np.ndarray]:
    """Return a geometry, a Gaussian on its grid, and the Gaussian's line integrals."""
    ndim = 3 if kind == "cone" else 2
    given: dict[str, Any] = {"volume_shape": (SIZE,) * ndim, "angles": ANGLES}
    given["detector_shape"] = (BINS,) * (ndim - 1)
    if kind != "parallel":
        given |= {"source_isocenter_distance": NEAR, "source_detector_distance": FAR}
    classes: dict[str, Any] = {"parallel": pl.ParallelBeam, "fan": pl.FanBeam, "cone": pl.ConeBeam}
    x, y, z = CENTRE if ndim == 3 else (*CENTRE[:2], 0.0)
    cells = np.ix_(*[np.arange(SIZE) - SIZE // 2] * ndim)
    square = sum((axis - c) ** 2 for axis, c in zip(cells[::-1], (x, y, z), strict=False))

    # Find each ray's squared distance from the centre, in its view's frame (along, across, z).
    a, u = ANGLES[:, None, None], np.arange(BINS) - BINS // 2
    v = u[:, None] if ndim == 3 else 0.0
    along, across = NEAR + x * np.cos(a) + y * np.sin(a), y * np.cos(a) - x * np.sin(a)
    if kind == "parallel":
        miss = (across - u) ** 2
    else:
        reach = (along * FAR + across * u + z * v) ** 2 / (FAR**2 + u**2 + v**2)
        miss = along**2 + across**2 + z**2 - reach
    geometry = classes[kind](**given)
    sinogram = np.sqrt(2 * np.pi) * SIGMA * np.exp(-miss / (2 * SIGMA**2))
    return geometry, np.exp(-square / (2 * SIGMA**2)), sinogram.reshape(geometry.sinogram_shape)


def _distance(actual: Any, expected: np.ndarray) -> float:
    return float(np.linalg.norm(np.asarray(actual) - expected) / np.linalg.norm(expected))


def _gap(x: Any, ax: Any, y: Any, aty: Any) -> float:
    """Return the error of the dot test, |<Ax, y> - <x, A^T y>| / |Ax|."""
    x, ax, y, aty = (np.asarray(a, np.float64).ravel() for a in (x, ax, y, aty))
    return float(abs(ax @ y - x @ aty) / np.linalg.norm(ax))
