"""CUDA graphs. Without a GPU, this checks the op that a compiled graph would hold."""

import os
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import pyronn_layers.torch as pl
from pyronn_layers.torch import _backend, _capturable, _state, _tables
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


@pytest.fixture
def cuda(monkeypatch):
    """Makes the CPU keep tables as a GPU does, and lets a test set the stream and the capture."""
    state = SimpleNamespace(cuda_stream=1, capturing=False)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: state)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: state.capturing)
    monkeypatch.setattr(_backend.HOST, "_tables", _tables.Tables(torch.device("cpu")))
    return state


@pytest.mark.parametrize("kind", ["parallel", "fan", "cone"])
def test_after_one_call_a_capture_finds_every_table(request, kind):
    geometry = small_geometry(kind)
    x = volume_of(geometry, "cpu")
    expected = with_gradient(lambda x: round_trip(x, geometry), x)
    cuda = request.getfixturevalue("cuda")
    cuda.capturing = True
    with pytest.raises(RuntimeError, match="once ahead of the capture"):
        round_trip(x, geometry)
    cuda.capturing = False
    with torch.inference_mode():
        round_trip(x, geometry)
    with_gradient(lambda x: round_trip(x, geometry), x)
    cuda.capturing, cuda.cuda_stream = True, 2
    for pair in zip(with_gradient(lambda x: round_trip(x, geometry), x), expected, strict=True):
        assert torch.equal(*pair)


def test_tables_follow_their_content_and_only_captured_ones_stay(cuda):
    table, get = np.zeros(2**20, np.float32), _backend.HOST._tables.get
    first = get(table)
    assert get(table.copy()) is first
    table[1] = 1  # The hash does not see this cell.
    second = get(table)
    assert second[1] == 1 and first[1] == 0
    cuda.capturing = True
    assert get(table) is second
    cuda.capturing = False
    for value in range(2, 20):
        get(table + value)
    assert get(0 * table) is not first
    cuda.capturing = True
    assert get(table) is second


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
