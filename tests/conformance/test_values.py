"""project and backproject against closed forms."""

import numpy as np
import pytest

from pyronn_layers.numpy import ConeBeam, FanBeam, ParallelBeam
from tests.support import (
    KINDS,
    OPERATORS,
    Gaussian,
    circle,
    in_unit,
    input_for,
    matrices_of,
    noise,
    relative_error,
    small_geometry,
)

DIVERGENT = {"source_isocenter_distance": 400.0, "source_detector_distance": 650.0}


@pytest.mark.parametrize("unit", [1.0, 1e-9, 1e7])
@pytest.mark.parametrize(
    ("build", "more"),
    [
        (ParallelBeam, {}),
        (FanBeam, DIVERGENT),
        (FanBeam, {**DIVERGENT, "detector": "curved"}),
    ],
)
def test_2d_line_integrals(pl, build, more, unit):
    geometry = build(
        volume_shape=(101, 131),
        volume_spacing=(1.0, 0.75),
        volume_offset=(3, -2),
        detector_shape=187,
        detector_spacing=0.9,
        detector_offset=2.2,
        angles=circle(24, -360),
        **more,
    )
    geometry, blob = in_unit(geometry, unit), Gaussian(np.array([5.0, -4.0]) * unit, 8 * unit)
    assert (
        relative_error(pl.project(blob.volume(geometry), geometry), blob.sinogram(geometry)) < 0.005
    )


@pytest.mark.parametrize(
    ("build", "more"),
    [
        (ParallelBeam, {}),
        (ConeBeam, DIVERGENT),
        (ConeBeam, {**DIVERGENT, "pitch": 9.0}),
        (ConeBeam, {**DIVERGENT, "pitch": -9.0, "detector": "curved"}),
    ],
)
def test_3d_line_integrals(pl, build, more):
    geometry = build(
        volume_shape=(71, 83, 95),
        volume_spacing=(1.0, 0.9, 0.8),
        volume_offset=(1, 2, -1),
        detector_shape=(61, 75),
        detector_spacing=(1.7, 1.5),
        detector_offset=(-3, 2),
        angles=circle(9),
        **more,
    )
    blob = Gaussian([3, -2, 2], 8)
    assert (
        relative_error(pl.project(blob.volume(geometry), geometry), blob.sinogram(geometry)) < 0.01
    )


@pytest.mark.parametrize("build", [ParallelBeam, ConeBeam])
def test_line_integrals_in_any_direction(pl, build):
    frames = np.linalg.qr(noise(12, 3, 3).astype(float))[0]
    ray, u, v = frames[:, 0], frames[:, 1] * 2, frames[:, 2] * 2.3 + frames[:, 1] * 0.2
    first = ray if build is ParallelBeam else -300 * ray
    geometry = build.from_vectors(
        np.stack([first, 100 * ray, u, v], 1), volume_shape=(71, 73, 75), detector_shape=(31, 33)
    )
    rows, columns = np.indices((31, 33))[..., None] - np.array([15, 16])[:, None, None, None]
    pixels = (100 * ray)[:, None, None] + columns * u[:, None, None] + rows * v[:, None, None]
    rays = ray[:, None, None] if build is ParallelBeam else pixels - first[:, None, None]
    blob = Gaussian([2, -1, 3], 8)
    expected = blob.integrals(pixels, rays / np.linalg.norm(rays, axis=-1, keepdims=True))
    assert relative_error(pl.project(blob.volume(geometry), geometry), expected) < 0.01


def test_rays_start_at_the_source(pl):
    geometry = FanBeam(
        volume_shape=301,
        detector_shape=51,
        angles=circle(7),
        source_isocenter_distance=20.3,
        source_detector_distance=60,
    )
    blob = Gaussian([0, 0], 30)
    # The first sample stands for a whole step, so it is off by up to half a voxel in about 55.
    assert (
        relative_error(pl.project(blob.volume(geometry), geometry), blob.sinogram(geometry)) < 0.01
    )


def test_chords_of_a_rectangle(pl):
    geometry = ParallelBeam(volume_shape=(3, 5), detector_shape=1, angles=[0, np.pi / 2])
    np.testing.assert_allclose(pl.project(np.ones((3, 5)), geometry), [[5], [3]], rtol=1e-6)


def test_one_row_of_ones(pl):
    geometry = ParallelBeam(volume_shape=(16, 16), detector_shape=16, angles=[0, np.pi / 2])
    image = np.zeros((16, 16))
    image[5] = 1
    np.testing.assert_allclose(
        pl.project(image, geometry), [16 * np.eye(16)[5], np.ones(16)], atol=1e-5
    )


