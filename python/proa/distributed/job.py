"""This process as a member of a job: its calls in flight, and what becomes of them at a fault.

A call is a generator of MPI requests. Any thread that waits for one moves all of them on, and a
thread in the background does so while none waits.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import secrets
import socket
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from typing import Any, NoReturn

from proa import _core
from proa.distributed import environment
from proa.distributed.control import GRACE, DistributedError, Hub, Line, in_background, listed

#: Calls that keep their order, by a name on which all ranks agree, and the ranks that make them.
Lanes = dict[str, list[int]]


class Task:
    """A call that may still be going on. Leave its tensors alone until `wait` returns."""

    def __init__(self, name: str, lanes: Lanes, timeout: float) -> None:
        self.name, self._lanes, self._timeout = name, lanes, timeout
        #: Whether the other ranks are known to be in the call, so that it is worth a core.
        self.has_met = False
        self._job: Job | None = None
        self._steps: Iterator[list[Any]] | None = None
        self._requests: list[Any] = []
        self._turns: dict[str, int] = {}
        self._moved_at = time.monotonic()

    def wait(self) -> bool:
        """Returns once the results are in place, or raises the job's fault."""
        if self._job and self._steps:
            self._job.wait(self)
        return True

    def is_completed(self) -> bool:
        """Whether `wait` would return at once."""
        if self._job and self._steps:
            self._job.advance()
        return self._steps is None

    synchronize = wait


