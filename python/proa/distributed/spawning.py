"""`spawn`: a job on this host, each of whose ranks calls a function."""

from __future__ import annotations

import multiprocessing
import multiprocessing.connection
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterable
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
    results: Any,
    report: multiprocessing.connection.Connection,
) -> None:
    process_group, inherited_pipe = guard
    os.setpgid(0, process_group)
    if inherited_pipe is not None:
        os.close(inherited_pipe)
    os.environ.update(variables)
    failure = None
    try:
        _core.set_thread_count(
            int(os.environ.get("PROA_NUM_THREADS") or variables["OMP_NUM_THREADS"])
        )
        if "PROA_DEVICE" in variables:
            proa.set_device(variables["PROA_DEVICE"])
        results.put(func(*args))
    except Exception as error:
        failure = error
        report.send((isinstance(error, DistributedError), traceback.format_exc()[-8000:]))
        sys.exit(1)
    finally:
        # multiprocessing may end the process without its exit handlers.
        if group._job:
            group._job.leave(failure)


class MultiprocessContext:
    """The processes of `spawn`. Each of `return_queues` gets what one of them returned."""

    def __init__(self, host: Host) -> None:
        self.processes: list[Any] = []
        self.return_queues: list[Any] = []
        self._reports: list[multiprocessing.connection.Connection] = []
        self._guard, self._host = Guard(), host

    def _alive(self) -> list[int]:
        return [process.sentinel for process in self.processes if process.exitcode is None]

    def _close(self) -> None:
        self._guard.close()
        for process in self.processes:
            process.kill()  # It may not have entered the guard's group yet.
            process.join()
        self._host.close()

    def join(self, timeout: float | None = None) -> bool:
        """Waits for one more rank, and says whether all have ended. Raises if one has failed."""
        try:
            if (alive := self._alive()) and not any(p.exitcode for p in self.processes):
                multiprocessing.connection.wait(alive, timeout)
            failed = [rank for rank, process in enumerate(self.processes) if process.exitcode]
            deadline = time.monotonic() + GRACE + 1
            while failed and (alive := self._alive()) and time.monotonic() < deadline:
                multiprocessing.connection.wait(alive, 0.1)
            if failed:
                raise DistributedError(f"spawn: {self._cause(failed)}")
        except BaseException:
            self._close()
            raise
        if self._alive() or any(process.exitcode for process in self.processes):
            return False
        self._close()
        return True

    def _cause(self, first_failed: list[int]) -> str:
        """The failure that is least likely to be the result of another."""
        causes = []
        for rank, (process, report) in enumerate(zip(self.processes, self._reports, strict=True)):
            is_late = rank not in first_failed
            try:
                is_result, text = report.recv() if report.poll() else (None, "")
            except EOFError:
                text = ""
            if text:
                causes.append((is_result, is_late, f"rank {rank} failed:\n\n{text}"))
            elif code := process.exitcode:
                causes.append((code == 1, True, f"rank {rank} {how_it_ended(code)}"))
        return min(causes, key=lambda cause: cause[:2])[2]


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
            if options.get("print_config"):
                print({name: text for name, text in variables.items() if "SECRET" not in name})
            results, (reader, writer) = starter.SimpleQueue(), starter.Pipe(duplex=False)
            arguments = func, args, variables, guard, results, writer
            (process := starter.Process(target=_run_rank, args=arguments, daemon=daemon)).start()
            context.processes.append(process)
            context.return_queues.append(results)
            context._reports.append(reader)
    except BaseException:
        context._close()
        raise
    while join and not context.join():
        pass
    return context
