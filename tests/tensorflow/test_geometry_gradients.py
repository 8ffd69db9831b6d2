"""The geometry's gradients, against central differences of closed forms in float64."""

import numpy as np
import pytest
import tensorflow as tf

import pyronn_layers as pl
from tests.support import (
    Gaussian,
    cell_centres,
    circle,
    matrices_of,
    noise,
    rays_of,
    relative_error,
    small_geometry,
)

DIVERGENT = {"source_isocenter_distance": 250.0, "source_detector_distance": 400.0}
PLANE = {
    "volume_shape": (181, 191),
    "volume_spacing": (0.5, 0.5),
    "detector_shape": 301,
    "detector_spacing": [0.5],
    "detector_offset": [0.7],
    "angles": circle(7, 70, 10),
}
SPACE = {
    "volume_shape": (91, 93, 95),
    "volume_spacing": (1.0, 1.0, 1.0),
    "detector_shape": (131, 137),
    "detector_spacing": [1.1, 1.05],
    "detector_offset": [0.3, -0.6],
    "angles": circle(3, 75, 10),
}
GEOMETRIES = {
    "parallel": lambda: pl.ParallelBeam(**PLANE),
    "fan": lambda: pl.FanBeam(**PLANE, **DIVERGENT),
    "curved fan": lambda: pl.FanBeam(**PLANE, **DIVERGENT, detector="curved"),
    "parallel 3d": lambda: pl.ParallelBeam(**SPACE, rays_per_pixel=1),
    "helical": lambda: pl.ConeBeam(**SPACE, **DIVERGENT, pitch=3.0),
    "curved cone": lambda: pl.ConeBeam(**SPACE, **DIVERGENT, pitch=3.0, detector="curved"),
}


def differences(function, value, step=1e-5):
    value = np.asarray(value, float)
    steps = step * np.eye(value.size).reshape(-1, *value.shape)
    return np.reshape(
        [(function(value + h) - function(value - h)) / (2 * step) for h in steps], value.shape
    )


@pytest.mark.parametrize("operator", ["project", "backproject"])
@pytest.mark.parametrize("kind", GEOMETRIES)
def test_scanner_parameters(kind, operator):
    geometry = GEOMETRIES[kind]()
    ndim = len(geometry.volume_shape)
    blob = Gaussian([7, -5, 4][:ndim], 9)
    volume, weights = blob.volume(geometry), Gaussian([-3, 2, -2][:ndim], 12).sinogram(geometry)
    names = [
        n
        for n in geometry.get_config()["arguments"]
        if not n.endswith(("shape", "detector", "pixel")) and not n.startswith("volume")
    ]
    variables = {name: tf.Variable(getattr(geometry, name), dtype=tf.float64) for name in names}
    with tf.GradientTape() as tape:
        learnable = geometry.replace(**variables)
        product = (
            pl.project(volume, learnable) * weights
            if operator == "project"
            else pl.backproject(weights, learnable) * volume
        )
    for name, gradient in tape.gradient(product, variables).items():
        if operator == "backproject" and name != "detector_offset":
            continue  # the same op computes both

        def exact(value, name=name):
            return np.vdot(blob.integrals(*rays_of(geometry.replace(**{name: value}))), weights)

        assert relative_error(gradient, differences(exact, getattr(geometry, name))) < 0.01, name


@pytest.mark.parametrize("kind", ["parallel", "fan", "curved fan", "parallel 3d", "helical"])
def test_the_volumes_place_and_spacing_in_project(kind):
    """The same voxels at another place and spacing are a blob that is moved and stretched."""
    geometry = GEOMETRIES[kind]()
    ndim = len(geometry.volume_shape)
    blob, weights = (
        Gaussian([7, -5, 4][:ndim], 9),
        Gaussian([-3, 2, -2][:ndim], 12).sinogram(geometry),
    )
    start = {"volume_offset": np.zeros(ndim), "volume_spacing": geometry.volume_spacing}

    def exact(volume_offset, volume_spacing):
        stretch = np.append(volume_spacing[::-1] / start["volume_spacing"][::-1], [1] * (3 - ndim))
        point, ray = rays_of(geometry)
        point, ray = (point - np.pad(volume_offset[::-1], (0, 3 - ndim))) / stretch, ray / stretch
        speed = np.linalg.norm(ray, axis=-1)
        return np.vdot(blob.integrals(point, ray / speed[..., None]) / speed, weights)

    variables = {name: tf.Variable(value) for name, value in start.items()}
    with tf.GradientTape() as tape:
        product = pl.project(blob.volume(geometry), geometry.replace(**variables)) * weights
    for name, gradient in tape.gradient(product, variables).items():
        expected = differences(lambda x, name=name: exact(**{**start, name: x}), start[name])
        assert relative_error(gradient, expected) < 0.01, name


