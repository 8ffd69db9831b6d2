"""Sets up .venv, builds the library in place, and runs the demo or the tests.

    python dev.py demo [ARGUMENTS]   project a phantom, reconstruct it and write a picture
    python dev.py test [ARGUMENTS]   run pytest
    python dev.py setup              only set up, with all that the tests need

Later runs redo only what has changed. CUDA kernels are built for this machine's GPUs, if it has
any; PYRONN_CUDA_ARCHITECTURES overrides that.
"""

import os
import subprocess
import sys

if sys.version_info < (3, 10):  # noqa: UP036
    sys.exit("error: pyronn-layers needs Python 3.10 or later, and this is " + sys.version)

from tools import cuda, direct, venvs
from tools.common import CLIENT, ROOT

VENV = ROOT / ".venv"
PYTEST = ["-m", "pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile"]
PROGRAMS = {"demo": ["examples/quickstart.py"], "test": PYTEST, "setup": []}


def say(message: str) -> None:
    print(f"pyronn-layers: {message}", flush=True)


def main(arguments: list[str]) -> int:
    if not arguments or arguments[0] not in PROGRAMS:
        asked = arguments[:1] in (["-h"], ["--help"])
        print(__doc__, end="", file=sys.stdout if asked else sys.stderr)
        return 0 if asked else 2
    command, *rest = arguments

    os.environ.setdefault(cuda.VARIABLE, "native")
    say("step 1 of 3: compiling the kernels, which takes a minute or two the first time")
    say(f"built with {direct.build(ROOT / 'pyronn_layers')}")
    say("step 2 of 3: setting up .venv; the first time, pip is silent for minutes over TensorFlow")
    extras = ["examples" if command == "demo" else "test"]
    extras += ["gpu"] if sys.platform == "linux" and cuda.installed_gpus() else []
    state = str(ROOT), (ROOT / "pyproject.toml").read_text("utf-8")
    python = venvs.install(VENV, extras[0], "--editable", f".[{','.join(extras)}]", state=state)
    if command != "demo":
        # The client depends on this project's name, which on PyPI is another project.
        venvs.install(VENV, "client", "--no-deps", CLIENT)
    if command == "setup":
        say("step 3 of 3: nothing to run; .venv is ready")
        return 0
    say(f"step 3 of 3: running the {'demo' if command == 'demo' else 'tests'}")
    path = os.pathsep.join([str(python.parent), os.environ.get("PATH", "")])
    environment = {**os.environ, "PATH": path}
    # .venv is installed without bytecode, so each process would otherwise compile TensorFlow anew.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    return subprocess.call([str(python), *PROGRAMS[command], *rest], cwd=ROOT, env=environment)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
