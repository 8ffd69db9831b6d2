"""JAX's transformations of the operators, without 64-bit mode."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pyronn_layers.jax as pl
import pyronn_layers.numpy as reference
from pyronn_layers._core.solvers.consistency import data_consistency
from pyronn_layers.jax._backend import BACKEND
from pyronn_layers.jax._tracing import enable_x64
from tests.support import (
    circle,
    in_unit,
    input_for,
    matrix_of,
    noise,
    relative_error,
    small_geometry,
)

pytestmark = pytest.mark.filterwarnings("error:Explicitly requested dtype")

FAN = small_geometry("fan")
X, Y = noise(11, 14), noise(7, 23, seed=1)


@pytest.mark.parametrize("geometries", [1, 2])
def test_vmap_is_one_call_of_the_kernel(geometries):
    geometry = FAN.replace(angles=[circle(7, start=20 * k) for k in range(geometries)])
    x = noise(2, 3, 11, 14)
    mapped = jax.jit(jax.vmap(lambda x: pl.project(x, geometry), 1, 1))
    assert relative_error(mapped(x), reference.project(x, geometry)) < 1e-6
    assert mapped.lower(x).as_text().count("custom_call @pyronn") == 1


@pytest.mark.parametrize("offset", [0.3, jnp.float32(0.3), "traced"])
def test_linear_transpose(offset):
    def transposed(given):
        geometry = FAN.replace(detector_offset=given if isinstance(offset, str) else offset)
        return jax.linear_transpose(lambda x: pl.project(x, geometry), X)(Y)[0]

    assert relative_error(jax.jit(transposed)(0.3), reference.backproject(Y, FAN)) < 1e-5


def test_a_list_of_arrays_is_a_batch():
    result = pl.project([jnp.asarray(X), jnp.asarray(2 * X, jnp.float32)], FAN)
    assert relative_error(result, reference.project([X, 2 * X], FAN)) < 1e-6


def test_jaxs_own_conjugate_gradients():
    a = matrix_of(FAN)
    right = a.T @ a @ X.ravel() + X.ravel()

    def normal(x):
        return pl.backproject(pl.project(x, FAN), FAN) + x

    solution = jax.scipy.sparse.linalg.cg(normal, np.float32(right).reshape(X.shape), tol=1e-7)[0]
    assert relative_error(solution, X) < 1e-4


def test_random_views_in_a_scan():
    chosen = jax.random.randint(jax.random.key(0), (4, 3), -7, 7)
    result = jax.lax.map(lambda views: pl.project(X, FAN.select_views(views)), chosen)
    assert relative_error(result, reference.project(X, FAN)[np.asarray(chosen)]) < 1e-5


def test_an_equal_geometry_is_not_compiled_again(caplog):
    pl.fbp(Y, FAN)
    with jax.log_compiles():
        pl.fbp(Y, small_geometry("fan"))
        assert "Compiling" not in caplog.text
        pl.fbp(Y, FAN.replace(detector_offset=0.123))
        assert "Compiling" in caplog.text


def test_64_bit_mode_changes_no_result():
    with enable_x64(True):
        result = jax.jit(lambda y, a: pl.sirt(y, FAN.replace(angles=a), 2))(Y, FAN.angles)
    assert result.dtype == np.float32
    assert relative_error(result, reference.sirt(Y, FAN, 2)) < 1e-5


@pytest.mark.parametrize("unit", [1e-9, 1e7])
def test_the_solvers_inner_products_survive_any_unit_of_length(unit):
    def solved(y, geometry):
        return jax.jit(jax.value_and_grad(lambda y: (pl.cgls(y, geometry, 3) * X).sum()))(y)

    (value, gradient), expected = solved(Y * unit, in_unit(FAN, unit)), solved(Y, FAN)
    assert float(value) == pytest.approx(np.vdot(reference.cgls(Y, FAN, 3), X), rel=1e-3)
    assert relative_error(gradient * unit, expected[1]) < 1e-3


def test_a_tolerance_under_jit_and_vmap():
    y = np.stack([reference.project(np.ones_like(X), FAN), Y])
    result = jax.jit(jax.vmap(lambda y: pl.sirt(y, FAN, 50, tolerance=0.05)))(y)
    assert relative_error(result, reference.sirt(y, FAN, 50, tolerance=0.05)) < 1e-4


def test_a_solve_has_the_gradient_of_its_exact_solution_and_no_second_one():
    def loss(image):
        return (BACKEND.call(data_consistency, image, Y, FAN, 40, 2.0) * X).sum()

    a = matrix_of(FAN)
    expected = 2 * np.linalg.solve(a.T @ a + 2 * np.eye(X.size), X.ravel())
    assert relative_error(jax.jit(jax.grad(loss))(X).ravel(), expected) < 1e-3
    with pytest.raises(NotImplementedError, match="first-order"):
        jax.grad(lambda image: jax.grad(loss)(image).sum())(X)


@pytest.mark.parametrize("views", [360, 3600])
@pytest.mark.parametrize("work", ["fbp", "gradient of fbp", "project", "backproject"])
def test_xla_holds_under_a_sinogram_and_two_volumes_and_128_mib(work, views):
    geometry = pl.ConeBeam(
        volume_shape=(256 if views == 360 else 552,) * 3,
        detector_shape=(300, 300),
        angles=circle(views),
        source_isocenter_distance=4000.0,
        source_detector_distance=5000.0,
        rays_per_pixel=2,
    )
    volume, sinogram = (
        jax.ShapeDtypeStruct(shape, np.float32)
        for shape in (geometry.volume_shape, geometry.sinogram_shape)
    )
    argument = volume if work in ("project", "gradient of fbp") else sinogram

    def function(x):
        if work == "gradient of fbp":
            return jax.linear_transpose(lambda y: pl.fbp(y, geometry), sinogram)(x)
        return getattr(pl, work)(x, geometry)

    memory = jax.jit(function).lower(argument).compile().memory_analysis()
    limit = 4 * (sinogram.size + 2 * volume.size) + 128 * 2**20
    assert memory.temp_size_in_bytes < limit


@pytest.mark.parametrize(
    ("views", "options"),
    [(circle(576, 1440), {"pitch": 4.0}), (circle(512), {"detector_roll": 0.1})],
    ids=["helix", "rolled"],
)
def test_the_gradient_of_resampled_views_takes_less_than_the_sinogram(views, options):
    geometry = pl.ConeBeam(
        volume_shape=(8, 48, 48),
        detector_shape=(32, 384),
        detector_spacing=0.275,
        angles=views - views.mean(),
        source_isocenter_distance=192.0,
        source_detector_distance=288.0,
        **options,
    )
    y = jax.ShapeDtypeStruct((6, *geometry.sinogram_shape), np.float32)
    gradient = jax.jit(jax.grad(lambda y: (pl.fbp(y, geometry) ** 2).sum()))
    assert gradient.lower(y).compile().memory_analysis().temp_size_in_bytes < 4 * y.size


def test_a_mapped_gradient_of_fbp_in_blocks(monkeypatch):
    geometry = small_geometry("cone", detector_roll=0.13)
    y, change = noise(2, *geometry.sinogram_shape[:1], 3, *geometry.sinogram_shape[1:])
    volumes, changes = (reference.fbp(each.swapaxes(0, 1), geometry) for each in (y, change))
    monkeypatch.setattr("pyronn_layers._core.blocks.LEAST_BYTES", 20_000)
    gradient = jax.jit(jax.vmap(jax.grad(lambda y: (pl.fbp(y, geometry) ** 2).sum() / 2), 1, 1))
    assert "stablehlo.while" in gradient.lower(y).as_text()
    slopes = (gradient(y) * change).sum((0, 2, 3))
    assert relative_error(slopes, (volumes * changes).sum((1, 2, 3))) < 1e-4


def test_blocks_of_views_give_the_same_values(monkeypatch):
    monkeypatch.setattr("pyronn_layers._core.blocks.LEAST_BYTES", 500)
    geometry = FAN.replace(rays_per_pixel=3, detector_offset=0.31)
    x = input_for("project", geometry, 2)
    gradient = jax.jit(jax.vmap(jax.grad(lambda x: (pl.project(x, geometry) ** 2).sum() / 2)))
    assert "stablehlo.while" in gradient.lower(x).as_text()
    expected = reference.backproject(reference.project(x, geometry), geometry)
    assert relative_error(gradient(x), expected) < 1e-5
