import copy
import json
import pickle

import numpy as np
import pytest
import tensorflow as tf

import pyronn_layers as pl
from tests.support import KINDS, matrices_of, noise, relative_error, small_geometry

CONE = small_geometry("cone")
SIZES = {"volume_shape": (5, 9, 8), "detector_shape": (7, 17)}


def test_vectors_follow_the_conventions():
    geometry = pl.FanBeam(
        volume_shape=4,
        detector_shape=5,
        angles=[np.pi / 2],
        detector_spacing=0.5,
        detector_offset=2,
        source_isocenter_distance=10,
        source_detector_distance=30,
    )
    np.testing.assert_allclose(geometry.vectors, [[[0, -10], [-2, 20], [-0.5, 0]]], atol=1e-12)
    assert (geometry.volume_shape, geometry.sinogram_shape) == ((4, 4), (1, 5))


@pytest.mark.parametrize("kind", KINDS)
def test_vectors_rebuild_the_geometry(kind):
    geometry = small_geometry(kind, angles=noise(2, 7))
    kept = {name: getattr(geometry, name) for name in (*SIZES, "volume_spacing", "volume_offset")}
    volume = noise(2, *geometry.volume_shape)
    rebuilt = geometry.from_vectors(geometry.vectors, **kept)
    np.testing.assert_array_equal(pl.project(volume, rebuilt), pl.project(volume, geometry))


def test_lengths_may_differ_per_item():
    items = [
        {"volume_spacing": (1, 2), "detector_offset": [0.0], "source_isocenter_distance": 20},
        {"volume_spacing": (0.5, 0.7), "detector_offset": [3.0], "source_isocenter_distance": 35},
    ]
    geometry = small_geometry("fan", **{name: [item[name] for item in items] for name in items[0]})
    volumes = noise(2, 11, 14)
    expected = [
        pl.project(x, small_geometry("fan", **item)) for x, item in zip(volumes, items, strict=True)
    ]
    assert relative_error(pl.project(volumes, geometry), expected) < 1e-6


def test_it_is_immutable():
    angles = np.zeros(3)
    geometry = small_geometry("fan", angles=angles)
    angles[0] = 1
    assert not geometry.angles.any()
    with pytest.raises(ValueError, match="read-only"):
        geometry.angles[0] = 1
    with pytest.raises(AttributeError, match=r"immutable; use replace\(angles=\.\.\.\)"):
        geometry.angles = angles
    with pytest.raises(TypeError, match=r"replace takes .*angles.* got angle$"):
        geometry.replace(angle=angles)


def test_it_prints_readably():
    text = repr(small_geometry("fan", detector_offset=tf.Variable(0.0)))
    for part in (
        "FanBeam(",
        "volume_shape=(11, 14)",
        "angles=<[7] from 0.0872665 to",
        "detector_offset=<learnable []>",
    ):
        assert part in text


