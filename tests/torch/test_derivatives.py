"""Autograd and torch.func. tests/conformance has the derivatives' values."""

import gc

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

import pyronn_layers.torch as pl
from pyronn_layers._core import blocks
from pyronn_layers.torch import _state
from tests.support import OPERATORS, Gaussian, circle, input_for, noise, small_geometry

from .support import assert_close, parameter, tensor

each_operator = pytest.mark.parametrize("name", OPERATORS)
PER_ITEM = small_geometry("fan", angles=[circle(7), circle(7, start=20.0)])


@each_operator
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_vmap_over_data_whose_geometry_differs_per_item(name, axis):
    call, x = getattr(pl, name), tensor(input_for(name, PER_ITEM, 3, 2))
    result = torch.vmap(lambda x: call(x, PER_ITEM), axis)(x.movedim(0, axis))
    assert_close(result, torch.stack([call(each, PER_ITEM) for each in x]))


@each_operator
@pytest.mark.parametrize("data_axis", [None, 0])
def test_vmap_over_geometries_and_of_their_gradients(name, data_axis):
    # At round offsets a voxel falls on the centre of a pixel, where the loss has a kink.
    call, offsets = getattr(pl, name), tensor([0.113, -0.417, 0.713])
    x = tensor(input_for(name, PER_ITEM, 3, 2))

    def loss(offset, x):
        result = call(x, PER_ITEM.replace(detector_offset=offset))
        return result.square().sum(), result

    both = torch.vmap(torch.func.grad(loss, has_aux=True), (0, data_axis))
    gradients, results = both(offsets, x[0] if data_axis is None else x)
    for k, offset in enumerate(offsets.clone().requires_grad_()):
        value, result = loss(offset, x[0 if data_axis is None else k])
        assert_close(results[k], result)
        assert_close(gradients[k], torch.autograd.grad(value, offset)[0], 1e-3)


def test_per_sample_gradients_by_one_geometry():
    geometry, x = small_geometry("cone"), tensor(noise(3, 5, 9, 8))

    def loss(angles, x):
        return pl.project(x, geometry.replace(angles=angles)).square().sum()

    angles = parameter(geometry.angles)
    gradients = torch.vmap(torch.func.grad(loss), (None, 0))(angles, x)
    assert_close(
        gradients, torch.stack([torch.autograd.grad(loss(angles, e), angles)[0] for e in x])
    )


@each_operator
def test_every_way_to_a_jacobian_gives_the_matrix(name):
    geometry = small_geometry("fan", volume_shape=(4, 5), detector_shape=9, rays_per_pixel=2)
    x = tensor(input_for(name, geometry))

    def call(x):
        return getattr(pl, name)(x.reshape(shape), geometry).flatten()

    shape, x = x.shape, x.flatten()
    matrix = torch.stack([call(e) for e in torch.eye(len(x), device=x.device)], 1)
    assert_close(torch.func.jacrev(call)(x), matrix)
    assert_close(torch.func.jacfwd(call)(x), matrix)
    assert_close(torch.autograd.functional.jacobian(call, x, vectorize=True), matrix)
    assert_close(torch.func.hessian(lambda x: call(x).square().sum() / 2)(x), matrix.T @ matrix)
    with forward_ad.dual_level(), torch.no_grad():
        assert_close(forward_ad.unpack_dual(call(forward_ad.make_dual(0 * x, x))).tangent, call(x))


def test_the_gradient_by_an_offset_is_that_of_the_closed_form():
    blob, offset = Gaussian([2.0, -1.0], 6.0), parameter(0.3)
    fixed = pl.ParallelBeam(volume_shape=(64, 64), detector_shape=80, angles=circle(5, start=7.0))
    upstream = np.linspace(-1, 1, 80, dtype=np.float32) * np.ones((5, 1), np.float32)
    sinogram = pl.project(tensor(blob.volume(fixed)), fixed.replace(detector_offset=offset))
    sinogram.backward(tensor(upstream))
    ahead, behind = (blob.sinogram(fixed.replace(detector_offset=0.3 + h)) for h in (0.05, -0.05))
    assert offset.grad.item() == pytest.approx(np.vdot(ahead - behind, upstream) / 0.1, rel=0.01)


def test_what_a_learnable_geometry_lacks_raises():
    geometry, x, offset = small_geometry("fan"), tensor(noise(11, 14)), parameter(0.3)

    def loss(offset):
        return pl.project(x, geometry.replace(detector_offset=offset)).square().sum()

    def in_forward_mode():
        with forward_ad.dual_level():
            loss(forward_ad.make_dual(offset.detach(), torch.ones_like(offset)))

    for attempt in (
        lambda: torch.autograd.grad(loss(offset), offset, create_graph=True)[0].backward(),
        lambda: torch.func.grad(torch.func.grad(loss))(offset),
        lambda: torch.func.jvp(loss, (offset,), (torch.ones_like(offset),)),
        lambda: torch.func.hessian(loss)(offset),
        in_forward_mode,
    ):
        with pytest.raises(NotImplementedError, match="first-order, reverse-mode"):
            attempt()


