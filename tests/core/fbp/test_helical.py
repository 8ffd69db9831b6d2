"""`fbp` of helical scans, against ellipsoids in closed form."""

import numpy as np
import pytest

import pyronn_layers.numpy as pl
from pyronn_layers._core import blocks
from tests.helical_support import (
    FIELD,
    ellipsoid,
    errors_inside,
    from_vectors,
    helix,
    irregular,
    small_helix,
)
from tests.support import noise, relative_error

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
COARSE = {"shape": (6, 32, 32), "pixels": (16, 92), "views": 96}
FLAWS = {"u": 6.0, "z": 1.0, "radius": 5.0, "drift": 0.04, "period": 24.0}
OFF_AXIS = (0.4, 0.3, 2.0), (0.55, 0.1, 0.2)


def assert_uniform(geometry, *shape):
    volume = pl.fbp(ellipsoid(*shape).sinogram(geometry), geometry, antialias=False)
    errors = errors_inside(volume, geometry, *shape)
    assert abs(errors.mean()) < 0.01 and np.sqrt(np.mean(errors**2)) < 0.02


@pytest.mark.parametrize("feed", [0.3, -0.9, 1.4])
@pytest.mark.parametrize("detector", ["curved", "flat"])
def test_the_accuracy_that_the_manual_states(feed, detector):
    """The ellipsoid fills the field, and is 190 mm long."""
    geometry = helix(feed, detector, (6, 32, 32), (64, 184), 120, 24.0)
    radii = (0.95, 0.9, 190 / 24)
    volume = pl.fbp(ellipsoid(radii).sinogram(geometry), geometry)
    errors = errors_inside(volume, geometry, np.multiply(radii, 0.85))
    assert abs(errors.mean()) < 0.001 and np.sqrt(np.mean(errors**2)) < 0.002


