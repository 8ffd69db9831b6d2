"""torch-radon's classes, against ASTRA, whose conventions torch-radon's own tests hold it to."""

import numpy as np
import pytest
import torch

from pyronn_layers.torch.radon import Radon, RadonFanbeam
from tests.support import circle, noise

from .support import assert_close, compiled, numpy, parameter, tensor

SIZE, ANGLES = 65, circle(24, 340, 7)
X = np.arange(SIZE) - (SIZE - 1) / 2
RADIUS = np.hypot(X, X[:, None])
BLOB = np.exp(-((X - 7) ** 2 + (X[:, None] + 4) ** 2) / 90).astype(np.float32)
# Each case has the transform, and the arguments of astra.create_proj_geom.
CASES = {
    "parallel": (Radon(SIZE, ANGLES), ("parallel", 1.0, SIZE, ANGLES)),
    "fine": (Radon(SIZE, torch.tensor(ANGLES), 150, 0.5), ("parallel", 0.5, 150, ANGLES)),
    "coarse": (Radon(SIZE, list(ANGLES), 50, 1.6), ("parallel", 1.6, 50, ANGLES)),
    "fan": (RadonFanbeam(SIZE, ANGLES, 130, det_spacing=3), ("fanflat", 2, SIZE, ANGLES, 130, 130)),
    "magnified": (RadonFanbeam(SIZE, ANGLES, 150, 60, 80), ("fanflat", 1.4, 80, ANGLES, 150, 60)),
}


@pytest.mark.parametrize("name", CASES)
def test_both_directions_agree_with_astra(name):
    astra = pytest.importorskip("astra")
    radon, scan = CASES[name]
    kind = "strip" if scan[0] == "parallel" else "strip_fanflat"
    grid = astra.create_vol_geom(SIZE, SIZE)
    projector = astra.create_projector(kind, astra.create_proj_geom(*scan), grid)
    sinogram = astra.create_sino(BLOB, projector)[1]
    assert_close(radon.forward(tensor(BLOB)), sinogram, 5e-3)
    image = astra.create_backprojection(sinogram, projector)[1]
    assert_close(radon.backprojection(tensor(sinogram)), image, 5e-3)


def test_a_wide_fan_weights_each_view_by_the_magnification():
    source, detector, spacing, count = 60.0, 90.0, 1.3, 240
    u = (np.arange(count) - (count - 1) / 2) * spacing
    sinogram = (1 + ANGLES[:, None]) * (2 + u / 100)  # Linear interpolation is exact for this.
    x, y, a = X[None, None], -X[None, :, None], ANGLES[:, None, None]  # ASTRA's y points up.
    magnification = (source + detector) / (source - x * np.sin(a) + y * np.cos(a))
    hit = (x * np.cos(a) + y * np.sin(a)) * magnification
    expected = ((1 + a) * (2 + hit / 100) * magnification / spacing).sum(0)
    radon = RadonFanbeam(SIZE, ANGLES, source, detector, count, spacing)
    assert_close(numpy(radon.backward(tensor(sinogram)))[RADIUS < 40], expected[RADIUS < 40])


@pytest.mark.parametrize("spacing", [1.0, 0.7])
def test_filtering_and_back_projection_give_the_image_without_ripple(spacing):
    radon = Radon(SIZE, circle(90, 180), 130, spacing)
    image = numpy(radon.backprojection(radon.filter_sinogram(radon.forward(tensor(BLOB)))))
    assert abs(image - BLOB)[RADIUS < 30].max() < 0.015


@pytest.mark.parametrize(("name", "gain"), [("ramp", 1), ("Hann", 0.5), ("cosine", 0.5**0.5)])
def test_the_filter_counts_in_pixels_and_divides_by_the_views_that_it_gets(name, gain):
    wave = np.cos(np.pi / 2 * np.arange(400))  # It has a quarter of a cycle per pixel.
    result = CASES["fan"][0].filter_sinogram(tensor(np.tile(wave, (3, 1))), name)
    assert_close(result[1, 150:250], wave[150:250] / 4 * gain * np.pi / 3, 1e-3)


def test_the_circle_has_the_diameter_det_count():
    clipped, whole = (Radon(SIZE, ANGLES, 41, 2.0, clip) for clip in (True, False))
    x, y, inside = tensor(noise(SIZE, SIZE)), tensor(noise(24, 41)), tensor(RADIUS <= 20.5)
    assert_close(clipped.forward(x), whole.forward(x * inside))
    assert_close(clipped.backprojection(y), whole.backprojection(y) * inside)


def test_it_keeps_batch_axes_and_types_and_trains_when_compiled():
    radon, x = RadonFanbeam(16, circle(8), 40, clip_to_circle=True), parameter(noise(3, 2, 16, 16))

    def reconstruct(x):
        return radon.backward(radon.filter_sinogram(radon.forward(x)))

    assert (reconstruct(x.half()).dtype, reconstruct(x).shape) == (torch.float16, x.shape)
    result, tangent = compiled(reconstruct)(x), tensor(noise(*x.shape, seed=1))
    assert_close(result[2, 1], reconstruct(x[2, 1]))
    (gradient,) = torch.autograd.grad(result, x, x.detach())
    assert_close((gradient * tangent).sum(), (x * reconstruct(tangent)).sum(), 1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Radon(8, [[0.0]]), r"angles must have shape \[views\]"),
        (lambda: RadonFanbeam(8, [0.0], 0), "source_distance must be positive"),
        (lambda: Radon(8, [0.0]).forward(torch.ones(8, 9)), r"must have shape \[..., 8, 8\]"),
        (lambda: Radon(8, [0.0]).filter_sinogram(torch.ones(1, 8), "box"), "must be one of"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
