"""The CUDA kernels against those of the CPU, run on the host behind a stand-in for the driver."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from . import scans
from .harness import GPU_KERNELS, OPERATORS
from .scans import KINDS, PAIRS, random_scan

pytestmark = pytest.mark.cuda


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=14)
@given(seed=st.integers(0, 2**31), awkward=st.booleans(), geometries=st.integers(1, 2))
def test_values_match_the_cpu(gpu, fastest_cpu, kind, seed, awkward, geometries):
    scan = random_scan(kind, seed, geometries, 18, awkward)
    assert max(scans.disagreement(gpu, fastest_cpu, scan, geometries).values()) < 1e-4


@pytest.mark.parametrize("kind", ["parallel", "fan", "slices"])
@pytest.mark.parametrize("items", [2, 3, 8, 13, 17, 30, 64, 130])
def test_every_group_width_matches_the_cpu(gpu, fastest_cpu, kind, items):
    scan = random_scan(kind, items, 2, 4 if kind == "slices" else 20, awkward=items % 2 == 1)
    assert max(scans.disagreement(gpu, fastest_cpu, scan, 2 * items).values()) < 1e-4


@pytest.mark.parametrize("roll", [0, 0.02])
def test_a_wide_cone_whose_steep_rays_miss_the_volume(gpu, fastest_cpu, roll):
    vectors = scans.rolled(scans.orbit(np.radians([0, 30, 45, 135]), (7, 2), 110, 130), roll)
    scan = scans.Scan((40, 6, 7), (45, 13), vectors[None], "cone")
    assert max(scans.disagreement(gpu, fastest_cpu, scan, 1).values()) < 1e-4
    assert gpu.layout == ("leaning" if roll else "upright")


@pytest.mark.parametrize("tilt", [0, 0.05])
@pytest.mark.parametrize("pitch", [0.4, 0.9, 1.2, 1.7, 4])
def test_long_columns_and_many_views_match_the_cpu(gpu, fastest_cpu, tilt, pitch):
    vectors = scans.orbit(np.arange(35) / 5, (pitch, 2), 900, 1300)
    scan = scans.Scan(
        (270, 3, 5), (290, 6), scans.turned(vectors, np.random.default_rng(0), tilt)[None], "cone"
    )
    assert max(scans.disagreement(gpu, fastest_cpu, scan, 1).values()) < 1e-4
    assert gpu.layout == ("leaning" if tilt else "upright")


@pytest.mark.parametrize(
    ("name", "task", "family"),
    [row for row in GPU_KERNELS if "Gradient" not in row[1] and row[2] != "Wedge"],
)
def test_every_kernel_of_the_table_matches_the_cpu_whole_and_in_parts(
    gpu, fastest_cpu, name, task, family
):
    """The short scan is one part, and the long one several. Columns span more than one warp."""
    operator = OPERATORS[["Project", "Backproject", "VoxelBackproject", "VoxelProject"].index(task)]
    batch = 1 if family != "Planar" or name.startswith("planar1_") else 13
    rows, slices = (1, 1) if family == "Planar" else (70, 75)
    degrees = {"Leaning": 3, "General": 20}.get(family, 0)
    gpu.kernel = name
    for views, length in ((35, 5), (3, 35)):
        vectors = scans.orbit(np.arange(views) ** 1.1, (1.3 * slices / rows, 1.7), 400, 600)
        vectors = scans.turned(vectors, np.random.default_rng(0), np.radians(degrees))
        scan = scans.Scan((slices, 6, length), (rows, 11), vectors[None], "cone")
        data = scan.noise(operator, batch)
        results = (kernels.apply(operator, scan, data) for kernels in (gpu, fastest_cpu))
        assert scans.distance(*results) < 1e-4


@pytest.mark.parametrize("kernel", ["upright4_project", "planar1_backproject", "none"])
def test_a_kernel_that_cannot_serve_the_call_is_refused(gpu, kernel):
    gpu.kernel, scan = kernel, random_scan("fan", 0)
    with pytest.raises(ValueError, match=f"serves this call, got '{kernel}'"):
        gpu.apply("project", scan, scan.noise("project", 1))


@pytest.mark.parametrize("cone", [False, True])
@pytest.mark.parametrize("shape", [(1, 40, 40), (1, 37, 37), (1, 33, 42), (3, 40, 40)])
@pytest.mark.parametrize(("views", "offset"), [(96, 0), (96, 0.3), (90, 0)])
def test_symmetric_scans_match_the_cpu(gpu, fastest_cpu, cone, shape, views, offset):
    """A stack of three slices is planar only for a parallel beam."""
    scan = scans.regular_scan(
        (1, *shape[1:]) if cone else shape, views, (1 if cone else shape[0], 51), cone
    )
    scan.vectors[:, :, 1] += offset * scan.vectors[:, :, 2]
    assert max(scans.disagreement(gpu, fastest_cpu, scan, shape[0] if cone else 1).values()) < 1e-4


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("batch", [1, 3, 17])
def test_transposes_are_exact(gpu, kind, batch):
    scan = random_scan(kind, batch, largest=12)
    assert max(scans.dot_error(gpu, pair, scan, batch) for pair in PAIRS) < 3e-4


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("seed", "geometries", "batch"), [(0, 1, 1), (1, 2, 6), (2, 1, 2)])
def test_geometry_gradients_match_the_cpu(gpu, fastest_cpu, kind, seed, geometries, batch):
    scan = random_scan(kind, seed, geometries)
    assert max(scans.gradient_disagreement(gpu, fastest_cpu, scan, batch).values()) < 1e-3


def test_a_nan_stays_in_its_item(gpu):
    scan = random_scan("fan", 0)
    for operator in OPERATORS:
        data = scan.noise(operator, 9)
        data[4] = np.nan
        result = gpu.apply(operator, scan, data)
        assert np.isnan(result).any((1, 2, 3)).tolist() == [k == 4 for k in range(9)]
