"""Scans that are gapped, repeated, displaced, rolled and tilted, against closed forms."""

import itertools
import warnings

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import pyronn_layers.numpy as pl
from tests import real_scans
from tests.real_scans import ANY_BEAM, KINDS, TILTED, Ball, Rod, scan
from tests.support import circle, noise, relative_error

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
IN_3D = KINDS[3:]


def values_of(body, geometry):
    return pl.fbp(body.sinogram(geometry), geometry)[body.inside(geometry)]


def assert_is_one(values):
    assert abs(values.mean() - 1) < 0.01 and abs(values - 1).max() < 0.02


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ANY_BEAM)
def test_gaps_repeats_and_offsets(name, kind):
    geometry = ANY_BEAM[name](kind)
    assert_is_one(values_of(Rod(51), geometry))
    if geometry.sinogram_shape[0] > 100:
        assert_is_one(values_of(Rod(35, (15, -10)), geometry))


@pytest.mark.parametrize("kind", IN_3D)
@pytest.mark.parametrize("name", TILTED)
def test_tilted_and_rolled_detectors(name, kind):
    assert_is_one(values_of(Rod(35), TILTED[name](kind)))


@pytest.mark.parametrize("kind", IN_3D)
@pytest.mark.parametrize("name", ["half-fan rolled by 3 degrees", "rolled by 14 degrees"])
def test_a_roll_spoils_no_object_that_changes_along_the_axis(name, kind):
    assert_is_one(values_of(Ball(40), TILTED[name](kind)))


@pytest.mark.parametrize("kind", ["parallel3d", "cone"])
@pytest.mark.parametrize("lean", [0, -60], ids=["facing the source", "lying flat"])
def test_laminography_of_a_ball_gives_the_cosine_of_the_tilt(kind, lean):
    geometry = scan(
        kind, circle(60), 90, rows=120, axis_tilt=np.radians(30), volume_shape=(1, 1, 1)
    )
    geometry = real_scans.with_detector_turned(geometry, "u", lean)
    assert lean == 0 or abs(geometry.vectors[:, 2:, 2]).max() < 1e-12
    assert values_of(Ball(20), geometry) == pytest.approx(np.cos(np.radians(30)), rel=0.005)


@pytest.mark.parametrize("roll", [80, 90, -100, 180])
def test_a_detector_on_its_side_or_head(roll):
    geometry = scan("cone", circle(90), 120, rows=130, size=32, detector_roll=np.radians(roll))
    assert_is_one(values_of(Rod(35), geometry))


def test_a_displaced_detector_of_40_000_columns():
    geometry = pl.ParallelBeam(
        volume_shape=(9, 9),
        volume_spacing=3000,
        detector_shape=40_000,
        detector_offset=15_000,
        angles=circle(60),
    )
    assert_is_one(values_of(Rod(30_000), geometry))


# The result depends on the scan, and not on how it is described.

SCANS = ANY_BEAM | TILTED
DESCRIBED = [
    ("half-fan over 349 degrees", "parallel3d"),
    ("three holes", "cone"),
    ("half-fan less 2 of 72 views", "curved cone"),
    ("five frames at six angles", "cone"),
    ("gapped, displaced, rolled and tilted", "cone"),
    ("gapped, displaced, rolled and tilted", "parallel3d"),
    ("short laminography", "parallel3d"),
    ("short laminography", "cone"),
]


@pytest.mark.parametrize(("name", "kind"), DESCRIBED)
def test_any_frame_order_and_form(name, kind):
    geometry = SCANS[name](kind).replace(volume_shape=(3, 5, 5), volume_spacing=(2, 9, 9))
    sinogram = noise(*geometry.sinogram_shape)
    expected = pl.fbp(sinogram, geometry)

    order = np.random.default_rng(0).permutation(len(sinogram))
    assert relative_error(pl.fbp(sinogram[order], geometry.select_views(order)), expected) < 2e-4
    if kind == "cone":
        grid = {
            n: getattr(geometry, n) for n in ("volume_shape", "volume_spacing", "detector_shape")
        }
        from_matrices = pl.ConeBeam.from_matrices(real_scans.matrices(geometry), **grid)
        assert relative_error(pl.fbp(sinogram, from_matrices), expected) < 2e-4

    # A grid of one point sample follows any rotation.
    expected = pl.fbp(sinogram, geometry, antialias=False)
    rotation = Rotation.random(random_state=1).as_matrix()
    for index, point in [((1, 2, 2), [0, 0, 0]), ((2, 0, 3), [9, -18, 2])]:
        moved = real_scans.in_other_frame(geometry, rotation, np.array([20.0, 10.0, -300.0]))
        place = (rotation @ point)[::-1] + moved.volume_offset
        point = moved.replace(volume_shape=(1, 1, 1), volume_offset=place)
        voxel = pl.fbp(sinogram, point, antialias=False)
        assert voxel.item() == pytest.approx(expected[index], abs=5e-4 * float(expected.std()))


