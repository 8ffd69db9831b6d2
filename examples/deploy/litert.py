"""Converts the portable export for LiteRT, with built-in ops only, and runs it there.

python -m examples.deploy.litert out/deploy
"""

from __future__ import annotations

import os
from pathlib import Path

import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from . import common


def convert(model: Path) -> bytes:
    converter = tf.lite.TFLiteConverter.from_saved_model(str(model), ["serving_default"])
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    return converter.convert()


def run(folder: Path, repeats: int = 1) -> common.Result:
    path = folder / "network.tflite"
    path.write_bytes(convert(folder / "portable"))
    network = Interpreter(str(path), num_threads=os.cpu_count()).get_signature_runner()
    sinogram = common.sinogram(folder, network.get_input_details()["sinogram"]["shape"])
    return common.time_calls(lambda: network(sinogram=sinogram)["output_0"], repeats)


if __name__ == "__main__":
    common.main(run, __doc__)
