"""A cluster of local processes for MultiWorkerMirroredStrategy."""

import contextlib
import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import pyronn_layers as pl

from .support import ROOT


def free_addresses(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for each in sockets:
            each.bind(("127.0.0.1", 0))
        return [f"127.0.0.1:{each.getsockname()[1]}" for each in sockets]


def run_workers(code, *arguments, count=2, timeout=300):
    """Runs code in `count` processes with a TF_CONFIG each, and returns what each printed."""
    paths = [str(Path(pl.__file__).parents[1]), str(ROOT), os.environ.get("PYTHONPATH", "")]
    env = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        "CUDA_VISIBLE_DEVICES": "",
        "no_grpc_proxy": "127.0.0.1",
    }
    cluster, workers = {"worker": free_addresses(count)}, []
    with ThreadPoolExecutor(count) as pool:
        try:
            for index in range(count):
                config = {"cluster": cluster, "task": {"type": "worker", "index": index}}
                workers.append(
                    subprocess.Popen(
                        [sys.executable, "-c", code, *map(str, arguments)],
                        env=env | {"TF_CONFIG": json.dumps(config)},
                        stdout=subprocess.PIPE,
                        stderr=subprocess.PIPE,
                        text=True,
                    )
                )
            outputs = {pool.submit(worker.communicate): worker for worker in workers}
            for output in as_completed(outputs, timeout):
                assert outputs[output].returncode == 0, "".join(output.result())
            return [output.result()[0] for output in outputs]
        finally:
            for worker in workers:  # one that has lost its peer would wait for ever
                worker.kill()
