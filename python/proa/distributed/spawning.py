"""`spawn`: a job on this host, each of whose ranks calls a function."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import queue
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable
from multiprocessing.connection import Connection, wait
from typing import Any

import proa
from proa import _core
from proa.distributed.communication import group
from proa.distributed.control import GRACE, DistributedError
from proa.distributed.environment import LOOPBACK
from proa.distributed.processes import Guard, Host, chosen_gpus, how_it_ended

_OPTIONS = ("start_method", "ips", "gpus", "print_config", "backend")


def _run_rank(
    func: Callable[..., object],
    args: Iterable[object],
    variables: dict[str, str],
    guard: tuple[int, int | None],
    report: Connection,
) -> None:
    process_group, inherited_pipe = guard
    os.setpgid(0, process_group)
    if inherited_pipe is not None:
        os.close(inherited_pipe)
    os.environ.update(variables)
    failure = None
    try:
        threads = os.environ.get("PROA_NUM_THREADS") or variables["OMP_NUM_THREADS"]
        _core.set_thread_count(int(threads))
        if "PROA_DEVICE" in variables:
            proa.set_device(variables["PROA_DEVICE"])
        report.send((None, func(*args)))
    except Exception as error:
        failure = error
        report.send((isinstance(error, DistributedError), traceback.format_exc()))
        sys.exit(1)
    finally:
        # multiprocessing may end the process without its exit handlers.
        if group._job:
            group._job.leave(failure)


class MultiprocessContext:
    """The processes of `spawn`. Each of `return_queues` gets what one of them returned."""

    def __init__(self, host: Host) -> None:
        self.processes: list[Any] = []
        self.return_queues: list[queue.SimpleQueue[Any]] = []
        self._readers: list[threading.Thread] = []
        #: By rank: whether it only failed because another did, and how.
        self._failures: dict[int, tuple[bool, str]] = {}
        self._guard, self._host = Guard(), host

    def _add(self, process: Any, report: Connection) -> None:
        rank, results = len(self.processes), queue.SimpleQueue[Any]()

        def read() -> None:
            with report, contextlib.suppress(EOFError, OSError):
                is_secondary, content = report.recv()
                if is_secondary is None:
                    return results.put(content)
                self._failures[rank] = is_secondary, f"failed:\n\n{content}"

        self.processes.append(process)
        self.return_queues.append(results)
        self._readers.append(threading.Thread(target=read, daemon=True))

    def _alive(self) -> list[int]:
        return [process.sentinel for process in self.processes if process.exitcode is None]

    def _close(self) -> None:
        self._guard.close()
        self._host.close()
        for process, reader in zip(self.processes, self._readers, strict=True):
            process.kill()  # It may not have entered the guard's group yet.
            process.join()
            if reader.is_alive():
                reader.join(GRACE)

    def join(self, timeout: float | None = None) -> bool:
        """Says whether all ranks have ended, after a wait. It raises if one has failed."""
        try:
            # A child of a rank that has died may hold its sentinel, so no wait is endless.
            if alive := self._alive():
                wait(alive, 0.5 if timeout is None else timeout)
            alive = self._alive()
            failed = {rank: code for rank, p in enumerate(self.processes) if (code := p.exitcode)}
            if alive and not failed:
                return False
            deadline = time.monotonic() + GRACE + 1
            while self._alive() and time.monotonic() < deadline:
                time.sleep(0.02)
        except BaseException:
            self._close()
            raise
        self._close()
        if not failed:
            return True
        # A rank that is ended because of another has code 1.
        causes = dict(self._failures)
        for rank, code in failed.items():
            causes.setdefault(rank, (code == 1, how_it_ended(code)))
        rank = min(causes, key=lambda rank: causes[rank][0])
        raise DistributedError(f"spawn: rank {rank} {causes[rank][1]}")


def spawn(
    func: Callable[..., object],
    args: Iterable[object] = (),
    nprocs: int = -1,
    join: bool = True,
    daemon: bool = False,
    **options: Any,
) -> MultiprocessContext:
    """Calls `func(*args)` in `nprocs` new processes: by default, one for each GPU or core."""
    if unknown := sorted(set(options) - set(_OPTIONS)):
        raise ValueError(f"spawn: the options are {', '.join(_OPTIONS)}; got {unknown}")
    if "," in (address := options.get("ips") or LOOPBACK):
        raise NotImplementedError(f"spawn: use paddle.distributed.launch for the hosts {address}")
    if (backend := options.get("backend") or "auto") not in ("auto", "gloo", "mpi", "nccl"):
        raise ValueError(f"spawn: backend must be auto, gloo, mpi or nccl, got {backend!r}")
    gpus = chosen_gpus(options.get("gpus")) if backend in ("auto", "nccl") else []
    count = (len(gpus) or _core.thread_count()) if nprocs == -1 else nprocs
    if not 0 < count <= (len(gpus) or count):
        raise ValueError(f"spawn: nprocs must be -1, or from 1 to the count of GPUs, got {nprocs}")
    method = options.get("start_method") or "spawn"
    starter: Any = multiprocessing.get_context(method)
    context = MultiprocessContext(host := Host(address, count, gpus))
    guard = context._guard.group, context._guard.pipe if method == "fork" else None
    try:
        for variables in host.variables([host.endpoints]):
            if backend != "auto":
                variables["PADDLE_DISTRI_BACKEND"] = backend
            if options.get("print_config"):
                print({name: text for name, text in variables.items() if "SECRET" not in name})
            reader, writer = starter.Pipe(duplex=False)
            arguments = func, args, variables, guard, writer
            (process := starter.Process(target=_run_rank, args=arguments, daemon=daemon)).start()
            writer.close()
            context._add(process, reader)
        for thread in context._readers:  # Only now, since threads and forks go badly together.
            thread.start()
    except BaseException:
        context._close()
        raise
    while join and not context.join():
        pass
    return context