@pytest.mark.parametrize("kind", ["parallel", "fan", "curved fan", "curved cone"])
def test_the_volumes_place_and_spacing_in_fbp(kind):
    """fbp samples the blob at the voxels' centres, wherever those are."""
    geometry = GEOMETRIES[kind]()
    ndim = len(geometry.volume_shape)
    geometry = geometry.replace(
        angles=circle(48),
        volume_shape=(21, 23, 25)[:ndim],
        volume_spacing=np.full(ndim, 0.93),
        volume_offset=np.full(ndim, 0.1),
    )
    if ndim == 3:
        geometry = geometry.replace(
            pitch=0, source_isocenter_distance=900, source_detector_distance=1400
        )
    blob = Gaussian([7, -5, 4][:ndim], 9)
    variables = {
        name: tf.Variable(getattr(geometry, name)) for name in ("volume_offset", "volume_spacing")
    }
    with tf.GradientTape() as tape:
        image = pl.fbp(blob.sinogram(geometry), geometry.replace(**variables))
    for name, gradient in tape.gradient(image, variables).items():
        expected = differences(
            lambda x, name=name: blob.volume(geometry.replace(**{name: x})).sum(dtype=float),
            getattr(geometry, name),
            1e-2,
        )
        assert relative_error(gradient, expected) < 0.01, name


@pytest.mark.parametrize(
    ("kind", "degrees", "offset"),
    [("parallel", 180, 0), ("fan", 360, 0), ("fan", 240, 0), ("curved fan", 360, 40)],
)
def test_fbp_is_stationary_when_scanner_and_data_move_together(kind, degrees, offset):
    """The image does not depend on the scanner, so both ways to it must cancel."""
    geometry = GEOMETRIES[kind]().replace(
        angles=circle(120, degrees), detector_offset=[offset + 0.1], volume_shape=(61, 63)
    )
    blob, weights = Gaussian([7, -5], 9), Gaussian([-3, 2], 6).volume(geometry)
    names = [
        "detector_offset",
        "detector_spacing",
        "angles",
        *(DIVERGENT if kind != "parallel" else ()),
    ]
    variables = {name: tf.Variable(getattr(geometry, name), dtype=tf.float64) for name in names}
    sinogram = tf.constant(blob.sinogram(geometry))
    with tf.GradientTape() as tape:
        tape.watch(sinogram)
        loss = tf.reduce_sum(pl.fbp(sinogram, geometry.replace(**variables)) * weights)
    gradients, by_data = tape.gradient(loss, [variables, sinogram])
    for name in names:
        value = np.asarray(getattr(geometry, name))
        direction = np.sin(value + 1) if name == "angles" else np.ones_like(value)
        changes = (
            blob.integrals(*rays_of(geometry.replace(**{name: value + 1e-5 * direction})))
            - blob.integrals(*rays_of(geometry.replace(**{name: value - 1e-5 * direction})))
        ).reshape(by_data.shape) / 2e-5
        terms = by_data.numpy() * changes
        assert abs(np.vdot(gradients[name], direction) + terms.sum()) < 0.01 * abs(terms).sum(), (
            name
        )


def rays_of_vectors(vectors, geometry):
    """The starts and unit directions of a flat detector's rays, from `[views, 4, 3]`."""
    first, centre, u, v = vectors[:, :, None, None].swapaxes(0, 1)
    rows, columns = cell_centres((1, *geometry.detector_shape)[-2:], 1, 0)
    pixels = centre + u * columns[:, None] + v * rows[:, None, None]
    rays = first if isinstance(geometry, pl.ParallelBeam) else pixels - first
    return pixels, rays / np.linalg.norm(rays, axis=-1, keepdims=True)


