"""`Geometry.from_tigre`, against rays that TIGRE computed and against closed forms."""

from types import SimpleNamespace

import numpy as np
import pytest

import pyronn_layers.numpy as pl
from tests.support import circle, relative_error


def geo(**changes):
    given = {"nVoxel": [20, 30, 36], "dVoxel": [1.1, 1, 0.9], "sVoxel": [22, 30, 32.4]}
    given |= {"nDetector": [20, 30], "dDetector": [2, 1.5], "sDetector": [40, 45]}
    return SimpleNamespace(**given | {"DSO": 60, "DSD": 100, "offOrigin": [1.5, -2, 3]} | changes)


# The output of computeDeltas_Siddon and computeDeltas_Siddon_parallel in pytigre 0.1.8, from the
# volume's centre: the source, the first pixel of the last row, and the steps along u and against v.
CONE = [
    [50.8218, 20.0532, -17.8315],
    [-30.3752, -23.9302, 21.8979],
    [-0.6106, 1.3576, 0.1843],
    [-0.4473, 0.0633, -1.9483],
]
PARALLEL = [[55.2917, 25.9298, 17.5], [-21.1925, -38.4919, 17.5], [-0.9663, 1.1473, 0], [0, 0, -2]]


@pytest.mark.parametrize(
    ("changes", "angles", "recorded"),
    [
        ({"offDetector": [-3, 4], "rotDetector": [0.2, -0.1, 0.15]}, [[0.7, 0.3, -0.4]], CONE),
        ({"mode": "parallel"}, [0.7], PARALLEL),
    ],
)
def test_the_rays_are_tigres(changes, angles, recorded):
    geometry = pl.Geometry.from_tigre(geo(COR=2.5, **changes), angles)
    (origins,), (directions,) = geometry.rays()
    source, corner, u, v = np.array(recorded)
    steps = np.arange(30)[:, None] * u + np.arange(19, -1, -1)[:, None, None] * v
    for point in corner + steps, source + steps * (recorded is PARALLEL):
        away = point + geometry.volume_offset[::-1] - origins
        assert abs(np.cross(away, directions)).max() < 3e-3
    assert np.all(directions @ (corner - source) > 0)
    assert geometry.volume_shape == (20, 30, 36)
    np.testing.assert_array_equal(geometry.volume_spacing, [1.1, 1, 0.9])


def test_values_for_each_view_equal_single_views():
    random = np.random.default_rng(0)
    sizes = {"offOrigin": (3, 3), "offDetector": (3, 2), "rotDetector": (3, 3), "COR": 3}
    given = {name: random.normal(0, 0.3, size) for name, size in sizes.items()}
    given |= {"DSO": np.array([60, 61, 63]), "DSD": np.array([100, 99, 104])}
    whole = pl.Geometry.from_tigre(geo(**given), circle(3))
    for k in range(3):
        one = pl.Geometry.from_tigre(geo(**{n: x[k] for n, x in given.items()}), circle(3)[k, None])
        (a, b), (c, d) = whole.rays(), one.rays()
        moved = (one.volume_offset - whole.volume_offset)[::-1]
        np.testing.assert_allclose([a[k] + moved, b[k]], [c[0], d[0]], atol=1e-4)


@pytest.mark.parametrize(
    ("changes", "angles"),
    [
        ({"offDetector": [1, -2, 0], "rotDetector": [0.03, 0, 0], "COR": 1.0}, circle(90)),
        ({"mode": "parallel", "COR": 1.0}, circle(60, 180)),
        ({"offOrigin": np.outer(np.linspace(-21, 21, 240), [1, 0, 0])}, circle(240, 1080)),
    ],
    ids=["cone", "parallel", "helix"],
)
def test_fbp_takes_it(changes, angles):
    geometry = pl.Geometry.from_tigre(geo(**{"offOrigin": [1, -1, 2]} | changes), angles)
    ball = pl.phantoms.Phantom([1], [[-0.1, 0.1, 0]], [[0.5, 0.5, 0.6]])
    inside = pl.phantoms.Phantom([1], [[-0.1, 0.1, 0]], [[0.3, 0.3, 0.3]]).volume(geometry) == 1
    volume = pl.fbp(ball.sinogram(geometry), geometry)
    assert relative_error(volume[inside], np.ones(inside.sum())) < 0.02


@pytest.mark.parametrize(
    ("given", "angles", "message"),
    [
        (None, [0], "geo must be a TIGRE geometry, got NoneType without nVoxel"),
        (geo(mode="fan"), [0], "geo.mode must be one of"),
        (geo(), [[0, 1]], r"angles must be \[views\] or \[views, 3\], got \[1, 2\]"),
        (geo(), [], r"angles must be .* got \[0\]"),
        (geo(COR=[1, 2]), [0, 1, 2], r"geo.COR must broadcast to \[3\], got \[2\]"),
        (geo(sVoxel=[22, 30, 30]), [0], "must equal geo.sVoxel"),
        (geo(mode="parallel", offDetector=[0, 1]), [0], "geo.offDetector must be 0 in parallel"),
    ],
)
def test_bad_arguments(given, angles, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pl.Geometry.from_tigre(given, angles)
