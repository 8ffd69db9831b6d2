"""Tests that need two CPU devices. `test_sharding.py` runs them in a process that has those."""

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import pyronn_layers.jax as pl
import pyronn_layers.numpy as reference
from tests.support import OPERATORS, circle, input_for, relative_error, small_geometry

FAN = small_geometry("fan")
BY_ITEM = PartitionSpec("items")
WAYS = [AxisType.Auto]
if jax.__version_info__ >= (0, 10):
    WAYS += [AxisType.Explicit, "shard_map"]
each_mesh = pytest.mark.parametrize("kind", WAYS[:2])


def sharded(array, kind=AxisType.Auto, spec=BY_ITEM):
    mesh = jax.make_mesh((2,), ("items",), axis_types=(kind,), devices=jax.devices("cpu"))
    return jax.device_put(array, NamedSharding(mesh, spec))


def run_without_gathering(function, *arguments):
    compiled = jax.jit(function).lower(*arguments).compile()
    assert "all-gather" not in compiled.as_text()
    return compiled(*arguments)


@each_mesh
@pytest.mark.parametrize("geometries", [1, 2])
@pytest.mark.parametrize("operator", OPERATORS)
def test_each_device_takes_its_own_items(operator, geometries, kind):
    geometry = FAN.replace(angles=[circle(7, start=20 * k) for k in range(geometries)])
    x = input_for(operator, geometry, 2, 3)
    result = run_without_gathering(lambda x: getattr(pl, operator)(x, geometry), sharded(x, kind))
    assert [len(shard.data) for shard in result.addressable_shards] == [1, 1]
    assert relative_error(result, getattr(reference, operator)(x, geometry)) < 1e-5


@each_mesh
def test_fbp_of_a_gapped_displaced_and_rolled_scan(kind):
    angles = np.delete(circle(72), [5, 6])
    cone = small_geometry("cone", angles=angles, detector_offset=(0, 3), detector_roll=0.1)
    y = input_for("fbp", cone, 2)
    assert relative_error(pl.fbp(sharded(y, kind), cone), reference.fbp(y, cone)) < 1e-5


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("operator", ["project", "fbp"])
def test_a_gradient_in_blocks_of_views(operator, way, monkeypatch):
    cone = small_geometry("cone", detector_roll=0.12, rays_per_pixel=2)
    x = input_for(operator, cone, 4)
    expected = (getattr(reference, operator)(x, cone) ** 2).sum((1, 2, 3))
    monkeypatch.setattr("pyronn_layers._core.blocks.LEAST_BYTES", 20_000)
    given = sharded(x, AxisType.Auto if way == "shard_map" else way)
    gradient = jax.grad(lambda x: (getattr(pl, operator)(x, cone) ** 2).sum() / 2)
    if way == "shard_map":
        gradient = jax.shard_map(
            gradient, mesh=given.sharding.mesh, in_specs=BY_ITEM, out_specs=BY_ITEM
        )
    found = np.asarray(run_without_gathering(gradient, given))
    assert relative_error((found * x).sum((1, 2, 3)), expected) < 1e-4


@each_mesh
def test_without_jit(kind):
    x = input_for("project", FAN, 4)
    result = pl.project(sharded(x, kind), FAN)
    assert [len(shard.data) for shard in result.addressable_shards] == [2, 2]
    assert relative_error(pl.cgls(result, FAN, 2), reference.cgls(result, FAN, 2)) < 1e-4


@each_mesh
def test_an_item_that_is_cut_is_gathered(kind):
    x = input_for("project", FAN, 2)
    result = pl.project(sharded(x, kind, PartitionSpec(None, None, "items")), FAN)
    assert relative_error(result, reference.project(x, FAN)) < 1e-5


def loss(x, offset):
    return (pl.project(x, FAN.replace(detector_offset=offset)) ** 2).sum()


@pytest.mark.parametrize("way", WAYS)
def test_the_gradient_by_a_geometry_sums_over_the_devices(way):
    x, function = input_for("project", FAN, 4), loss
    by_item = jax.jit(jax.vmap(jax.grad(loss, (0, 1)), (0, None)))(x, 0.4)
    x = sharded(x, AxisType.Auto if way == "shard_map" else way)
    if way == "shard_map":
        function = jax.shard_map(
            lambda *given: jax.lax.psum(loss(*given), "items"),
            mesh=x.sharding.mesh,
            in_specs=(BY_ITEM, PartitionSpec()),
            out_specs=PartitionSpec(),
        )
    run = run_without_gathering if len(WAYS) > 1 else lambda f, *given: jax.jit(f)(*given)
    by_data, by_offset = run(jax.grad(function, (0, 1)), x, 0.4)
    assert relative_error(by_data, by_item[0]) < 1e-5
    assert float(by_offset) == pytest.approx(float(by_item[1].sum()), rel=1e-4)


@pytest.mark.parametrize("solver", ["sirt", "cgls"])
@pytest.mark.parametrize("way", WAYS)
def test_solvers(way, solver):
    y, geometry = input_for("fbp", FAN, 4), FAN.replace(rays_per_pixel=1)
    given = sharded(y, AxisType.Auto if way == "shard_map" else way)

    def solve(y):
        return getattr(pl, solver)(y, geometry, 3)

    if way == "shard_map":
        solve = jax.shard_map(solve, mesh=given.sharding.mesh, in_specs=BY_ITEM, out_specs=BY_ITEM)
    expected = getattr(reference, solver)(y, geometry, 3)
    assert relative_error(run_without_gathering(solve, given), expected) < 1e-4
