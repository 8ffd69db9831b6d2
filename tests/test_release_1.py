"""What the first release stored still opens, and what it got right is unchanged."""

import json
from pathlib import Path

import numpy as np
import pytest

import pyronn_layers as pl
from tests.fixtures.release_1 import cases
from tests.layers_support import KERAS_3
from tests.support import relative_error

FOLDER = Path(cases.__file__).parent
MODELS, SINOGRAMS, VOLUMES = (
    dict(np.load(FOLDER / f"{name}.npz")) for name in ("models", "geometries", "fbp")
)
FILES = ["keras_2.10.h5", "tensorflow_2.10.zip"]
if KERAS_3:
    FILES += ["keras_3.0.keras", "fan.keras", "fan.zip", "cone.keras", "cone.h5", "cone.zip"]
CONFIGS = json.loads((FOLDER / "geometries.json").read_text())
SCANS = cases.scans()


@pytest.mark.parametrize("file", FILES)
def test_a_model_gives_the_same_output_and_trains_on(file):
    before, after = cases.model_results(FOLDER / file, MODELS)
    # The results are Keras 3's, which splits the shared variables of an .h5 file. Keras 2 keeps
    # them shared, as the same model's SavedModel does.
    was_before, was_after = MODELS[file if KERAS_3 else "tensorflow_2.10.zip"]
    assert relative_error(before, was_before) < 1e-4
    assert relative_error(after - before, was_after - was_before) < 1e-3


@pytest.mark.parametrize("name", SINOGRAMS)
def test_a_geometry_config_gives_the_same_projections(name):
    geometry = pl.Geometry.from_config(CONFIGS[name])
    assert relative_error(cases.projection_of_noise(geometry), SINOGRAMS[name]) < 1e-4


@pytest.mark.parametrize("name", VOLUMES)
def test_fbp_of_noise_is_unchanged(name):
    """A displaced detector's old default is the changelog's upgrade step."""
    geometry, weighting = SCANS[name]
    weighting = "displaced" if name.endswith("displaced") else weighting
    assert relative_error(cases.fbp_of_noise(geometry, weighting), VOLUMES[name]) < 2e-4
