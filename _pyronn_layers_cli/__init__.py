"""This package is the `pyronn-layers` command.

It lies outside the package, so that it can still explain why the package does not import.
"""

from __future__ import annotations

import argparse
import os
import sys


def _doctor() -> int:
    from .doctor import examine

    return examine()


def _build_plugin() -> int:
    try:
        from pyronn_layers._tensorflow import xla

        print(f"The XLA plug-in is at {xla.build()}")
    except (ImportError, OSError, RuntimeError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="pyronn-layers")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, action, text in (
        ("doctor", _doctor, "print what is installed, check each device, and name any remedy"),
        ("build-plugin", _build_plugin, "compile the XLA plug-in for the installed TensorFlow"),
    ):
        commands.add_parser(name, help=text, description=text).set_defaults(action=action)
    action = parser.parse_args(argv).action
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    # The checks need little memory, and the GPU may be busy with a training run.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    return action()