@pytest.mark.parametrize("kind", KINDS)
def test_scaling_every_length(pl, kind):
    geometry = small_geometry(kind)
    small, volume = in_unit(geometry, 0.01), input_for("project", geometry)
    sinogram = pl.project(volume, geometry)
    assert relative_error(pl.project(volume, small), 0.01 * sinogram) < 1e-5
    assert relative_error(pl.fbp(0.01 * sinogram, small), pl.fbp(sinogram, geometry)) < 1e-5


def test_a_bright_voxel_lands_where_the_matrix_maps_it(pl):
    matrices = matrices_of(
        small_geometry("cone", detector_shape=(7, 12), detector_spacing=(1.2, 1.0))
    )
    geometry = ConeBeam.from_matrices(matrices, volume_shape=(3, 5, 4), detector_shape=(7, 12))
    volume = np.zeros((3, 5, 4))
    volume[2, 1, 3] = 1
    for matrix, view in zip(matrices, pl.project(volume, geometry), strict=True):
        u, v, w = matrix @ [1.5, -1, 1, 1]
        centroid = (np.indices(view.shape) * view).sum((1, 2)) / view.sum()
        np.testing.assert_allclose(centroid, [v / w, u / w], atol=0.15)


@pytest.mark.parametrize(
    "factor", [1, -1, 0.001, -1e200, [[[1]], [[-2]], [[3]], [[1e-9]], [[1]], [[-1]], [[5]]]]
)
@pytest.mark.parametrize("operator", OPERATORS)
def test_a_matrix_means_the_same_at_any_scale(pl, operator, factor):
    orbit = small_geometry("cone")
    names = ("volume_shape", "detector_shape", "volume_spacing", "volume_offset")
    geometry = ConeBeam.from_matrices(
        matrices_of(orbit) * factor, **{name: getattr(orbit, name) for name in names}
    )
    data = input_for(operator, orbit)
    assert (
        relative_error(getattr(pl, operator)(data, geometry), getattr(pl, operator)(data, orbit))
        < 1e-4
    )


@pytest.mark.parametrize("kind", KINDS)
def test_moving_the_detector_by_a_bin(pl, kind):
    geometry = small_geometry(kind, rays_per_pixel=1)
    volume = input_for("project", geometry)
    offset = 0.3 + 1.1 * np.eye(len(geometry.detector_shape))[-1]
    moved = pl.project(volume, geometry.replace(detector_offset=offset))
    assert relative_error(moved[..., :-1], pl.project(volume, geometry)[..., 1:]) < 1e-5


@pytest.mark.parametrize("kind", KINDS)
def test_views_are_independent(pl, kind):
    geometry = small_geometry(kind, angles=np.radians([0, 7, 90]))
    volume = input_for("project", geometry)
    singles = [pl.project(volume, geometry.replace(angles=[a]))[0] for a in geometry.angles]
    np.testing.assert_allclose(pl.project(volume, geometry), singles, atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("operator", OPERATORS)
def test_batches(pl, kind, operator):
    geometry, call = small_geometry(kind), getattr(pl, operator)
    x = input_for(operator, geometry)
    y = call(x, geometry)
    assert relative_error(call(np.stack([x, 2 * x, 0 * x]), geometry), [y, 2 * y, 0 * y]) < 1e-5
    assert relative_error(call(np.stack([[x], [-x]]), geometry), [[y], [-y]]) < 1e-5
    for size in (1, 0):
        assert call(input_for(operator, geometry, size), geometry).shape == (size, *y.shape)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("operator", OPERATORS)
def test_a_geometry_for_each_item(pl, kind, operator):
    angles = np.stack([circle(7), circle(7, 200), circle(7, -360, 40)])
    geometry, call = small_geometry(kind, angles=angles), getattr(pl, operator)
    x = input_for(operator, geometry, 3, 4)
    expected = [call(item, geometry.replace(angles=a)) for item, a in zip(x, angles, strict=True)]
    assert relative_error(call(x, geometry), expected) < 1e-5


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.float16, np.float64])
def test_any_real_tensor_gives_float32(front, dtype):
    geometry, volume = small_geometry("fan"), np.arange(11 * 14).reshape(11, 14)
    result, expected = (
        front.pl.project(front.tensor(volume.astype(each)), geometry)
        for each in (dtype, np.float32)
    )
    assert front.is_tensor(result) and front.numpy(result).dtype == np.float32
    np.testing.assert_array_equal(front.numpy(result), front.numpy(expected))


@pytest.mark.parametrize("operator", OPERATORS)
def test_compiled_calls_give_the_same(front, pl, operator):
    geometry = small_geometry("cone", rays_per_pixel=(1, 2))
    x = input_for(operator, geometry, 2)
    result = front.compiled(lambda x: getattr(front.pl, operator)(x, geometry))(front.tensor(x))
    assert relative_error(front.numpy(result), getattr(pl, operator)(x, geometry)) < 1e-5
