"""Objects that are wider than the field."""

import numpy as np
import pytest

import pyronn_layers.numpy as pl
from tests.real_scans import KINDS, NEAR, Ball, Rod, scan, without_views
from tests.support import circle, noise, relative_error


def field_radius(geometry):
    """Of the circle that the long side of the detector reaches."""
    spacing, offset = (
        np.ravel(x)[-1] for x in (geometry.detector_spacing, geometry.detector_offset)
    )
    reach = abs(offset) + spacing * (geometry.detector_shape[-1] - 1) / 2
    if isinstance(geometry, pl.ParallelBeam):
        return reach
    reach /= geometry.source_detector_distance
    return NEAR * np.sin(reach if geometry.detector == "curved" else np.arctan(reach))


def ellipse(geometry, radii, centre):
    """A uniform one, or an elliptic rod, in units of the field's radius."""
    half, radius = np.array([64, 64, 1.0])[: len(geometry.volume_shape)], field_radius(geometry)
    radii, centre = (
        np.array([*radius * np.array(x), z])[: len(half)] for x, z in ((radii, 1e5), (centre, 0))
    )
    return pl.phantoms.Phantom([1], [centre / half], [radii / half], [0.4]).sinogram(geometry)


SCANS = {
    "full turn": (circle(180), 120, 0),
    "short": (circle(120, 240), 120, 0),
    "gapped half-fan": (without_views(180, (30, 5)), 76, -22),
}


@pytest.mark.parametrize("kind", ["parallel", "fan", "curved fan", "cone"])
@pytest.mark.parametrize("name", SCANS)
@pytest.mark.parametrize(
    ("radii", "centre"), [((1.4, 1.4), (0, 0)), ((1.4, 0.9), (0, 0)), ((1.15, 1.0), (0.12, -0.1))]
)
def test_a_wide_ellipse_has_its_value(kind, name, radii, centre):
    geometry = scan(kind, *SCANS[name], rows=16, size=32)
    sinogram, inside = (
        ellipse(geometry, radii, centre),
        Rod(field_radius(geometry)).inside(geometry),
    )
    plain, continued = (
        np.sqrt(np.mean((pl.fbp(sinogram, geometry, extrapolate=each)[inside] - 1) ** 2))
        for each in (False, True)
    )
    assert continued < 0.03 and continued < plain / 3


@pytest.mark.parametrize("columns", [128, 512])
@pytest.mark.parametrize(
    "head",
    [
        pl.phantoms.shepp_logan(),
        pl.phantoms.Phantom([2, -1], [[0, 0]] * 2, [[0.72, 0.92], [0.66, 0.86]]),
    ],
    ids=["Shepp and Logan's", "water in a skull"],
)
def test_a_head_that_is_cut_anywhere_gets_no_worse(head, columns):
    whole = scan("fan", circle(90), columns, size=32, detector_spacing=1.6 * 128 / columns)
    sinogram = head.sinogram(whole)
    expected = pl.fbp(sinogram, whole)
    for cut in np.array([6, 7, 8, 9, 11, 14, 22, 36]) * columns // 128:
        narrow = whole.replace(detector_shape=columns - 2 * cut)
        inside = Rod(field_radius(narrow)).inside(narrow)
        plain, continued = (
            np.linalg.norm(
                (pl.fbp(sinogram[:, cut:-cut], narrow, extrapolate=x) - expected)[inside]
            )
            for x in (False, True)
        )
        assert continued <= plain, cut


def test_noise_and_structure_do_not_undo_it():
    geometry = scan("fan", circle(360), 120, size=64)
    whole = geometry.replace(detector_shape=240)
    body = pl.phantoms.Phantom(
        [1, -0.7, -0.7, 0.8, 0.5],
        [[0, 0], [0.45, 0.1], [-0.45, 0.1], [0, -0.5], [1.05, 0]],
        [[1.25, 0.85], [0.3, 0.4], [0.3, 0.4], [0.1, 0.12], [0.06, 0.1]],
    )
    sinogram = body.sinogram(whole) + noise(360, 240)
    inside, expected = Rod(field_radius(geometry)).inside(geometry), pl.fbp(sinogram, whole)
    result = pl.fbp(sinogram[:, 60:180], geometry, extrapolate=True)
    assert np.sqrt(np.mean((result - expected)[inside] ** 2)) < 0.03


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", SCANS)
def test_a_scan_that_is_not_cut_off_is_unchanged(kind, name):
    """A half-fan's rows end inside the object at their short side, which is no truncation."""
    more = {"detector_roll": 0.02} if kind in KINDS[3:] else {}
    geometry = scan(kind, *SCANS[name], rows=16, size=32, **more)
    sinogram = Ball(50, (3, -4)).sinogram(geometry)
    response = pl.filter_response("hann", geometry)
    expected = pl.fbp(sinogram, geometry, response)
    assert relative_error(pl.fbp(sinogram, geometry, response, extrapolate=True), expected) < 1e-5


def test_in_slabs():
    geometry = scan("cone", circle(30), 120, rows=16, size=32)
    sinogram, out = Rod(80).sinogram(geometry), np.empty(geometry.volume_shape)
    pl.fbp_in_slabs(sinogram, geometry, out, memory=2**26, extrapolate=True, cutoff=0.5)
    assert relative_error(out, pl.fbp(sinogram, geometry, extrapolate=True, cutoff=0.5)) < 1e-5
