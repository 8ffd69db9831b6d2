"""CUDA graphs. Without a GPU, this checks the op that a compiled graph would hold."""

import os

import pytest
import torch

import pyronn_layers.torch as pl
from pyronn_layers.torch import _capturable, _state
from tests.support import circle, noise, small_geometry

from .support import assert_close

needs_gpu = pytest.mark.skipif(os.environ.get("PYRONN_DEVICE") != "cuda", reason="needs a GPU")


def round_trip(x, geometry):
    return pl.fbp(pl.project(x.sin(), geometry).tanh(), geometry)


def with_gradient(function, x):
    result = function(x)
    return result.detach().clone(), torch.autograd.grad(result.square().sum(), x)[0].clone()


def volume_of(geometry, device, seed=0):
    values = torch.tensor(noise(2, *geometry.volume_shape), device=device)
    return (values + seed).requires_grad_()


def test_a_compiled_graph_names_fixed_vectors_and_an_exported_one_holds_them(monkeypatch):
    monkeypatch.setattr(_capturable, "serves", lambda _: _state.is_compiled())
    geometry = small_geometry("fan")
    x, ran, run = volume_of(geometry, "cpu"), [], _capturable._kernels.apply
    expected = with_gradient(lambda x: round_trip(x, geometry), x)

    def record(operator, data, vectors, settings):
        ran.append(any(vectors is known for known in _capturable._vectors.values()))
        return run(operator, data, vectors, settings)

    monkeypatch.setattr(_capturable._kernels, "apply", record)
    compiled = torch.compile(lambda x: round_trip(x, geometry), backend="aot_eager", fullgraph=True)
    for pair in zip(with_gradient(compiled, x), expected, strict=True):
        assert_close(*pair, 1e-4)
    assert ran == [True] * 4
    for strict in (False, True):
        exported = torch.export.export(pl.Projection(geometry), (x[:, None],), strict=strict)
        assert "pyronn_layers.apply.default" in str(exported.run_decompositions())


@needs_gpu
@pytest.mark.parametrize("kind", ["fan", "cone"])
def test_a_captured_step_replays_on_new_data(kind):
    geometry = small_geometry(kind)
    x = volume_of(geometry, "cuda")

    def step():
        return with_gradient(lambda x: round_trip(x, geometry), x)

    with torch.cuda.stream(torch.cuda.Stream()):
        step()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        replayed = step()
    for turn in range(100):  # more scans than the device keeps
        pl.project(x.detach(), geometry.replace(angles=circle(7) + turn))
    x.detach().add_(1)
    graph.replay()
    for pair in zip(replayed, step(), strict=True):
        assert_close(*pair, 1e-5)


@needs_gpu
@pytest.mark.parametrize("learned", [False, True])
def test_reduce_overhead_follows_the_data_and_the_geometry(learned):
    offset = torch.tensor(0.3, requires_grad=True)
    geometry = small_geometry("fan", detector_offset=offset if learned else 0.3)
    torch.compiler.reset()
    torch._dynamo.utils.counters.clear()
    compiled = torch.compile(lambda x: round_trip(x, geometry), mode="reduce-overhead")
    for step in range(4):  # it warms up, records, and then replays
        x = volume_of(geometry, "cuda", step)
        offset.detach().add_(0.4)
        expected = with_gradient(lambda x: round_trip(x, geometry), x)
        torch.compiler.cudagraph_mark_step_begin()
        for pair in zip(with_gradient(compiled, x), expected, strict=True):
            assert_close(*pair, 1e-3)
    assert learned or not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]
