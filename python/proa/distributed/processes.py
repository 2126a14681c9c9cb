"""What `launch` and `spawn` share: the ranks' variables, and a way to leave no process behind."""

from __future__ import annotations

import os
import secrets
import signal
import socket
import subprocess
from collections.abc import Sequence

from proa import _core
from proa.distributed.environment import job_secret


class Guard:
    """A process group that is killed whole when this process ends, even by SIGKILL.

    Its leader is a shell that waits for the end of a pipe, which only this process holds open.
    """

    def __init__(self) -> None:
        ends, self.pipe = os.pipe()
        script = "trap '' INT TERM HUP; read line; kill -s KILL 0"
        self._leader = subprocess.Popen(
            ["/bin/sh", "-c", script], stdin=ends, preexec_fn=os.setpgrp
        )
        self.group = self._leader.pid
        os.close(ends)

    def signal(self, number: int) -> None:
        os.killpg(self.group, number)

    def close(self) -> None:
        if self._leader.returncode is None:
            self.signal(signal.SIGKILL)
            os.close(self.pipe)
            self._leader.wait()


def how_it_ended(code: int) -> str:
    return (
        f"exited with code {code}" if code >= 0 else f"was killed by {signal.Signals(-code).name}"
    )


class Host:
    """The ranks that one launcher starts. It keeps a port of `address` free for each."""

    def __init__(self, address: str, count: int, devices: Sequence[str] = ()) -> None:
        self._devices = devices
        self._ports = [socket.socket() for _ in range(count)]
        for port in self._ports:
            # Rank 0 may then listen there, since this socket does not.
            port.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            port.bind((address, 0))
        self.endpoints = ["{}:{}".format(*port.getsockname()) for port in self._ports]

    def close(self) -> None:
        for port in self._ports:
            port.close()

    def variables(self, hosts: list[list[str]]) -> list[dict[str, str]]:
        """Those of each rank here, given the endpoints of each host."""
        everyone, count = [end for host in hosts for end in host], len(self.endpoints)
        threads = max(1, _core.thread_count() // count)
        shared = {
            "PADDLE_MASTER": everyone[0],
            "PADDLE_TRAINER_ENDPOINTS": ",".join(everyone),
            "PADDLE_NNODES": len(hosts),
            "PADDLE_LOCAL_SIZE": count,
            **dict.fromkeys(("PADDLE_TRAINERS_NUM", "PADDLE_GLOBAL_SIZE"), len(everyone)),
            "OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS") or threads,
            # A secret made here could reach other hosts only in the clear.
            "PROA_DIST_SECRET": job_secret() or (secrets.token_hex() if len(hosts) == 1 else ""),
        }
        ranks = []
        for local, endpoint in enumerate(self.endpoints):
            own = {
                "PADDLE_CURRENT_ENDPOINT": endpoint,
                **dict.fromkeys(
                    ("PADDLE_TRAINER_ID", "PADDLE_GLOBAL_RANK"), everyone.index(endpoint)
                ),
                **dict.fromkeys(("PADDLE_LOCAL_RANK", "PADDLE_RANK_IN_NODE"), local),
            }
            if self._devices:
                own["FLAGS_selected_gpus"] = self._devices[local]
                own["PROA_DEVICE"] = f"gpu:{self._devices[local]}"
            ranks.append({name: str(value) for name, value in (shared | own).items()})
        return ranks


def chosen_gpus(given: str | None) -> list[str]:
    """The GPUs that were asked for; or else all, if they are the default device."""
    if not given:
        count = _core.device_count("gpu") if _core.default_device().kind == "gpu" else 0
        return [str(index) for index in range(count)]
    # As in Paddle, the numbers are the machine's, whichever of its GPUs are visible.
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    known = visible.split(",") if visible else [*map(str, range(_core.device_count("gpu")))]
    if not set(given.split(",")) <= set(known):
        raise ValueError(f"the devices must be among the GPUs here, {known}, got {given!r}")
    return [str(known.index(device)) for device in given.split(",")]
