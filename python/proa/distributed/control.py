"""The connections on which the members of a job meet and hear of faults. No tensor goes here.

One member runs a hub, and each has a line to it. A message is a line of JSON. A line that closes
without a farewell is a death, which the hub tells everyone.
"""

from __future__ import annotations

import contextlib
import hmac
import json
import os
import queue
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

#: The seconds that a rank has to end by itself after a fault, and to answer a question.
GRACE = 3.0
_SILENCE = 30  # After these seconds without an acknowledgement, a host counts as gone.
_LONGEST_MESSAGE = 1 << 26


class DistributedError(RuntimeError):
    """A fault of the job, which cannot go on."""


def listed(noun: str, members: Iterable[int]) -> str:
    numbers = [str(member) for member in sorted(members)]
    shown = numbers[:8] + [f"{len(numbers) - 8} more"] * (len(numbers) > 8)
    return f"{noun}{'s' * (len(numbers) > 1)} {', '.join(shown)}"


def in_background(function: Callable[..., object], *arguments: object) -> None:
    threading.Thread(target=function, args=arguments, daemon=True, name="proa.distributed").start()


def _kept_from_children(opened: socket.socket) -> socket.socket:
    """A loader's worker that held the socket would hide its parent's death."""

    def close() -> None:
        if opened.fileno() >= 0:
            os.close(opened.detach())

    os.register_at_fork(after_in_child=close)
    return opened


class _Wire:
    def __init__(self, connection: socket.socket) -> None:
        self.socket, self._reader = connection, connection.makefile("rb")
        self._lock = threading.Lock()
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in (
            (socket.TCP_NODELAY, 1),
            (socket.TCP_KEEPIDLE, 5),
            (socket.TCP_KEEPINTVL, 5),
            (socket.TCP_USER_TIMEOUT, 1000 * _SILENCE),
        ):
            connection.setsockopt(socket.IPPROTO_TCP, option, value)

    def send(self, *message: object) -> None:
        # The reader is the one that reports a broken line.
        with self._lock, contextlib.suppress(OSError):
            self.socket.sendall(json.dumps(message).encode() + b"\n")

    def receive(self, limit: int = _LONGEST_MESSAGE) -> list[Any]:
        """An empty list once the line is broken."""
        try:
            message = json.loads(self._reader.readline(limit))
        except (OSError, ValueError, RecursionError):
            return []
        return message if isinstance(message, list) else []

    def shares(self, secret: str, side: str, other_side: str) -> bool:
        """Each end proves to the other that it knows the secret, without sending it."""

        def proof(*words: object) -> bytes:
            return hmac.digest(secret.encode(), ascii(words).encode(), "sha256").hex().encode()

        self.socket.settimeout(_SILENCE)
        self.send(mine := secrets.token_hex())
        theirs = self.receive(256)
        self.send(proof(side, theirs, [mine]).decode())
        answer = ascii(self.receive(256)).strip("[']").encode()
        self.socket.settimeout(None)
        return hmac.compare_digest(answer, proof(other_side, [mine], theirs))


class Hub:
    """Admits `size` members, passes their messages on, and listens no longer once all are there."""

    def __init__(self, address: tuple[str, int], size: int, secret: str, noun: str) -> None:
        self._listener = _kept_from_children(socket.create_server(address, backlog=size + 16))
        self.address = self._listener.getsockname()
        self._size, self._secret, self._noun = size, secret, noun
        self._wires: dict[int, _Wire] = {}
        self._values: dict[int, object] = {}
        #: Held while a message is passed on, so that the hub's process does not end halfway.
        self.lock = threading.RLock()
        in_background(self._accept)

    def _accept(self) -> None:
        with self._listener, contextlib.suppress(OSError):
            while True:
                in_background(self._serve, _Wire(_kept_from_children(self._listener.accept()[0])))

    def _tell_all(self, *message: object) -> None:
        with self.lock:
            for wire in self._wires.values():
                wire.send(*message)

    def _admit(self, wire: _Wire) -> int | None:
        hello = wire.receive(256) if wire.shares(self._secret, "hub", "member") else []
        if len(hello) != 2:
            return None
        with self.lock:
            free = [member for member in range(self._size) if member not in self._wires]
            member = free[0] if free and hello[0] is None else hello[0]
            if member not in free or hello[1] != self._size:
                wanted = f"{self._noun} {member} of {hello[1]}"
                wire.send("fault", f"this job of {self._size} has no free place for {wanted}")
                return None
            self._wires[member] = wire
            if len(free) == 1:
                self._listener.shutdown(socket.SHUT_RDWR)
        return member

    def _serve(self, wire: _Wire) -> None:
        if (member := self._admit(wire)) is None:
            return wire.socket.close()
        has_left = False
        while message := wire.receive():
            with self.lock:
                match message:
                    case ["gather", value]:
                        self._values[member] = value
                        if len(self._values) == self._size:
                            self._tell_all("gathered", [*map(self._values.pop, range(self._size))])
                    case ["overdue", seconds]:
                        absent = listed(self._noun, set(range(self._size)) - set(self._values))
                        self._tell_all("fault", f"{absent} did not join within {seconds:g} s")
                    case ["to", int(other), *rest]:
                        self._wires[other].send(*rest)
                    case _:
                        has_left |= message[0] == "left"
                        self._tell_all(*message)
        if not has_left:
            self._tell_all("fault", f"{self._noun} {member} died, or its host is out of reach")


class Line:
    """A member's connection to the hub. Another thread calls `hear` with each message."""

    def __init__(
        self,
        address: tuple[str, int],
        place: tuple[int | None, int],
        secret: str,
        timeout: float,
        hub_name: str,
        hear: Callable[..., None],
    ) -> None:
        self._timeout, self._hear = timeout, hear
        self._hub_name = f"{hub_name} at {address[0]}:{address[1]}"
        self._gathered: queue.SimpleQueue[list[Any]] = queue.SimpleQueue()
        deadline = time.monotonic() + timeout
        while True:
            try:
                connection = socket.create_connection(address, min(timeout, _SILENCE))
                break
            except OSError as error:  # The hub, or even its host's name, may not be there yet.
                if time.monotonic() > deadline:
                    problem = f"did not answer within {timeout:g} s: {error}"
                    raise DistributedError(f"{self._hub_name} {problem}") from None
                time.sleep(0.05)
        #: The address by which this member reaches the hub.
        self.host: str = connection.getsockname()[0]
        self._wire = _Wire(_kept_from_children(connection))
        if not self._wire.shares(secret, "member", "hub"):
            raise DistributedError(f"{self._hub_name} is another job, or PROA_DIST_SECRET differs")
        self.send = self._wire.send
        self.send(*place)
        in_background(self._listen)

    def _listen(self) -> None:
        while True:
            received = self._wire.receive()
            message = received or ["fault", f"{self._hub_name} died, or is out of reach"]
            if message[0] != "gathered":
                self._hear(*message)
            if message[0] in ("gathered", "fault"):
                self._gathered.put(message)
            if not received:
                return

    def gather(self, value: object) -> list[Any]:
        """Every member's value, once all have given theirs."""
        self.send("gather", value)
        for patience in (self._timeout, GRACE):
            with contextlib.suppress(queue.Empty):
                kind, content = self._gathered.get(timeout=patience)
                if kind == "fault":
                    raise DistributedError(content)
                return content
            self.send("overdue", self._timeout)
        raise DistributedError(f"{self._hub_name} does not answer")