@pytest.mark.parametrize(
    "geometry",
    [
        *map(small_geometry, KINDS),
        CONE.replace(pitch=3, detector="curved"),
        pl.ConeBeam.from_vectors(CONE.vectors, **SIZES),
        pl.ConeBeam.from_matrices(matrices_of(CONE), **SIZES),
    ],
)
def test_round_trips(geometry):
    for other in (
        pl.Geometry.from_config(json.loads(json.dumps(geometry.get_config()))),
        pickle.loads(pickle.dumps(geometry)),
        copy.deepcopy(geometry),
    ):
        assert other == geometry and hash(other) == hash(geometry)
        np.testing.assert_array_equal(other.vectors, geometry.vectors)
    assert geometry != geometry.replace(volume_offset=1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 3}, "from 1 to 2, got 3; if a newer release wrote it, upgrade"),
        ({"kind": "FanBeam"}, "kind must be one of 'ConeBeam', got 'FanBeam'"),
        ({"arguments": {"angles": [0]}}, "arguments must build a ConeBeam: .*missing"),
    ],
)
def test_bad_configs(change, message):
    with pytest.raises(ValueError, match=message):
        pl.ConeBeam.from_config(CONE.get_config() | change)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (
            {"volume_shape": (8, 8)},
            ValueError,
            r"volume_shape must be 3 integers from 1 to 65000, got \(8, 8\)",
        ),
        ({"volume_shape": (0, 8, 8)}, ValueError, "volume_shape must be 3 integers"),
        ({"volume_shape": 2**70}, ValueError, "volume_shape must be 3 integers"),
        ({"volume_shape": 60000}, ValueError, r"volume_shape must give at most 2\^40 elements"),
        ({"detector_shape": 7.5}, TypeError, "detector_shape must be 2 integers .* got 7.5"),
        ({"volume_spacing": 0}, ValueError, "volume_spacing must be positive and finite, got 0.0"),
        (
            {"volume_spacing": (1, 1)},
            ValueError,
            r"volume_spacing must be a scalar or have shape \[3\] .* got shape \[2\]",
        ),
        (
            {"detector_spacing": (1, -1)},
            ValueError,
            "detector_spacing must be positive and finite, got -1.0",
        ),
        ({"detector_spacing": tf.Variable(-1.0)}, ValueError, "detector_spacing must be positive"),
        (
            {"source_detector_distance": np.inf},
            ValueError,
            "source_detector_distance must be positive and finite, got inf",
        ),
        ({"angles": [0, np.nan]}, ValueError, "angles must be finite, got nan"),
        ({"angles": []}, ValueError, "angles must hold 1 to 1048576 views, got 0"),
        ({"angles": np.zeros(2**20 + 1)}, ValueError, "1 to 1048576 views, got 1048577"),
        (
            {"angles": 180},
            ValueError,
            r"angles must have shape \[views\] or have shape \[batch, views\], got shape \[\]",
        ),
        ({"angles": [1j]}, TypeError, "angles must hold real numbers, got complex128"),
        (
            {"angles": tf.zeros(3, tf.bfloat16)},
            TypeError,
            "angles must be float32, float64 or integer, got bfloat16",
        ),
        ({"angles": np.zeros((2, 3)), "pitch": [1, 2, 3]}, ValueError, "must have one batch size"),
        (
            {"detector": "round"},
            ValueError,
            "detector must be one of 'flat', 'curved', got 'round'",
        ),
        (
            {"detector": "curved", "detector_spacing": 9},
            ValueError,
            "curved detector must span under 3.1 radians, got 3.4",
        ),
    ],
)
def test_bad_arguments(change, error, message):
    with pytest.raises(error, match=message):
        small_geometry("cone", **change)


@pytest.mark.parametrize("row", [np.zeros(4), matrices_of(CONE)[2, 0]])
def test_a_singular_matrix(row):
    matrices = matrices_of(CONE)
    matrices[2, 1] = row
    with pytest.raises(ValueError, match="matrices must have an invertible left 3 x 3 block"):
        pl.ConeBeam.from_matrices(matrices, **SIZES)


def test_degenerate_vectors():
    vectors = CONE.vectors
    vectors[4, 3] = vectors[4, 2]
    with pytest.raises(
        ValueError, match=r"vectors must give a ray and detector axes .* view at index 4"
    ):
        pl.ConeBeam.from_vectors(vectors, **SIZES)


def test_roll_and_tilt_follow_the_conventions():
    given = {"angles": [0.0], "detector_spacing": (2, 1), "detector_offset": (0, 3)}
    upright = small_geometry("cone", **given).vectors[0]
    cos, sin = np.cos(0.3), np.sin(0.3)
    rolled = small_geometry("cone", **given, detector_roll=0.3).vectors[0]
    np.testing.assert_allclose(rolled, [*upright[:2], [0, cos, sin], [0, -2 * sin, 2 * cos]])
    tilted = small_geometry("cone", **given, axis_tilt=0.3).vectors[0]
    turn = np.array([[cos, 0, -sin], [0, 1, 0], [sin, 0, cos]])
    np.testing.assert_allclose(tilted, upright @ turn.T, atol=1e-12)
    assert tilted[1, 2] > tilted[0, 2]  # the central ray rises


