import json
import sys

import pytest

from examples import large_scan, motion, rotation_axis
from tests.support import run_python


@pytest.fixture
def output(tmp_path):
    yield f"--output={tmp_path / 'picture.png'}"
    assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("start", [232, 360])
def test_the_tooths_axis_is_found_from_a_tenth_of_the_detector_away(scans, start, output):
    column = rotation_axis.main([str(scans / "tooth.h5"), f"--start={start}", output])
    assert abs(column - 296) < 0.5


@pytest.mark.parametrize(
    "options",
    [
        pytest.param(["--size=40", "--views=6"], marks=pytest.mark.slow),
        pytest.param([], marks=pytest.mark.slow),
    ],
)
def test_motion_is_recovered_to_a_tenth(options, output):
    errors = motion.main([*options, output])
    assert errors["voxels"] < 0.1 and errors["degrees"] < 0.1


@pytest.mark.parametrize("format", ["memmap", "hdf5", "zarr"])
def test_a_small_scan_from_file_to_file(format, output):
    found = large_scan.main(["--budget=48", "--times=0.01", f"--format={format}", output])
    assert found["difference"] < 1e-5 and abs(found["centre"] - 1) < 0.01


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the peak is read from Linux's /proc")
@pytest.mark.parametrize("format", ["memmap", "hdf5"])
def test_a_scan_of_four_budgets(format, output):
    """In a new process, where no memory that earlier tests freed can hide the peak."""
    code = "import json, sys, examples.large_scan as e; print(json.dumps(e.main(sys.argv[1:])))"
    printed = run_python(code, "--budget=72", f"--format={format}", output)
    found = json.loads(printed.splitlines()[-1])
    assert found["scan"] >= 4 * 72 and found["peak"] <= 72
    assert found["difference"] < 1e-5 and abs(found["centre"] - 1) < 0.01
