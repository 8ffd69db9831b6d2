"""The call that XLA may capture. Without a GPU, this checks only the program that XLA would get."""

import jax
import numpy as np
import pytest

import pyronn_layers.jax as pl
import pyronn_layers.numpy as reference
from tests.support import noise, relative_error, small_geometry

pytestmark = pytest.mark.skipif(jax.device_count() > 1, reason="it serves one device")
GEOMETRY = small_geometry("fan")
IMAGES = noise(2, *GEOMETRY.volume_shape)


def steps(x, front=pl):
    for _ in range(3):
        x = x - 1e-3 * front.backproject(front.project(x, GEOMETRY), GEOMETRY)
    return x


def test_only_a_program_that_is_compiled_for_cuda_holds_it():
    def text(platform):
        return jax.jit(steps).trace(IMAGES).lower(lowering_platforms=(platform,)).as_text()

    assert "@pyronn_graph" in text("cuda") and "@pyronn(" not in text("cuda")
    assert "@pyronn_graph" not in text("cpu")
    allowed = [jax.export.DisabledSafetyCheck.custom_call("pyronn")]
    export = jax.export.export(jax.jit(steps), platforms=["cuda"], disabled_checks=allowed)
    assert "@pyronn(" in export(IMAGES).mlir_module()


@pytest.mark.skipif(jax.default_backend() != "gpu", reason="needs a GPU")
def test_a_command_buffer_replays_on_new_data():
    options = {"xla_gpu_graph_min_graph_size": 1}
    compiled = jax.jit(steps).lower(IMAGES).compile(compiler_options=options)
    for seed in range(4):
        images = IMAGES + np.float32(seed)
        assert relative_error(compiled(images), steps(images, reference)) < 1e-4
