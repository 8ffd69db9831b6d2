"""Helical scans with a clinical scanner's distances, 38.4 mm collimation and 50-degree fan."""

import numpy as np

import pyronn_layers.numpy as pl

NEAR, FAR, COLLIMATION, HALF_FAN = 570.0, 1040.0, 38.4, np.radians(25)
FIELD = NEAR * np.sin(HALF_FAN)


def helix(feed, detector="curved", shape=(12, 64, 64), pixels=(64, 184), views=192, height=48.0):
    """With a quarter offset. It covers the volume, and rises downwards if the feed is negative."""
    width = 2 * FAR * (HALF_FAN if detector == "curved" else np.tan(HALF_FAN)) / pixels[1]
    turns = height / abs(feed * COLLIMATION) + 1.1
    return pl.ConeBeam(
        volume_shape=shape,
        volume_spacing=(height / shape[0], 2 * FIELD / shape[1], 2 * FIELD / shape[2]),
        detector_shape=pixels,
        detector_spacing=(COLLIMATION / pixels[0] * FAR / NEAR, width),
        detector_offset=(0, width / 4),
        angles=2 * np.pi * np.arange(-turns / 2, turns / 2, 1 / views) + 0.3,
        source_isocenter_distance=NEAR,
        source_detector_distance=FAR,
        pitch=feed * COLLIMATION,
        detector=detector,
    )


def small_helix(feed=1.0, detector="curved"):
    return helix(feed, detector, (5, 12, 14), (8, 24), 24, 30.0)


def irregular(geometry, u=0.0, z=0.0, radius=0.0, drift=0.0, period=8.0):
    """The spot flies by these lengths each way. The feed swings by `drift` in `period` turns."""
    vectors, angles = np.array(geometry.vectors, float), np.asarray(geometry.angles)
    view, outward = np.arange(len(angles))[:, None], vectors[:, 0] * [1, 1, 0] / NEAR
    vectors[:, 0] += (-1) ** view * u * np.cross([0, 0, 1], outward)
    vectors[:, 0] += (-1) ** (view // 2) * (radius * outward + [0, 0, z])
    swing = drift * geometry.pitch * period / (2 * np.pi)
    vectors[:, :2, 2] += swing * (np.sin(angles / period + 0.7) - np.sin(0.7))[:, None]
    return from_vectors(geometry, vectors)


def from_vectors(geometry, vectors):
    names = ("volume_shape", "detector_shape", "volume_spacing", "volume_offset", "detector")
    return pl.ConeBeam.from_vectors(vectors, **{name: getattr(geometry, name) for name in names})


def ellipsoid(radii=(0.95, 0.9, 4.0), centre=(0.0, 0.0, 0.0)):
    """In half sizes of the volume."""
    return pl.phantoms.Phantom([1.0], [centre], [radii])


def errors_inside(volume, geometry, radii=(0.95, 0.9, 4.0), centre=(0.0, 0.0, 0.0)):
    inside = ellipsoid(np.multiply(radii, 0.93), centre).volume(geometry, 1) > 0
    return volume[inside] - 1
