"""torch.compile with fullgraph=True, torch.export and the ops' registration."""

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad
from torch.utils import checkpoint, flop_counter

import pyronn_layers.torch as pl
from pyronn_layers.torch import _eager_op, _ops
from tests.support import OPERATORS, circle, input_for, noise, small_geometry

from .support import assert_close, compiled, parameter, tensor

CALLS = {
    "project": lambda y, g: pl.project(pl.backproject(y, g), g),
    "fbp": lambda y, g: pl.fbp(y, g, "hann"),
    "sirt": lambda y, g: pl.sirt(y, g, 2, minimum=0.0),
    "cgls": lambda y, g: pl.cgls(y, g, iterations=2),
    "tv_reconstruct": lambda y, g: pl.tv_reconstruct(y, g, 0.1, 2),
    "operator_norm": lambda y, g: y * pl.operator_norm(g, 2).to(y.device),
}


def assert_compiles(function, inputs, variables, backend="aot_eager"):
    """The values and the gradients are those of an eager call."""
    results = function(*inputs), compiled(function, backend)(*inputs)
    assert_close(*results)
    upstream = tensor(noise(*results[0].shape, seed=5))
    for pair in zip(*(torch.autograd.grad(y, variables, upstream) for y in results), strict=True):
        assert_close(*pair, 1e-3)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("learnable", [False, True])
def test_values_and_gradients(name, learnable):
    offset, y = parameter(0.3), parameter(noise(2, 7, 23))
    geometry = small_geometry("fan", detector_offset=offset if learnable else 0.3)
    assert_compiles(CALLS[name], (y, geometry), [y, offset] if learnable else [y])


def test_inductor_with_a_learnable_geometry_and_filter():
    offset, x = parameter(0.3), parameter(noise(2, 11, 14))
    fixed = small_geometry("fan")
    geometry = fixed.replace(detector_offset=offset)
    response = parameter(pl.filter_response("hann", fixed))

    def function(x):
        return pl.fbp(pl.project(x.transpose(1, 2).mT, geometry).relu(), fixed, response)

    assert_compiles(function, (x,), [x, offset, response], "inductor")


def test_other_geometries_batches_options_and_values_are_not_mistaken_for_the_first():
    function = compiled(
        lambda y, g, count, cutoff: pl.sirt(y, g, count) + pl.fbp(y, g, cutoff=cutoff),
        dynamic=False if torch.__version__ < "2.7" else None,  # its FFT takes no symbolic size
    )
    for k in range(1, 4):  # each geometry is gone before the next is made
        y = tensor(noise(k + 1, 7, 23))
        arguments = y, small_geometry("fan", detector_offset=0.1 * k), k, 1 / k
        assert_close(function(*arguments), function.__wrapped__(*arguments))
        del arguments


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_any_number_of_geometries_share_two_graphs(backend):
    def function(x, geometry):
        sinogram = pl.project(2 * x, geometry).relu()
        image = pl.fbp(sinogram, geometry.replace(volume_offset=x.mean()), "hann")
        return (image + pl.cgls(sinogram, geometry, 2)).sin() / pl.operator_norm(geometry, 2)

    # With dynamic=True even the first geometry is an input, which saves Inductor much time.
    graph = compiled(function, backend, dynamic=backend == "inductor" or None)
    x, results = parameter(noise(2, 11, 14)), []
    for k in range(10):  # The arcs and the pixels' widths call for different weights and rays.
        changes = {"angles": circle(7, 360 - 15 * k), "detector_spacing": 1.2 + 0.3 * k}
        with torch.compiler.set_stance("fail_on_recompile" if k > 1 else "default"):
            results.append([call(x, FAN.replace(**changes)) for call in (graph, function)])
    for pair in results:  # By now the geometries are gone.
        assert_close(*pair, 1e-4)
        assert_close(*(torch.autograd.grad(y.square().sum(), x)[0] for y in pair), 1e-3)
    assert not _eager_op._graphs  # Nothing is kept after the gradients.


