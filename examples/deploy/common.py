"""What the targets share. Each works on the folder that train.py wrote.

None of them imports pyronn_layers.
"""

from __future__ import annotations

import argparse
import os
import shlex
import shutil
import subprocess
import timeit
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

HERE = Path(__file__).parent


class Result(NamedTuple):
    image: np.ndarray
    seconds: float  # of the fastest call


def main(run: Callable[[Path, int], Result], doc: str, argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=doc.splitlines()[0])
    parser.add_argument("folder", type=Path, help="written by examples.deploy.train")
    parser.add_argument("--repeats", type=int, default=10)
    options = parser.parse_args(argv)
    if not (options.folder / "image.f32").is_file():
        parser.error(f"first run `python -m examples.deploy.train {options.folder}`")
    image, seconds = run(options.folder.resolve(), max(options.repeats, 1))
    print(f"{distance(image, options.folder):.1e} from Python's output, in {seconds * 1e3:.2f} ms")


def distance(image: np.ndarray, folder: Path) -> float:
    """Relative L2, from the output of the Keras model with the native ops."""
    expected = np.fromfile(folder / "image.f32", np.float32)
    return float(np.linalg.norm(image.ravel() - expected) / np.linalg.norm(expected))


def sinogram(folder: Path, shape: Sequence[Any]) -> np.ndarray:
    """The sample, as a batch of one for a model's input shape."""
    return np.fromfile(folder / "sinogram.f32", np.float32).reshape(1, *shape[1:])


def time_calls(call: Callable[[], np.ndarray], repeats: int) -> Result:
    return Result(call(), min(timeit.repeat(call, number=1, repeat=repeats)))


def build_program(program: Path, *inputs: Path | str) -> None:
    """Compiles and links against the headers and the two libraries in TensorFlow's wheel."""
    libraries = Path(tf.sysconfig.get_lib())
    command = [
        *shlex.split(os.environ.get("CXX") or "c++"),
        *("-O2", "-DNDEBUG", "-w", "-pthread", *tf.sysconfig.get_compile_flags()),
        *inputs,
        *(libraries / f"libtensorflow_{name}.so.2" for name in ("cc", "framework")),
        *(["-fuse-ld=gold"] if shutil.which("ld.gold") else []),  # ten times as fast here
        *(f"-Wl,-rpath,{libraries}", "-o", program),
    ]
    subprocess.run(command, check=True)


def run_program(folder: Path, repeats: int, program: Path, *arguments: Path | str) -> Result:
    output = program.with_suffix(".f32")
    command = [program, *arguments, folder / "sinogram.f32", output, str(repeats)]
    seconds = float(subprocess.check_output(command))
    return Result(np.fromfile(output, np.float32), seconds)
