"""Geometries that were stored in format 1 give the projections that they gave then."""

import json
import pickle

import numpy as np
import pytest

import pyronn_layers.numpy as pl
from tests.support import ROOT, relative_error

STORED = dict(np.load(ROOT / "tests/fixtures/format_1/geometries.npz"))


@pytest.mark.parametrize("name", sorted({key.split("/")[0] for key in STORED}))
def test_a_config_and_a_pickle_keep_their_values(name):
    geometry = pl.Geometry.from_config(json.loads(str(STORED[f"{name}/config"])))
    volume = np.random.default_rng(0).random(geometry.volume_shape)
    assert relative_error(pl.project(volume, geometry), STORED[f"{name}/sinogram"]) < 1e-5
    assert pickle.loads(STORED[f"{name}/pickle"].tobytes()) == geometry

    config = geometry.get_config()
    assert config["format_version"] == 2 and config["arguments"]["rays_per_pixel"] != "auto"
    assert pl.Geometry.from_config(json.loads(json.dumps(config))) == geometry
