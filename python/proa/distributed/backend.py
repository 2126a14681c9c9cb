"""What a library that moves memory between the ranks of a group has to do."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable
from typing import Any, Protocol

from proa._types import dtype

#: An address and a count of bytes.
Block = tuple[int, int]
#: Blocks, each with the rank in the group that it goes to or comes from.
Routes = list[tuple[int, Block]]
#: Work that starts as it is iterated. Each item is a list of MPI requests to wait for.
Steps = Iterable[list[Any]]


class ReduceOp:
    """How the ranks' values are combined."""

    SUM, MAX, MIN, PROD, AVG = range(5)


class Backend(Protocol):
    """The other collectives are made of these three."""

    def can_reduce(self, element: dtype, op: int) -> bool: ...

    def all_reduce(self, block: Block, element: dtype, op: int) -> Steps: ...

    def broadcast(self, block: Block, root: int) -> Steps: ...

    def exchange(self, sends: Routes, receives: Routes, tag: int = 0) -> Steps:
        """Blocks between two ranks pair up in order, among those of the same tag."""


class Alone:
    """For a group of one rank, which needs no library."""

    def can_reduce(self, element: dtype, op: int) -> bool:
        return True

    def all_reduce(self, block: Block, element: dtype, op: int) -> Steps:
        return ()

    def broadcast(self, block: Block, root: int) -> Steps:
        return ()

    def exchange(self, sends: Routes, receives: Routes, tag: int = 0) -> Steps:
        for (_, (source, _)), (_, (target, count)) in zip(sends, receives, strict=True):
            ctypes.memmove(target, source, count)
        return ()
