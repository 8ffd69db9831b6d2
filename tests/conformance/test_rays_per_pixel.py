"""Pixels that have an area."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import pyronn_layers.numpy as reference
from pyronn_layers._core import blocks
from tests import real_scans
from tests.real_scans import Ball, Rod
from tests.support import KINDS, Gaussian, circle, input_for, relative_error, small_geometry


def finer(geometry, counts):
    counts = np.broadcast_to(counts, len(geometry.detector_shape))
    shape, spacing = counts * geometry.detector_shape, geometry.detector_spacing / counts
    return geometry.replace(detector_shape=shape, detector_spacing=spacing, rays_per_pixel=1)


@pytest.mark.parametrize(
    ("kind", "rays", "more"),
    [
        ("parallel", 3, {}),
        ("fan", 2, {"detector": "curved"}),
        ("parallel3d", (3, 1), {}),
        ("cone", 2, {"detector_roll": 0.1}),
        ("cone", (2, 3), {"detector": "curved", "pitch": 2.0}),
    ],
)
def test_a_pixel_is_the_mean_of_its_rays(pl, kind, rays, more):
    geometry = small_geometry(kind, rays_per_pixel=rays, **more)
    volume = input_for("project", geometry, 2)
    rows, columns = (1, *geometry.detector_shape)[-2:]
    along_u = np.ravel(rays)[-1]
    fine = pl.project(volume, finer(geometry, rays)).reshape(2, 7, rows, -1, columns, along_u)
    expected = fine.mean((3, 5)).reshape(2, *geometry.sinogram_shape)
    assert relative_error(pl.project(volume, geometry), expected) < 1e-5


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("operator", ["project", "backproject", "fbp"])
def test_blocks_of_views_add_up_to_the_whole(pl, kind, operator, monkeypatch):
    geometry = small_geometry(kind, angles=circle(19, 230), detector_spacing=2.3)
    data = input_for(operator, geometry, 2)
    whole = getattr(pl, operator)(data, geometry)
    monkeypatch.setattr(blocks, "LEAST_BYTES", 100)
    assert relative_error(getattr(pl, operator)(data, geometry), whole) < 1e-5


def ripple(pl, kind, width, rays):
    """Of the back projection of ones, for pixels so many voxels wide, about its smooth trend."""
    geometry = real_scans.scan(kind, circle(180), round(110 / width), rows=round(30 / width))
    geometry = geometry.replace(
        volume_shape=(16, 48, 48)[-len(geometry.volume_shape) :],
        detector_spacing=geometry.detector_spacing * width,
        rays_per_pixel=rays,
    )
    image = pl.backproject(np.ones(geometry.sinogram_shape), geometry)[..., 4:-4, 4:-4]
    return np.std(image / gaussian_filter(image, 3, mode="nearest"))


@pytest.mark.parametrize("kind", ["parallel", "fan", "curved fan"])
@pytest.mark.parametrize("width", [1.5, 2, 2.7, 4, 5])
def test_auto_back_projects_ones_smoothly(pl, kind, width):
    assert ripple(pl, kind, width, "auto") < 0.01 < ripple(pl, kind, width, 1)


@pytest.mark.parametrize("width", [1.02, 1.2, 1.39, 1.5, 2, 3.3])
def test_the_default_is_smooth_along_z_at_every_ratio(pl, width):
    assert ripple(pl, "cone", width, "auto") < 0.01
    rows = {"detector_shape": (int(24 / width) + 4, int(70 / width)), "detector_spacing": width}
    geometry = pl.ParallelBeam(volume_shape=(24, 48, 48), angles=circle(60, 180), **rows)
    image = pl.backproject(np.ones(geometry.sinogram_shape), geometry)[4:-4, 16:32, 16:32]
    assert np.sqrt(np.mean((image * width**2 / 60 - 1) ** 2)) < 0.02


@pytest.mark.parametrize("width", [1.001, 1.39, 2, 2.5, 7.3])
@pytest.mark.parametrize("kind", ["parallel3d", "cone"])
def test_a_wide_pixel_is_the_mean_over_its_area(pl, kind, width):
    """The detector cuts the blob off, so its outermost pixels count too."""
    geometry = small_geometry(kind, volume_shape=(48, 48, 48), volume_spacing=0.4, angles=[0.3, 2])
    spacing = 0.4 * width * (1.5 if kind == "cone" else 1)
    shape = round(22 / width), round(29 / width)
    geometry = geometry.replace(detector_shape=shape, detector_spacing=spacing)
    blob = Gaussian([0.5, -0.3, 0.4], 2.6)
    expected = blob.sinogram(finer(geometry, 8)).reshape(2, shape[0], 8, -1, 8).mean((2, 4))
    assert relative_error(pl.project(blob.volume(geometry), geometry), expected) < 0.01


@pytest.mark.parametrize("kind", KINDS)
def test_pixels_up_to_a_voxel_wide_are_one_ray_and_wider_ones_follow_continuously(pl, kind):
    matched = np.float32(0.7 * (1.5 if kind in ("fan", "cone") else 1))
    geometry = small_geometry(kind, detector_spacing=matched, volume_offset=1.5)
    volume = input_for("project", geometry)
    single = pl.project(volume, geometry.replace(rays_per_pixel=1))
    np.testing.assert_array_equal(pl.project(volume, geometry), single)
    wider = pl.project(volume, geometry.replace(detector_spacing=matched * 1.0001))
    assert relative_error(wider, single) < 2e-3


@pytest.mark.parametrize("operator", ["project", "backproject"])
def test_each_item_has_the_sampling_of_its_own_geometry(pl, operator):
    spacings = [[0.5, 0.9], [2.5, 1.1], [1.9, 3.3]]
    geometry = small_geometry("cone", detector_spacing=spacings)
    data, call = input_for(operator, geometry, 3, 2), getattr(pl, operator)
    singles = [
        call(x, geometry.replace(detector_spacing=s)) for x, s in zip(data, spacings, strict=True)
    ]
    assert relative_error(call(data, geometry), singles) < 1e-5


def test_mixed_units_are_refused(pl):
    geometry = small_geometry("fan", volume_spacing=1e-3, volume_offset=0, detector_offset=0)
    for name in ("backproject", "cgls"):
        with pytest.raises(ValueError, match=r"at most 64 voxels wide, got 733.* another unit"):
            getattr(pl, name)(input_for(name, geometry), geometry)


def with_length(geometry, name):
    """Return a parameter that sets the width of the pixels, and the geometry that has it."""
    if name == "vectors":
        kept = ("volume_shape", "detector_shape", "volume_spacing", "volume_offset")
        given = {name: getattr(geometry, name) for name in kept}
        geometry = type(geometry).from_vectors(geometry.vectors, **given)
    return np.float64(getattr(geometry, name)), geometry


@pytest.mark.parametrize("name", ["detector_spacing", "vectors"])
def test_traced_lengths_give_the_eager_result_or_an_error(autodiff, name):
    front = autodiff
    value, geometry = with_length(small_geometry("cone", detector_spacing=2.1), name)
    volume, steps = input_for("project", geometry), np.array([[0], [0], [1], [1]])

    def wider(factor):
        return np.asarray(value * factor ** (steps if name == "vectors" else 1))

    @front.compiled
    def normal(value):
        changed = geometry.replace(**{name: value})
        return front.pl.backproject(front.pl.project(front.tensor(volume), changed), changed)

    for factor in (0.4, 1, 1.1):
        fixed = geometry.replace(**{name: wider(factor)})
        expected = reference.backproject(reference.project(volume, fixed), fixed)
        assert relative_error(front.numpy(normal(front.tensor(wider(factor)))), expected) < 1e-5
    with pytest.raises(Exception, match="pass a number as rays_per_pixel"):
        front.numpy(normal(front.tensor(wider(1.5))))


@pytest.mark.parametrize("operator", ["project", "backproject"])
@pytest.mark.parametrize(("width", "block_bytes"), [(1.39, 400), (2, blocks.LEAST_BYTES)])
def test_the_gradient_by_the_width_of_a_pixel(autodiff, operator, width, block_bytes, monkeypatch):
    monkeypatch.setattr(blocks, "LEAST_BYTES", block_bytes)
    front, blob = autodiff, Gaussian([7, -5], 9)
    geometry = real_scans.scan("parallel", circle(7, 70, 10), 24, detector_spacing=width)
    volume, weights = blob.volume(geometry), Gaussian([-3, 2], 12).sinogram(geometry)
    data, upstream = (volume, weights) if operator == "project" else (weights, volume)

    def call(spacing):
        changed = geometry.replace(detector_spacing=spacing)
        return getattr(front.pl, operator)(front.tensor(data), changed)

    def exact(spacing):
        fine = blob.sinogram(finer(geometry.replace(detector_spacing=spacing), 8))
        return np.vdot(fine.reshape(7, 24, 8).mean(-1, dtype=float), weights)

    (gradient,) = front.vjp(call, [front.tensor(np.float32(width))], front.tensor(upstream))
    expected = (exact(width + 0.01) - exact(width - 0.01)) / 0.02
    assert front.numpy(gradient) == pytest.approx(expected, rel=0.01)


def test_sirt_fills_slices_that_are_thinner_than_the_rows(pl):
    geometry = real_scans.scan("parallel3d", circle(48, 180), 48, rows=6)
    geometry = geometry.replace(volume_shape=(20, 32, 32), volume_spacing=(0.3, 1, 1))
    result = pl.sirt(Rod(13).sinogram(geometry), geometry, 50)
    assert result[:, 16, 16].min() > 0.98  # the slices beyond the outermost rows' centres too
    np.testing.assert_allclose(result[3:-3, 10:22, 10:22], 1, atol=0.02)


@pytest.mark.parametrize("width", [1.39, 1.5, 3])
def test_cgls_has_no_moire_in_fine_voxels(width):
    geometry = real_scans.scan("cone", circle(60), round(66 / width), rows=round(66 / width))
    geometry = geometry.replace(volume_shape=48, volume_spacing=1, detector_spacing=1.6 * width)
    ball = Ball(20)
    fine = ball.sinogram(finer(geometry, 4))
    sinogram = fine.reshape(60, -1, 4, fine.shape[-1] // 4, 4).mean((2, 4))
    inside = Ball(17).inside(geometry)
    errors = [
        np.sqrt(np.mean((reference.cgls(sinogram, each, 15)[inside] - 1) ** 2))
        for each in (geometry, geometry.replace(rays_per_pixel=1))
    ]
    assert errors[0] < (0.015 if width == 3 else 0.025) and errors[1] > 3 * errors[0]


@pytest.mark.parametrize("width", [1.2, 1.39, 1.5, 2.5])
def test_cgls_has_no_rings_from_the_beat_of_rays_and_pixels(width):
    """Pixels that match the voxels leave 0.5% rms, and binning with sharp cells up to 1.7%."""
    geometry = reference.ParallelBeam(
        volume_shape=(96, 96),
        detector_shape=int(140 / width),
        detector_spacing=width,
        angles=circle(120, 180),
    )
    outer, inner = (
        reference.phantoms.Phantom([1], [[0.05, 0]], [[r + 0.15, r]]) for r in (0.7, 0.55)
    )
    sinogram = outer.sinogram(finer(geometry, 8)).reshape(120, -1, 8).mean(-1)
    errors = reference.cgls(sinogram, geometry)[inner.volume(geometry) >= 1] - 1
    assert np.sqrt(np.mean(errors**2)) < 0.007


@pytest.mark.parametrize("operator", ["project", "backproject"])
def test_the_gradient_by_the_geometry(autodiff, operator):
    front, blob = autodiff, Gaussian([7, -5], 9)
    geometry = real_scans.scan("fan", circle(7, 70, 10), 40, detector_spacing=4.8, rays_per_pixel=4)
    volume, weights = blob.volume(geometry), Gaussian([-3, 2], 12).sinogram(geometry)
    data, upstream = (volume, weights) if operator == "project" else (weights, volume)

    def call(offset):
        moved = geometry.replace(detector_offset=offset)
        return getattr(front.pl, operator)(front.tensor(data), moved)

    def exact(offset):
        fine = blob.sinogram(finer(geometry.replace(detector_offset=offset), 4))
        return np.vdot(fine.reshape(7, 40, 4).mean(-1, dtype=float), weights)

    (gradient,) = front.vjp(call, [front.tensor(np.float32(0.7))], front.tensor(upstream))
    assert front.numpy(gradient) == pytest.approx((exact(0.8) - exact(0.6)) / 0.2, rel=0.01)


def test_more_fine_rays_than_a_detector_may_have_columns(pl):
    geometry = pl.FanBeam(
        volume_shape=(40, 40),
        detector_shape=40_000,
        detector_spacing=0.002,
        angles=[0.3],
        source_isocenter_distance=100,
        source_detector_distance=150,
        detector="curved",
        rays_per_pixel=2,
    )
    blob, y = Gaussian([1, -2], 4), np.ones((1, 40_000))
    ax = pl.project(blob.volume(geometry), geometry)
    assert relative_error(ax, blob.sinogram(geometry)) < 0.01
    transposed = np.vdot(blob.volume(geometry), pl.backproject(y, geometry))
    assert transposed == pytest.approx(ax.sum(dtype=float), rel=1e-4)
