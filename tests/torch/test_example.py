import pytest

from examples import pytorch_training


@pytest.mark.slow
def test_the_trained_networks_beat_both_filters():
    errors = pytorch_training.main([])
    assert errors["trained"] < 0.9 * min(errors["ram-lak"], errors["hann"])
