"""Converts the portable export to ONNX, and runs it in ONNX Runtime.

python -m examples.deploy.onnx_runtime out/deploy
"""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

import onnxruntime

from . import common

OPSET = 17


def run(folder: Path, repeats: int = 1) -> common.Result:
    path = folder / "network.onnx"
    arguments = [f"--saved-model={folder / 'portable'}", f"--opset={OPSET}", f"--output={path}"]
    subprocess.run([sys.executable, "-m", "tf2onnx.convert", *arguments], check=True)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    feed = {"sinogram": common.sinogram(folder, session.get_inputs()[0].shape)}
    return common.time_calls(lambda: session.run(None, feed)[0], repeats)


if __name__ == "__main__":
    common.main(run, __doc__)
