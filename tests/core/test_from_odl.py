"""`Geometry.from_odl`, against ODL's CPU projector in 2D and ODL's own rays in 3D."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import pyronn_layers.numpy as pl
from tests.support import relative_error

with np.printoptions():  # Importing ODL changes them, which would break the doctests.
    odl = pytest.importorskip("odl", "1.0")
tomo = pytest.importorskip("odl.applications.tomo")
pytest.importorskip("astra")

PLANE = odl.uniform_discr([-20, -14], [28, 22], (64, 48), dtype="float32")
SPACE = odl.uniform_discr([-20, -16, -15], [26, 24, 25], (46, 50, 36), dtype="float32")
TURN = odl.uniform_partition(0.2, 0.2 + 2 * np.pi, 90)
LINE, PANEL = (
    odl.uniform_partition(-55, 62, 131),
    odl.uniform_partition([-50, -40], [57, 44], (71, 52)),
)
ARC, CYLINDER = (
    odl.uniform_partition(-0.3, 0.34, 131),
    odl.uniform_partition([-0.3, -40], [0.34, 44], (71, 52)),
)
RADII = {"src_radius": 110, "det_radius": 50}
# ODL's CPU back end ignores the shift of a parallel beam's detector, so only the fans have one.
FLAT = {
    "centred parallel": tomo.Parallel2dGeometry(TURN, odl.uniform_partition(-55, 55, 131)),
    "fan": tomo.FanBeamGeometry(TURN, LINE, **RADII),
    "fan, moved": tomo.FanBeamGeometry(
        TURN, LINE, **RADII, src_to_det_init=(1, 0), det_axis_init=(0, 1), translation=(3, -2)
    ),
}
CIRCULAR = FLAT | {
    "parallel": tomo.Parallel2dGeometry(TURN, LINE, det_pos_init=(1, 2), translation=(3, -2)),
    "curved fan": tomo.FanBeamGeometry(TURN, ARC, **RADII, det_curvature_radius=160),
    "parallel 3D": tomo.Parallel3dAxisGeometry(TURN, PANEL),
    "cone": tomo.ConeBeamGeometry(TURN, PANEL, **RADII, translation=(3, -2, 4)),
    "curved cone": tomo.ConeBeamGeometry(TURN, CYLINDER, **RADII, det_curvature_radius=(160, None)),
    "helix": tomo.ConeBeamGeometry(
        odl.uniform_partition(0, 6 * np.pi, 240), PANEL, **RADII, pitch=30, offset_along_axis=-40
    ),
}
SCANS = CIRCULAR | {
    "tilted axis": tomo.ConeBeamGeometry(TURN, PANEL, **RADII, axis=(1, 2, 3)),
    "flying spot": tomo.ConeBeamGeometry(
        TURN, PANEL, **RADII, src_shift_func=lambda a: np.outer(np.sin(9 * a), [1, 2, 3])
    ),
    "Euler": tomo.Parallel3dEulerGeometry(odl.uniform_partition([0, 0], [3, 2], (4, 3)), PANEL),
    "nodes on the rim": tomo.Parallel2dGeometry(
        odl.nonuniform_partition([0.1, 0.5, 2]),
        odl.uniform_partition(-40, 45, 61, nodes_on_bdry=[(True, False)]),
    ),
}
CENTRE, SIGMA = np.array([6, 2, 7]), 4.5


def transform(scan):
    return tomo.RayTransform(PLANE if scan.ndim == 2 else SPACE, scan, impl="astra_cpu")


def blob(space):
    """Return a Gaussian on ODL's grid, in ODL's order of axes."""
    distances = np.sum((space.points() - CENTRE[: space.ndim]) ** 2, 1).reshape(space.shape)
    return np.exp(-distances / (2 * SIGMA**2)).astype(np.float32)


def integrals(scan):
    """Return the Gaussian's line integrals along ODL's rays, as `[view, u]` or `[view, u, v]`."""
    pixels = scan.det_grid.points()
    surface, rows = scan.detector.surface(pixels[:, 0] if scan.ndim == 2 else tuple(pixels.T)), []
    for angle in scan.motion_grid.points().squeeze():
        points = scan.det_refpoint(angle) + surface @ scan.rotation_matrix(angle).T
        if hasattr(scan, "src_position"):
            rays = scan.src_position(angle) - points
        else:
            rays = scan.det_to_src(angle, pixels[0].squeeze())
        away = CENTRE[: scan.ndim] - points
        rows.append(np.sum(away**2, -1) - np.sum(away * rays, -1) ** 2 / np.sum(rays**2, -1))
    misses = np.reshape(rows, (-1, *scan.detector.shape))
    return np.sqrt(2 * np.pi) * SIGMA * np.exp(-misses / (2 * SIGMA**2))


@pytest.mark.parametrize("name", FLAT)
def test_it_equals_odls_projector_and_adjoint(name):
    theirs = transform(FLAT[name])
    geometry, image = pl.Geometry.from_odl(theirs), blob(PLANE)
    sinogram = theirs(image)
    assert relative_error(pl.project(image, geometry), sinogram.asarray()) < 0.01
    scale = theirs.range.cell_volume / theirs.domain.cell_volume
    adjoint = scale * pl.backproject(sinogram.asarray(), geometry)
    # ASTRA's kernel takes pixels for squares, which leaves a fine ripple.
    ours, expected = (gaussian_filter(x, 2) for x in (adjoint, theirs.adjoint(sinogram).asarray()))
    assert relative_error(ours, expected) < 0.005


@pytest.mark.parametrize("name", SCANS)
def test_it_projects_along_odls_rays(name):
    theirs, is_3d = transform(SCANS[name]), SCANS[name].ndim == 3
    geometry, volume = pl.Geometry.from_odl(theirs).replace(rays_per_pixel=1), blob(theirs.domain)
    ours = pl.project(volume.T, geometry).swapaxes(1, 2) if is_3d else pl.project(volume, geometry)
    assert relative_error(ours, integrals(SCANS[name])) < 0.01


@pytest.mark.parametrize("name", CIRCULAR)
def test_fbp_takes_it(name):
    theirs, data = transform(SCANS[name]), integrals(SCANS[name])
    geometry = pl.Geometry.from_odl(theirs)
    ours = pl.fbp(data.swapaxes(1, 2), geometry).T if data.ndim == 3 else pl.fbp(data, geometry)
    assert relative_error(ours, blob(theirs.domain)) < 0.05  # The coarse panel blurs the blob.


SPHERE = odl.uniform_partition([-0.3, -0.2], [0.3, 0.2], (9, 8))


@pytest.mark.parametrize(
    ("scan", "came"),
    [
        (tomo.Parallel2dGeometry(TURN, odl.nonuniform_partition([0, 1, 3])), "nonuniform"),
        (tomo.FanBeamGeometry(TURN, ARC, **RADII, det_curvature_radius=120), "CircularDetector"),
        (
            tomo.ConeBeamGeometry(TURN, SPHERE, **RADII, det_curvature_radius=(160, 160)),
            "Spherical",
        ),
    ],
)
def test_other_detectors_are_refused_by_name(scan, came):
    with pytest.raises(ValueError, match=f"ray_transform must be .* got a {came}"):
        pl.Geometry.from_odl(transform(scan))


def test_other_objects_are_refused_by_name():
    for other in FLAT["fan"], transform(FLAT["fan"]).adjoint:
        with pytest.raises(TypeError, match=f"RayTransform, got {type(other).__name__}"):
            pl.Geometry.from_odl(other)
