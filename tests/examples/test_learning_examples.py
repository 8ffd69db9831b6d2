import importlib

import pytest

BRIEF_FILTER = ["--size=32", "--views=48", "--phantoms=64", "--epochs=40"]
BRIEF_NETWORK = ["--size=24", "--views=8", "--iterations=1", "--phantoms=100", "--epochs=3"]


def run(example, arguments, folder):
    """Each is imported only now, since only one of them runs without TensorFlow."""
    main = importlib.import_module(f"examples.{example}").main
    figures = main([*arguments, f"--output={folder / 'picture.png'}"])
    assert (folder / "picture.png").read_bytes().startswith(b"\x89PNG")
    return figures


@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param(BRIEF_FILTER, marks=pytest.mark.slow),
        pytest.param([], marks=pytest.mark.slow),
    ],
)
def test_the_learned_filter_nears_ram_lak_and_removes_the_offset(arguments, tmp_path):
    figures = run("learn_filter", arguments, tmp_path)
    ramp, learned = figures["plain ramp"], figures["learned"]
    assert learned["distance"] < ramp["distance"] / 3
    assert abs(learned["offset"]) < abs(ramp["offset"]) / 20


@pytest.mark.parametrize(
    ("arguments", "gain"), [(BRIEF_NETWORK, 1.0), pytest.param([], 5.0, marks=pytest.mark.slow)]
)
def test_the_primal_dual_network_beats_fbp(arguments, gain, tmp_path):
    scores = run("learned_primal_dual", arguments, tmp_path)
    assert scores["Learned primal-dual"] > scores["FBP"] + gain


@pytest.mark.slow
def test_the_unrolled_network_beats_fbp_and_tuned_tv(tmp_path):
    scores = run("unrolled", [], tmp_path)
    assert scores["Network"] > scores["Weighted TV"] > scores["FBP"]
