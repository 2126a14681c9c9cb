"""MPI, through mpi4py: the back end for memory of the host, and how it is started."""

from __future__ import annotations

import array
import contextlib
import ctypes
import fcntl
import importlib
import itertools
import os
import re
import secrets
import socket
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from proa._types import dtype
from proa.distributed.backend import Block, ReduceOp, Routes, Steps
from proa.distributed.control import DistributedError, in_background
from proa.distributed.environment import LOOPBACK

# From this many bytes for each rank, a reduction goes round a ring, in pieces of at most that many.
# MPICH's own would combine them without vectors, and through scratch memory of the whole size.
_LEAST_PIECE, _LARGEST_PIECE = 1 << 16, 1 << 20
# With MPICH's cells of 8 KiB, shared memory is a third as fast. With these, it beats reading the
# other process's memory up to half a MiB, and stands in well where the system forbids that.
_TUNING = {
    "MPIR_CVAR_CH4_SHM_POSIX_IQUEUE_CELL_SIZE": "65536",
    "MPIR_CVAR_CH4_SHM_POSIX_IQUEUE_NUM_CELLS": "16",
    "MPIR_CVAR_CH4_PACK_BUFFER_SIZE": "65536",
    "MPIR_CVAR_CH4_IPC_CMA_P2P_THRESHOLD": "600000",
}
_SIOCGIFADDR = 0x8915


@contextlib.contextmanager
def _variables(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)


def _unless_set(**values: str) -> dict[str, str]:
    return {name: value for name, value in values.items() if name not in os.environ}


def _load() -> Any:
    try:
        importlib.import_module("mpi4py").rc(initialize=False, finalize=False)
        # UCX, which MPICH uses, would otherwise take over SIGHUP and SIGSEGV.
        with _variables(_unless_set(UCX_ERROR_SIGNALS="", UCX_DEBUG_SIGNO="0")):
            return importlib.import_module("mpi4py.MPI")
    except (ImportError, RuntimeError) as error:
        raise ImportError(
            "init_parallel_env: a job of several processes needs MPI; "
            "install it with `pip install 'proa[distributed]'`"
        ) from error


MPI = _load()
test_all = MPI.Request.Testall
_memory = MPI.buffer.fromaddress
_OPS = {
    ReduceOp.SUM: (MPI.SUM, np.add),
    ReduceOp.MAX: (MPI.MAX, np.maximum),
    ReduceOp.MIN: (MPI.MIN, np.minimum),
    ReduceOp.PROD: (MPI.PROD, np.multiply),
    ReduceOp.AVG: (MPI.SUM, np.add),
}
_FLOATS = {dtype.FLOAT32: "float32", dtype.FLOAT64: "float64"}
_TYPES = {**_FLOATS, dtype.INT32: "int32", dtype.INT64: "int64"}


def is_launched_by(launcher: str) -> bool:
    """Whether that launcher is the library's own, which then finds the other ranks by itself."""
    if MPI.get_vendor()[0] == "Open MPI":
        return launcher == "OMPI"
    return launcher == "PMI" and "PMI_FD" in os.environ


def _initialize(variables: dict[str, str]) -> Mpi:
    if not MPI.Is_initialized():
        with _variables(_unless_set(**_TUNING) | variables):
            # Unlike mpi4py's call, this lets `_serve_pmi` have the interpreter meanwhile.
            initialize = ctypes.CDLL(MPI.__file__).MPI_Init_thread
            initialize(None, None, MPI.THREAD_SERIALIZED, ctypes.byref(ctypes.c_int()))
    MPI.COMM_WORLD.Set_errhandler(MPI.ERRORS_RETURN)
    return Mpi(MPI.COMM_WORLD.Dup())


def _one_host() -> dict[str, str]:
    """Shared memory alone, so nothing listens."""
    return _unless_set(UCX_TLS="self,sm")


def _interface_of(host: str) -> str:
    with socket.socket() as probe:
        for _, name in socket.if_nameindex():
            with contextlib.suppress(OSError):
                answer = fcntl.ioctl(probe, _SIOCGIFADDR, name.encode().ljust(40, b"\0"))
                if socket.inet_ntoa(answer[20:24]) == host:
                    return name
    raise ValueError(f"init_parallel_env: {host} is not the main address of an interface here")


def start_natively(is_one_host: bool) -> Mpi:
    return _initialize(_one_host() if is_one_host else {})


def start(rank: int, hosts: list[str], gather: Callable[[object], list[Any]]) -> Mpi:
    """Starts MPICH with no launcher of its own. `hosts` has each rank's address."""
    if MPI.get_vendor()[0] == "Open MPI" or MPI.Is_initialized():
        raise RuntimeError(
            "init_parallel_env: MPI is already started, or is Open MPI, which only its own mpirun "
            "can start; use mpirun, or `pip install mpich`"
        )
    hosts = [LOOPBACK if host.startswith("127.") else host for host in hosts]
    if len(set(hosts)) == 1:
        network = _one_host()
    elif "UCX_NET_DEVICES" in os.environ:
        network = {}
    else:
        network = _unless_set(UCX_TLS="self,tcp", UCX_NET_DEVICES=_interface_of(hosts[rank]))
    ours, theirs = socket.socketpair()
    name = gather(secrets.token_hex(8))[0]  # MPICH names its shared memory after it.
    in_background(_serve_pmi, ours, name, hosts, gather)
    place = {"PMI_FD": theirs.detach(), "PMI_RANK": rank, "PMI_SIZE": len(hosts)}
    variables = network | {key: str(value) for key, value in place.items()}
    world = _initialize(variables | {"MPIR_CVAR_PMI_VERSION": "1"})
    gather(None)
    # All have mapped the shared memory, whose name would outlive a job that is killed.
    for path in re.findall(r"/dev/shm/mpich_\w+", Path("/proc/self/maps").read_text()):
        Path(path).unlink(missing_ok=True)
    return world


