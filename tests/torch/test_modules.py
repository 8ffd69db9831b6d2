import copy
import io

import numpy as np
import pytest
import torch

import pyronn_layers.numpy as reference
import pyronn_layers.torch as pl
from tests.conformance.fronts.torch import DEVICE
from tests.conformance.test_solver_options import FAN, dense_solution, weights_for
from tests.support import circle, input_for, noise, small_geometry

from .support import assert_close, compiled, numpy, parameter, tensor

MODULES = {
    "project": pl.Projection,
    "backproject": pl.Backprojection,
    "fbp": pl.FilteredBackprojection,
}


def learnable_model(offset=0.3):
    geometry = small_geometry(
        "cone",
        angles=tensor(circle(7)),
        detector_offset=(0.1, parameter(offset)),
        source_isocenter_distance=parameter(30.0),
    )
    back = pl.FilteredBackprojection(geometry, "hann", trainable_filter=True)
    return torch.nn.Sequential(pl.Projection(geometry), back).to(DEVICE)


@pytest.mark.parametrize("name", MODULES)
@pytest.mark.parametrize("kind", ["fan", "cone"])
def test_channels_and_a_second_input(name, kind):
    geometry, angles = small_geometry(kind), np.stack([circle(7), circle(7, start=30.0)])
    module, x = MODULES[name](geometry), input_for(name, geometry, 2, 3)
    call = getattr(reference, name)
    assert not module.state_dict()
    assert_close(module(tensor(x)), call(x, geometry))
    expected = [call(item, geometry.replace(angles=a)) for item, a in zip(x, angles, strict=True)]
    assert_close(module(tensor(x), tensor(angles)), np.stack(expected))


def test_the_ramp_filter_scales_a_wave_by_its_frequency():
    geometry = pl.ParallelBeam(
        volume_shape=(4, 4), detector_shape=256, detector_spacing=0.5, angles=[0.0]
    )
    wave = np.cos(2 * np.pi * 0.3 * 0.5 * np.arange(256))[None]
    assert_close(pl.RampFilter(geometry)(tensor(wave))[:, 64:-64], 0.3 * wave[:, 64:-64], 1e-3)


def test_parameters_are_shared_and_other_tensors_are_buffers():
    model = learnable_model()
    names = ["0.detector_offset_1", "0.source_isocenter_distance", "1.filter"]
    assert sorted(dict(model.named_parameters())) == names
    assert {*names, "0.angles", "1.angles", "1.detector_offset_1"} < model.state_dict().keys()
    assert model[1].geometry.detector_offset[1] is model[0].detector_offset_1
    model(tensor(noise(5, 9, 8))).square().sum().backward()
    assert all(each.grad.abs().sum() > 0 for each in model.parameters())
    assert "ConeBeam" in repr(model)


def test_a_fixed_geometry_has_no_parameters():
    module = pl.Projection(small_geometry("fan", detector_offset=parameter(0.3)).fixed())
    assert list(module.state_dict()) == ["detector_offset"] and not list(module.parameters())
    assert not module(tensor(noise(11, 14))).requires_grad


def test_a_tensor_whose_gradient_would_be_lost_is_refused():
    with pytest.raises(ValueError, match=r"detector_offset must hold .* torch\.nn\.Parameter"):
        pl.Projection(small_geometry("fan", detector_offset=2 * parameter(0.3)))


def saved_and_loaded(value):
    file = io.BytesIO()
    torch.save(value, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=isinstance(value, dict))


@pytest.mark.parametrize("assign", [False, True])
def test_a_state_dict_restores_the_geometry_and_the_filter(assign):
    source, target, x = learnable_model(0.8), learnable_model(), tensor(noise(5, 9, 8))
    source[1].filter.data *= 1.5
    target(x)
    target.load_state_dict(saved_and_loaded(source.state_dict()), assign=assign)
    assert_close(target(x), source(x))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, saved_and_loaded])
def test_a_copy_has_its_own_parameters(duplicate):
    model, x = learnable_model(), tensor(noise(5, 9, 8))
    other = duplicate(model)
    other[0].detector_offset_1.data.fill_(0.8)
    assert_close(other(x), learnable_model(0.8)(x))
    assert_close(model(x), learnable_model()(x))


def test_functional_calls_over_an_ensemble():
    coarse = small_geometry("fan", detector_spacing=4.0, rays_per_pixel="auto")
    module, x = pl.Projection(coarse.replace(detector_offset=parameter(0.0))), noise(11, 14)
    results = torch.vmap(
        lambda offset: torch.func.functional_call(module, {"detector_offset": offset}, tensor(x))
    )(tensor([0.5, -1.0]))
    for result, offset in zip(results, [0.5, -1.0], strict=True):
        assert_close(result, reference.project(x, coarse.replace(detector_offset=offset)))


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16, torch.float16])
def test_a_cast_module_gives_its_type_to_the_next_convolution(dtype):
    geometry, x = small_geometry("fan"), tensor(noise(2, 1, 11, 14)).to(dtype)
    model = torch.nn.Sequential(pl.Projection(geometry), torch.nn.Conv2d(1, 1, 1)).to(x)
    assert torch.equal(model[0](x), pl.project(x, geometry).to(dtype))  # It rounds only once.
    assert model(x).dtype == compiled(model)(x).dtype == dtype


