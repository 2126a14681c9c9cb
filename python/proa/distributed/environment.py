"""What the program that started this process says of its place in the job."""

from __future__ import annotations

import math
import os
import re
import zlib

LOOPBACK = "127.0.0.1"
# For each launcher, its variables for the rank, the job's size, and the same two on this host.
# The innermost launcher comes first: ours may run under mpirun, and both under Slurm.
_LAUNCHERS = [
    "PADDLE_TRAINER_ID PADDLE_TRAINERS_NUM PADDLE_LOCAL_RANK PADDLE_LOCAL_SIZE",
    "OMPI_COMM_WORLD_RANK OMPI_COMM_WORLD_SIZE OMPI_COMM_WORLD_LOCAL_RANK "
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "PMI_RANK PMI_SIZE MPI_LOCALRANKID MPI_LOCALNRANKS",
    # A batch script has SLURM_NTASKS too, though it is one process. Only srun sets the step's.
    "SLURM_PROCID SLURM_STEP_NUM_TASKS SLURM_LOCALID -",
]


def _integer(name: str, default: int) -> int:
    text = os.environ.get(name) or str(default)
    if not text.strip().isdecimal():
        raise ValueError(f"{name} must be a whole number, got {text!r}")
    return int(text)


class ParallelEnv:
    """This process's rank and device, from Paddle's variables or those of mpirun or Slurm."""

    def __init__(self) -> None:
        launchers = [names.split() for names in _LAUNCHERS]
        given = (names for names in launchers if os.environ.get(names[1]))
        rank, size, local_rank, local_size = next(given, launchers[0])
        self._launcher = rank.partition("_")[0]
        self.world_size = self.nranks = _integer(size, 1)
        # Paddle's `local_rank` is the global one.
        self.rank = self.local_rank = _integer(rank, 0)
        self._rank_on_host = _integer(local_rank, _integer("SLURM_LOCALID", 0))
        hosts = _integer("SLURM_STEP_NUM_NODES", 0) if self._launcher != "PADDLE" else 0
        self._is_one_host = _integer(local_size, 0) == self.nranks or hosts == 1
        self.current_endpoint = os.environ.get("PADDLE_CURRENT_ENDPOINT", "")
        self.trainer_endpoints = os.environ.get("PADDLE_TRAINER_ENDPOINTS", "").split(",")
        selected = os.environ.get("FLAGS_selected_gpus", "")  # noqa: SIM112
        self.device_id = self.dev_id = int(selected.partition(",")[0] or 0)
        self.device_type = ""
        self.nrings = 1


def split_address(text: str, source: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 65536) or ":" in host:
        raise ValueError(f"{source} must be HOST:PORT, with a name or IPv4 address, got {text!r}")
    return host, int(port)


def master_address(env: ParallelEnv) -> tuple[str, int]:
    """Where rank 0 listens for the others."""
    given = os.environ.get
    if master := given("PADDLE_MASTER"):
        return split_address(master, "PADDLE_MASTER")
    if given("MASTER_ADDR") and given("MASTER_PORT"):
        return split_address(f"{given('MASTER_ADDR')}:{given('MASTER_PORT')}", "MASTER_ADDR")
    if env.trainer_endpoints[0]:
        return split_address(env.trainer_endpoints[0], "PADDLE_TRAINER_ENDPOINTS")
    job = [given(name, "") for name in ("SLURM_JOB_ID", "SLURM_STEP_ID", "PMIX_NAMESPACE")]
    # Below the ports that the system hands out by itself.
    port = 20000 + zlib.crc32(" ".join(job).encode()) % 10000
    if any(job) and env._is_one_host:
        return LOOPBACK, port
    if hosts := given("SLURM_STEP_NODELIST"):
        # The first of a list such as "gpu[03-05,9],cpu1" is "gpu03".
        return re.sub(r"\[(\d+)[^]]*]", r"\1", hosts).partition(",")[0], port
    raise RuntimeError(
        f"init_parallel_env: the job has {env.nranks} ranks, but no address at which they meet; "
        "set PADDLE_MASTER to HOST:PORT of rank 0, or start it with paddle.distributed.launch"
    )


def timeout_seconds() -> float:
    """How long a rank waits for the others, unless its group says otherwise."""
    text = os.environ.get("PROA_DIST_TIMEOUT") or "1800"
    if not (re.fullmatch(r"\d+\.?\d*", text) and 0 < float(text) < math.inf):
        raise ValueError(f"PROA_DIST_TIMEOUT must be a positive number of seconds, got {text!r}")
    return float(text)


def job_secret() -> str:
    return os.environ.get("PROA_DIST_SECRET", "")
