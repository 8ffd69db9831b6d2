"""What a call on a GPU asks of the driver: contexts, streams, copies, launches and errors."""

import dataclasses
import sys

import numpy as np
import pytest

from pyronn_layers._native import Gpu, xla

from . import fake_driver, harness, scans
from .harness import OPERATORS
from .scans import random_scan

pytestmark = pytest.mark.cuda
FAN = random_scan("fan", 0)


def texts(calls):
    return [str(call) for call in calls]


def project(gpu):
    return gpu.apply("project", FAN, FAN.noise("project", 1))


def test_without_a_stream_it_allocates_then_waits_before_and_after(gpu, driver):
    before = []
    gpu.gpu = Gpu(None, lambda size: before.extend(driver.take_calls()) or gpu.allocate(size))
    gpu.apply("backproject", FAN, FAN.noise("backproject", 40))
    assert texts(before) == ["cuModuleLoadData on 0"]
    assert texts(driver.take_calls()) == [
        "cuCtxSynchronize on 0",
        "HtoD on 0",
        "line_table on 0",
        "pack on 0",
        "planar8_backproject on 0",
        "cuCtxSynchronize on 0",
    ]


def test_with_a_stream_it_only_queues(module, driver, fastest_cpu):
    gpu, scan = harness.Kernels(module, "gpu", stream=48), random_scan("cone", 0)
    data = scan.noise("project", 3)
    result = gpu.apply("project", scan, data)
    assert texts(driver.take_calls()) == [
        "cuModuleLoadData on 0",
        "HtoD on 48",
        "pack on 48",
        "upright2_project on 48",
    ]
    assert np.isnan(result).all()
    driver.wait(48)
    assert scans.distance(result, fastest_cpu.apply("project", scan, data)) < 1e-4


@pytest.mark.parametrize(("calls", "views"), [(150, 2), (2, 100_000)])
def test_queued_calls_keep_their_own_views(module, driver, fastest_cpu, calls, views):
    """More calls, or more views, than the device keeps and the uploads' ring holds."""
    volume, queued = np.arange(6, dtype=np.float32).reshape(1, 1, 2, 3), []
    for k in range(calls):
        gpu = harness.Kernels(module, "gpu", stream=48 + k % 2)  # each holds its scratch memory
        scan = with_views(k, views)
        queued.append((gpu, scan, gpu.apply("project", scan, volume)))
    assert np.isnan(queued[-1][2]).all()
    driver.wait(49)
    driver.wait(48)
    for _, scan, result in queued:
        assert scans.distance(result, fastest_cpu.apply("project", scan, volume)) < 1e-4


@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize("kind", ["fan", "cone", "tilted"])
def test_a_repeated_call_only_launches_kernels(module, driver, kind, operator):
    gpu, scan = harness.Kernels(module, "gpu", stream=48), random_scan(kind, 0)
    data, results = scan.noise(operator, 2), []
    for _ in range(2):
        driver.take_calls()
        results.append(gpu.apply(operator, scan, data))
        names = {call.name for call in driver.take_calls(hidden=["Get"])}
        driver.wait(48)
    assert names == {"cuLaunchKernel"}
    assert np.array_equal(*results)


def with_views(first, count=2):
    vectors = scans.orbit(first + np.arange(count) / 7, (1, 1))
    return scans.Scan((1, 2, 3), (1, 2), vectors[None], "parallel")


def allocated(driver):
    return sum(int(c.detail) for c in driver.take_calls(hidden=()) if c.name == "cuMemAlloc")


def test_new_views_at_each_step_reuse_memory_and_leave_the_usual_ones(gpu, driver):
    volume, uploads = np.ones((1, 1, 2, 3), np.float32), 0
    for step in range(100):
        gpu.apply("project", with_views(step), volume)
        assert step < 70 or allocated(driver) == 0
        driver.take_calls()
        project(gpu)
        uploads += sum(call.name == "HtoD" for call in driver.take_calls())
    assert uploads == 1


def test_views_that_cannot_be_kept_go_through_scratch_memory(gpu, driver, fastest_cpu):
    driver.fail("cuMemAlloc", error=2)
    assert scans.distance(project(gpu), project(fastest_cpu)) < 1e-4


@pytest.mark.parametrize("operator", OPERATORS)
def test_a_graph_replays_its_own_views_on_new_data(module, driver, fastest_cpu, operator):
    """The capture holds the context's first call. Other graphs and calls come before the replay."""
    gpu, other = (harness.Kernels(module, "gpu", stream=48) for _ in range(2))
    scan = with_views(0.5)
    data = scan.noise(operator, 3)
    with driver.capture(48) as graph:
        result = gpu.apply(operator, scan, data)
    for first in range(70):
        with driver.capture(48) as passing:
            other.apply(operator, with_views(first), data)
        driver.destroy(passing)
        kept = other.apply(operator, with_views(first), data)
        driver.wait(48)
    assert np.isnan(result).all() and np.isfinite(kept).all()
    data[:] = scan.noise(operator, 3, seed=1)
    driver.replay(graph, 49)
    assert scans.distance(result, fastest_cpu.apply(operator, scan, data)) < 1e-4


