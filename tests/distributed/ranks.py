"""Runs a function on several ranks. A launch costs a second or so, so check much in each."""

import contextlib
import os
import pickle
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

import proa.distributed as dist

pytest.importorskip("mpi4py", reason="needs proa[distributed]")

SCRIPT = str(Path(__file__).with_name("rank_script.py"))
LAUNCH = [sys.executable, "-m", "proa.distributed.launch"]


def _on_rank(function, arguments, folder):
    dist.init_parallel_env()
    result = Path(folder, str(dist.get_rank()))
    result.write_bytes(pickle.dumps(function(*arguments)))


def run_ranks(function, count, *arguments):
    """What `function(*arguments)` returns on each rank. It must stand at the top of its module.

    If a rank fails, this raises a DistributedError that holds that rank's traceback.
    """
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PROA_DIST_TIMEOUT", "120")
        dist.spawn(_on_rank, (function, arguments, folder), count)
        return [pickle.loads(Path(folder, str(rank)).read_bytes()) for rank in range(count)]


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return "{}:{}".format(*server.getsockname())


@contextlib.contextmanager
def started(folder, *commands):
    """A process for each pair of a command and its variables. None outlives the block."""
    own = ("PADDLE_", "SLURM_", "OMP_NUM", "PROA_NUM", "PROA_DIST")
    inherited = {name: text for name, text in os.environ.items() if not name.startswith(own)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    processes = [
        subprocess.Popen(command, cwd=folder, env=inherited | variables, **pipes)
        for command, variables in commands
    ]
    try:
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.communicate()


def finished(processes):
    """The exit code and the output of each."""
    outputs = [process.communicate(timeout=90)[0] for process in processes]
    return [(process.returncode, text) for process, text in zip(processes, outputs, strict=True)]


def assert_gone(pids):
    def is_running(pid):
        with contextlib.suppress(OSError):
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"

    deadline = time.monotonic() + 20
    while any(map(is_running, pids)) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not list(filter(is_running, pids))
