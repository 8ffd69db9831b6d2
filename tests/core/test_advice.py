import warnings

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import pyronn_layers as pl
from pyronn_layers._core import advice
from pyronn_layers._core.geometry import scan_of
from tests.support import KINDS, circle, matrices_of, small_geometry

CONE = small_geometry("cone")
SHAPES = {"volume_shape": CONE.volume_shape, "detector_shape": CONE.detector_shape}


def advise(geometry):
    advice.on_scan(scan_of(geometry))


def blind_matrices():
    shift = np.array([[1, 0, 500.0], [0, 1, 0], [0, 0, 1]])
    return pl.ConeBeam.from_matrices(shift @ matrices_of(CONE), **SHAPES)


def facing_away():
    vectors = CONE.vectors.copy()
    vectors[:, 1] = 2 * vectors[:, 0] - vectors[:, 1]
    return pl.ConeBeam.from_vectors(vectors, **SHAPES)


def projects_zeros(geometry):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return not np.any(pl.project(np.ones(geometry.volume_shape), geometry))


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: small_geometry("parallel", detector_offset=296.0), "along u; detector_offset"),
        (
            lambda: small_geometry("fan", detector_offset=-60.0, detector="curved"),
            "detector_offset",
        ),
        (lambda: small_geometry("parallel3d", volume_offset=(50, 0, 0)), "along v; volume_offset"),
        (lambda: small_geometry("cone", pitch=40.0, angles=np.arange(9.0, 20)), "z = pitch"),
        (
            lambda: small_geometry("fan", volume_spacing=1e-3, volume_offset=0, rays_per_pixel=1),
            "same unit",
        ),
        (facing_away, "behind the source; a view's first row"),
        (blind_matrices, "pixel indices"),
    ],
)
def test_a_blind_scan_warns_with_its_cause(build, cause):
    geometry = build()
    with pytest.warns(UserWarning, match=f"no ray of this .*{cause}") as caught:
        advise(geometry)
    assert caught[0].filename == __file__
    assert projects_zeros(geometry)


def test_the_blind_item_is_named():
    with pytest.warns(UserWarning, match="item 1 of this FanBeam"):
        advise(small_geometry("fan", detector_offset=[[0.0], [99.0]]))


@pytest.mark.filterwarnings("error")
def test_one_view_in_many_is_enough():
    vectors = small_geometry("parallel", angles=circle(100), detector_offset=99.0).vectors.copy()
    vectors[37, 1] = 0
    geometry = pl.ParallelBeam.from_vectors(vectors, volume_shape=(8, 8), detector_shape=8)
    advise(geometry)
    assert not projects_zeros(geometry)


@pytest.mark.filterwarnings("error:no ray")
def test_the_operators_warn_once_also_of_a_learnable_scan():
    volume = np.ones((11, 14))
    for offset in (99.0, tf.Variable(99.0)):
        geometry = small_geometry("fan", detector_offset=offset)
        with pytest.warns(UserWarning, match="no ray of this FanBeam"):
            pl.project(volume, geometry)
        pl.project(volume, geometry)
    symbolic = tf.function(lambda x: pl.project(volume, geometry.replace(detector_offset=x)))
    assert not np.any(symbolic(tf.constant(99.0)))


@settings(max_examples=120)
@given(st.sampled_from([*KINDS, "curved"]), st.integers(0, 2**32))
def test_a_scan_that_sees_something_never_warns(kind, seed):
    random = np.random.default_rng(seed)
    changes = {"detector": "curved"} if kind == "curved" else {}
    geometry = small_geometry(
        kind.replace("curved", "cone"), angles=random.normal(size=1), **changes
    )
    ndim = len(geometry.volume_shape)
    geometry = geometry.replace(
        volume_offset=random.normal(0, 9, ndim), detector_offset=random.normal(0, 6, ndim - 1)
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        advise(geometry)
    assert projects_zeros(geometry) or not caught


GOLDEN = (1 + np.sqrt(5)) / 2


@pytest.mark.parametrize(
    "angles",
    [
        np.arange(360),
        np.linspace(0, 180, 1800, endpoint=False),
        np.linspace(0, 360, 721),
        np.linspace(-60, 60, 41),
        np.arange(0, 360, 30),
        np.random.default_rng(0).uniform(0, 180, 90),
        np.arange(100) * 180 / GOLDEN % 180,
    ],
)
def test_degrees_warn(angles):
    with pytest.warns(UserWarning, match="looks like degrees"):
        advise(small_geometry("fan", angles=angles))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("angles", "pitch"),
    [
        (np.arange(300) * np.pi / GOLDEN, 0),
        (np.arange(200) * 2 * np.pi / GOLDEN**2, 0),
        (np.arange(2000) * np.pi / GOLDEN, 0),
        (np.arange(500) * np.pi / (GOLDEN + 6), 0),
        (circle(1000, 360 * 7.3), 0),
        (circle(48, 360 * 4).round(3), 0),
        (circle(4000, 360 * 40), 0),
        (np.arange(360.0) - 180, 0.1),
    ],
)
def test_golden_angles_many_turns_and_helices_do_not(angles, pitch):
    advise(small_geometry("cone", angles=angles, pitch=pitch))