def test_it_follows_to_but_never_into_half_precision():
    model, x = learnable_model(), tensor(noise(5, 9, 8))
    expected = model(x)
    assert_close(model.bfloat16().half().float()(x), expected)
    assert {each.dtype for each in model.double().state_dict().values()} == {torch.float64}
    assert_close(model(x), expected)
    assert model.to("meta", torch.float16)[0].geometry.angles.is_meta and model[1].filter.is_meta


@pytest.mark.parametrize("given", [np.asarray, tensor, parameter])
@pytest.mark.parametrize("trainable", [False, True])
def test_a_response_is_a_buffer_or_a_parameter(given, trainable):
    geometry, y = small_geometry("fan"), noise(7, 23)
    response = given(pl.filter_response("cosine", geometry))
    module = pl.FilteredBackprojection(geometry, response, trainable_filter=trainable).to(DEVICE)
    assert list(module.state_dict()) == ["filter"]
    assert len(list(module.parameters())) == (trainable or given is parameter)
    assert_close(module(tensor(y)), reference.fbp(y, geometry, "cosine"))
    module.filter.data.zero_()
    assert given is not np.asarray or response.any()


@pytest.mark.parametrize(
    ("given", "trainable", "names"),
    [
        (float, False, []),
        (float, True, ["log_damping"]),
        (tensor, True, ["log_damping"]),
        (parameter, False, ["given_damping"]),
    ],
)
def test_data_consistency_gives_the_dense_solution(given, trainable, names):
    module = pl.DataConsistency(FAN, 40, given(6.0), trainable_damping=trainable).to(DEVICE)
    image, sinogram, weights = noise(11, 14, seed=1), noise(7, 23), weights_for(FAN)
    result = module(*map(tensor, (image, sinogram, weights)))
    assert_close(result, dense_solution(FAN, sinogram, weights, image, 6.0), 1e-4)
    assert list(dict(module.named_parameters())) == names
    if names:
        above, below = (dense_solution(FAN, sinogram, weights, image, d) for d in (6.01, 5.99))
        slope = np.vdot(above - below, image) / 0.02 * (6.0 if trainable else 1.0)
        (gradient,) = torch.autograd.grad(result, [*module.parameters()], tensor(image))
        assert gradient.item() == pytest.approx(slope, rel=2e-3)


def test_per_sample_gradients_through_data_consistency():
    module, images, y = pl.DataConsistency(FAN, 5), parameter(noise(3, 11, 14)), noise(3, 7, 23)

    def loss(image, sinogram):
        return module(image, sinogram).square().sum()

    expected = torch.autograd.grad(loss(images, tensor(y)), images)[0]
    assert_close(torch.vmap(torch.func.grad(loss))(images, tensor(y)), expected, 1e-4)


def kept_bytes(function):
    """Of the distinct arrays that the gradient keeps."""
    kept = {}

    def note(x):
        kept[x.untyped_storage().data_ptr()] = x.untyped_storage()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda _: None):
        function()
    return sum(storage.nbytes() for storage in kept.values())


def test_the_gradient_of_data_consistency_keeps_the_same_for_any_iterations():
    image, y = parameter(noise(11, 14)), tensor(noise(7, 23))
    few, many = (kept_bytes(lambda k=k: pl.DataConsistency(FAN, k)(image, y)) for k in (2, 9))
    assert 0 < few == many


def test_a_module_warns_once(recwarn):
    module = pl.Projection(small_geometry("fan", angles=parameter(np.arange(0.0, 360.0, 7.0))))
    for _ in range(3):
        module(tensor(noise(11, 14)))
    assert sum("looks like degrees" in str(each.message) for each in recwarn) == 1


def test_training_finds_the_detector_offset():
    geometry = pl.ParallelBeam(volume_shape=(32, 32), detector_shape=48, angles=circle(12))
    phantom = pl.phantoms.Phantom([1.0], [[0.1, 0.2]], [[0.6, 0.4]])
    measured = tensor(phantom.sinogram(geometry.replace(detector_offset=1.3)))
    module = pl.Projection(geometry.replace(detector_offset=parameter(0.0)))
    volume, optimizer = tensor(phantom.volume(geometry)), torch.optim.Adam(module.parameters(), 0.1)
    for _ in range(80):
        optimizer.zero_grad()
        (module(volume) - measured).square().mean().backward()
        optimizer.step()
    assert numpy(module.geometry.detector_offset) == pytest.approx(1.3, abs=0.05)
