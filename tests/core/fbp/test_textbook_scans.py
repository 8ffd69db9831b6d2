"""Filtered back projection of closed-form sinograms."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import pyronn_layers.numpy as pl
from tests.support import (
    Gaussian,
    cell_centres,
    circle,
    matrices_of,
    noise,
    relative_error,
    small_geometry,
)

BLOB = Gaussian([5, -4], 8)
PLANE = {
    "volume_shape": (71, 95),
    "volume_spacing": (1.0, 0.75),
    "volume_offset": (-3, 4),
    "detector_shape": 301,
}
FAN = {
    "source_isocenter_distance": 150.0,
    "source_detector_distance": 240.0,
    "detector_spacing": 0.8,
}
RANDOM = np.random.default_rng(0)


def planar(kind, angles, **changes):
    if kind == "parallel":
        return pl.ParallelBeam(**{**PLANE, "detector_spacing": 0.5, "angles": angles, **changes})
    return pl.FanBeam(**{**PLANE, **FAN, "angles": angles, "detector": kind, **changes})


def cone(angles, **changes):
    """The cone is narrow, since FDK of a short scan has an error of first order in its angle."""
    return pl.ConeBeam(
        **{
            "volume_shape": (45, 51, 57),
            "volume_spacing": (1.0, 0.9, 0.8),
            "volume_offset": (1, -1, 2),
            "detector_shape": (101, 131),
            "detector_spacing": (1.2, 1.1),
            "detector_offset": (2, -1),
            "angles": angles,
            "source_isocenter_distance": 1200,
            "source_detector_distance": 1800,
            **changes,
        }
    )


def error_of(geometry, blob=BLOB, **options):
    return relative_error(
        pl.fbp(blob.sinogram(geometry), geometry, **options), blob.volume(geometry)
    )


def ball(geometry, radius):
    """The sinogram of a ball of density 1 at the origin, and the mask of its inner part."""
    half = np.array(geometry.volume_shape) * geometry.volume_spacing / 2
    phantom = pl.phantoms.Phantom([1], [np.zeros(len(half))], [radius / half[::-1]])
    axes = np.ix_(*cell_centres(geometry.volume_shape, geometry.volume_spacing, 0))
    return phantom.sinogram(geometry), sum(x**2 for x in axes) < (0.8 * radius) ** 2


ANGLES = {
    "full turn": circle(180, start=13),
    "clockwise": circle(180, -360),
    "both ends": np.linspace(0, 2 * np.pi, 181),
    "three turns": circle(540, 1080),
    "shuffled": RANDOM.permutation(circle(180)),
    "uneven": np.concatenate([circle(300, 100), circle(130, 260, 100)]),
    "random": RANDOM.uniform(0, 2 * np.pi, 900),
    "short": circle(200, 240, 300),
    "short, clockwise": circle(200, -240, 10),
    "nearly full": circle(170, 340),
}


@pytest.mark.parametrize("kind", ["parallel", "flat", "curved"])
@pytest.mark.parametrize("angles", ANGLES)
def test_2d(kind, angles):
    assert error_of(planar(kind, ANGLES[angles], detector_offset=1.3)) < 0.005


@pytest.mark.parametrize("unit", [1e-9, 1e7])
def test_any_length_unit(unit):
    lengths = {
        "volume_spacing": PLANE["volume_spacing"],
        "volume_offset": PLANE["volume_offset"],
        **FAN,
    }
    geometry = planar(
        "flat", circle(180), **{name: np.multiply(x, unit) for name, x in lengths.items()}
    )
    assert error_of(geometry, Gaussian([5 * unit, -4 * unit], 8 * unit)) < 0.005


@pytest.mark.parametrize("angles", [circle(90), circle(90, -200)])
@pytest.mark.parametrize("detector", ["flat", "curved"])
def test_cone(angles, detector):
    assert error_of(cone(angles, detector=detector), Gaussian([3, -2, 2], 8)) < 0.01


@pytest.mark.parametrize("detector", ["flat", "curved"])
@pytest.mark.parametrize("degrees", [250, -250])
def test_a_short_scan_of_a_wide_cone(detector, degrees):
    """Its fan of 60 degrees needs Parker's fan term. In the mid-plane FDK is exact."""
    geometry = cone(
        circle(150, degrees),
        volume_shape=(1, 51, 57),
        volume_offset=(0, -1, 2),
        detector_shape=(5, 131),
        detector_offset=(0, -1),
        source_isocenter_distance=80,
        source_detector_distance=125,
        detector=detector,
    )
    assert error_of(geometry, Gaussian([9, -7, 0], 6)) < 0.01