def test_a_slow_helix_from_vectors_is_no_circle():
    geometry = helix(0.1, "flat", (16, 16, 16), (16, 46), 48, 40.0)
    geometry = geometry.replace(angles=geometry.angles[geometry.angles.size // 2 - 108 :][:216])
    geometry = geometry.replace(volume_shape=(12, 16, 16))
    free = from_vectors(geometry, geometry.vectors)
    volume = pl.fbp(ellipsoid((0.8, 0.8, 100)).sinogram(free), free)
    assert abs(volume[:, 6:10, 6:10] - 1).max() < 0.01


@pytest.mark.parametrize("detector", ["curved", "flat"])
@pytest.mark.parametrize("feed", [0.3, -0.7, 1.0, -1.4])
@pytest.mark.parametrize("rows", [16, pytest.param(64, marks=pytest.mark.slow)])
def test_an_ellipsoid_has_its_value(rows, feed, detector):
    geometry = helix(feed, detector, **{**COARSE, "pixels": (rows, 92)}, height=77.0)
    assert_uniform(geometry, (0.95, 0.9, 0.95))
    assert_uniform(geometry, *OFF_AXIS)


@pytest.mark.parametrize(("detector", "feed"), [("curved", 0.8), ("flat", -1.2)])
def test_a_small_ball_is_in_its_place(detector, feed):
    geometry = helix(feed, detector, (24, 24, 24), (32, 184), 192, 24.0)
    geometry = geometry.replace(
        volume_spacing=(1, 2, 2), volume_offset=(2, -120, 140), detector_offset=(3, 1.2)
    )
    volume = pl.fbp(ellipsoid((0.6, 0.6, 0.6)).sinogram(geometry), geometry)
    cells = np.indices(volume.shape) - 11.5
    ball = np.clip(volume - 0.2, 0, 0.6)  # without the streaks of so few views
    assert abs((cells * ball).sum((1, 2, 3)) / ball.sum()).max() < 0.1
    assert volume[10:14, 10:14, 10:14].mean() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(("detector", "heights"), [("curved", [0]), ("flat", [-20, 0, 20])])
def test_a_slower_table_gives_thin_discs_their_value_too(detector, heights):
    """They measure 432 x 10 mm. Errors are those in their middles and between them."""
    centres = [[0, 0, z / 25] for z in heights]
    discs = pl.phantoms.Phantom([1.0] * len(heights), centres, [[0.9, 0.9, 0.2]] * len(heights))
    errors = []
    for feed in (0.5, 0.9, -1.3):
        geometry = helix(feed, detector, (45, 24, 24), (64, 92), 40, 50.0)
        volume = pl.fbp(discs.sinogram(geometry), geometry)
        errors.append(abs(volume - discs.volume(geometry))[4::9, 8:16, 8:16].mean((1, 2)).max())
    assert errors[0] < min(errors[1:]) and max(errors) < 0.03


@pytest.mark.parametrize("antialias", [False, True])
def test_the_two_steps_agree_on_the_cone_correction(antialias):
    geometry = irregular(small_helix(0.5), **FLAWS)
    sinogram = noise(*geometry.sinogram_shape)
    volume = pl.weighted_backproject(
        pl.filter_sinogram(sinogram, geometry, antialias=antialias), geometry
    )
    assert relative_error(volume, pl.fbp(sinogram, geometry, antialias=antialias)) < 1e-5


def test_a_slower_table_gives_less_noise():
    scans = (helix(feed, **COARSE) for feed in (0.5, 1.0))
    slow, fast = (pl.fbp(noise(*g.sinogram_shape), g)[:, 5:-5, 5:-5].std() for g in scans)
    assert slow < 0.8 * fast


@pytest.mark.parametrize(("detector", "flaws"), [("curved", {}), ("flat", {}), ("curved", FLAWS)])
def test_vectors_in_any_order_and_with_flipped_axes(detector, flaws):
    geometry = small_helix(0.8, detector).replace(volume_offset=(1, 5, -8))
    geometry = irregular(geometry, **flaws) if flaws else geometry
    sinogram = noise(*geometry.sinogram_shape)
    expected, order = (
        pl.fbp(sinogram, geometry),
        np.random.default_rng(0).permutation(len(sinogram)),
    )
    vectors = geometry.vectors * np.array([1, 1, -1, -1])[:, None]
    for views in (order, slice(None, None, -1)):
        result = pl.fbp(sinogram[views, ::-1, ::-1], from_vectors(geometry, vectors[views]))
        assert relative_error(result, expected) < 1e-4


def test_uneven_angles():
    geometry = helix(1.0, **COARSE)
    angles = np.delete(geometry.angles + 0.01 * np.sin(9 * geometry.angles), [70, 71, 130])
    assert_uniform(geometry.replace(angles=angles), *OFF_AXIS)


@pytest.mark.parametrize(
    ("feed", "detector", "flaw"),
    [
        (0.6, "curved", {"u": 8.0}),
        (-1.2, "flat", {"z": 2.5}),
        (1.0, "flat", {"radius": 10.0}),
        (-0.7, "curved", {"u": 2.0, "z": 1.0, "radius": 5.0, "drift": 0.04, "period": 40.0}),
        (1.2, "flat", {"drift": 0.05, "period": 5.0}),
    ],
)
def test_a_flying_spot_and_a_drifting_table(feed, detector, flaw):
    regular = helix(feed, detector, (24, 24, 24), (16, 92), 64, 500.0)
    geometry, radii = irregular(regular, **flaw), (0.9, 0.85, 1.5)
    volume = pl.fbp(ellipsoid(radii).sinogram(geometry), geometry)
    assert abs(errors_inside(volume, geometry, np.multiply(radii, 0.85))).max() < 0.01


@pytest.mark.parametrize("detector", ["curved", "flat"])
@pytest.mark.parametrize("flaw", [{"u": 8.0}, {"z": 3.0}, {"radius": 10.0}])
def test_irregular_rays_go_where_they_were_measured(detector, flaw):
    """The wedges of a smooth blob show a misplaced ray, which alternate views hide in a volume."""
    regular = helix(1.0, detector, (8, 16, 16), (16, 92), 64, 60.0)
    geometry, sizes = irregular(regular, **flaw), np.linspace(0.05, 0.6, 10)[:, None]
    blob = pl.phantoms.Phantom(
        np.sin(np.linspace(0.2, 3, 10)), [[0.3, 0.2, 0]] * 10, sizes * [1, 1, 2.5]
    )
    expected, sinogram = (
        pl.filter_sinogram(blob.sinogram(regular), regular, "hann", cutoff=0.5),
        blob.sinogram(geometry),
    )
    heeded, ignored = (
        relative_error(pl.filter_sinogram(sinogram, g, "hann", cutoff=0.5), expected)
        for g in (geometry, regular)
    )
    assert heeded < ignored / 2


def test_a_drifting_table_leaves_edges_in_their_place():
    regular = helix(1.0, "curved", (100, 4, 4), (16, 46), 32, 400.0)
    geometry, centres = irregular(regular, drift=0.05, period=30), [-0.8, 0.0, 0.8]
    discs = pl.phantoms.Phantom([1.0] * 3, [[0, 0, z] for z in centres], [[0.6, 0.6, 0.1]] * 3)
    profile = pl.fbp(discs.sinogram(geometry), geometry)[:, 1:3, 1:3].mean((1, 2))
    heights = np.arange(100) * 4.0 - 198
    for z in 200 * np.array(centres):
        assert np.average(heights, weights=profile * (abs(heights - z) < 36)) == pytest.approx(
            z, abs=0.5
        )


@pytest.mark.parametrize(
    ("part", "move", "message"),
    [
        ((0, slice(2)), (25, -25), "source within 2% of its mean distance .* strays by"),
        (
            (slice(2), 2),
            2.4,
            "source within 3 rows of a helix whose table feed changes .* got [34]",
        ),
        ((1, 2), 5, "detector within 3 rows of its mean place .* got 4"),
        ((1, slice(2)), 50, "rays within 2.5 columns of their mean places"),
        ((2, 2), 0.05, "v along z .* got a rolled or tilted one"),
    ],
)
def test_a_refusal_names_what_is_irregular(part, move, message):
    geometry = helix(1.0, "flat", (4, 8, 8), (64, 92), 48)
    vectors = np.array(geometry.vectors)
    vectors[50][part] += move
    with pytest.raises(ValueError, match=f"{message}.*sirt, cgls"):
        pl.fbp(np.ones(geometry.sinogram_shape), from_vectors(geometry, vectors))


def test_items_may_have_their_own_helices():
    geometry = small_helix(0.8)
    sinograms, pitches = noise(2, 3, *geometry.sinogram_shape), [32.0, -36.0]
    expected = [
        pl.fbp(y, geometry.replace(pitch=p)) for y, p in zip(sinograms, pitches, strict=True)
    ]
    result = pl.fbp(sinograms, geometry.replace(pitch=np.array(pitches)))
    assert relative_error(result, expected) < 1e-5


@pytest.mark.parametrize("geometry", [small_helix(0.3), irregular(small_helix(0.3), **FLAWS)])
def test_blocks_change_nothing(monkeypatch, geometry):
    sinogram = noise(*geometry.sinogram_shape)
    expected = pl.fbp(sinogram, geometry)
    monkeypatch.setattr(blocks, "LEAST_BYTES", 1)
    assert relative_error(pl.fbp(sinogram, geometry), expected) < 1e-5


@pytest.mark.parametrize(
    ("feed", "extrapolate", "flaws"), [(0.5, False, {}), (-1.4, True, {}), (0.8, True, FLAWS)]
)
def test_slabs_match_the_whole(feed, extrapolate, flaws):
    geometry = helix(feed, "flat", (20, 32, 32), (16, 46), 48, 150.0)
    geometry = irregular(geometry, **flaws) if flaws else geometry
    sinogram, out = noise(*geometry.sinogram_shape) + 3, np.empty((20, 32, 32), np.float32)
    options = {"filter": "hann", "cutoff": 0.8, "extrapolate": extrapolate}
    with pytest.raises(ValueError, match="memory must be at least") as refusal:
        pl.fbp_in_slabs(sinogram, geometry, out, memory=1, **options)
    least = int(str(refusal.value).split()[5])
    for memory in (least + 1e5, 1e9):
        pl.fbp_in_slabs(sinogram, geometry, out, memory=memory, **options)
        assert relative_error(out, pl.fbp(sinogram, geometry, **options)) < 1e-4


@pytest.mark.parametrize("detector", ["curved", "flat"])
def test_extrapolation_mends_a_wide_patient(detector):
    geometry = helix(1.0, detector, **COARSE)
    sinogram = ellipsoid((1.3, 0.9, 9.0)).sinogram(geometry)
    cut_off, mended = (
        errors_inside(pl.fbp(sinogram, geometry, extrapolate=flag), geometry, (0.85, 0.85, 9.0))
        for flag in (False, True)
    )
    assert np.sqrt(np.mean(mended**2)) < 0.03 < np.sqrt(np.mean(cut_off**2))


def test_a_response_serves_as_the_filter():
    geometry = small_helix()
    sinogram, response = noise(*geometry.sinogram_shape), pl.filter_response("hann", geometry)
    assert (
        relative_error(pl.fbp(sinogram, geometry, response), pl.fbp(sinogram, geometry, "hann"))
        < 1e-3
    )


@pytest.mark.parametrize("feed", [0.4, -1.3])
def test_the_warning_names_the_slices_that_are_right(feed):
    geometry = helix(feed, **COARSE)
    geometry = geometry.replace(volume_shape=(40, 32, 32), volume_spacing=(4, *[FIELD / 16] * 2))
    rod = ellipsoid((0.97, 0.97, 1e3))
    with pytest.warns(UserWarning, match="covers only slices .* of the volume's 40") as caught:
        volume = pl.fbp(rod.sinogram(geometry), geometry)
    first, last = map(int, str(caught[0].message).split()[6:9:2])
    inside = ellipsoid((0.88, 0.88, 1e3)).volume(geometry, 1) > 0
    errors = abs(np.where(inside, volume - 1, 0)).max((1, 2))
    assert errors[first : last + 1].max() < 0.03 < min(errors[first - 3], errors[last + 3])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"pitch": 70.0},
            r"pitch of at most 60.*got 70, a pitch factor of 1.82, which is too steep",
        ),
        ({"detector_roll": 0.05}, "v along z .* got a rolled or tilted one"),
        ({"axis_tilt": 0.2}, "v along z"),
        ({"detector_offset": (0, 300)}, "columns of centred .* displaced by 7.9"),
        ({"angles": np.linspace(0, 3.5, 40)}, "must span 22.* degrees .* got 200.5"),
        ({"angles": np.r_[-6:0:0.1, 1:6:0.1]}, "degrees apart .* a gap of 63"),
    ],
)
def test_what_is_refused(changes, message):
    geometry = small_helix().replace(**changes)
    with pytest.raises(ValueError, match=f"{message}.*sirt, cgls"):
        pl.fbp(np.ones(geometry.sinogram_shape), geometry)


def test_the_weightings_of_a_circle_are_refused():
    with pytest.raises(ValueError, match="weighting must be 'auto' for a helical scan"):
        pl.fbp(np.ones(small_helix().sinogram_shape), small_helix(), weighting="parker")
