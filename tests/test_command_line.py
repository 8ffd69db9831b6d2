import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tensorflow as tf

import _pyronn_layers_cli
import pyronn_layers as pl
from _pyronn_layers_cli import checks
from pyronn_layers._tensorflow import gpu, xla


@pytest.fixture
def command(capsys, monkeypatch):
    """Runs `python -m pyronn_layers` in this process, and returns its status and output."""
    monkeypatch.setattr(os, "environ", dict(os.environ))

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["pyronn_layers", *arguments])
        with pytest.raises(SystemExit) as ended:
            runpy.run_path(str(Path(pl.__file__).with_name("__main__.py")), run_name="__main__")
        return ended.value.code, "".join(capsys.readouterr())

    return run


def doctor_beside(folder):
    """Runs the doctor in a new process, in which the packages in `folder` come first."""
    shutil.copytree(Path(_pyronn_layers_cli.__file__).parent, folder / "_pyronn_layers_cli")
    code = "import _pyronn_layers_cli as c; raise SystemExit(c.main(['doctor']))"
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    return done.stdout


def test_doctor_reports_a_sound_installation(command):
    status, output = command("doctor")
    assert status == 0, output
    for fact in (tf.__version__, pl.__version__, "instruction set", "threads", xla.status()):
        assert fact in output
    assert output.count("CPU:0") == 3


@pytest.mark.parametrize("obstacle", ["", "it exists for Linux only"])
def test_doctor_names_the_xla_error_and_its_remedies(command, monkeypatch, obstacle):
    monkeypatch.setattr(checks, "KINDS", [])
    monkeypatch.setattr(xla, "_obstacle", lambda: obstacle)
    monkeypatch.setattr(xla, "_loaded", None)
    status, output = command("doctor")
    assert status == 0
    for fact in ("not loaded", xla.XLA_ERROR, "jit_compile=False", "pyronn_layers.portable()"):
        assert fact in output
    assert ("pyronn-layers build-plugin" in output) == (not obstacle)

    monkeypatch.setattr(xla, "_loaded", Path("plugin.so"))
    monkeypatch.setattr(gpu, "is_registered", lambda: True)
    assert "jit_compile" not in command("doctor")[1]


@pytest.mark.parametrize(
    ("function", "factor", "named"),
    [
        ("project", 1.01, "project is off by"),
        ("fbp", 1.01, "fbp is off by"),
        ("backproject", 1.01, "dot test is off by"),
        ("project", float("nan"), "project is off by nan"),
    ],
)
def test_doctor_finds_a_wrong_kernel(command, monkeypatch, function, factor, named):
    right = getattr(pl, function)
    monkeypatch.setattr(pl, function, lambda *given, **named: right(*given, **named) * factor)
    monkeypatch.setattr(checks, "KINDS", ["fan"])
    status, output = command("doctor")
    assert status == 1
    assert f"fan beam on CPU:0: {named}" in output
    assert "remedy" in output


def test_doctor_survives_a_kernel_that_fails(command, monkeypatch):
    def fail(*arguments):
        raise tf.errors.InternalError(None, None, "no kernel image")

    monkeypatch.setattr(pl, "project", fail)
    status, output = command("doctor")
    assert status == 1
    assert "the ops fail on CPU:0: InternalError: no kernel image" in output


@pytest.mark.parametrize(("cpu_only", "expected"), [("0", 1), ("1", 0)])
def test_doctor_minds_a_gpu_that_goes_unused(command, monkeypatch, cpu_only, expected):
    card = tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU")
    details = {"device_name": "Some GPU", "compute_capability": (8, 6)}
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: [card])
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda device: details)
    monkeypatch.setattr(tf.test, "is_built_with_cuda", lambda: True)
    monkeypatch.setattr(gpu, "is_registered", lambda: False)
    monkeypatch.setattr(checks, "KINDS", [])
    monkeypatch.setenv("PYRONN_LAYERS_CPU_ONLY", cpu_only)
    status, output = command("doctor")
    assert status == expected
    assert "Some GPU (sm_86)" in output
    assert ("a GPU, which the ops cannot use" in output) == bool(expected)


@pytest.mark.slow
def test_doctor_gives_the_remedy_when_the_library_is_missing(tmp_path):
    ignore = shutil.ignore_patterns("*.so", "*.dll")
    shutil.copytree(Path(pl.__file__).parent, tmp_path / "pyronn_layers", ignore=ignore)
    problem, remedy = doctor_beside(tmp_path).strip().splitlines()[-2:]
    assert problem.startswith("PROBLEM") and problem.endswith("is missing.")
    assert remedy.startswith("remedy") and "Install the wheel" in remedy


def test_doctor_gives_the_remedy_when_tensorflow_is_unusable(tmp_path):
    (tmp_path / "tensorflow.py").write_text("raise AttributeError('_ARRAY_API not found')")
    assert "numpy<2" in doctor_beside(tmp_path).strip().splitlines()[-1]


def test_build_plugin_prints_the_file(command, monkeypatch):
    monkeypatch.setattr(xla, "build", lambda: Path("plugin.so"))
    assert command("build-plugin") == (0, "The XLA plug-in is at plugin.so\n")


def test_build_plugin_reports_an_obstacle(command, monkeypatch):
    monkeypatch.setenv("PYRONN_PLUGIN", "0")
    status, output = command("build-plugin")
    assert status == 1
    assert output.startswith("error: the plug-in was not built")


@pytest.mark.parametrize("arguments", [(), ("cure",)])
def test_usage(command, arguments):
    status, output = command(*arguments)
    assert status == 2
    assert "usage: pyronn-layers" in output
