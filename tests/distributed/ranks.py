"""Runs a function on several ranks. A launch costs a second or so, so check much in each."""

import pickle
import tempfile
from pathlib import Path

import pytest

import proa.distributed as dist

pytest.importorskip("mpi4py", reason="needs proa[distributed]")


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