def test_a_compiled_call_reads_the_tensors_of_its_geometry_anew():
    offset, x = parameter(0.0), tensor(noise(5, 9, 8))
    geometry = small_geometry("cone", detector_offset=(0.1, offset))
    function = compiled(lambda x: pl.project(x, geometry))
    function(x)
    with torch.no_grad():
        offset += 1.5
    with torch.compiler.set_stance("fail_on_recompile"):
        result = function(x)
    assert_close(result, pl.project(x, small_geometry("cone", detector_offset=(0.1, 1.5))))


def test_a_learnable_geometry_keeps_its_number_of_rays():
    coarse = small_geometry("fan", detector_spacing=4.0)
    geometry, y = coarse.replace(detector_offset=parameter(0.3)), tensor(noise(7, 23))
    assert_close(compiled(lambda y: pl.sirt(y, geometry, 1))(y), pl.sirt(y, coarse, 1))


FAN = small_geometry("fan")
VECTORS = FAN.vectors
BUILDS = {
    "replace": lambda t: FAN.replace(detector_offset=t),
    "chain": lambda t: FAN.moved(translation=[t, 0.2]).select_views(slice(1, None, 2)),
    "fixed": lambda t: FAN.replace(detector_offset=t).fixed(),
    "drawn": lambda t: FAN.select_views(torch.arange(3, device=t.device) * 2 + t.long()),
    "constructor": lambda t: pl.ParallelBeam(
        volume_shape=FAN.volume_shape, detector_shape=FAN.sinogram_shape[1], angles=[0.1, t, 2.0]
    ),
    "from_vectors": lambda t: pl.FanBeam.from_vectors(
        VECTORS, volume_shape=(11, 14), detector_shape=23, volume_offset=t
    ),
}


IS_OLD = torch.__version__ < "2.13"


@pytest.mark.parametrize("name", BUILDS)
def test_a_geometry_that_is_built_inside(name):
    if IS_OLD and name in ("constructor", "from_vectors"):
        pytest.skip("older versions of Dynamo cannot trace locals()")
    x, value = parameter(noise(11, 14)), parameter(1.313)
    variables = [x] if name in ("fixed", "drawn") else [x, value]
    assert_compiles(lambda x, value: pl.project(x, BUILDS[name](value)), (x, value), variables)


@pytest.mark.skipif(IS_OLD, reason="older versions of Dynamo cannot rebuild the object")
def test_a_geometry_that_leaves_compiled_code_is_like_any_other():
    geometry = compiled(lambda t: FAN.replace(detector_offset=2 * t).moved(rotation=0.1))(
        tensor(0.25)
    )
    assert type(geometry) is pl.FanBeam and geometry.sinogram_shape == (7, 23)
    assert_close(geometry.vectors, FAN.replace(detector_offset=0.5).moved(rotation=0.1).vectors)


def test_a_numpy_filter():
    geometry, y = small_geometry("fan"), tensor(noise(7, 23))
    response = pl.filter_response("hann", geometry)
    assert_close(compiled(lambda y: pl.fbp(y, geometry, response))(y), pl.fbp(y, geometry, "hann"))


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_a_graph_checks_values_when_it_runs(backend):
    offset, y = parameter(0.3), tensor(noise(7, 23))
    geometry = small_geometry("fan", detector_offset=offset)
    function = compiled(lambda y: pl.fbp(y, geometry, weighting="displaced"), backend)
    function(y)
    offset.data.fill_(40.0)
    with pytest.raises(ValueError, match="reaches across the rotation axis"):
        function(y)


def test_transforms_inside_a_compiled_function():
    geometry, x = small_geometry("fan"), tensor(noise(3, 11, 14))

    def function(x):
        gradient = torch.func.grad(lambda x: pl.project(x, geometry).square().sum() / 2)
        return torch.vmap(gradient)(x), torch.func.jvp(gradient, (x,), (x,))[1]

    for result in compiled(function)(x):
        assert_close(result, pl.backproject(pl.project(x, geometry), geometry))