def test_a_destroyed_graph_gives_its_views_memory_to_the_next(module, driver):
    gpu, sizes = harness.Kernels(module, "gpu", stream=48), []
    for first in range(3):
        with driver.capture(48) as graph:
            gpu.apply("project", with_views(first), np.ones((1, 1, 2, 3), np.float32))
        sizes.append(allocated(driver))
        if first > 0:
            driver.destroy(graph)
    assert sizes[0] == sizes[1] > sizes[2] == 0


def test_a_gradient_by_the_geometry_is_not_captured(module, driver):
    gpu = harness.Kernels(module, "gpu", stream=48)
    with driver.capture(48), pytest.raises(RuntimeError, match="cannot be captured in a CUDA"):
        gpu.differentiate("project", FAN, *scans.gradient_inputs("project", FAN, 1))
    assert not any(call.is_our_launch for call in driver.take_calls())


def test_each_context_loads_the_module_once(gpu, driver, new_context):
    first, second, loads = new_context(), new_context(), []
    for context in (first, first, second, first):
        driver.set_context(context)
        project(gpu)
        loads.append(sum(call.name == "cuModuleLoadData" for call in driver.take_calls()))
    assert loads == [1, 0, 1, 0]


@pytest.mark.parametrize(
    ("current", "device", "used"), [(0, 0, 1), (0, 1, 2), (1, 1, 2), (2, 0, 1), (77, 0, 77)]
)
def test_a_device_gets_a_context_for_the_call(module, driver, fastest_cpu, current, device, used):
    gpu = harness.Kernels(module, "gpu", device=device)
    driver.set_context(current)
    assert scans.distance(project(gpu), project(fastest_cpu)) < 1e-4
    assert {call.context for call in driver.take_calls()} == {used}
    assert driver.context() == current
    driver.fail("cuLaunchKernel")
    with pytest.raises(RuntimeError):
        project(gpu)
    assert driver.context() == current


def test_no_context_or_no_such_device_is_an_error(module, gpu, driver):
    driver.set_context(0)
    with pytest.raises(RuntimeError, match="no CUDA context is current"):
        project(gpu)
    with pytest.raises(RuntimeError, match="CUDA_ERROR_INVALID_DEVICE"):
        project(harness.Kernels(module, "gpu", device=2))


def test_an_empty_batch_calls_nothing(gpu, driver):
    assert gpu.apply("project", FAN, FAN.noise("project", 0)).size == 0
    assert driver.take_calls() == []


@pytest.mark.parametrize(
    ("call", "after", "error", "message"),
    [
        ("cuCtxGetCurrent", 0, 3, r"an unknown error \(3\)"),
        ("cuCtxGetId", 0, 719, "CUDA_ERROR_LAUNCH_FAILED"),
        ("cuModuleLoadData", 0, 2, "CUDA_ERROR_OUT_OF_MEMORY"),
        ("cuModuleGetFunction", 5, 719, "CUDA_ERROR_LAUNCH_FAILED"),
        ("cuMemHostAlloc", 0, 2, "CUDA_ERROR_OUT_OF_MEMORY"),
        ("cuMemAlloc", 0, 719, "CUDA_ERROR_LAUNCH_FAILED"),
        ("HtoD", 0, 719, "CUDA_ERROR_LAUNCH_FAILED"),
        ("cuLaunchKernel", 1, 719, "CUDA_ERROR_LAUNCH_FAILED"),
        ("cuCtxSynchronize", 0, 719, "CUDA_ERROR_LAUNCH_FAILED"),
        ("cuCtxSynchronize", 1, 719, "CUDA_ERROR_LAUNCH_FAILED"),
    ],
)
def test_a_failed_call_raises_and_the_next_works(
    gpu, driver, fastest_cpu, call, after, error, message
):
    driver.fail(call, after, error)
    expected = MemoryError if error == 2 else RuntimeError
    with pytest.raises(expected, match=rf"{call}\w* failed with {message}"):
        project(gpu)
    assert driver.queued() == 0
    assert max(scans.disagreement(gpu, fastest_cpu, FAN, 1).values()) < 1e-4


def test_the_allocators_failure_comes_out(gpu, driver):
    def refuse(size):
        raise KeyboardInterrupt(size)

    gpu.gpu = Gpu(48, refuse)
    with pytest.raises(KeyboardInterrupt):
        project(gpu)
    gpu.gpu = Gpu(48, lambda size: 0)
    with pytest.raises(MemoryError, match="bytes of GPU memory"):
        project(gpu)
    assert driver.queued() == 0


def submit_without_arrays(gpu, driver, operator, scan, batch):
    views = np.empty(1 << 20, np.uint8)  # all of the scratch memory that is then touched
    gpu.gpu = Gpu(None, lambda size: views.ctypes.data)
    with driver.skipping_kernels():
        gpu.submit(operator, scan, batch, [0], 0)


def launches(driver):
    kernels = [call.detail for call in driver.take_calls() if call.is_our_launch]
    return [name for name in kernels if name not in ("pack", "line_table", "add_parts")]


