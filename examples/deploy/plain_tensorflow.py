"""Runs the portable export with TensorFlow alone.

python -m examples.deploy.plain_tensorflow out/deploy
"""

from __future__ import annotations

from pathlib import Path

import tensorflow as tf

from . import common


def run(folder: Path, repeats: int = 1) -> common.Result:
    model = tf.saved_model.load(str(folder / "portable"))
    sinogram = tf.constant(common.sinogram(folder, model.serve.input_signature[0].shape))
    return common.time_calls(lambda: model.serve(sinogram).numpy(), repeats)


if __name__ == "__main__":
    common.main(run, __doc__)