def exact_from_vectors(blob, vectors, geometry):
    spare = 3 - vectors.shape[-1]
    rays = rays_of_vectors(np.pad(vectors, [(0, 0), (0, spare), (0, spare)]), geometry)
    return blob.integrals(*rays).reshape(geometry.sinogram_shape)


def from_vectors(vectors, geometry):
    kept = ("volume_shape", "volume_spacing", "detector_shape")
    return geometry.from_vectors(vectors, **{name: getattr(geometry, name) for name in kept})


@pytest.mark.parametrize("operator", ["project", "backproject"])
@pytest.mark.parametrize("kind", ["parallel", "fan", "helical"])
def test_vectors(kind, operator):
    geometry = GEOMETRIES[kind]().replace(angles=[0.3, 1.2])
    ndim = len(geometry.volume_shape)
    blob, weights = (
        Gaussian([7, -5, 4][:ndim], 9),
        Gaussian([-3, 2, -2][:ndim], 12).sinogram(geometry),
    )
    vectors = tf.Variable(geometry.vectors + 0.02 * noise(*geometry.vectors.shape))
    with tf.GradientTape() as tape:
        learnable, volume = from_vectors(vectors, geometry), blob.volume(geometry)
        product = (
            pl.project(volume, learnable) * weights
            if operator == "project"
            else pl.backproject(weights, learnable) * volume
        )
    gradient = tape.gradient(product, vectors)
    expected = differences(
        lambda x: np.vdot(exact_from_vectors(blob, x, geometry), weights), vectors.numpy()
    )
    for row in range(ndim + 1):
        assert relative_error(gradient[:, row], expected[:, row]) < 0.01, row


@pytest.mark.parametrize("form", ["parallel", "fan", "vectors", "matrices"])
def test_fbp_by_vectors_and_matrices(form):
    """On an exact circle, where the fit of the orbit is at its most delicate."""
    if form in GEOMETRIES:
        orbit = GEOMETRIES[form]().replace(angles=circle(41), volume_shape=(41, 43))
    else:
        orbit = GEOMETRIES["helical"]().replace(
            pitch=0, angles=circle(25), volume_shape=(15, 17, 19), detector_shape=(51, 101)
        )
    ndim = len(orbit.volume_shape)
    sinogram = Gaussian([7, -5, 4][:ndim], 9).sinogram(orbit)
    weights = Gaussian([-3, 2, -2][:ndim], 6).volume(orbit)
    start = matrices_of(orbit) if form == "matrices" else orbit.vectors

    def loss(value):
        if form == "matrices":
            shapes = {"volume_shape": orbit.volume_shape, "detector_shape": orbit.detector_shape}
            geometry = pl.ConeBeam.from_matrices(value, **shapes)
        else:
            geometry = from_vectors(value, orbit)
        return tf.reduce_sum(tf.cast(pl.fbp(sinogram, geometry) * weights, tf.float64))

    variable = tf.Variable(start)
    with tf.GradientTape() as tape:
        value = loss(variable)
    gradient = tape.gradient(value, variable).numpy()
    for seed in range(3):
        step = 3e-4 * noise(*start.shape, seed=seed) * np.linalg.norm(start, axis=-1, keepdims=True)
        if form == "matrices":
            step[..., :3] /= 100
        expected = (loss(start + step) - loss(start - step)) / 2
        assert abs(np.vdot(gradient, step) - expected) < 0.02 * np.linalg.norm(gradient * step)


def test_matrices_for_each_item():
    orbit = GEOMETRIES["helical"]().replace(
        pitch=0, angles=[0.4], detector_shape=(41, 43), detector_spacing=3.3
    )
    matrices = np.stack([matrices_of(orbit), -2 * matrices_of(orbit.replace(angles=[2.0]))]) / 250
    matrices[..., :3] += 1e-5 * noise(2, 1, 3, 3)
    blob, weights = Gaussian([7, -5, 4], 9), Gaussian([-3, 2, -2], 12).sinogram(orbit)

    def exact(matrices):
        inverse = np.linalg.inv(matrices[..., :3])
        rays = np.einsum(
            "bnij,jvu->bnvui", inverse, [*np.indices((41, 43))[::-1], np.ones((41, 43))]
        )
        sources = -(inverse @ matrices[..., 3:])[:, :, None, None, :, 0]
        return np.sum(
            blob.integrals(sources, rays / np.linalg.norm(rays, axis=-1, keepdims=True)) * weights
        )

    volumes = np.stack([blob.volume(orbit)] * 2)

    @tf.function
    def gradient(matrices):
        with tf.GradientTape() as tape:
            tape.watch(matrices)
            geometry = pl.ConeBeam.from_matrices(
                matrices, volume_shape=orbit.volume_shape, detector_shape=(41, 43), rays_per_pixel=1
            )
            product = pl.project(volumes, geometry) * weights
        return tape.gradient(product, matrices)

    assert (
        relative_error(gradient(tf.constant(matrices)), differences(exact, matrices, 1e-7)) < 0.01
    )


