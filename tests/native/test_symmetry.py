"""Scans whose views map onto each other, which the CPU runs as turned copies on fewer views.

The reference is the general layout, which knows no symmetry.
"""

import dataclasses

import numpy as np
import pytest

from . import scans
from .harness import OPERATORS
from .scans import PAIRS

TURN = np.linspace(0, 2 * np.pi, 96, endpoint=False)
ANGLES = {
    "turn": TURN,
    "half turn": TURN / 2,
    "off the axes": TURN + TURN[1] / 2,
    "no mirror": TURN + 0.01,
    "short": TURN[:61],
    "both ends": np.linspace(0, 2 * np.pi, 97),
    "twice, shuffled": np.random.default_rng(0).permutation(np.tile(TURN[::2], 2)),
    "no quarter turn": np.linspace(0, 2 * np.pi, 90, endpoint=False),
    "float32": TURN.astype(np.float32).astype(np.float64),
    "random": np.random.default_rng(0).uniform(0, 7, 96),
}


def circle(beam, angles, shape=(70, 70), bins=101, offset=0, pixel=1, size=(1, 1, 1), slices=1):
    source = () if beam == "parallel" else (150, 150.1)
    vectors = scans.orbit(angles, (1, pixel), *source, size=size)
    vectors[:, 1] += offset * vectors[:, 2]
    return scans.Scan(
        (slices, *shape),
        (slices, bins),
        vectors[None],
        "cone" if source else "parallel",
        "curved" if beam == "curved" else "flat",
        "distance" if beam == "distance" else "depth",
    )


def assert_agrees_with_the_general_layout(cpu, scan, batch):
    for operator in OPERATORS:
        data = scan.noise(operator, batch)
        actual = cpu.apply(operator, scan, data)
        assert cpu.layout == "planar"
        assert scans.distance(actual, cpu.apply(operator, scan, data, "general")) < 5e-5, operator


@pytest.mark.parametrize("beam", ["parallel", "flat"])
@pytest.mark.parametrize("angles", ANGLES)
@pytest.mark.parametrize("offset", [0, 2.25])
def test_every_set_of_angles(cpu, beam, angles, offset):
    for batch, size, bins in ((1, 70, 101), (2, 67, 100), (4, 41, 70)):
        scan = circle(beam, ANGLES[angles], (size, size), bins, offset)
        assert_agrees_with_the_general_layout(cpu, scan, batch)
    assert max(scans.dot_error(cpu, pair, scan, 1) for pair in PAIRS) < 3e-4


@pytest.mark.parametrize("beam", ["parallel", "flat", "curved", "distance"])
@pytest.mark.parametrize(
    "changes",
    [
        {"shape": (53, 70)},
        {"shape": (70, 2)},
        {"shape": (2, 70)},
        {"size": (1, 1.1, 1)},
        {"pixel": 0.2, "bins": 301},
        {"pixel": -2.5, "bins": 31},
    ],
    ids=str,
)
def test_other_grids_and_detectors(cpu, beam, changes):
    assert_agrees_with_the_general_layout(cpu, circle(beam, TURN, **changes), 1)


@pytest.mark.parametrize(("slices", "batch"), [(1, 3), (1, 5), (1, 9), (1, 18), (3, 1), (3, 6)])
def test_batches_and_stacks_that_leave_lanes_empty(cpu, slices, batch):
    scan = circle("parallel", TURN / 2, (45, 45), 70, slices=slices)
    assert_agrees_with_the_general_layout(cpu, scan, batch)


@pytest.mark.parametrize("beam", ["parallel", "flat"])
@pytest.mark.parametrize("row", range(5))
def test_one_view_that_is_slightly_off_is_not_replaced(cpu, beam, row):
    scan = circle(beam, TURN)
    scan.vectors[0, 31, row, :2] += 1e-4 * np.abs(scan.vectors[0, 31, row]).max() + (row == 1) / 200
    volume = scan.noise("project", 1)
    alone = dataclasses.replace(scan, vectors=scan.vectors[:, 31:32])
    expected = cpu.apply("project", alone, volume, "general")
    assert scans.distance(cpu.apply("project", scan, volume)[:, 31:32], expected) < 5e-5


@pytest.mark.parametrize("beam", ["parallel", "flat"])
@pytest.mark.parametrize("angles", ["turn", "float32"])
def test_a_turned_image_gives_the_same_bits_a_quarter_turn_later(fastest_cpu, beam, angles):
    """Views that were traced separately would round differently, so the symmetry was found."""
    scan = circle(beam, ANGLES[angles], offset=2.25)
    volume = scan.noise("project", 2)
    volume[1] = np.rot90(volume[0], axes=(2, 1))
    plain, turned = fastest_cpu.apply("project", scan, volume)
    np.testing.assert_array_equal(np.roll(plain, len(TURN) // 4, 0), turned)


@pytest.mark.parametrize("beam", ["parallel", "flat", "curved"])
def test_results_do_not_depend_on_the_threads(module, fastest_cpu, beam):
    scan, results = circle(beam, TURN, (301, 301), 411), []
    for threads in (1, 0):
        module.set_thread_limit(threads)
        results.append(
            [fastest_cpu.apply(op, scan, scan.noise(op, 1)).tobytes() for op in OPERATORS]
        )
    assert results[0] == results[1]
