"""The PyTorch front on CUDA: a small model trains on a real GPU, or behind the stand-in."""

from types import SimpleNamespace

import numpy as np
import pytest

from pyronn_layers._native import calls

from .harness import ON_REAL_GPU

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.cuda


def losses(device):
    """Learns to undo a blur of the detector's rows, with a loss on the image and on its views."""
    import pyronn_layers.torch as pl

    geometry = pl.FanBeam(
        volume_shape=(32, 32),
        detector_shape=64,
        angles=np.linspace(0, 2 * np.pi, 60, endpoint=False),
        source_isocenter_distance=90,
        source_detector_distance=120,
    )
    noise = torch.randn((6, 1, 8, 8), generator=torch.Generator().manual_seed(0))
    images = torch.nn.functional.interpolate(noise, (32, 32), mode="bilinear")[:, 0].to(device)
    views = pl.project(images, geometry)
    blurred = sum(views.roll(k, -1) for k in range(-2, 3)) / 5
    neighbours = torch.stack([blurred.roll(k, -1) for k in (-2, 0, 2)], -1)
    taps = torch.tensor([0.0, 0.5, 0.0], device=device, requires_grad=True)
    optimizer, found = torch.optim.Adam([taps], 0.05), []
    for _ in range(12):
        result = pl.fbp((neighbours * taps).sum(-1), geometry)
        misfit = (pl.project(result, geometry) - views).square().mean() / views.square().mean()
        loss = (result - images).square().mean() + misfit
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        found.append(loss.item())
    return found


@pytest.fixture
def as_if_on_gpu_1(module, driver, monkeypatch):
    """Sends the front's calls down its CUDA path, though the tensors are the CPU's."""
    from pyronn_layers.torch import _kernels

    target, submit = _kernels._target, calls.submit

    def on_gpu_1(data):
        return target(SimpleNamespace(is_cpu=False, get_device=lambda: 1, new_empty=data.new_empty))

    def submit_and_wait(_, *arguments):  # PyTorch's own kernels do not queue behind ours here
        submit(module.exports, *arguments)
        driver.wait(48)

    monkeypatch.setattr(torch.cuda, "current_stream", {1: SimpleNamespace(cuda_stream=48)}.get)
    monkeypatch.setattr(_kernels, "_target", on_gpu_1)
    monkeypatch.setattr(calls, "submit", submit_and_wait)
    driver.set_context(0)  # as in a new thread of autograd


def test_the_losses_are_those_of_the_cpu(request):
    expected = losses("cpu")
    assert expected[-1] < expected[0] / 2
    if ON_REAL_GPU:
        np.testing.assert_allclose(losses("cuda"), expected, rtol=1e-3)
        return
    request.getfixturevalue("as_if_on_gpu_1")
    np.testing.assert_allclose(losses("cpu"), expected, rtol=1e-3)
    made = request.getfixturevalue("driver").take_calls()
    assert {(call.context, call.stream) for call in made if call.is_our_launch} == {(2, 48)}
    assert not {"cuCtxSynchronize", "DtoH"} & {call.name for call in made}
