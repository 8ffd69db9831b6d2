"""Wide pixels in exported programs. tests/conformance/test_rays_per_pixel.py has the rest."""

import pytest
import torch

import pyronn_layers.numpy as reference
import pyronn_layers.torch as pl
from tests.support import noise, small_geometry

from .support import assert_close, parameter, tensor


def test_an_exported_projection_follows_its_batch_and_its_learnable_spacing():
    module = pl.Projection(small_geometry("cone", detector_spacing=parameter(2.1)))
    example, sizes = (tensor(noise(2, 5, 9, 8)),), ({0: torch.export.Dim("batch")},)
    program = torch.export.export(module, example, dynamic_shapes=sizes).module()
    volumes = noise(3, 5, 9, 8)
    program.detector_spacing.data.fill_(2.2)
    expected = reference.project(volumes, small_geometry("cone", detector_spacing=2.2))
    assert_close(program(tensor(volumes)), expected)
    program.detector_spacing.data.fill_(4.0)
    with pytest.raises(ValueError, match="pass a number as rays_per_pixel"):
        program(tensor(volumes))
