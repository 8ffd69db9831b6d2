"""The build scripts' decisions, with stand-ins for nvcc and a tiny project for the compiler."""

import ctypes
import os
import runpy
import shutil
import subprocess
import sys

import pytest

from tools import common, cuda, direct
from tools.common import ROOT, BuildError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-ins are shell scripts")


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """The only folder in which programs are found."""
    for name in ("CUDACXX", "CUDA_HOME", "CUDA_PATH", "CXX", cuda.VARIABLE):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(cuda, "USUAL_FOLDER", str(tmp_path))
    return tmp_path


@pytest.fixture
def nvcc(programs):
    answers = 'if [ $1 = --version ]; then echo "release 12.4, V12.4.1"; else echo "$CODES"; fi'
    script(programs / "nvcc", f'CODES="sm_50 sm_60 sm_75 sm_86 sm_89 sm_90"\n{answers}')


def test_all_architectures_that_nvcc_knows_and_ptx_for_the_others(nvcc):
    assert cuda.choose().flags == (
        "-gencode=arch=compute_60,code=sm_60",
        "-gencode=arch=compute_75,code=sm_75",
        "-gencode=arch=compute_86,code=sm_86",
        "-gencode=arch=compute_90,code=sm_90",
        "-gencode=arch=compute_75,code=compute_75",
    )


def test_line_numbers_for_a_profiler_on_request(nvcc, monkeypatch):
    monkeypatch.setenv("PYRONN_CUDA_LINEINFO", "1")
    assert "-lineinfo" in cuda.choose().flags


@pytest.mark.parametrize("value", ["86,90", "9.0; 8.6", "sm_86 sm_90"])
def test_architectures_from_the_environment(nvcc, monkeypatch, value):
    monkeypatch.setenv(cuda.VARIABLE, value)
    assert cuda.choose().summary == "CUDA kernels for sm_86, sm_90 and PTX (nvcc 12.4)"


@pytest.mark.parametrize(
    ("answer", "summary"),
    [
        ("echo 8.9; echo 8.9", "CUDA kernels for sm_89 and PTX"),
        ("echo 12.0", "CUDA kernels for sm_90 and PTX"),
        ("echo 3.5", "no CUDA kernels (nvcc 12.4 does not know sm_35)"),
        ("exit 9", "no CUDA kernels (this machine has no NVIDIA GPU)"),
    ],
)
def test_native_follows_the_gpus(nvcc, programs, answer, summary):
    script(programs / "nvidia-smi", answer)
    assert cuda.choose("native").summary.startswith(summary)


def test_without_nvcc_only_an_explicit_request_fails(programs):
    assert cuda.choose() == cuda.Cuda("no CUDA kernels (nvcc was not found)")
    with pytest.raises(BuildError, match="for 86 were asked for, but nvcc was not found"):
        cuda.choose("86")


@pytest.mark.parametrize(
    ("value", "message"), [("86,120", "does not know sm_120"), ("fast", "must be all, native")]
)
def test_bad_architectures(nvcc, value, message):
    with pytest.raises(BuildError, match=message):
        cuda.choose(value)


def test_a_missing_compiler_names_the_install_command(programs, monkeypatch):
    with pytest.raises(BuildError, match="apt-get install g"):
        direct.build(programs)
    monkeypatch.setenv("CXX", "g++-99")
    with pytest.raises(BuildError, match=r"CXX must name a C\+\+17 compiler, but 'g\+\+-99'"):
        direct.build(programs)


def test_a_second_build_compiles_only_what_a_change_reaches(tmp_path, monkeypatch, capsys):
    root = tmp_path / "a földer"
    files = {
        "src/core/inner.h": "#define VALUE 1",
        "src/core/outer.h": '#include "src/core/inner.h"',
        "src/core/other.cc": "",
        "src/tensorflow/value.cc": '#include "src/core/outer.h"\n'
        'extern "C" [[gnu::visibility("default")]] int pyronn_value() { return VALUE; }',
        common.SETTINGS.EXPORTS: (ROOT / common.SETTINGS.EXPORTS).read_text(),
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    for module in (common, direct):
        monkeypatch.setattr(module, "ROOT", root)

    def build(name):
        direct.build(root / name, "none")
        steps = sorted(capsys.readouterr().out.replace("pyronn-layers: ", "").split())
        return ctypes.CDLL(str(root / name / "pyronn_ops.so")).pyronn_value(), steps

    assert build("first") == (1, ["linking", "src/core/other.cc", "src/tensorflow/value.cc"])
    assert build("same") == (1, [])
    (root / "src/core/inner.h").write_text("#define VALUE 2\n")
    assert build("changed") == (2, ["linking", "src/tensorflow/value.cc"])


@pytest.fixture
def configure(tmp_path):
    """Runs a copy of configure.py that finds only g++ and what the test adds to `bin`."""
    for name in ("configure.py", "build_pip_pkg.py", "build_settings.bzl"):
        shutil.copy(ROOT / name, tmp_path)
    shutil.copytree(ROOT / "tools", tmp_path / "tools")
    (tmp_path / "bin").mkdir()
    script(tmp_path / "bin/g++", "echo g++ 99")
    environment = {"PATH": str(tmp_path / "bin"), "XDG_CACHE_HOME": str(tmp_path)}
    environment["LD_LIBRARY_PATH"] = os.environ.get("LD_LIBRARY_PATH", "")

    def run(*arguments, program="configure.py"):
        command = [sys.executable, program, *arguments]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        return done.returncode, done.stdout + done.stderr

    return run


def test_configure_names_the_command_for_what_is_missing(configure):
    status, output = configure("--cuda", "none")
    assert status == 1
    (install,) = (line for line in output.splitlines() if "micromamba create" in line)
    assert "bazel=7.7.1" in install and "gxx_impl_win-64" in install
    assert "run `python configure.py` first" in configure(program="build_pip_pkg.py")[1]


def test_configure_refuses_another_bazel(configure, tmp_path):
    script(tmp_path / "bin/bazel", "echo bazel 8.7.0")
    status, output = configure("--cuda", "none")
    assert status == 1
    assert "is bazel 8.7.0, and the build needs Bazel 7" in output


def test_configure_falls_back_on_the_systems_compiler(configure, tmp_path):
    script(tmp_path / "bin/bazel", "echo bazel 7.7.1")
    assert configure("--cuda", "none", "--debug")[0] == 0
    written = runpy.run_path(str(tmp_path / ".configure.bzl"))
    assert list(written["TOOLCHAINS"]) == [f"linux_{os.uname().machine}"]
    assert "--compilation_mode=dbg" in (tmp_path / ".configure.bazelrc").read_text()
    status, output = configure("--platform", "win_amd64", program="build_pip_pkg.py")
    assert status == 1
    assert "no compiler for win_amd64" in output