def test_a_parallel_half_fan_that_is_moved_as_a_whole():
    geometry = scan("parallel", circle(360), 80, 28, size=32)
    moved = real_scans.in_other_frame(geometry, np.eye(2), np.array([20.0, 10.0]))
    assert_is_one(values_of(Rod(51, (20, 10)), moved))


def widening(count, width):
    """Views at equal steps, with a gap of so many degrees after the last."""
    return np.radians(np.arange(count) * (360 - width) / (count - 1))


@pytest.mark.parametrize(
    ("kind", "shift"), [("fan", 0), ("fan", 14), ("parallel", 0), ("parallel", 14)]
)
@pytest.mark.parametrize(
    "angles_at",
    [
        lambda t: widening(150, 3 + 130 * t),
        lambda t: np.delete(widening(150, 3 + 30 * t), range(60, 66)),
        lambda t: np.repeat(circle(6), 5) + 0.25 * t**3 * np.tile([0.3, -1, 0, 1, -0.4], 6),
        lambda t: circle(12) + 0.2 * t**3 * (np.arange(12) > 5),
    ],
    ids=["one gap opens", "a second gap opens", "frames part", "opposite views part"],
)
def test_no_small_change_of_the_angles_makes_the_image_jump(kind, shift, angles_at):
    """Bisection closes in on the largest change, which shrinks unless it is a step."""
    geometry = scan(kind, angles_at(0.0), 48, shift, size=8, volume_spacing=4)
    sinogram = noise(*geometry.sinogram_shape) + 1

    def image(t):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "this scan's displaced")
            return pl.fbp(sinogram, geometry.replace(angles=angles_at(t))).astype(float)

    places = np.linspace(0.01, 1, 25)
    images = [image(t) for t in places]
    first = int(np.argmax([np.linalg.norm(b - a) for a, b in itertools.pairwise(images)]))
    (low, high), (at_low, at_high) = places[first : first + 2], images[first : first + 2]
    for _ in range(12):
        middle = (low + high) / 2
        at_middle = image(middle)
        if np.linalg.norm(at_middle - at_low) > np.linalg.norm(at_high - at_middle):
            high, at_high = middle, at_middle
        else:
            low, at_low = middle, at_middle
    assert relative_error(at_low, at_high) < 0.01


def test_jittered_frames_are_averaged_like_exact_ones():
    frames, exact = noise(30, 192), np.repeat(circle(6), 5)
    jittered = ANY_BEAM["five frames at six angles"]("fan")
    expected = pl.fbp(frames, jittered.replace(angles=exact))
    assert relative_error(pl.fbp(frames, jittered), expected) < 0.02


# What cannot be right says so.


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("degrees", [220, 320])
def test_a_half_fan_without_a_full_turn_warns(kind, degrees):
    geometry = scan(kind, circle(60, degrees), 80, 28, rows=4, size=8)
    with pytest.warns(UserWarning, match="leaves lines through the volume unmeasured"):
        pl.fbp(np.ones(geometry.sinogram_shape), geometry)


@pytest.mark.parametrize("kind", ["parallel", "fan"])
def test_scans_that_are_only_limited_or_sparse_stay_quiet(kind):
    within_short_side = scan(kind, circle(115, 230), 192, 20, size=32)
    assert_is_one(values_of(Rod(51), within_short_side))
    for geometry in (
        scan(kind, circle(40, 90)),
        scan(kind, circle(9)),
        scan(kind, circle(9), 80, 28),
    ):
        assert np.isfinite(pl.fbp(np.ones(geometry.sinogram_shape), geometry)).all()


@pytest.mark.parametrize("kind", KINDS)
def test_a_detector_that_does_not_reach_the_axis_is_refused(kind):
    geometry = scan(kind, circle(60), 80, 45, rows=4, size=8)
    with pytest.raises(ValueError, match="reaches across the rotation axis"):
        pl.fbp(np.ones(geometry.sinogram_shape), geometry)


@pytest.mark.parametrize("kind", KINDS)
def test_a_half_turn_that_is_off_centre_warns_only_if_the_object_is_cut(kind):
    geometry = scan(kind, circle(90, 230), 120, 4, rows=16, size=32)
    assert_is_one(values_of(Rod(45), geometry))
    with pytest.warns(UserWarning, match="leaves lines through the volume unmeasured"):
        values_of(Rod(59), geometry)


def test_stacked_circles_are_refused_unless_both_see_every_slice():
    turn = scan(
        "cone", circle(60), 72, rows=32, volume_shape=(28, 12, 12), volume_spacing=(1, 4, 4)
    )
    both = real_scans.joined(*(turn.moved(translation=[0, 0, z]) for z in (-7, 7)))
    with pytest.raises(ValueError, match="reconstruct with sirt"):
        values_of(Rod(25), both)
    assert_is_one(values_of(Rod(25), both.replace(volume_shape=(12, 12, 12))))
