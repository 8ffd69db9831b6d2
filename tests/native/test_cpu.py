"""Every instruction set and layout of the CPU kernels."""

import dataclasses
import os
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from . import harness, scans
from .harness import OPERATORS
from .scans import KINDS, PAIRS, random_scan


@pytest.fixture(scope="session")
def other_cpu(module, cpu):
    """Another instruction set than `cpu`, so that a call is never compared with itself."""
    names = [name for name in module.instruction_sets() if name != cpu.name]
    return harness.Kernels(module, names[0]) if names else None


def in_general_layout(other_cpu, cpu, operator, scan, data):
    """A reference for what `cpu` has just computed. Its own rounding is best, next to a source."""
    if cpu.layout in ("planar", "upright"):
        other_cpu = harness.Kernels(cpu.module, cpu.name)
    if other_cpu is None and cpu.layout == "general":
        pytest.skip("this CPU has no second way to compute this")
    return (other_cpu or cpu).apply(operator, scan, data, fastest="general")


TILTS = {"tilted": 0.05, "free": 0.5}  # radians


def sizeable(kind):
    """Enough work for many tasks and threads."""
    angles, flat = np.linspace(0, 7, 37), kind == "fan"
    vectors = scans.orbit(angles, (1.7, 1.4), 700, 1000)
    vectors = scans.turned(vectors, np.random.default_rng(0), TILTS.get(kind, 0))
    shapes = ((1, 281, 301), (1, 411)) if flat else ((41, 37, 139), (139, 150))
    return scans.Scan(*shapes, vectors[None], "cone")


@pytest.mark.parametrize(("kind", "layout"), KINDS.items())
@pytest.mark.parametrize("batch", [1, 3, 17])
def test_transposes_are_exact(cpu, kind, layout, batch):
    for seed in range(3):
        scan = random_scan(kind, seed, largest=40)
        assert max(scans.dot_error(cpu, pair, scan, batch) for pair in PAIRS) < 3e-4
        assert cpu.layout == layout


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=60)
@given(
    seed=st.integers(0, 2**31), geometries=st.integers(1, 2), items=st.sampled_from([1, 2, 5, 17])
)
def test_awkward_scans_agree_across_layouts_and_transpose(
    cpu, other_cpu, kind, seed, geometries, items
):
    scan = random_scan(kind, seed, geometries, awkward=True)
    batch = geometries * (items if KINDS[kind] == "planar" else 1)
    for operator in OPERATORS:
        data = scan.noise(operator, batch)
        actual = cpu.apply(operator, scan, data)
        general = in_general_layout(other_cpu, cpu, operator, scan, data)
        assert scans.distance(actual, general, scans.floor_of(operator, scan)) < 1e-4
        if cpu.layout == "upright":  # short columns have gone to the leaning kernels
            actual = cpu.apply(operator, scan, data, fastest="upright")
            assert scans.distance(actual, general, scans.floor_of(operator, scan)) < 1e-4
    assert max(scans.dot_error(cpu, pair, scan, batch) for pair in PAIRS) < 3e-4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "batch"), [("fan", 1), ("fan", 17), ("cone", 1), ("tilted", 1), ("free", 1)]
)
def test_many_tiles_transpose_and_agree_across_layouts(cpu, other_cpu, kind, batch):
    scan = sizeable(kind)
    assert max(scans.dot_error(cpu, pair, scan, batch) for pair in PAIRS) < 3e-4
    for operator in OPERATORS:
        data = scan.noise(operator, batch)
        actual = cpu.apply(operator, scan, data)[-1:]
        assert cpu.layout == KINDS[kind]
        general = in_general_layout(other_cpu, cpu, operator, scan, data[-1:])
        assert scans.distance(actual, general) < 1e-4