def test_parallel_3d():
    geometry = pl.ParallelBeam(
        volume_shape=(45, 51, 57),
        volume_spacing=(1, 0.9, 0.8),
        detector_shape=(71, 131),
        detector_spacing=(0.8, 0.7),
        detector_offset=(1, 2),
        angles=circle(60, 180),
    )
    assert error_of(geometry, Gaussian([3, -2, 2], 8)) < 0.01


@pytest.mark.parametrize(
    ("distance", "detector", "turn"),
    [(200, "flat", 360), (600, "flat", 360), (200, "curved", 360), (200, "curved", -360)],
)
def test_a_ball_has_its_density(distance, detector, turn):
    geometry = cone(
        circle(90, turn),
        detector=detector,
        volume_offset=0,
        source_isocenter_distance=distance,
        source_detector_distance=1.5 * distance,
    )
    sinogram, inside = ball(geometry, 12)
    np.testing.assert_allclose(pl.fbp(sinogram, geometry)[inside], 1, atol=0.01)


@pytest.mark.parametrize(
    "world", [np.eye(3), Rotation.from_euler("xy", [90, 20], degrees=True).as_matrix()]
)
@pytest.mark.parametrize(("degrees", "on_its_side"), [(360, False), (-215, False), (360, True)])
def test_calibrated_matrices(world, degrees, on_its_side):
    """A wobbling orbit, about any axis, that misses the origin."""
    orbit, random = cone(circle(120, degrees)), np.random.default_rng(1)
    motions = np.tile(np.eye(4), (120, 1, 1))
    motions[:, :3, :3] = Rotation.from_rotvec(random.normal(0, 0.002, (120, 3))).as_matrix() @ world
    motions[:, :3, 3] = random.normal([4, -3, 0], 0.5, (120, 3))
    matrices, shape = matrices_of(orbit) @ motions, orbit.detector_shape
    if on_its_side:
        matrices, shape = matrices[:, [1, 0, 2]], shape[::-1]
    inverse = np.linalg.inv(matrices[:, :, :3])
    rays = np.einsum("nij,jvu->nvui", inverse, [*np.indices(shape)[::-1], np.ones(shape)])
    sources, blob = -(inverse @ matrices[:, :, 3:])[:, None, None, :, 0], Gaussian([1, -2, 2], 8)
    sinogram = blob.integrals(sources, rays / np.linalg.norm(rays, axis=-1, keepdims=True))
    geometry = pl.ConeBeam.from_matrices(matrices, volume_shape=41, detector_shape=shape)
    assert relative_error(pl.fbp(sinogram, geometry), blob.volume(geometry)) < 0.01


@pytest.mark.parametrize("kind", ["parallel", "flat", "curved"])
@pytest.mark.parametrize("turn", [360, -360])
@pytest.mark.parametrize("side", [1, -1])
def test_a_displaced_detector_sees_a_wide_object(kind, turn, side):
    geometry = planar(
        kind,
        circle(360, turn),
        volume_shape=(90, 90),
        volume_spacing=1,
        volume_offset=0,
        detector_shape=130,
    )
    geometry = geometry.replace(detector_offset=side * 45 * geometry.detector_spacing)
    sinogram, inside = ball(geometry, 42)
    for weighting in ("auto", "displaced"):
        image = pl.fbp(sinogram, geometry, weighting=weighting)
        np.testing.assert_allclose(image[inside], 1, atol=0.01)
    assert abs(pl.fbp(sinogram, geometry, weighting="uniform")[inside] - 1).max() > 0.5


@pytest.mark.parametrize("detector", ["flat", "curved"])
@pytest.mark.parametrize("turn", [360, -360])
def test_a_displaced_cone(detector, turn):
    geometry = cone(
        circle(240, turn),
        volume_shape=(5, 64, 64),
        volume_spacing=1,
        volume_offset=0,
        detector_shape=(21, 90),
        detector_spacing=0.8,
        detector_offset=(0, 22),
        source_isocenter_distance=120,
        source_detector_distance=180,
        detector=detector,
    )
    sinogram, inside = ball(geometry, 30)
    np.testing.assert_allclose(pl.fbp(sinogram, geometry)[inside], 1, atol=0.01)


