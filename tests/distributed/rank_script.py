"""The ranks of test_launch.py and test_faults.py: `rank_script.py NAME` runs that function."""

import datetime
import fractions
import json
import os
import pickle
import signal
import subprocess
import sys
import time
from pathlib import Path

import proa
import proa.distributed as dist


def open_files():
    return {os.path.realpath(path).rpartition("/")[2] for path in Path("/proc/self/fd").iterdir()}


INHERITED = open_files()  # mpirun leaves its own socket open in its children.


def listening():
    """The addresses at which this process listens for TCP or UDP."""
    links = open_files() - INHERITED
    found = []
    for table, state in [("tcp", "0A"), ("tcp6", "0A"), ("udp", "07"), ("udp6", "07")]:
        path = Path("/proc/net", table)
        for row in map(str.split, path.read_text().splitlines()[1:] if path.exists() else []):
            if row[3] == state and f"socket:[{row[9]}]" in links:
                found.append(".".join(map(str, bytes.fromhex(row[1].partition(":")[0])[::-1])))
    return sorted(set(found))


def report(rank):
    dist.all_reduce(x := proa.full([700_000], rank + 1))
    dist.all_gather_object(plain := [], {"rank": rank})
    try:
        dist.broadcast_object_list([fractions.Fraction(1, 2)], 0)
        takes_classes = True
    except pickle.UnpicklingError as error:
        takes_classes = "PROA_DIST_SECRET" not in str(error)
    facts = {
        "sum": x.unique().tolist(),
        "ranks": [each["rank"] for each in plain],
        "takes_classes": takes_classes,
        "listening": listening(),
        "threads": proa._core.thread_count(),
        "arguments": sys.argv[2:],
        "variables": {name: text for name, text in os.environ.items() if "PADDLE_" in name},
    }
    Path(f"report.{rank}").write_text(json.dumps(facts))
    print(f"rank {rank} is done")


def idle(rank):
    child = subprocess.Popen(["sleep", "100"])
    dist.all_gather_object(pids := [], [os.getpid(), child.pid])
    if rank == 0:
        print(json.dumps(pids))
    time.sleep(100)


def dies(rank):
    if rank == 1:
        # A child that outlives it, as a loader's worker may, must not hide its death.
        if os.fork() == 0:
            time.sleep(100)
        os.kill(os.getpid(), signal.SIGKILL)
    dist.barrier() if rank == 0 else time.sleep(100)


def raises(rank):
    dist.barrier() if rank else {}["lost"]


def exits(rank):
    sys.exit() if rank else dist.barrier()


def hasty_group():
    group = dist.new_group(timeout=datetime.timedelta(seconds=1))
    dist.barrier()
    return group


def hangs(rank):
    group = hasty_group()
    time.sleep(100) if rank == 2 else dist.barrier(group)


def freezes(rank):
    group = hasty_group()
    dist.barrier(group) if rank else os.kill(os.getpid(), signal.SIGSTOP)


def other_call(rank):
    dist.broadcast(proa.ones([2]), 0) if rank == 1 else dist.all_reduce(proa.ones([2]))


def other_shape(rank):
    dist.all_reduce(proa.ones([2, 3] if rank else [3, 2]), sync_op=False).wait()


def other_dtype(rank):
    dist.recv(proa.ones([2], "int32"), 0) if rank else dist.send(proa.ones([2]), 1)


def other_parts(rank):
    dist.alltoall_single(proa.ones([2]), proa.ones([2 + rank]), [1 + rank, 1])


if __name__ == "__main__":
    dist.init_parallel_env()
    globals()[sys.argv[1]](dist.get_rank())