def test_a_config_names_newer_arguments_only_where_they_are_used():
    more = {"detector_roll": 0.1, "axis_tilt": -0.2, "rays_per_pixel": (2, 3)}
    assert more.keys() & CONE.get_config()["arguments"].keys() == {"rays_per_pixel"}
    for geometry in (CONE.replace(**more), CONE.replace(rays_per_pixel=1)):
        config = json.loads(json.dumps(geometry.get_config()))
        assert pl.Geometry.from_config(config) == geometry != CONE


@pytest.mark.parametrize(
    ("kind", "change", "error", "message"),
    [
        ("parallel", {"detector_roll": 0.1}, ValueError, "detector_roll must be 0 for a 2D scan"),
        ("cone", {"axis_tilt": np.nan}, ValueError, "axis_tilt must be finite"),
        ("cone", {"rays_per_pixel": 0}, ValueError, "rays_per_pixel must be 'auto', .* got 0"),
        ("cone", {"rays_per_pixel": "many"}, ValueError, "rays_per_pixel must be .* got 'many'"),
        ("cone", {"rays_per_pixel": 1.5}, TypeError, "rays_per_pixel must be .* got 1.5"),
        ("fan", {"rays_per_pixel": (2, 2)}, ValueError, r"rays_per_pixel must be .* got \(2, 2\)"),
    ],
)
def test_bad_rolls_and_rays(kind, change, error, message):
    with pytest.raises(error, match=message):
        small_geometry(kind, **change)


@pytest.mark.parametrize(
    "geometry",
    [
        small_geometry("fan", angles=noise(2, 7)),
        CONE.replace(pitch=2).moved(rotation=0.1 * noise(7, 3), translation=[1, 0, 0]),
        pl.ConeBeam.from_matrices(matrices_of(CONE), **SIZES),
    ],
)
@pytest.mark.parametrize(
    "indices", [[5, -7, 5], slice(1, None, 3), np.arange(7) % 2 == 0, tf.constant([6, 2])]
)
def test_selected_views_are_those_of_the_whole(geometry, indices):
    volume, subset = noise(2, *geometry.volume_shape), geometry.select_views(indices)
    assert type(subset) is type(geometry) and not subset.learnable
    expected = pl.project(volume, geometry).numpy()[:, np.arange(7)[indices]]
    assert relative_error(pl.project(volume, subset), expected) < 1e-6


def test_gradients_reach_the_selected_views_alone():
    angles = tf.Variable(CONE.angles)
    with tf.GradientTape() as tape:
        sinogram = pl.project(noise(5, 9, 8), CONE.replace(angles=angles).select_views([4, 1]))
    assert np.flatnonzero(tape.gradient(sinogram, angles)).tolist() == [1, 4]


@pytest.mark.parametrize(
    ("indices", "error", "message"),
    [
        ([7], ValueError, "indices must lie among the geometry's 7 views, got 7"),
        ([0.5], TypeError, r"indices must be a slice, .* got \[0.5\]"),
        (3, TypeError, "indices must be a slice, .* got 3"),
        ([], ValueError, "must hold 1 to 1048576 views, got 0"),
    ],
)
def test_bad_indices(indices, error, message):
    with pytest.raises(error, match=message):
        CONE.select_views(indices)


@pytest.mark.parametrize("convert", [np.array, tf.constant])
def test_new_angles_are_checked_and_turn_the_first_view(convert):
    helix = CONE.replace(pitch=[3.0, 5.0], detector_roll=0.1, volume_offset=(1, 2, 3))
    start = helix.replace(angles=[0.0]).vectors
    turned = np.asarray(helix.replace(angles=convert([np.pi / 2])).vectors)
    expected = np.stack([-start[..., 1], start[..., 0], start[..., 2]], -1)
    expected[:, 0, :2, 2] += [[3 / 4], [5 / 4]]
    np.testing.assert_allclose(turned, expected, atol=1e-5)
    with pytest.raises(ValueError, match="angles must be finite"):
        helix.replace(angles=convert([np.nan]))
    with pytest.raises(ValueError, match="must have one batch size"):
        helix.replace(angles=convert(np.zeros((3, 4))))
