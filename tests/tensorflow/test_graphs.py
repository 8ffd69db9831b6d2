"""What traced graphs must not hold."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.eager import context

import pyronn_layers as pl
from pyronn_layers._core.fbp.filters import padded_length
from pyronn_layers._tensorflow.backend import TensorFlowBackend
from tests.support import circle, noise, small_geometry


def nodes_of(graph_def):
    return [*graph_def.node, *(node for f in graph_def.library.function for node in f.node_def)]


def with_gradient(function):
    def both(*sources):
        with tf.GradientTape() as tape:
            tape.watch(sources)
            value = function(*sources)
        return value, tape.gradient(value, sources)

    return both


def folded_projections(function, *arguments):
    """How many of our ops the optimiser has replaced with their values."""
    function = tf.function(function, autograph=False)
    traced = function.get_concrete_function(*arguments).graph.as_graph_def()
    context.enable_run_metadata()
    try:
        function(*arguments)
        (run,) = context.export_run_metadata().function_graphs
    finally:
        context.disable_run_metadata()
    before, after = (
        {node.name for node in graph.node if node.op.startswith("Pyronn")}
        for graph in (traced, run.post_optimization_graph)
    )
    assert before
    return len(before - after)


FAN = small_geometry("fan", rays_per_pixel=1)


def test_the_optimiser_would_fold_a_projection_of_ones():
    sinogram = tf.constant(noise(*FAN.sinogram_shape))
    assert folded_projections(lambda y: y * pl.project(tf.ones((11, 14)), FAN), sinogram) == 1


@pytest.mark.parametrize(
    "solve",
    [
        lambda y: pl.sirt(y, FAN, 2),
        lambda y: pl.sirt(y, FAN, 2, subsets=2, weights=np.ones(FAN.sinogram_shape)),
        lambda y: pl.tv_reconstruct(y, FAN, 0.3, 2),
        lambda y: pl.cgls(y, FAN, 2, initial=np.ones(FAN.volume_shape)),
    ],
    ids=["sirt", "weighted subsets", "tv", "cgls"],
)
def test_a_solver_has_no_projection_folded_when_it_is_traced(solve):
    assert folded_projections(solve, tf.constant(noise(*FAN.sinogram_shape))) == 0


@pytest.mark.parametrize(
    ("kind", "weighting"),
    [
        pytest.param("parallel", "auto", marks=pytest.mark.slow),
        pytest.param("cone", "auto", marks=pytest.mark.slow),
        pytest.param("fan", "parker", marks=pytest.mark.slow),
        pytest.param("fan", "displaced", marks=pytest.mark.slow),
    ],
)
def test_a_learnable_fbp_takes_no_float64_remainder(kind, weighting):
    """TensorFlow 2.10 compiles that op for a GPU when it first runs, which fails on Windows."""
    geometry = small_geometry(kind)

    def reconstruct(sinogram, angles, offset):
        learnable = geometry.replace(angles=angles, detector_offset=offset)
        return pl.fbp(sinogram, learnable, weighting=weighting)

    specs = [tf.TensorSpec(shape, tf.float64) for shape in (geometry.sinogram_shape, [7], [])]
    traced = tf.function(with_gradient(reconstruct), autograph=False).get_concrete_function(*specs)
    nodes = nodes_of(traced.graph.as_graph_def())
    in_float64 = {node.op for node in nodes if node.attr["T"].type == tf.float64}
    assert "Mul" in in_float64 and any(node.op == "PyronnGeometryGradient" for node in nodes)
    assert "FloorMod" not in in_float64


@pytest.mark.parametrize("directions", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_no_fft_of_a_large_scan_reaches_two_to_the_31_elements(directions, monkeypatch):
    """From there on TensorFlow does not normalise an inverse FFT on a GPU."""
    monkeypatch.setattr(TensorFlowBackend, "filter_method", lambda self: "fft")
    geometry = pl.ParallelBeam(volume_shape=(1024,) * 3, detector_shape=1024, angles=circle(1024))
    function = functools.partial(pl.fbp, geometry=geometry)
    function = tf.function(
        with_gradient(function) if directions == 2 else function, autograph=False
    )
    graph = function.get_concrete_function(tf.TensorSpec(geometry.sinogram_shape)).graph
    definition = graph.as_graph_def(add_shapes=True)
    nodes = [*definition.node, *(node for f in definition.library.function for node in f.node_def)]
    shapes = [node.attr["_output_shapes"].list.shape[0] for node in nodes if node.op == "IRFFT"]
    sizes = [tf.TensorShape(shape).num_elements() for shape in shapes]
    assert len(sizes) >= 2 * directions  # the first block, and the loop over the others
    assert 1024**2 * padded_length(1024) >= 2**31
    assert max(sizes) < 2**31
