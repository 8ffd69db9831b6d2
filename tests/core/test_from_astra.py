"""ASTRA's dictionaries: against its CPU projector in 2D, and closed forms of its vectors in 3D."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import pyronn_layers as pl
from tests.support import Gaussian, circle, noise, relative_error

astra = pytest.importorskip("astra")
ANGLES = circle(9, 340, 7)
GRID = astra.create_vol_geom(50, 64, -20, 28, -21, 16.5)
GRID_3D = astra.create_vol_geom(50, 56, 44, -24, 26.4, -22, 28, -25, 23.4)
PLANE = {
    "parallel": astra.create_proj_geom("parallel", 0.8, 91, ANGLES),
    "fanflat": astra.create_proj_geom("fanflat", 1.2, 91, ANGLES, 90, 50),
}
SPACE = {
    "parallel3d": astra.create_proj_geom("parallel3d", 0.9, 1.2, 41, 57, ANGLES),
    "cone": astra.create_proj_geom("cone", 1.3, 1.7, 41, 57, ANGLES, 120, 60),
}
BLOB = Gaussian([4, 6, -3], 5.5)


def shaken(scan):
    scan = astra.geom_2vec(scan)
    return {**scan, "Vectors": scan["Vectors"] + 0.05 * noise(*scan["Vectors"].shape)}


def along_lines(grid, scan):
    """ASTRA's projectors, except `strip`, send one ray through each pixel."""
    return pl.Geometry.from_astra(grid, scan).replace(rays_per_pixel=1)


def blob_in_astras_volume():
    x, y, z = (
        np.linspace(
            GRID_3D["option"][f"WindowMin{a}"], GRID_3D["option"][f"WindowMax{a}"], 2 * n + 1
        )
        for a, n in zip("XYZ", astra.geom_size(GRID_3D)[::-1], strict=True)
    )
    points = np.stack(np.meshgrid(z[1::2], y[1::2], x[1::2], indexing="ij")[::-1], -1)
    return np.exp(-np.sum((points - BLOB.centre) ** 2, -1) / (2 * BLOB.sigma**2))


@pytest.mark.parametrize("vary", [dict, shaken])
@pytest.mark.parametrize(
    ("kind", "projector", "limit"),
    [("parallel", "linear", 1e-4), ("fanflat", "line_fanflat", 0.01)],
)
def test_2d(kind, projector, limit, vary):
    """`linear` is Joseph's method too; the fan's projector takes pixels for squares."""
    scan, image = vary(PLANE[kind]), np.zeros((50, 64), np.float32)
    image[8:20, 10:40], image[25:42, 44:54] = 1, 2
    image = gaussian_filter(image, 3)
    expected = astra.create_sino(image, astra.create_projector(projector, scan, GRID))[1]
    astra.clear()
    assert relative_error(pl.project(image, along_lines(GRID, scan)), expected) < limit


def test_oblong_pixels_and_dictionaries_that_astra_gives_back():
    """Of ASTRA's CPU projectors, only `strip` gives the chords of oblong pixels."""
    grid, image = astra.create_vol_geom(20, 30, -9, 12, -15, 11), abs(noise(20, 30))
    sinogram, expected = astra.create_sino(
        image, astra.create_projector("strip", PLANE["parallel"], grid)
    )
    given = map(astra.data2d.get_geometry, (astra.data2d.create("-vol", grid), sinogram))
    geometry = pl.Geometry.from_astra(*given)
    astra.clear()
    assert geometry.volume_spacing == pytest.approx([1.3, 0.7])
    assert relative_error(pl.project(image, geometry), expected) < 0.05


@pytest.mark.parametrize("vary", [dict, shaken])
@pytest.mark.parametrize("kind", SPACE)
def test_3d(kind, vary):
    scan = vary(SPACE[kind])
    table = scan["Vectors"] if "Vectors" in scan else astra.geom_2vec(scan)["Vectors"]
    first, centre, u, v = table.reshape(-1, 1, 4, 3).transpose(2, 0, 1, 3)
    pixels = centre + u * np.arange(-28, 29)[:, None] + v * np.arange(-20, 21)[:, None, None, None]
    rays = pixels - first if kind == "cone" else first
    expected = BLOB.integrals(pixels, rays / np.linalg.norm(rays, axis=-1, keepdims=True))
    assert expected.shape == astra.geom_size(scan)
    sinogram = pl.project(blob_in_astras_volume(), along_lines(GRID_3D, scan))
    assert relative_error(sinogram, expected.swapaxes(0, 1)) < 0.005


def test_fbp_takes_astras_cone():
    scan = astra.create_proj_geom("cone", 1.1, 1.1, 71, 95, circle(90), 900, 300)
    geometry, volume = pl.Geometry.from_astra(GRID_3D, scan), blob_in_astras_volume()
    assert relative_error(pl.fbp(pl.project(volume, geometry), geometry), volume) < 0.02


def cylinder(radius):
    table = np.pad(astra.geom_2vec(SPACE["cone"])["Vectors"], [(0, 0), (0, 1)])
    table[:, 12] = radius
    return astra.create_proj_geom("cyl_cone_vec", 41, 57, table)


def test_a_cylinder_about_the_source():
    scan = cylinder(180)
    source, centre, u, v = scan["Vectors"][:, :12].reshape(-1, 1, 1, 4, 3).transpose(3, 0, 1, 2, 4)
    turn = np.arange(-28, 29)[:, None] * 1.3 / 180
    rays = (centre - source) * np.cos(turn) + u * 180 / 1.3 * np.sin(turn)
    rays = rays + v * np.arange(-20, 21)[:, None, None]
    expected = BLOB.integrals(source, rays / np.linalg.norm(rays, axis=-1, keepdims=True))
    sinogram = pl.project(blob_in_astras_volume(), along_lines(GRID_3D, scan))
    assert relative_error(sinogram, expected) < 0.005


def test_a_volume_without_a_window_has_unit_pixels():
    geometry = pl.Geometry.from_astra({"GridRowCount": 5, "GridColCount": 8}, PLANE["fanflat"])
    assert geometry == pl.Geometry.from_astra(astra.create_vol_geom(5, 8), PLANE["fanflat"])


@pytest.mark.parametrize(
    ("grid", "scan", "error", "message"),
    [
        (3, PLANE["parallel"], TypeError, "volume_geometry must be a dictionary .* got int"),
        (PLANE["parallel"], GRID, ValueError, "create_vol_geom, got one without 'GridRowCount'"),
        (GRID, {"type": "sparse_matrix"}, ValueError, "type must be one of .* got 'sparse_matrix'"),
        (GRID, SPACE["cone"], ValueError, "volume_geometry must be 3D for 'cone', got a 2D one"),
        (
            GRID,
            {**shaken(PLANE["fanflat"]), "Vectors": np.ones((4, 12))},
            ValueError,
            r"Vectors must have shape \[views, 6\] for 'fanflat_vec', got shape \[4, 12\]",
        ),
        (
            GRID,
            {**PLANE["parallel"], "option": {"ExtraDetectorOffset": np.ones(9)}},
            ValueError,
            "use astra.geom_postalignment",
        ),
        (GRID_3D, cylinder(100), ValueError, "curved about the source, .* 80 away from it"),
    ],
)
def test_bad_dictionaries(grid, scan, error, message):
    with pytest.raises(error, match=message):
        pl.Geometry.from_astra(grid, scan)