@pytest.mark.parametrize("kind", ["Projection", "FilteredBackprojection"])
def test_a_smaller_last_batch_with_views_for_each_item(kind):
    module = getattr(pl, kind)(FAN)
    item = (11, 14) if kind == "Projection" else (7, 23)
    function = compiled(
        module, dynamic=False if torch.__version__ < "2.7" and item[0] == 7 else None
    )
    for batch in (4, 3):
        inputs = tensor(noise(batch, 1, *item)), tensor(circle(7) + noise(batch, 1))
        assert_close(function(*inputs), module(*inputs))


def test_the_learnable_geometry_of_a_module_is_passed_to_a_function():
    offset, y = parameter(0.3), parameter(noise(7, 23))
    module = pl.Projection(FAN.replace(detector_offset=offset))
    assert_compiles(lambda y: pl.fbp(y, module.geometry), (y,), [y, offset])


def test_a_mode_that_only_observes_changes_no_result():
    spacing, y = parameter(4.0), parameter(noise(7, 23))

    def solve(y):
        return pl.sirt(y, FAN.replace(detector_spacing=spacing), 2)

    def keeping_copies():
        return checkpoint.create_selective_checkpoint_contexts([torch.ops.aten._to_copy.default])

    expected = solve(y)
    with flop_counter.FlopCounterMode(display=False):
        assert_close(solve(y), expected)
    result = checkpoint.checkpoint(solve, y, use_reentrant=False, context_fn=keeping_copies)
    assert_close(result, expected)
    gradients = (torch.autograd.grad(x.square().sum(), [y, spacing]) for x in (result, expected))
    for pair in zip(*gradients, strict=True):
        assert_close(*pair)


def test_a_module_with_a_second_input():
    offset, angles = parameter(0.3), parameter(np.stack([circle(7), circle(7, start=9.0)]))
    module = pl.Projection(small_geometry("fan", detector_offset=offset, rays_per_pixel="auto"))
    x = parameter(noise(2, 3, 11, 14))
    assert_compiles(module, (x, angles), [x, offset, angles])


def test_data_consistency_with_weights_and_a_damping_that_trains():
    module = pl.DataConsistency(FAN, 2, 5.0, trainable_damping=True)
    inputs = parameter(noise(11, 14)), parameter(noise(7, 23)), parameter(abs(noise(7, 23, seed=1)))
    assert_compiles(module, inputs, [*inputs, module.log_damping])


def test_a_solver_with_weights_subsets_and_a_tolerance():
    y, weights = parameter(noise(7, 23)), tensor(abs(noise(7, 23, seed=1)))

    def solve(y, weights):
        return pl.sirt(y, FAN, 2, weights=weights, subsets=2, tolerance=1e-3)

    assert_compiles(solve, (y, weights), [y])


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_model_is_saved_and_trains(strict, tmp_path):
    geometry, x = small_geometry("fan"), parameter(noise(2, 11, 14))
    model = torch.nn.Sequential(
        pl.Projection(geometry.replace(detector_offset=parameter(0.5))),
        pl.FilteredBackprojection(geometry, trainable_filter=True),
    ).to(x.device)
    torch.export.save(torch.export.export(model, (x,), strict=strict), tmp_path / "model.pt2")
    loaded = torch.export.load(tmp_path / "model.pt2").module()
    assert_close(loaded(x), model(x))
    gradients = (
        torch.autograd.grad(m(x).square().sum(), [x, *m.parameters()]) for m in (loaded, model)
    )
    for pair in zip(*gradients, strict=True):
        assert_close(*pair, 1e-4)


