"""`python -m paddle.distributed.launch`: starts this host's ranks of a job, and watches them."""

from __future__ import annotations

import contextlib
import os
import queue
import signal
import socket
import subprocess
import sys
import time
from argparse import Namespace
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

from proa._modules import make_callable
from proa.distributed import environment
from proa.distributed.control import GRACE, DistributedError, Hub, Line
from proa.distributed.launch.flags import parse_flags
from proa.distributed.processes import Guard, Host, how_it_ended

_TAIL_BYTES = 4000
# The seconds that ranks have after a signal to the launcher, in which they may save their work.
_NOTICE = 30


class _Signalled(BaseException):
    pass


def _say(text: str) -> None:
    print(f"launch: {text}", file=sys.stderr, flush=True)


def _inform(flags: Namespace, text: str) -> None:
    if flags.log_level.upper() in ("DEBUG", "INFO"):
        _say(text)


class _Launchers:
    """The launchers of a job on several hosts, which agree on the ranks and share their faults."""

    def __init__(self, flags: Namespace) -> None:
        self.faults: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._flags, self._left = flags, 0
        secret, self._hub = environment.job_secret(), None
        address = socket.gethostbyname(flags.master[0]), flags.master[1]
        # This fails on every other host, and for a second launcher on the master's.
        with contextlib.suppress(OSError):
            self._hub = Hub(address, flags.nnodes, secret, "launcher")
        _inform(flags, "waiting for {} hosts to meet at {}:{}".format(flags.nnodes, *address))
        timeout = environment.timeout_seconds()
        self.line = Line(address, (None, flags.nnodes), secret, timeout, "the master", self._hear)

    def _hear(self, kind: str, *content: Any) -> None:
        self._left += kind == "left"
        if kind == "fault":
            self.faults.put(content[0])

    def arrange(self, host: Host) -> list[list[str]]:
        """The endpoints of each host, in the order of their ranks."""
        flags = self._flags
        by_address = [*socket.inet_aton(host.endpoints[0].partition(":")[0])]
        order = [flags.rank, not (self._hub or flags.sort_ip), by_address]
        hosts = sorted(self.line.gather([order, flags.job_id, host.endpoints]))
        ranks, jobs = [order[0] for order, _, _ in hosts], {job for _, job, _ in hosts}
        if ranks not in ([-1] * len(hosts), list(range(len(hosts)))) or len(jobs) > 1:
            raise DistributedError(f"the hosts disagree: --rank is {ranks}, and --job_id {jobs}")
        return [endpoints for _, _, endpoints in hosts]

    def leave(self, fault: str | None) -> None:
        self.line.send(*(["fault", fault] if fault else ["left"]))
        # The others need the hub to the end. After a fault, it has only to pass that on.
        while self._hub and self._left < self._flags.nnodes and self.faults.empty():
            time.sleep(0.05)
        with self._hub.lock if self._hub else contextlib.nullcontext():
            pass


class _Rank:
    def __init__(self, flags: Namespace, variables: dict[str, str], guard: Guard) -> None:
        self.number = variables["PADDLE_TRAINER_ID"]
        self.log = Path(flags.log_dir, f"workerlog.{variables['PADDLE_LOCAL_RANK']}")
        is_python = flags.training_script.endswith((".py", ".pyc", ".pyz"))
        command = [sys.executable, "-u"] * is_python + [flags.training_script]
        with self.log.open("ab") as output:
            self.start = output.truncate(0) if flags.log_overwrite else output.tell()
            self.process = subprocess.Popen(
                command + flags.training_script_args,
                env=os.environ | variables | {"PADDLE_LOG_DIR": flags.log_dir},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                preexec_fn=lambda: os.setpgid(0, guard.group),
            )

    def output(self, last: int | None = None) -> BinaryIO:
        """What it has written in this run, or the `last` bytes of that."""
        file = self.log.open("rb")
        file.seek(max(self.start, self.log.stat().st_size - last if last else 0))
        return file


def _watch(ranks: list[_Rank], launchers: _Launchers | None) -> tuple[str | None, int]:
    """Shows the first rank's output until all have ended. Returns the fault and the exit code."""
    fault, failed, deadline = None, None, float("inf")
    with ranks[0].output() as shown:
        while True:
            codes = [rank.process.poll() for rank in ranks]
            sys.stdout.buffer.write(shown.read())
            sys.stdout.flush()
            if fault is None and any(codes):
                # A rank that ends because of another has code 1.
                failed = ranks[max(range(len(ranks)), key=lambda at: abs(codes[at] or 0))]
                fault = f"rank {failed.number} {how_it_ended(failed.process.returncode)}"
                if launchers:
                    launchers.line.send("fault", fault)
            elif fault is None and launchers and not launchers.faults.empty():
                fault = launchers.faults.get()
                launchers.faults.put(fault)
            if fault:
                deadline = min(deadline, time.monotonic() + GRACE + 1)
            if None not in codes or time.monotonic() > deadline:
                break
            time.sleep(0.02)
    if failed is None:
        return fault, 1 if fault else 0
    if failed is not ranks[0]:
        with failed.output(_TAIL_BYTES) as tail:
            _say(f"{failed.log} ends with:\n{tail.read().decode(errors='replace')}")
    code = failed.process.returncode
    return fault, code if code > 0 else 128 - code


def _stop(ranks: list[_Rank], guard: Guard, number: int | None, reason: str | None) -> None:
    """Passes the launcher's signal on, or else asks the ranks to end. Later it makes them."""
    running = [rank for rank in ranks if rank.process.poll() is None]
    try:
        guard.signal(number or signal.SIGTERM)
        deadline = time.monotonic() + (_NOTICE if number else GRACE)
        for rank in running:
            with contextlib.suppress(subprocess.TimeoutExpired):
                rank.process.wait(max(0, deadline - time.monotonic()))
    finally:
        guard.close()
    for rank in running:
        rank.process.kill()
        rank.process.wait()
        with rank.log.open("a") as log:
            print(f"launch: rank {rank.number} was stopped, because {reason}", file=log)


def _run(flags: Namespace) -> int:
    Path(flags.log_dir).mkdir(parents=True, exist_ok=True)
    launchers = _Launchers(flags) if flags.nnodes > 1 else None
    address = (flags.host or launchers.line.host) if launchers else environment.LOOPBACK
    host = Host(address, flags.nproc_per_node, flags.devices)
    hosts = launchers.arrange(host) if launchers else [host.endpoints]
    guard, ranks = Guard(), list[_Rank]()
    fault: str | None = "the launcher failed"
    number = None
    try:
        ranks.extend(_Rank(flags, variables, guard) for variables in host.variables(hosts))
        _inform(flags, f"started {len(ranks)} of {sum(map(len, hosts))} ranks; see {flags.log_dir}")
        fault, code = _watch(ranks, launchers)
    except _Signalled as signalled:
        number = signalled.args[0]
        fault, code = f"the launcher on {address} got {signal.Signals(number).name}", 128 + number
    finally:
        _stop(ranks, guard, number, fault)
    if fault:
        _say(fault)
    if launchers:
        launchers.leave(fault)
    return code


def _raise(number: int, frame: object) -> NoReturn:
    raise _Signalled(number)


def launch() -> NoReturn:
    """Runs the launcher on the command line's arguments, and exits with the job's status."""
    flags = parse_flags()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, _raise)
    try:
        sys.exit(_run(flags))
    except _Signalled as signalled:
        sys.exit(128 + signalled.args[0])
    except (DistributedError, OSError, ValueError) as error:
        sys.exit(f"launch: {error}")


make_callable(__name__, launch)