@pytest.mark.parametrize("kind", ["parallel", "fan", "cone"])
def test_every_pixel_size_agrees_with_the_general_layout(module, cpu, kind):
    """The pixel size decides how many windows and taps a kernel takes."""
    reference = harness.Kernels(module, "portable")
    for spacing in np.geomspace(0.22, 4.5, 41):
        angles, bins = np.radians([0, 20, 45, 110, 135, 260]), round(60 / spacing) + 12
        source = () if kind == "parallel" else (300, 300.1)
        vectors = scans.orbit(angles, (spacing, spacing * (-1) ** bins), *source)
        shapes = ((70, 5, 6), (bins, 21)) if kind == "cone" else ((1, 67, 53), (1, bins))
        scan = scans.Scan(*shapes, vectors[None], "cone" if source else "parallel")
        for operator in OPERATORS:
            data = scan.noise(operator, 1)
            general = reference.apply(operator, scan, data, fastest="general")
            assert scans.distance(cpu.apply(operator, scan, data, KINDS[kind]), general) < 1e-4
            assert cpu.layout == KINDS[kind]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("lift", [0, 1e-6, -1e-6, 0.5])
def test_a_ray_through_a_voxel_centre_counts_once(cpu, sign, lift):
    """Such a ray lies on the edge between two of the upright transposes' bins."""
    for spacing in (1 / 9, 1 / 5, 1 / 4, 0.3, 1 / 3, 0.4, 1 / 2, 2 / 3, 1, 1.5, 2, 16, 17):
        rows = 2 * round(110 / spacing) + 1
        vectors = scans.orbit(np.zeros(1), (sign * spacing, 1))
        vectors[:, 1, 2] += lift
        scan = scans.Scan((201, 3, 3), (rows, 3), vectors[None], "parallel")
        values = 1 + np.random.default_rng(0).random(rows, np.float32)
        sinogram = np.ascontiguousarray(np.broadcast_to(values[:, None], (1, 1, rows, 3)))
        heights = lift + sign * spacing * (np.arange(rows) - rows // 2)
        expected = np.maximum(1 - abs(np.arange(-100, 101)[:, None] - heights), 0) @ values
        actual = cpu.apply("backproject", scan, sinogram, fastest="upright")[0, :, 1, 1]
        assert cpu.layout == "upright"
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("beam", ["parallel", "flat", "curved"])
@pytest.mark.parametrize("degrees", [0.001, 0.4, -2, 5])
@pytest.mark.slow
def test_every_roll_and_pixel_size_agrees_with_the_general_layout(cpu, other_cpu, beam, degrees):
    """These two decide how many columns, windows and taps a leaning kernel takes."""
    for k, spacing in enumerate(np.geomspace(0.15, 6, 23)):
        source = () if beam == "parallel" else (150, 150.1)
        angles, steps = np.radians([0, 45, 110, 225]), (spacing * (-1) ** k, min(spacing, 2))
        vectors = scans.rolled(scans.orbit(angles, steps, *source), np.radians(degrees))
        shapes = (70, 35, 6), (round(60 / spacing) + 12, 37)
        surface = "curved" if beam == "curved" else "flat"
        scan = scans.Scan(*shapes, vectors[None], "cone" if source else "parallel", surface)
        for operator in OPERATORS:
            data = scan.noise(operator, 1)
            actual = cpu.apply(operator, scan, data)
            assert cpu.layout == "leaning"
            assert (
                scans.distance(actual, in_general_layout(other_cpu, cpu, operator, scan, data))
                < 1e-4
            )


@pytest.mark.parametrize("degrees", [0, 1])
def test_long_columns_and_several_groups_of_views(cpu, other_cpu, degrees):
    """Over two million pixels are repacked in groups, and over 64 vectors take several chunks."""
    vectors = scans.orbit(np.linspace(0, 7, 11), (1.1, 1.3), 3000, 3300)
    vectors = scans.rolled(vectors, np.radians(degrees))
    scan = scans.Scan((1100, 5, 4), (1130, 260), vectors[None], "cone")
    for operator in OPERATORS:
        data = scans.smooth(scan.shapes(operator, 1)[0], 0) * (3 + scan.noise(operator, 1))
        actual = cpu.apply(operator, scan, data)
        assert cpu.layout == ("leaning" if degrees else "upright")
        assert (
            scans.distance(actual, in_general_layout(other_cpu, cpu, operator, scan, data)) < 1e-4
        )


@pytest.mark.parametrize("degrees", [0, 1])
@pytest.mark.parametrize(("rows_up", "is_fast"), [(0, True), (4, True), (18, False)])
def test_steep_rays_that_miss_the_volume_do_not_count(cpu, degrees, rows_up, is_fast):
    """The reference is the same scan with a taller volume, whose steep rays do count."""
    vectors = scans.orbit(np.radians([0, 30, 45, 135]), (7, 2), 110, 130)
    vectors[:, 1] += rows_up * vectors[:, 3]
    vectors = scans.rolled(vectors, np.radians(degrees))
    scan = scans.Scan((40, 16, 16), (45, 31), vectors[None], "cone")
    tall = dataclasses.replace(scan, volume=(240, 16, 16))
    volume, sinogram = scan.noise("project", 1), scan.noise("backproject", 1)
    actual = cpu.apply("project", scan, volume), cpu.apply("backproject", scan, sinogram)
    assert (cpu.layout != "general") == is_fast
    padded = np.pad(volume, [(0, 0), (100, 100), (0, 0), (0, 0)])
    assert scans.distance(actual[0], cpu.apply("project", tall, padded)) < 1e-4
    assert scans.distance(actual[1], cpu.apply("backproject", tall, sinogram)[:, 100:-100]) < 1e-4
    assert cpu.layout == "general"


@pytest.mark.parametrize(
    ("kind", "batch"), [("fan", 1), ("fan", 140), ("cone", 1), ("tilted", 1), ("free", 1)]
)
def test_results_do_not_depend_on_the_threads(module, fastest_cpu, kind, batch):
    scan, results = sizeable(kind), []
    volume, sinogram = (scan.noise(operator, batch) for operator in PAIRS[0])
    for threads in (1, 0):
        module.set_thread_limit(threads)
        arrays = [
            fastest_cpu.apply(op, scan, sinogram if "back" in op else volume) for op in OPERATORS
        ]
        arrays += [fastest_cpu.differentiate(op, scan, volume, sinogram) for op, _ in PAIRS]
        results.append([array.tobytes() for array in arrays])
    assert results[0] == results[1]


def test_denormals_are_flushed_in_the_kernels_alone(cpu):
    scan = sizeable("fan")
    tiny = np.full(scan.shapes("project", 1)[0], 1e-40, np.float32)
    assert not cpu.apply("project", scan, tiny).any()
    assert (tiny * 2).all()


@pytest.mark.parametrize("kind", ["fan", "slices", "cone", "tilted", "free"])
@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_a_bad_value_stays_in_its_item(cpu, kind, poison):
    scan = random_scan(kind, 1)
    for operator in OPERATORS:
        data = scan.noise(operator, 19)
        clean = cpu.apply(operator, scan, data)
        data[[4, 17]] = poison
        changed = cpu.apply(operator, scan, data) != clean
        assert np.flatnonzero(changed.any((1, 2, 3))).tolist() == [4, 17]


def test_eight_callers_at_once_get_the_serial_results(module, fastest_cpu):
    scan = sizeable("fan")

    def call(k):
        operator = OPERATORS[k % 4]
        return harness.Kernels(module, fastest_cpu.name).apply(
            operator, scan, scan.noise(operator, 1 + k % 3, k)
        )

    with ThreadPoolExecutor(8) as pool:
        for k, result in enumerate(list(pool.map(call, range(32)))):
            np.testing.assert_array_equal(result, call(k))


def test_vectors_that_change_in_place_get_a_new_plan(fastest_cpu):
    """More scans than the cache holds take turns. A ray along x or y sums a row or a column."""
    scan = scans.Scan((1, 5, 5), (1, 5), scans.orbit(np.zeros(1), (1, 1))[None], "parallel")
    volume = scan.noise("project", 1)
    for turn in range(200):
        along_y, height = turn % 2, 1 + turn // 2 % 40
        scan.vectors[0] = scans.orbit(np.array([-np.pi / 2 * along_y]), (1, 1)) * height
        actual = fastest_cpu.apply("project", scan, volume).ravel()
        np.testing.assert_allclose(actual / height, volume[0, 0].sum(1 - along_y), atol=1e-5)


def test_the_pool_survives_a_fork(module, fastest_cpu):
    scan = sizeable("fan")
    data = scan.noise("project", 1)
    expected = fastest_cpu.apply("project", scan, data)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # about forking with threads
        child = os.fork()
    if child == 0:
        status = 1
        try:
            same = np.array_equal(fastest_cpu.apply("project", scan, data), expected)
            has_workers = (
                len(os.listdir("/proc/self/task")) > 1 or len(os.sched_getaffinity(0)) == 1
            )
            status = 0 if same and has_workers else 2
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("batch", [1, 5, 17])
def test_geometry_gradients_agree_across_batching_and_instruction_sets(cpu, other_cpu, kind, batch):
    if other_cpu is None and batch == 1:
        pytest.skip("this CPU has no second way to compute this")
    scan = random_scan(kind, batch)
    for operator, _ in PAIRS:
        volume, sinogram = scans.gradient_inputs(operator, scan, batch)
        singles = sum(
            (other_cpu or cpu).differentiate(operator, scan, x[None], y[None])
            for x, y in zip(volume, sinogram, strict=True)
        )
        assert scans.distance(cpu.differentiate(operator, scan, volume, sinogram), singles) < 1e-3


@pytest.mark.parametrize(("slices", "batch"), [(2, 1), (5, 7), (16, 1), (19, 2)])
@pytest.mark.parametrize(("operator", "lift"), [("project", 1e-4), ("voxel_project", -1e-4)])
def test_a_stack_of_slices_has_the_gradient_of_a_scan_just_above_it(
    cpu, slices, batch, operator, lift
):
    vectors = scans.orbit(np.linspace(0.1, 7, 27), (1.2, 0.9), size=(0.8, 1.1, 1.2))
    vectors[:, 1] += 1.3 * vectors[:, 2]
    stack = scans.Scan((slices, 37, 43), (slices, 71), vectors[None], "parallel")
    lifted = dataclasses.replace(stack, vectors=stack.vectors.copy())
    lifted.vectors[:, :, 1, 2] += lift
    # Rough along z alone, where a slope of the wrong slice would show.
    arrays = [
        scans.smooth(shape, k)
        * np.random.default_rng(k).uniform(0, 1, (*shape[:3], 1) if k else (*shape[:2], 1, 1))
        for k, shape in enumerate(stack.shapes("project", batch))
    ]
    volume, sinogram = (array.astype(np.float32) for array in arrays)
    actual, expected = (cpu.differentiate(operator, s, volume, sinogram) for s in (stack, lifted))
    for part in (np.s_[..., :2], *(np.s_[..., k, 2] for k in range(5))):
        assert scans.distance(actual[part], expected[part]) < 2e-3


def test_wide_cones_keep_the_upright_layout_on_diagonals(fastest_cpu):
    vectors = scans.orbit(np.radians([0, 30, 45, 135]), (3, 3), 40, 60)
    scan = scans.Scan((16, 16, 16), (17, 23), vectors[None], "cone")
    data = scan.noise("project", 1)
    general = fastest_cpu.apply("project", scan, data, fastest="general")
    assert scans.distance(fastest_cpu.apply("project", scan, data), general) < 1e-5
    assert fastest_cpu.layout == "upright"
