"""Each collective as steps of a back end. They borrow their tensors when their turn comes."""

from __future__ import annotations

import itertools
from collections.abc import Generator, Sequence
from typing import Any

import proa
from proa import Tensor, _core
from proa._types import dtype, element_size
from proa.distributed.backend import Backend, ReduceOp, Routes, Steps
from proa.distributed.communication.group import Group

#: A place in the group, a tensor, and the first and the count of its elements in row-major order.
Piece = tuple[int, Tensor, int, int]


def whole(place: int, x: Tensor) -> Piece:
    return place, x, 0, int(x.size)


def cut(x: Tensor, counts: list[int]) -> list[Piece]:
    """A piece for each place of the group."""
    firsts = itertools.accumulate(counts, initial=0)
    return [(place, x, next(firsts), count) for place, count in enumerate(counts)]


def _borrow(group: Group, backend: Backend, x: Tensor, reads: bool, writes: bool) -> _core.Loan:
    return _core.Loan(x, reads, writes, backend is group._host)


def exchange(
    group: Group, backend: Backend, sends: list[Piece], receives: list[Piece], tag: int = 0
) -> Steps:
    """The pieces that are received cover their tensors. Those may overlap what is sent."""
    loans: dict[tuple[int, bool], _core.Loan] = {}

    def routes(pieces: list[Piece], writes: bool) -> Routes:
        found: Routes = []
        for place, x, first, count in pieces:
            if (key := (id(x), writes)) not in loans:
                loans[key] = _borrow(group, backend, x, not writes, writes)
            width = element_size(x.dtype)
            found.append((place, (loans[key].address + first * width, count * width)))
        return found

    # In this order, a piece to send is copied if its storage is about to be written.
    targets = routes(receives, writes=True)
    yield from backend.exchange(routes(sends, writes=False), targets, tag)
    for loan in loans.values():
        loan.end()


def broadcast(group: Group, backend: Backend, x: Tensor, root: int) -> Steps:
    loan = _borrow(group, backend, x, group.rank == root, group.rank != root)
    yield from backend.broadcast((loan.address, loan.bytes), root)
    loan.end()


def _combined(rows: Tensor, op: int) -> Tensor:
    """Halves are combined in float32, and rounded once."""
    if rows.dtype == dtype.BOOL:
        return rows.any(0) if op in (ReduceOp.SUM, ReduceOp.MAX) else rows.all(0)
    wide = rows.astype("float32") if rows.dtype in (dtype.FLOAT16, dtype.BFLOAT16) else rows
    combine = (proa.sum, proa.max, proa.min, proa.prod, proa.mean)[op]
    return combine(wide, 0).astype(rows.dtype)


def _reduced_share(
    group: Group, backend: Backend, pieces: list[Piece], op: int
) -> Generator[list[Any], None, Tensor]:
    """Each rank sends each its piece, and combines those that it gets."""
    _, like, _, count = pieces[group.rank]
    rows = _core.zeros([group.nranks, count], like.dtype, _core.device_of(like))
    yield from exchange(group, backend, pieces, cut(rows, [count] * group.nranks))
    # The thread that takes this step may be under auto_cast.
    with proa.amp.auto_cast(False):
        return _combined(rows, op)


def reduce_scatter(
    group: Group, backend: Backend, x: Tensor, pieces: list[Piece], op: int
) -> Steps:
    share = yield from _reduced_share(group, backend, pieces, op)
    _core.set_value(x.detach(), share.reshape(x.shape))


def reduce(group: Group, backend: Backend, x: Tensor, op: int, places: Sequence[int]) -> Steps:
    """Leaves the result with the ranks at `places`."""
    size, count = int(x.size), group.nranks
    pieces = cut(x, [(size + place) // count for place in range(count)])
    share = yield from _reduced_share(group, backend, pieces, op)
    sends = [whole(place, share) for place in places]
    yield from exchange(group, backend, sends, pieces if group.rank in places else [])


def all_reduce(group: Group, backend: Backend, x: Tensor, op: int) -> Steps:
    if group.nranks == 1:
        return
    if not backend.can_reduce(x.dtype, op):
        return (yield from reduce(group, backend, x, op, range(group.nranks)))
    loan = _borrow(group, backend, x, True, True)
    yield from backend.all_reduce((loan.address, loan.bytes), x.dtype, op)
    loan.end()
