"""The CUDA path, as far as a CPU build of PyTorch can take it.

Fake tensors show that everything lands on the right device. Tensors that only claim to be on a GPU
take the real calls to the stand-in for the driver, whose device memory is the host's.
"""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

import pyronn_layers.torch as pl
from pyronn_layers import _native
from pyronn_layers.torch import _backend, _ops
from tests.native.conftest import driver, driver_path, module, new_context  # noqa: F401
from tests.support import circle, noise, small_geometry

from .support import assert_close

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="set PYRONN_DEVICE=cuda instead")
STREAM, DEVICE, ITS_CONTEXT = 48, 1, 2
AWKWARD = {"angles": np.delete(circle(72), [5, 6]), "detector_roll": 0.1, "detector": "curved"}
CALLS = {
    "operators": lambda y, g: pl.project(pl.backproject(y, g), g),
    "fbp": lambda y, g: pl.fbp(y, g, pl.filter_response("hann", g), cutoff=0.7),
    "sirt": lambda y, g: pl.sirt(y, g, 1, initial=np.ones(g.volume_shape), minimum=0.0),
    "cgls": lambda y, g: pl.cgls(y, g, 1),
    "tv_reconstruct": lambda y, g: pl.tv_reconstruct(y, g, 0.1, 1),
}


@pytest.mark.parametrize(
    ("name", "device"), [("operators", "cuda:1"), *((n, "meta") for n in CALLS)]
)
@pytest.mark.parametrize("learnable", [False, True])
def test_data_stay_on_their_device_and_vectors_on_the_host(name, device, learnable):
    """A CPU build cannot index even a fake CUDA tensor, so most take another device."""
    devices = set()

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, arguments=(), options=None):
            if op is _ops.apply_op:
                devices.add(tuple(str(each.device) for each in arguments[:2]))
            return op(*arguments, **options or {})

    geometry = small_geometry("cone", detector_offset=(0, 3), rays_per_pixel=2, **AWKWARD)
    with FakeTensorMode(), Watch():  # it refuses ops that mix devices, and any read of a value
        with pytest.raises(RuntimeError, match="device"):
            torch.ones(2, device=device) + torch.ones(2)
        if learnable:
            geometry = geometry.replace(detector_offset=torch.ones(2, device=device))
        result = CALLS[name](torch.ones(2, *geometry.sinogram_shape, device=device), geometry)
    assert str(result.device) == device
    assert devices == {(device, "cpu")}


def test_looking_for_nan_does_not_wait_for_a_gpu():
    with FakeTensorMode():
        sinogram = torch.ones(7, 23, device="cuda:1")
    assert _backend.on(sinogram.device).count_non_finite(sinogram) == 0


@pytest.fixture
def on_gpu(module, driver, monkeypatch):  # noqa: F811
    """Gives a function after which all tensors claim to be on a GPU. It returns the calls."""
    submit, calls = _native.calls.submit, []

    def submit_and_finish(library, *arguments):
        submit(module.exports, *arguments)
        calls.append(driver.take_calls())
        driver.wait(STREAM)  # PyTorch's own ops, which come next, do not queue behind it here
        driver.take_calls()

    def start():
        streams = {DEVICE: SimpleNamespace(cuda_stream=STREAM)}
        monkeypatch.setattr(_native.calls, "submit", submit_and_finish)
        monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)
        monkeypatch.setattr(torch.Tensor, "get_device", lambda _: DEVICE)
        monkeypatch.setattr(torch.cuda, "current_stream", streams.__getitem__)
        driver.set_context(0)  # as on one of autograd's threads
        return calls

    return start


@pytest.mark.cuda
@pytest.mark.parametrize("kind", ["fan", "cone"])
@pytest.mark.parametrize("learnable", [False, True])
def test_calls_queue_on_the_current_stream_of_their_device(on_gpu, driver, kind, learnable):  # noqa: F811
    offset = torch.tensor(0.313, requires_grad=True)
    geometry = small_geometry(kind, detector_offset=offset if learnable else 0.313)
    x = torch.tensor(noise(2, *geometry.volume_shape), requires_grad=True)

    def run():
        result = pl.fbp(pl.project(x, geometry), geometry)
        return result, *torch.autograd.grad(result.square().sum(), [x, offset][: 1 + learnable])

    expected, calls = run(), on_gpu()
    for pair in zip(run(), expected, strict=True):
        assert_close(*pair, 1e-3)
    assert len(calls) == 4 + 2 * learnable and driver.context() == 0
    launches = {(c.stream, c.context) for each in calls for c in each if c.is_our_launch}
    assert launches == {(STREAM, ITS_CONTEXT)}
    waiting = [each for each in calls if any("Synchronize" in c.name for c in each)]
    assert len(waiting) == 2 * learnable  # only the geometry's gradient comes to the host


@pytest.mark.cuda
def test_running_out_of_scratch_memory_raises_pytorchs_error(on_gpu, monkeypatch):
    new_empty = torch.Tensor.new_empty

    def without_bytes(tensor, size, dtype=None):
        if dtype is torch.uint8:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return new_empty(tensor, size)

    on_gpu()
    monkeypatch.setattr(torch.Tensor, "new_empty", without_bytes)
    with pytest.raises(torch.OutOfMemoryError):
        pl.project(torch.ones(11, 14), small_geometry("fan"))