@pytest.mark.skipif(torch.__version__ < "2.7", reason="it cannot tell that it exports")
def test_export_does_not_silently_freeze_the_parameter_of_a_stored_geometry():
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.spacing = parameter(4.0)
            self.geometry = small_geometry("fan", detector_spacing=self.spacing)

        def forward(self, x):
            return pl.project(x, self.geometry)

    model, x = Model(), tensor(noise(11, 14))
    with pytest.raises(ValueError, match="they would become constants"):
        torch.export.export(model, (x,), strict=False)
    with torch.no_grad():
        assert_close(torch.export.export(model, (x,), strict=False).module()(x), model(x))


@pytest.mark.skipif(torch.__version__ < "2.7", reason="its FFT takes no symbolic size")
@pytest.mark.parametrize("kind", ["Backprojection", "FilteredBackprojection"])
def test_an_exported_module_takes_any_batch(kind):
    module, y = getattr(pl, kind)(FAN.replace(detector_spacing=4.0)), tensor(noise(5, 7, 23))
    program = torch.export.export(module, (y[:2],), dynamic_shapes=({0: torch.export.Dim("b")},))
    for batch in (y, y[:1]):
        assert_close(program.module()(batch), module(batch))


@pytest.mark.parametrize("decomposed", [False, True])
def test_an_exported_projection_has_every_derivative(decomposed):
    x, tangent = (tensor(noise(2, 11, 14, seed=seed)) for seed in (0, 1))
    program = torch.export.export(pl.Projection(FAN), (x,))
    loaded = (program.run_decompositions() if decomposed else program).module()
    expected = pl.project(tangent, FAN)
    assert_close(torch.func.jvp(loaded, (x,), (tangent,))[1], expected)
    with forward_ad.dual_level():
        result = loaded(forward_ad.make_dual(x, tangent))
        assert_close(forward_ad.unpack_dual(result).tangent, expected)
    gradient = torch.vmap(torch.func.grad(lambda x: (loaded(x) * expected).sum()))(x[None])
    assert_close(gradient[0], pl.backproject(expected, FAN))


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_data_consistency_gives_values_and_refuses_gradients(strict, tmp_path):
    module, inputs = pl.DataConsistency(FAN, 1), (tensor(noise(11, 14)), tensor(noise(7, 23)))
    torch.export.save(torch.export.export(module, inputs, strict=strict), tmp_path / "model.pt2")
    loaded = torch.export.load(tmp_path / "model.pt2").module()
    result = loaded(inputs[0].requires_grad_(), inputs[1])
    assert_close(result, module(*inputs))
    with pytest.raises(NotImplementedError, match="exported program has no gradient"):
        result.sum().backward()
    with pytest.raises(NotImplementedError, match="exported program has no gradient"):
        torch.func.jvp(loaded, inputs, inputs)


@pytest.mark.parametrize("name", OPERATORS)
def test_make_fx_records_the_kernels(name):
    """`linearize` traces with real tensors, and would take a direct call for a constant."""
    geometry, call = small_geometry("fan"), getattr(pl, name)
    x, tangent = (tensor(input_for(name, geometry, seed=seed)) for seed in (0, 1))
    _, linear = torch.func.linearize(lambda x: call(x, geometry), x)
    assert_close(linear(tangent), call(tangent, geometry))


@pytest.mark.parametrize("operator", ["project", "voxel_backproject"])
def test_opcheck(operator):
    scan = small_geometry("cone")._scan
    vectors, settings = torch.tensor(scan.op_vectors()), scan.settings[:5]
    volume, sinogram = tensor(noise(2, 5, 9, 8)), tensor(noise(2, 7, 7, 17))
    data, pair = (volume, "ray") if operator == "project" else (sinogram, "voxel")
    torch.library.opcheck(_ops.gradient_op, (volume, sinogram, vectors, pair, *settings))
    arguments = data.requires_grad_(), vectors.requires_grad_(), operator, *settings
    assert set(torch.library.opcheck(_ops.apply_op, arguments).values()) == {"SUCCESS"}
