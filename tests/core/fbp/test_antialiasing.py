"""Voxels that are coarser than the pixels hold the mean over their cells."""

import numpy as np
import pytest

import pyronn_layers.numpy as pl
from tests.real_scans import Ball, Rod, scan
from tests.support import circle, noise, relative_error


@pytest.mark.parametrize("kind", ["parallel", "fan", "curved fan"])
@pytest.mark.parametrize("spacing", [(1.5, 1.5), (2.2, 2.2), (4, 4), (8, 8), (3, 6)])
def test_a_wire_has_its_mass_wherever_it_lies(kind, spacing):
    for middle in ((0, 0), (-25, 30)):
        shape = {"volume_shape": (9, 9), "volume_spacing": spacing, "volume_offset": middle[::-1]}
        geometry = scan(kind, circle(400), 200, **shape)
        finer = geometry.replace(detector_shape=800, detector_spacing=geometry.detector_spacing / 4)
        for place in ((0, 0), (0.17, 0.4), (0.5, 0), (0.5, 0.5)):
            wire = Rod(2.0, np.add(middle, np.multiply(place, spacing[::-1])))
            sinogram = wire.sinogram(finer).reshape(400, 200, 4).mean(-1)
            mass = pl.fbp(sinogram, geometry).sum() * np.prod(spacing)
            assert mass == pytest.approx(4 * np.pi, rel=0.05), (middle, place)


@pytest.mark.parametrize(
    "more",
    [{}, {"pitch": 12.0, "angles": circle(360, 1440, -720)}, {"detector_roll": 0.1}],
    ids=["circle", "helix", "rolled"],
)
def test_a_lesion_has_its_mass_in_thick_slices(more):
    shape = {"volume_shape": (3, 12, 12), "volume_spacing": (8.3, 2, 2)}
    geometry = scan("cone", **{"angles": circle(90)} | more, bins=48, rows=32, **shape)
    for z in (0, 2, 4.15):
        volume = pl.fbp(Ball(3, (1, -2, z)).sinogram(geometry), geometry)
        assert volume.sum() * 8.3 * 4 == pytest.approx(36 * np.pi, rel=0.05), z


def test_a_coarse_image_is_the_mean_of_a_fine_one():
    """The skull is one voxel thick, so it has detail that the grid aliases and `fbp` drops."""
    fine, head = scan("parallel", circle(360)), pl.phantoms.shepp_logan()
    coarse = fine.replace(volume_shape=(32, 32), volume_spacing=4)
    sinogram = head.sinogram(fine)
    expected = head.volume(fine).reshape(32, 4, 32, 4).mean((1, 3))
    assert relative_error(pl.fbp(sinogram, coarse), expected) < 0.06
    assert relative_error(pl.fbp(sinogram, coarse, antialias=False), expected) > 0.3


def test_point_samples_undo_project_best_and_cell_means_a_measurement():
    geometry, head = scan("fan", circle(288), 280, size=64), pl.phantoms.shepp_logan()
    truth = head.volume(geometry, oversample=4)

    def errors(sinogram):
        return [
            relative_error(pl.fbp(sinogram, geometry, antialias=x), truth) for x in (False, True)
        ]

    points, means = errors(pl.project(truth, geometry))
    assert points < means
    points, means = errors(head.sinogram(geometry))
    assert means < points / 2


def test_point_samples_return_a_projected_head_within_a_tenth():
    geometry = pl.FanBeam(
        volume_shape=(96, 96),
        detector_shape=288,
        detector_spacing=0.75,
        angles=circle(288),
        source_isocenter_distance=192,
        source_detector_distance=288,
    )
    head = pl.phantoms.shepp_logan().volume(geometry, oversample=4)
    assert relative_error(pl.fbp(pl.project(head, geometry), geometry, antialias=False), head) < 0.1


@pytest.mark.parametrize("spacing", [1, 0.6])
def test_voxels_no_wider_than_the_pixels_are_point_samples(spacing):
    geometry = scan("cone", circle(20), 24, rows=8, size=8, volume_spacing=spacing)
    sinogram = noise(*geometry.sinogram_shape)
    assert np.array_equal(pl.fbp(sinogram, geometry), pl.fbp(sinogram, geometry, antialias=False))


def test_slabs_agree_with_the_whole():
    geometry = scan("cone", circle(30), 48, rows=64, volume_shape=(12, 9, 9), volume_spacing=4.4)
    sinogram, out = noise(*geometry.sinogram_shape), np.empty(geometry.volume_shape)
    pl.fbp_in_slabs(sinogram, geometry, out, memory=44.2 * 2**20)
    assert relative_error(out, pl.fbp(sinogram, geometry)) < 1e-5
