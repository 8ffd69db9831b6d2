"""Compiles the portable export to machine code, and links and runs it in ahead_of_time.cc.

python -m examples.deploy.ahead_of_time out/deploy
"""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

import tensorflow as tf

from . import common

# The generated class's base. The rest of XLA's runtime is in TensorFlow's libraries.
RUNTIME = Path(tf.sysconfig.get_lib(), "xla_aot_runtime_src/tensorflow/compiler/tf2xla")


def run(folder: Path, repeats: int = 1) -> common.Result:
    generated, program = folder / "generated", folder / "ahead_of_time"
    command = [
        *(sys.executable, "-m", "tensorflow.python.tools.saved_model_cli", "aot_compile_cpu"),
        *("--dir=portable_one", "--tag_set=serve"),
        *("--signature_def_key=serving_default", "--cpp_class=Network"),
        "--output_prefix=generated/network",  # relative, as it fails on a path with a space
    ]
    subprocess.run(command, cwd=folder, check=True)
    sources = [common.HERE / "ahead_of_time.cc", *RUNTIME.glob("*.cc"), *generated.glob("*.o")]
    common.build_program(program, f"-I{generated}", *sources)
    return common.run_program(folder, repeats, program)


if __name__ == "__main__":
    common.main(run, __doc__)