def test_a_variable_is_read_at_every_call():
    offset, volume = tf.Variable(0.0), noise(5, 9, 8)
    geometry = small_geometry("cone", detector_offset=(0.5, offset))
    function = tf.function(lambda: pl.project(volume, geometry))
    function()
    offset.assign(2.0)
    expected = pl.project(volume, small_geometry("cone", detector_offset=(0.5, 2.0)))
    assert relative_error(function(), expected) < 1e-6
    assert relative_error(pl.project(volume, geometry), expected) < 1e-6


def test_a_fixed_geometry_computes_no_geometry_gradient():
    def op_types(geometry):
        function = tf.function(lambda x: tf.gradients(pl.project(x, geometry), x))
        return {
            op.type
            for op in function.get_concrete_function(tf.TensorSpec([11, 14])).graph.get_operations()
        }

    assert "PyronnGeometryGradient" not in op_types(small_geometry("fan"))
    assert "PyronnGeometryGradient" in op_types(
        small_geometry("fan", angles=tf.Variable(circle(7)))
    )


def test_higher_derivatives_by_the_geometry_raise():
    angles, volume = tf.Variable(circle(7)), noise(11, 14)
    geometry = small_geometry("fan", angles=angles)
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            sinogram = pl.project(volume, geometry)
        gradient = inner.gradient(sinogram, angles)
    with pytest.raises(NotImplementedError, match="first-order, reverse-mode derivatives only"):
        outer.gradient(gradient, angles)
    with (
        pytest.raises(NotImplementedError, match="first-order"),
        tf.autodiff.ForwardAccumulator(angles, tf.ones_like(angles)),
    ):
        pl.project(volume, geometry)


def integrated_and_differenced(function, start, step, weights, count=8):
    """The change of `<function, weights>` over a step either way, by gradients and by values."""
    slopes = []
    for t in (np.arange(count) + 0.5) * 2 / count - 1:
        value = tf.constant(start + t * step, tf.float64)
        with tf.GradientTape() as tape:
            tape.watch(value)
            product = function(value) * weights
        slopes.append(np.vdot(tape.gradient(product, value), step))
    change = np.float64(function(start + step)) - np.float64(function(start - step))
    return 2 * np.mean(slopes), np.vdot(change, weights)


ROUGH = pl.ParallelBeam(volume_shape=(16, 16), detector_shape=25, angles=circle(12, start=5))


def test_parallel_fbp_follows_its_gradient_as_opposite_views_part():
    sinogram = pl.phantoms.random_ellipses(seed=1).sinogram(ROUGH) + 1
    by_gradient, by_values = integrated_and_differenced(
        lambda angles: pl.fbp(sinogram, ROUGH.replace(angles=angles)),
        ROUGH.angles,
        1e-3 * noise(12),
        abs(noise(16, 16)),
        count=24,
    )
    assert by_gradient == pytest.approx(by_values, rel=0.02)


@pytest.mark.parametrize(
    ("beside", "weights", "agree"),
    [(0, None, True), (1, None, False), (1, np.ones((12, 25)), True)],
)
def test_sirt_jumps_only_where_a_ray_with_data_enters_the_volume(beside, weights, agree):
    """It divides by a ray's chord, so a grazing ray counts in full. No gradient holds that step."""
    sinogram = Gaussian([1, -1], 2).sinogram(ROUGH) + beside
    by_gradient, by_values = integrated_and_differenced(
        lambda shift: pl.sirt(sinogram, ROUGH.replace(detector_offset=shift), 2, weights=weights),
        0.3,
        0.1,
        Gaussian([4, 3], 8).volume(ROUGH),
    )
    assert (by_gradient == pytest.approx(by_values, rel=0.05)) == agree
