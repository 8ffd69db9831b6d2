"""Builds and runs saved_model.cc: the SavedModel with the native ops, without Python.

python -m examples.deploy.saved_model out/deploy
"""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path

from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from . import common


def op_library() -> Path:
    """The one file of the package that the program needs."""
    spec = find_spec("pyronn_layers")
    if not (spec and spec.origin):
        raise ModuleNotFoundError("pyronn_layers must be installed, for its op library")
    return Path(spec.origin).with_name("pyronn_ops.so")


def tensor_names(model: Path) -> list[str]:
    """The input's and the output's, as `saved_model_cli show --all` prints them."""
    (graph,) = SavedModel.FromString((model / "saved_model.pb").read_bytes()).meta_graphs
    signature = graph.signature_def["serving_default"]
    return [tensor.name for tensor in (*signature.inputs.values(), *signature.outputs.values())]


def run(folder: Path, repeats: int = 1) -> common.Result:
    program, model = folder / "saved_model", folder / "native"
    common.build_program(program, common.HERE / "saved_model.cc")
    return common.run_program(folder, repeats, program, op_library(), model, *tensor_names(model))


if __name__ == "__main__":
    common.main(run, __doc__)