@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize(
    ("scan", "batch"),
    [
        (scans.regular_scan((1, 512, 512), 720, (1, 768)), 128),
        (scans.regular_scan((512,) * 3, 360, (768, 1024)), 1),
        (scans.regular_scan((512,) * 3, 360, (768, 1024), degrees=2), 1),
    ],
    ids=["planar", "upright", "leaning"],
)
def test_the_work_of_a_launch_is_bounded(gpu, driver, operator, scan, batch):
    """The stand-in has 4 multiprocessors."""
    submit_without_arrays(gpu, driver, operator, scan, batch)
    updates = np.prod(scan.shapes("project", batch)[0]) * scan.vectors.shape[1]
    assert 2**26 < updates / len(launches(driver)) / 4 <= 2**30


@pytest.mark.parametrize("operation", [*OPERATORS, "ray_gradient", "voxel_gradient"])
def test_shorter_launches_change_no_bit(gpu, driver, new_context, operation):
    # Thin arrays leave most lanes idle, which counts as work on a GPU but is quick to emulate.
    scan = scans.regular_scan((1, 2, 12000), 750, (2, 3), degrees=1)
    arrays = [scan.noise(operator, 1) for operator in ("project", "backproject")]
    results, counts = [], []
    for time_limit in (False, True):
        driver.set_time_limit(time_limit)
        driver.set_context(new_context())
        if operation.endswith("gradient"):
            results.append(gpu.differentiate(operation, scan, *arrays))
        else:
            results.append(gpu.apply(operation, scan, arrays["back" in operation]))
        counts.append(len(launches(driver)))
    assert counts[0] < counts[1]
    assert results[0].any() and np.array_equal(*results)


def test_a_small_call_is_split_and_a_large_one_is_not(gpu, driver):
    for size, expected in ((16, True), (1024, False)):
        vectors = scans.orbit(np.arange(100) ** 1.1, (1, 1))[None]
        scan = scans.Scan((1, size, size), (1, size), vectors, "parallel")
        submit_without_arrays(gpu, driver, "backproject", scan, 1)
        assert ("add_parts on 0" in texts(driver.take_calls())) == expected


def test_one_image_of_a_symmetric_scan_is_a_batch_of_copies(gpu, driver):
    submit_without_arrays(
        gpu, driver, "project", scans.regular_scan((1, 512, 512), 720, (1, 768)), 1
    )
    assert launches(driver) == ["planar8_project"]


@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize("kind", scans.KINDS)
def test_the_scratch_memory_that_xla_is_told_of_is_enough(module, gpu, monkeypatch, kind, operator):
    monkeypatch.setattr(xla, "load", lambda: module.exports)
    scan = random_scan(kind, 1, largest=40)
    gpu.apply(operator, scan, scan.noise(operator, 2))
    shape = xla.scratch_shape(operator, harness.settings_of(scan), 2, scan.vectors)
    assert gpu.scratch.size <= np.prod(shape) < 4 * gpu.scratch.size + 2048


def test_too_many_blocks_are_refused(gpu, driver):
    vectors = scans.orbit(np.zeros(300), (1, 1), 1e6, 2e6)[None]
    scan = dataclasses.replace(FAN, volume=(12, 8, 8), detector=(1, 65000), vectors=vectors)
    with pytest.raises(MemoryError, match="CUDA allows 2147483647"):
        submit_without_arrays(gpu, driver, "backproject", scan, 20000)


ON_OLD_HARDWARE = """
import sys
from tests.native import fake_driver, harness, scans
driver, module = fake_driver.FakeDriver(sys.argv[1]), harness.Library(sys.argv[2])
driver.fail(sys.argv[3], error=int(sys.argv[4]))
cpu, scan = harness.Kernels(module, module.instruction_sets()[0]), scans.random_scan("cone", 0, 2)
for stream in (None, 48):
    gpu = harness.Kernels(module, "gpu", stream=stream, device=0)
    for compare in (scans.disagreement, scans.gradient_disagreement):
        assert set(compare(gpu, cpu, scan, 4).values()) == {0}
assert not any(call.is_our_launch for call in driver.take_calls())
"""


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        ("none", 0, "the NVIDIA driver is older than version 525"),
        ("cuModuleLoadData", 200, "the NVIDIA driver is too old to read"),
        ("cuModuleLoadData", 209, "this build has no code for this GPU"),
        ("cuModuleGetFunction", 222, "the NVIDIA driver is too old to compile"),
    ],
)
def test_old_drivers_and_gpus_say_so_once_and_use_the_cpu(module, driver_path, call, error, cause):
    if not error:
        script = harness.cached(
            b"old", "old.lds", lambda to: to.write_text("{local: cuCtxGetId;};")
        )
        driver_path = fake_driver.build(link=[f"-Wl,--version-script={script}"])
    command = [sys.executable, "-c", ON_OLD_HARDWARE, driver_path, module.path, call, error]
    printed = harness.run(["sh", "-c", 'PYRONN_TENSORFLOW=0 "$@" 2>&1', "sh", *command]).decode()
    (line,) = (line for line in printed.splitlines() if line.startswith("pyronn-layers: "))
    assert cause in line and line.endswith("so the projectors run on the CPU.")