class Job:
    """Made once, when the process joins the others."""

    def __init__(self, env: environment.ParallelEnv) -> None:
        from proa.distributed import mpi

        self.rank, self.size, self._mpi = env.rank, env.nranks, mpi
        self.timeout = environment.timeout_seconds()
        self.secret = environment.job_secret()
        #: Held for each use of MPI.
        self.lock = threading.RLock()
        self._tasks: list[Task] = []
        self._waited: list[Task] = []
        self._has_tasks = threading.Event()
        # For each lane, the calls that this rank has begun and ended, and those of ranks that left.
        self._begun: dict[str, int] = {}
        self._ended: dict[str, int] = {}
        self._left: dict[int, dict[str, int]] = {}
        self._answers: dict[int, tuple[dict[str, int], str]] = {}
        self._fault: str | None = None
        self._is_over = threading.Event()
        self._pid: int | None = os.getpid()
        self._join(env)
        in_background(self._advance_meanwhile)
        atexit.register(lambda: self.leave(getattr(sys, "last_value", None)))

    def _join(self, env: environment.ParallelEnv) -> None:
        is_native = self._is_native = self._mpi.is_launched_by(env._launcher)
        if is_native:
            self.world = self._mpi.start_natively(env._is_one_host)
            self.secret = self.secret or secrets.token_hex()
            host = environment.LOOPBACK if env._is_one_host else socket.gethostname()
            has_master = os.environ.get("PADDLE_MASTER")
            address = environment.master_address(env) if has_master else (host, 0)
        else:
            address = environment.master_address(env)
        try:
            self._hub = Hub(address, self.size, self.secret, "rank") if self.rank == 0 else None
        except OSError as error:
            raise DistributedError(f"rank 0 cannot listen at {address}: {error}") from error
        if is_native:
            known = self._hub and (self._hub.address, self.secret)
            address, self.secret = self.world.communicator.bcast(known)
        place = self.rank, self.size
        self._line = Line(address, place, self.secret, self.timeout, "rank 0", self._hear)
        host = socket.gethostbyname(env.current_endpoint.partition(":")[0] or self._line.host)
        members = self._line.gather([host, socket.gethostname(), sorted(os.sched_getaffinity(0))])
        if not is_native:
            self.world = self._mpi.start(self.rank, [m[0] for m in members], self._line.gather)
        if not (os.environ.get("PROA_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS")):
            sharers = sum(member[1:] == members[self.rank][1:] for member in members)
            _core.set_thread_count(max(1, _core.thread_count() // sharers))

    def begin(self, task: Task, steps: Iterator[list[Any]], waits: bool) -> None:
        if self._pid != os.getpid():
            raise RuntimeError(
                f"{task.name}: this process is a fork of a rank, or has left the job"
            )
        task._job, task._steps = self, steps
        with self.lock:
            for lane in task._lanes:
                task._turns[lane] = self._begun.get(lane, 0)
                self._begun[lane] = task._turns[lane] + 1
            self._tasks.append(task)
        if waits:
            return self.wait(task)
        self.advance()
        self._has_tasks.set()

    def advance(self) -> None:
        """Takes each call as far as it can go without waiting."""
        with self.lock:
            if self._fault:
                raise DistributedError(self._fault)
            for task in self._tasks[:]:
                try:
                    self._step(task)
                except DistributedError as error:
                    self.fail(str(error))
                except BaseException as error:
                    if isinstance(error, self._mpi.MPI.Exception):
                        self._is_over.wait(GRACE)  # The cause may be a death, which is on its way.
                    # A frame of the error holds the memory that MPI may still be using.
                    self._cause = error
                    self._report(f"rank {self.rank} failed in {task.name}: {error!r}")
                    if isinstance(error, Exception):
                        raise DistributedError(self._fault) from error
                    raise

    def _step(self, task: Task) -> None:
        if not task._requests:
            for lane, turn in task._turns.items():
                if self._ended.get(lane, 0) != turn:
                    return
        while self._mpi.test_all(task._requests):
            requests = next(task._steps, None)  # type: ignore[arg-type]
            task._moved_at = time.monotonic()
            if requests is None:
                task._steps = None
                self._tasks.remove(task)
                for lane, turn in task._turns.items():
                    self._ended[lane] = turn + 1
                return
            task._requests = requests
        if self._left and not task.has_met and (gone := self._absent(task, self._left)):
            self.fail(f"{listed('rank', gone)} exited, but rank {self.rank} waits in {task.name}")

    def _idleness(self) -> float:
        """How long to sleep. A rank that is early gives up its core, and is a twentieth late."""
        now, pause = time.monotonic(), 1e-3
        for task in self._tasks[:]:
            if task._requests:
                waited = now - task._moved_at
                if waited > task._timeout:
                    self._give_up(task)
                pause = min(pause, waited / 20 if waited > (5 if task.has_met else 2e-3) else 0)
        return pause

    def wait(self, task: Task) -> None:
        self._waited.append(task)
        try:
            self.advance()
            while task._steps:
                time.sleep(pause) if (pause := self._idleness()) else os.sched_yield()
                self.advance()
        finally:
            self._waited.remove(task)

    def wait_for_all(self, lane: str | None = None) -> None:
        for task in self._tasks[:]:
            if lane is None or lane in task._lanes:
                task.wait()

    def _advance_meanwhile(self) -> None:
        try:
            while self._has_tasks.wait():
                self._has_tasks.clear()
                while self._tasks:
                    # It always sleeps, since the core and the interpreter are the program's.
                    time.sleep(1e-3 if self._waited else max(self._idleness(), 5e-5))
                    if not self._waited:
                        self.advance()
        except DistributedError:
            pass  # The program's next call raises it.

    def _absent(self, task: Task, begun: dict[int, dict[str, int]]) -> set[int]:
        """Those of the ranks in `begun` that should have made the call and have not."""
        return {
            rank
            for lane, ranks in task._lanes.items()
            for rank in ranks
            if rank in begun and begun[rank].get(lane, 0) <= task._turns[lane]
        }

    def _give_up(self, task: Task) -> NoReturn:
        """Asks every rank where it is, so as to name the one that the call waits for."""
        self._line.send("where", self.rank)
        deadline = time.monotonic() + GRACE
        while len(self._answers) < self.size and time.monotonic() < deadline:
            self._is_over.wait(0.01)
        answers = dict(self._answers)
        absent = self._absent(task, {rank: begun for rank, (begun, _) in answers.items()})
        causes = [f"rank {rank} has not called it: {answers[rank][1]}" for rank in sorted(absent)]
        if silent := set(range(self.size)) - set(answers):
            # Every answer comes through rank 0.
            causes.insert(0, f"no answer from {listed('rank', silent if answers else [0])}")
        reason = "; ".join(causes[:8]) or "all ranks have called it, so the network may be at fault"
        self.fail(f"rank {self.rank} waited {task._timeout:g} s in {task.name}; {reason}")

    def _whereabouts(self) -> str:
        stack = traceback.extract_stack(sys._current_frames()[threading.main_thread().ident or 0])
        own = os.path.dirname(os.path.dirname(__file__)) + os.sep
        frame = ([frame for frame in stack if not frame.filename.startswith(own)] or stack)[-1]
        doing = "".join(f"waits in {task.name}" for task in self._waited[:1]) or "is"
        return f"it {doing} at {frame.filename}:{frame.lineno}"

    def _hear(self, kind: str, *content: Any) -> None:
        match kind, content:
            case "where", [asker]:
                self._line.send(
                    "to", asker, "here", self.rank, {**self._begun}, self._whereabouts()
                )
            case "here", [rank, begun, whereabouts]:
                self._answers[rank] = begun, whereabouts
            case "left", [rank, begun]:
                self._left = {**self._left, rank: begun}
                if len(self._left) == self.size:
                    self._is_over.set()
            case "fault", [text] if not self._is_over.is_set():
                self._fault = text
                self._is_over.set()
                in_background(self._end_process, GRACE)

    def _end_process(self, delay: float) -> None:
        """The program may be computing or stuck, or may have caught the error."""
        time.sleep(delay)
        try:
            os.write(2, f"proa: rank {self.rank} ends, because {self._fault}\n".encode())
            sys.stdout.flush()
        finally:
            os._exit(1)

    def _report(self, text: str) -> None:
        """Tells all ranks. The hub's first fault is the one that every rank gives."""
        if not self._is_over.is_set():
            self._line.send("fault", text)
            self._is_over.wait(GRACE / 3)
            self._hear("fault", text)

    def fail(self, text: str) -> NoReturn:
        self._report(text)
        raise DistributedError(self._fault) from None

    def leave(self, error: BaseException | None) -> None:
        """Ends this rank's part. Without an error, it waits until every rank has ended its own."""
        if self._pid != os.getpid():
            return
        if error is not None:
            summary = "".join(traceback.format_exception_only(error)).strip()
            self._report(f"rank {self.rank} raised {summary[:1000]}")
        else:
            with contextlib.suppress(DistributedError):
                self.wait_for_all()
            self._line.send("left", self.rank, self._begun)
            while not self._is_over.wait(0.01):
                with self.lock:
                    self.world.communicator.Iprobe()  # MPI may still hold data for the others.
        self._pid = None
        with self._hub.lock if self._hub else contextlib.nullcontext():
            if self._fault and error is None:
                self._end_process(0)
        # mpirun wants to be told. Our own process manager could not answer, as Python ends first.
        if self._is_native and not self._fault:
            self._mpi.MPI.Finalize()
