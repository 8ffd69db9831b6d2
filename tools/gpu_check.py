"""Builds the library in place, and checks and times it on this machine's GPU.

    python -m tools.gpu_check

It needs nvcc, g++, PyTorch, JAX, SciPy, tqdm, pytest and Hypothesis, but no TensorFlow or network.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from . import direct
from .common import ROOT, cpu_count, files_matching

PYTHON = [sys.executable]
PYTEST = [*PYTHON, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
PYTEST_ON_A_SIDE_STREAM = [
    *PYTHON,
    "-c",
    "import pytest, sys, torch; torch.cuda.set_stream(torch.cuda.Stream()); "
    "sys.exit(pytest.main(['-q', *sys.argv[1:]]))",
]
KERNEL_TESTS = ["-m", "cuda", "tests/native/test_cuda.py"]
CHECK_SECONDS, TIMING_SECONDS = 300, 100  # with the build, under eight minutes


class Step(NamedTuple):
    name: str
    command: list[str]
    variables: dict[str, str] | None = None


def checks(device: str) -> list[Step]:
    conformance, on_torch = "tests/conformance", {"PYRONN_FRONTS": "torch"}
    steps = [
        Step("kernels", [*PYTEST, *KERNEL_TESTS, "tests/native/test_wedges.py"]),
        Step("large arrays", [*PYTEST, "-m", "cuda", "tests/native/test_cuda_sizes.py"]),
        Step("CUDA graphs", [*PYTEST, "tests/torch/test_cuda_graphs.py"]),
        Step("command buffers", [*PYTEST, "tests/jax/test_command_buffers.py"]),
        Step("PyTorch", [*PYTEST, conformance], on_torch),
        Step("training", [*PYTEST, "-m", "cuda", "tests/native/test_torch_front.py"]),
    ]
    # JAX spends most of its time compiling, so its files run side by side.
    for file in files_matching([f"{conformance}/test_*.py"]):
        steps.append(Step(f"JAX, {file}", [*PYTEST, file], {"PYRONN_FRONTS": "jax"}))
    if device == "cuda":
        side_stream = [*PYTEST_ON_A_SIDE_STREAM, conformance]
        steps.append(Step("PyTorch on a side stream", side_stream, on_torch))
        for tool in ("memcheck", "racecheck"):
            sanitizer = ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1"]
            # Without PyTorch's cache each array is an allocation, whose bounds the tool then knows.
            steps.append(
                Step(
                    tool,
                    [*sanitizer, *PYTEST, *KERNEL_TESTS, "-k", "table or gradients"],
                    {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"},
                )
            )
    return steps


def run_step(step: Step, device: str, seconds: float | None, whole_output: bool = False) -> bool:
    """Prints the outcome, and all of the output if it fails."""
    variables = {
        "PYRONN_DEVICE": device,
        "PYRONN_TENSORFLOW": "0",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # the steps share the GPU
        **(step.variables or {}),
    }
    start = time.monotonic()
    try:
        done = subprocess.run(
            step.command,
            cwd=ROOT,
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=seconds,
        )
        passed, output = done.returncode == 0, done.stdout
    except subprocess.TimeoutExpired as error:
        passed, output = False, (error.output or b"") + b"\nstopped at its time limit"
    except OSError as error:
        passed, output = False, str(error).encode()
    lines = output.decode(errors="replace").splitlines()
    heading = f"== {step.name}: {'ok' if passed else 'FAILED'}, {time.monotonic() - start:.0f} s"
    print("\n".join([heading, *(lines[-1:] if passed and not whole_output else lines)]), flush=True)
    return passed


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.gpu_check", description=__doc__)
    parser.add_argument(
        "--without-gpu",
        action="store_true",
        help="try the command itself: the kernels behind the stand-in, the rest small on the CPU",
    )
    on_gpu = not parser.parse_args(argv).without_gpu
    device = "cuda" if on_gpu else "cpu"
    record = direct.build(ROOT / "pyronn_layers", "native")
    print("== built with", record, flush=True)
    if on_gpu and "no CUDA kernels" in record:
        return 1
    limit = CHECK_SECONDS if on_gpu else None
    with ThreadPoolExecutor(cpu_count()) as pool:
        passed = list(pool.map(lambda step: run_step(step, device, limit), checks(device)))
    timing = [*PYTHON, "-m", "benchmarks.gpu", f"--device={device}", "--peers"]
    timing += [] if on_gpu else ["--shrink=8"]
    passed.append(run_step(Step("speed", timing), device, TIMING_SECONDS, whole_output=True))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
