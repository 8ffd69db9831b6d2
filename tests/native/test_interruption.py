"""Ctrl-C stops a call on the CPU. NumPy and PyTorch reach the kernels in the same way as here."""

import signal
import threading

import numpy as np
import pytest

from . import scans


@pytest.fixture(autouse=True)
def two_threads(module):
    """With these the long calls below would take seconds on any machine."""
    module.set_thread_limit(2)
    yield
    module.set_thread_limit(0)


def signal_soon():
    timer = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
    timer.start()
    return timer


@pytest.fixture
def handle_ctrl_c():
    """Sets the handler of SIGINT for one test. A test runner in the background ignores it."""
    before = signal.getsignal(signal.SIGINT)
    yield lambda handler: signal.signal(signal.SIGINT, handler)
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize(
    ("operator", "volume", "views", "detector", "batch"),
    [
        ("project", (1, 2000, 2000), 3001, (1, 2000), 1),
        ("voxel_backproject", (1, 300, 300), 8001, (1, 16), 256),  # jobs side by side
        ("backproject", (128, 500, 500), 2000, (128, 32), 1),
    ],
)
def test_ctrl_c_stops_a_kernel_and_the_next_call_works(
    fastest_cpu, handle_ctrl_c, operator, volume, views, detector, batch
):
    scan = scans.regular_scan(volume, views, detector)
    scan.vectors[..., 2, :] *= volume[-1] / detector[-1]
    small = scans.random_scan("fan", 0)
    expected = fastest_cpu.apply(operator, small, small.noise(operator, 1))
    given, made = scan.shapes(operator, batch)
    data, output = np.ones(given, np.float32), np.zeros(made, np.float32)
    handle_ctrl_c(signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        timer = signal_soon()
        fastest_cpu.apply_into(operator, scan, data, output)
    timer.join()
    assert np.count_nonzero(output) < output.size / 2
    actual = fastest_cpu.apply(operator, small, small.noise(operator, 1))
    np.testing.assert_array_equal(actual, expected)


def test_a_handler_that_does_not_raise_lets_the_call_finish(fastest_cpu, handle_ctrl_c):
    scan, small = scans.regular_scan((1, 700, 700), 1501, (1, 700)), scans.random_scan("fan", 0)
    volume, nested = scan.noise("project", 1), []
    expected = fastest_cpu.apply("project", scan, volume)
    handle_ctrl_c(lambda *_: nested.append(fastest_cpu.apply("project", small, image)))
    image = small.noise("project", 1)
    timer = signal_soon()
    actual = fastest_cpu.apply("project", scan, volume)
    timer.join()
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(nested, [fastest_cpu.apply("project", small, image)])
