"""The manual's recipe for tomosipo, on a stand-in for its operator."""

from types import SimpleNamespace

import numpy as np
import pytest

from tests.support import circle, noise
from tools.common import ROOT
from tools.manual import pages

from .support import assert_close, tensor


def test_the_recipe_keeps_astras_values_and_order_of_axes():
    astra, angles = pytest.importorskip("astra"), circle(60, 180)
    grid = astra.create_vol_geom(40, 48, 3)
    scan = astra.create_proj_geom("parallel3d", 0.9, 1.0, 3, 70, angles)
    stand_in = SimpleNamespace(
        astra_compat_vg=SimpleNamespace(to_astra=lambda: grid),
        astra_compat_pg=SimpleNamespace(to_astra=lambda: scan),
    )
    operator = pages.run(*pages.programs(ROOT / "docs/tomosipo.md"))["Operator"](stand_in)

    z, y, x = np.ogrid[1:4, -19.5:20, -23.5:24]
    volume = (z * np.exp(-((x - 6) ** 2 + (y + 3) ** 2) / 60)).astype(np.float32)
    plane = astra.create_proj_geom("parallel", 0.9, 70, angles), astra.create_vol_geom(40, 48)
    projector = astra.create_projector("linear", *plane)
    # ASTRA's y falls with the row index in 2D, and grows with it in 3D.
    expected = np.stack([astra.create_sino(image[::-1].copy(), projector)[1] for image in volume])
    sinogram, other = operator(tensor(volume)), tensor(noise(3, 60, 70))
    assert_close(sinogram, expected, 1e-2)
    assert_close((operator.T(other) * tensor(volume)).sum(), (other * sinogram).sum(), 1e-4)
    assert_close(operator.fbp(sinogram), volume, 3e-2)