def test_a_bad_geometry_is_refused_under_transforms():
    geometry, y = small_geometry("fan"), tensor(noise(7, 23))

    def loss(offset):
        return pl.fbp(y, geometry.replace(detector_offset=offset)).sum()

    with pytest.raises(ValueError, match="reaches across the rotation axis"):
        torch.vmap(torch.func.grad(loss))(tensor([0.3, 40.0]))


def test_a_geometry_that_changes_before_the_backward_pass_keeps_its_gradient():
    angles, x = parameter(circle(7)), parameter(noise(11, 14))
    result = pl.project(x, small_geometry("fan", angles=angles))
    angles.data += 1.0
    result.backward(result.detach())
    assert_close(x.grad, pl.backproject(result, small_geometry("fan", angles=circle(7))))


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpoints_and_results_changed_in_place(reentrant):
    offset, x = parameter(0.3), parameter(noise(2, 11, 14))
    geometry = small_geometry("fan", detector_offset=offset)
    expected = torch.autograd.grad(
        pl.fbp(pl.project(x, geometry).relu(), geometry).sum(), [x, offset]
    )
    checkpoint(
        lambda x: pl.fbp(pl.project(x, geometry).relu_(), geometry), x, use_reentrant=reentrant
    ).sum().backward()
    assert_close(x.grad, expected[0])
    assert_close(offset.grad, expected[1])


@pytest.mark.parametrize("name", ["backproject", "fbp"])
def test_every_derivative_through_blocks_of_views_and_the_fft(name, monkeypatch):
    geometry, call = small_geometry("fan", rays_per_pixel=2), getattr(pl, name)
    y, upstream = parameter(noise(7, 23)), parameter(noise(2, 11, 14, seed=1))
    matrix = call(torch.eye(7 * 23, device=y.device).view(-1, 7, 23), geometry).flatten(1)
    expected = (upstream.flatten(1) @ matrix.T).view(2, 7, 23)
    monkeypatch.setattr(blocks, "LEAST_BYTES", 100)
    with torch.autocast(y.device.type):
        result = call(y, geometry)
    (both,) = torch.autograd.grad(result, y, upstream, retain_graph=True, is_grads_batched=True)
    assert_close(both, expected)
    (gradient,) = torch.autograd.grad(result, y, upstream[0], create_graph=True)
    assert_close(gradient, expected[0])
    assert_close(torch.autograd.grad(gradient, upstream, y)[0][0], result)
    with torch.autocast(y.device.type):
        assert_close(torch.func.jacfwd(call)(y, geometry).flatten(2).flatten(0, 1), matrix.T)
        assert_close(torch.func.jacrev(call)(y, geometry).flatten(2).flatten(0, 1), matrix.T)
        with forward_ad.dual_level():
            dual = call(forward_ad.make_dual(y, y), geometry)
            assert_close(forward_ad.unpack_dual(dual).tangent, result)


def test_the_gradient_of_a_long_row_keeps_nothing_of_its_size():
    geometry = pl.ParallelBeam(volume_shape=(4, 4), detector_shape=1300, angles=circle(50))
    y, kept = parameter(noise(50, 1300)), []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x.nbytes), lambda _: y):
        pl.fbp(y, geometry)
    assert 0 < sum(kept) < y.nbytes / 4


def test_the_gradient_of_a_rolled_cone_in_blocks_keeps_nothing_of_its_size(monkeypatch):
    monkeypatch.setattr(blocks, "LEAST_BYTES", 400_000)
    geometry = small_geometry("cone", angles=circle(200), detector_roll=0.1)
    y, kept = parameter(noise(*geometry.sinogram_shape)), {}

    def keep(x):
        kept[x.data_ptr()] = x.untyped_storage().nbytes()

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda _: y):
        pl.fbp(y, geometry)
    assert 0 < sum(kept.values()) < y.nbytes / 2


@pytest.mark.parametrize("name", ["sirt", "cgls", "tv_reconstruct"])
def test_a_solver_keeps_at_most_four_volumes_and_sinograms_for_each_iteration(name):
    geometry = small_geometry("cone", volume_shape=(12, 12, 12), angles=circle(2))
    y = parameter(noise(*geometry.sinogram_shape))
    options = {"weight": 0.1} if name == "tv_reconstruct" else {}

    def held(iterations):
        with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, lambda x: x):
            result = getattr(pl, name)(y, geometry, iterations=iterations, extend=False, **options)
        gc.collect()
        tensors = (x for x in gc.get_objects() if type(x) is torch.Tensor and x is not result)
        storages = [x.untyped_storage() for x in tensors if _state.is_plain(x)]
        return sum({each.data_ptr(): each.nbytes() for each in storages}.values())

    assert 0 <= held(6) - held(2) <= 4 * 4 * (4 * 12**3 + y.nbytes)