def _serve_pmi(
    connection: socket.socket, name: str, hosts: list[str], gather: Callable[[object], list[Any]]
) -> None:
    """Answers MPICH as a process manager would, in version 1 of the PMI wire protocol."""
    numbers = {host: number for number, host in enumerate(dict.fromkeys(hosts))}
    runs: list[list[int]] = []  # The first host, how many hosts, and the ranks on each.
    for number, ranks in itertools.groupby(numbers[host] for host in hosts):
        count = len(list(ranks))
        if runs and (sum(runs[-1][:2]), runs[-1][2]) == (number, count):
            runs[-1][1] += 1
        else:
            runs.append([number, 1, count])
    mapping = ",".join("({},{},{})".format(*run) for run in runs)
    known, fresh = {"PMI_process_mapping": f"(vector,{mapping})"}, {}
    fixed = {
        "init": "response_to_init pmi_version=1 pmi_subversion=1",
        "get_maxes": "maxes kvsname_max=256 keylen_max=64 vallen_max=1024",
        "get_appnum": "appnum appnum=0",
        "get_my_kvsname": f"my_kvsname kvsname={name}",
        "get_universe_size": f"universe_size size={len(hosts)}",
        "put": "put_result",
        "barrier_in": "barrier_out",
    }
    # After a fault the job's watch ends the process, which may be waiting for an answer here.
    with contextlib.suppress(DistributedError, OSError):
        for line in connection.makefile():
            asked = dict(word.partition("=")[::2] for word in line.split())
            answer = f"{fixed.get(asked['cmd'], 'get_result')} rc=0"
            match asked["cmd"]:
                case "put":
                    fresh[asked["key"]] = asked["value"]
                case "barrier_in":
                    for values in gather(fresh):
                        known.update(values)
                    fresh = {}
                case "get" if asked["key"] in known:
                    answer += f" value={known[asked['key']]}"
                case "get":
                    answer = "get_result rc=-1 msg=not_found value=unknown"
                case "abort":
                    os._exit(1)
            connection.sendall(f"cmd={answer}\n".encode())


class Mpi:
    """A communicator. No call blocks, since MPI would spin while it waits."""

    def __init__(self, communicator: Any) -> None:
        self.communicator = communicator
        self._rank, self._size = communicator.rank, communicator.size

    def subgroup(self, ranks: list[int], tag: int) -> Mpi:
        """This one does block, so call it once all of `ranks` are known to be about to."""
        return Mpi(self.communicator.Create_group(self.communicator.group.Incl(ranks), tag))

    def agree(self, mark: int) -> Generator[list[Any], None, bool]:
        """Waits for all ranks, and says whether they gave the same number."""
        marks = array.array("q", (mark, -mark))
        yield [self.communicator.Iallreduce(MPI.IN_PLACE, marks, MPI.MAX)]
        return marks[0] == -marks[1]

    def can_reduce(self, element: dtype, op: int) -> bool:
        # MPI's greatest and least may drop a NaN.
        drops_nan = element in _FLOATS and op in (ReduceOp.MAX, ReduceOp.MIN)
        return element in _TYPES and not drops_nan

    def all_reduce(self, block: Block, element: dtype, op: int) -> Steps:
        values = np.frombuffer(_memory(*block), _TYPES[element])
        if values.nbytes < _LEAST_PIECE * self._size:
            yield [self.communicator.Iallreduce(MPI.IN_PLACE, values, _OPS[op][0])]
            return self._finish(values, op)
        count = self._size * -(-values.nbytes // (_LARGEST_PIECE * self._size))
        ends = [len(values) * index // count for index in range(count + 1)]
        pieces = [values[first:end] for first, end in itertools.pairwise(ends)]
        scratch = np.empty_like(pieces[-1])
        for first in range(0, count, self._size):
            yield from self._go_round(pieces[first : first + self._size], scratch, op)

    def _go_round(self, pieces: list[np.ndarray], scratch: np.ndarray, op: int) -> Steps:
        """Each piece goes round once to gather the ranks' values, and again to hand them out."""
        rank, size, ranks = self._rank, self._size, self.communicator
        for step in range(2 * size - 2):
            given, taken = pieces[(rank - step) % size], pieces[(rank - step - 1) % size]
            arriving = scratch[: len(taken)] if step < size - 1 else taken
            yield [
                ranks.Irecv(arriving, (rank - 1) % size, 0),
                ranks.Isend(given, (rank + 1) % size),
            ]
            if arriving is not taken:
                with np.errstate(all="ignore"):
                    _OPS[op][1](taken, arriving, out=taken)
            if step == size - 2:
                self._finish(taken, op)

    def _finish(self, total: np.ndarray, op: int) -> None:
        if op == ReduceOp.AVG:
            with np.errstate(all="ignore"):
                total *= 1 / self._size

    def broadcast(self, block: Block, root: int) -> Steps:
        yield [self.communicator.Ibcast(_memory(*block), root)]

    def exchange(self, sends: Routes, receives: Routes, tag: int = 0) -> Steps:
        receive, send = self.communicator.Irecv, self.communicator.Isend
        requests = [receive(_memory(*block), peer, tag) for peer, block in receives if block[1]]
        yield requests + [send(_memory(*block), peer, tag) for peer, block in sends if block[1]]