def test_the_weighting_can_be_overridden():
    short, full = planar("flat", ANGLES["short"]), planar("flat", circle(180))
    for geometry, name in ((short, "parker"), (full, "uniform")):
        centred = geometry.replace(detector_offset=0.0)
        y = noise(*centred.sinogram_shape)
        assert relative_error(pl.fbp(y, centred), pl.fbp(y, centred, weighting=name)) < 1e-5
    assert error_of(short, weighting="uniform") > 0.02
    assert error_of(full, weighting="parker") < 0.005
    assert error_of(full, weighting="displaced") < 0.005


@pytest.mark.parametrize("kind", ["parallel", "flat"])
@pytest.mark.parametrize(
    "angles",
    [circle(60, 90, 20), circle(60, -90), np.concatenate([circle(30, 45), circle(30, 45, 90)])],
)
def test_limited_angles_give_their_share(kind, angles):
    # Every view adds the same to the centre of a centred blob, and 90 degrees are half of all
    # lines.
    geometry = planar(kind, angles, volume_shape=(1, 1), volume_offset=0)
    assert float(pl.fbp(Gaussian([0, 0], 8).sinogram(geometry), geometry)[0, 0]) == pytest.approx(
        0.5, rel=0.005
    )


def test_repeated_views_are_averaged():
    once = planar("flat", circle(30))
    frames = noise(3, 30, 301)
    thrice = pl.fbp(frames.reshape(90, 301), once.replace(angles=np.tile(once.angles, 3)))
    assert relative_error(thrice, pl.fbp(frames.mean(0), once)) < 1e-4


@pytest.mark.parametrize(
    ("name", "gain"),
    [("ram-lak", 1), ("shepp-logan", 0.9003), ("cosine", 0.7071), ("hamming", 0.54), ("hann", 0.5)],
)
def test_each_filter_has_its_gain_at_half_the_nyquist_frequency(name, gain):
    geometry = pl.ParallelBeam(volume_shape=(401, 1), detector_shape=401, angles=[0])
    wave = np.cos(np.pi / 2 * np.arange(401))
    for filter in (name, pl.filter_response(name, geometry)):
        result = pl.fbp(wave[None], geometry, filter)[150:250, 0]
        np.testing.assert_allclose(result, np.pi * 0.25 * gain * wave[150:250], atol=2e-3)


def test_other_orbits_are_sent_to_the_solvers():
    helical = small_geometry("cone", angles=circle(30, 720), pitch=8.0)
    sizes = {"volume_shape": helical.volume_shape, "detector_shape": helical.detector_shape}
    slanted = small_geometry("parallel3d").vectors
    slanted[:, 0, 2] = 0.5 * np.cos(2 * circle(7))
    for geometry in (
        helical.replace(detector_roll=0.1),
        pl.ConeBeam.from_vectors(helical.vectors * np.linspace(1, 1.1, 30)[:, None, None], **sizes),
        pl.ParallelBeam.from_vectors(slanted, **sizes),
    ):
        with pytest.raises(ValueError, match=r"helical.*sirt, cgls or tv_reconstruct"):
            pl.fbp(np.ones(geometry.sinogram_shape), geometry)


@pytest.mark.parametrize("name", ["ram-lak", "hann"])
@pytest.mark.parametrize(("frequency", "gains"), [(0.125, (1, 0.5)), (0.3, (0, 0))])
def test_a_cutoff_ends_the_window(name, frequency, gains):
    geometry = pl.ParallelBeam(volume_shape=(2001, 1), detector_shape=2001, angles=[0])
    wave = np.cos(2 * np.pi * frequency * np.arange(2001))
    expected = np.pi * frequency * gains[name == "hann"] * wave[950:1050]
    results = [
        pl.fbp(wave[None], geometry, name, cutoff=0.5),
        pl.fbp(wave[None], geometry, pl.filter_response(name, geometry, cutoff=0.5)),
    ]
    if name == "ram-lak":
        results.append(pl.fbp(wave[None], geometry, pl.filter_response(name, geometry), cutoff=0.5))
    for result in results:
        np.testing.assert_allclose(result[950:1050, 0], expected, atol=5e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"filter": "sharp"}, "filter must be one of 'ram-lak', .* got 'sharp'"),
        (
            {"filter": np.ones(23)},
            r"filter must be a name, or a response .* above 23 .* got shape \[23\]",
        ),
        ({"cutoff": 1.5}, "cutoff must be a number above 0 and at most 1, got 1.5"),
        ({"weighting": True}, "weighting must be one of 'auto', .* got True"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        pl.fbp(np.ones((7, 23)), small_geometry("fan"), **options)
