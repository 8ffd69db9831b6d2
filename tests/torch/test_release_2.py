"""Files that the second release wrote from PyTorch must open and give the values they gave then."""

from pathlib import Path

import numpy as np
import pytest
import torch

from tests.fixtures.release_2 import cases

from .support import assert_close

FOLDER = Path(cases.__file__).parent
OUTPUTS = np.load(FOLDER / "outputs.npz")
NAMES = sorted(path.stem for path in FOLDER.glob("*.pt2"))


@pytest.fixture
def keras():
    keras = pytest.importorskip("keras")
    if keras.backend.backend() != "torch":
        pytest.skip("needs KERAS_BACKEND=torch")
    import pyronn_layers.layers  # noqa: F401

    return keras


@pytest.mark.skipif(torch.__version__ < "2.16", reason="PyTorch reads no newer version's programs")
@pytest.mark.parametrize("name", NAMES)
def test_an_exported_program(name):
    inputs = cases.modules()[name][1]
    assert_close(torch.export.load(FOLDER / f"{name}.pt2").module()(*inputs), OUTPUTS[name])


@pytest.mark.parametrize("name", NAMES)
def test_a_state_dict(name):
    module, inputs = cases.modules(rays_per_pixel=1)[name]
    if name == "fbp_wide_voxels":  # This is the changelog's upgrade step.
        module = type(module)(module.geometry, trainable_filter=True, antialias=False)
    module.load_state_dict(torch.load(FOLDER / "state_dicts.pt")[name])
    assert_close(module(*inputs), OUTPUTS[name], 2e-4)


@pytest.mark.parametrize("name", cases.LAYERS)
def test_a_keras_model(keras, name):
    model = keras.models.load_model(FOLDER / f"{name}.keras")
    assert_close(model(cases.input_of(name)), OUTPUTS[f"{name}.keras"], 2e-4)


@pytest.mark.parametrize("is_loaded", [False, True])
def test_keras_clears_the_gradients_of_two_parameters_in_one_geometry(keras, is_loaded):
    from pyronn_layers.layers import Projection

    offset, spacing = (torch.nn.Parameter(torch.tensor(value)) for value in (0.3, 1.6))
    layer = Projection(
        cases.fan(detector_offset=offset, detector_spacing=spacing, rays_per_pixel=1)
    )
    model, x = keras.Sequential([keras.Input((16, 16)), layer]), cases.noise(16, 16)
    if is_loaded:
        model = keras.models.load_model(FOLDER / "name_clash.keras")
    assert_close(model(x), OUTPUTS["name_clash.keras"])
    values = [weight.value for weight in model.trainable_weights]
    expected = torch.autograd.grad(model(x).square().mean(), values)
    model.compile(keras.optimizers.SGD(0.0), "mse")
    for _ in range(2):
        model.train_on_batch(x, 0 * OUTPUTS["name_clash.keras"])
    assert len(values) == 2
    assert_close(torch.stack([value.grad for value in values]), torch.stack(expected))
