"""The calls on tensors, which take one tensor or a list wherever each rank has a part.

Each returns a task, or None in a process outside the group. Work on a GPU goes to the current
stream, whatever `use_calc_stream` says.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any

from proa import Tensor, _core
from proa._types import COMPLEXES, FLOATS, dtype_name
from proa.distributed.backend import Backend, ReduceOp, Steps
from proa.distributed.communication import steps
from proa.distributed.communication.group import BETWEEN_TWO, Group, member_of
from proa.distributed.communication.steps import Piece, cut, whole
from proa.distributed.job import Task

Parts = Tensor | list[Tensor]
_OP_NAMES = ("SUM", "MAX", "MIN", "PROD", "AVG")


def _described(caller: str, x: Tensor, group: Group) -> str:
    """What the ranks must agree on."""
    if not isinstance(x, Tensor) or x.is_sparse():
        raise TypeError(f"{caller}: expected a dense tensor, got {type(x).__name__}")
    if _core.is_symbolic(x):
        raise NotImplementedError(f"{caller}: a static graph cannot hold it; run this eagerly")
    by_nccl = group._backend_for(_core.device_of(x)) is not group._host
    return f"{dtype_name(x.dtype)}{list(x.shape)}{' on gpu' * by_nccl}"


class _Call:
    """A call on its way through the checks. `x` is the tensor whose type all ranks share."""

    def __init__(
        self, name: str, x: Tensor, group: Group, sync_op: bool, use_calc_stream: bool
    ) -> None:
        if use_calc_stream and not sync_op:
            raise RuntimeError(f"{name}: use_calc_stream=True needs sync_op=True")
        self.name, self.x, self.group, self.words = name, x, group, [_described(name, x, group)]
        self.backend: Backend = group._backend_for(_core.device_of(x))
        # NCCL's work must enter the stream before whatever the program queues next.
        self.waits = sync_op or self.backend is not group._host

    def op(self, op: int) -> int:
        if op not in range(len(_OP_NAMES)):
            raise ValueError(f"{self.name}: op must be one of ReduceOp's, got {op!r}")
        element = self.x.dtype
        if (op == ReduceOp.AVG and element not in FLOATS | COMPLEXES) or (
            op in (ReduceOp.MAX, ReduceOp.MIN) and element in COMPLEXES
        ):
            raise TypeError(f"{self.name}: there is no {_OP_NAMES[op]} of {dtype_name(element)}")
        self.words.append(_OP_NAMES[op])
        return op

    def root(self, argument: str, rank: int) -> int:
        self.words.append(f"{argument}={rank}")
        return self.group._place_of(self.name, argument, rank)

    def check(self, part: Tensor, count: int | None = None) -> None:
        described, device = _described(self.name, part, self.group), _core.device_of(part)
        is_alike = part.dtype == self.x.dtype and device.name == _core.device_of(self.x).name
        if not is_alike or count not in (None, part.size):
            raise ValueError(
                f"{self.name}: {described} on {device.name} does not go with {self.words[0]}"
                + f"; it must have {count} elements" * is_alike
            )

    def pieces(self, parts: Parts | None, fills: bool = False, is_even: bool = True) -> list[Piece]:
        """One for each rank, of the size of `x` if they are even. It `fills` an empty list."""
        size, count = int(self.x.size), self.group.nranks
        if isinstance(parts, Tensor):
            self.check(parts, size * count)
            return cut(parts, [size] * count)
        if fills and isinstance(parts, list) and not parts:
            parts += [_empty_like(self.x) for _ in range(count)]
        if not isinstance(parts, list | tuple) or len(parts) != count:
            given = len(parts) if isinstance(parts, list | tuple) else type(parts).__name__
            raise ValueError(f"{self.name}: expected a list of {count} tensors, got {given}")
        for part in parts:
            self.check(part, size if is_even else None)
        return [whole(place, part) for place, part in enumerate(parts)]

    def start(self, function: Any, *arguments: object) -> Task:
        work = function(self.group, self.backend, *arguments)
        return self.group._collective(f"{self.name}({', '.join(self.words)})", work, self.waits)


def _empty_like(x: Tensor) -> Tensor:
    return _core.zeros(x.shape, x.dtype, _core.device_of(x))


def _call(name: str, x: Tensor, group: Group | None, sync: bool, calc: bool) -> _Call | None:
    group = member_of(name, group)
    return _Call(name, x, group, sync, calc) if group else None


def all_reduce(
    tensor: Tensor,
    op: int = ReduceOp.SUM,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task | None:
    """Replaces `tensor`, on every rank, by the ranks' tensors combined."""
    if not (call := _call("all_reduce", tensor, group, sync_op, use_calc_stream)):
        return None
    return call.start(steps.all_reduce, tensor, call.op(op))


def reduce(
    tensor: Tensor,
    dst: int = 0,
    op: int = ReduceOp.SUM,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task | None:
    """Replaces `tensor`, on rank `dst` alone, by the ranks' tensors combined."""
    if not (call := _call("reduce", tensor, group, sync_op, use_calc_stream)):
        return None
    return call.start(steps.reduce, tensor, call.op(op), [call.root("dst", dst)])


def reduce_scatter(
    tensor: Tensor,
    tensor_or_tensor_list: Parts,
    op: int = ReduceOp.SUM,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task | None:
    """Gives the `tensor` of rank i the ranks' parts i, combined."""
    if not (call := _call("reduce_scatter", tensor, group, sync_op, use_calc_stream)):
        return None
    return call.start(steps.reduce_scatter, tensor, call.pieces(tensor_or_tensor_list), call.op(op))


def broadcast(
    tensor: Tensor,
    src: int,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task | None:
    """Replaces `tensor` by that of rank `src`."""
    if not (call := _call("broadcast", tensor, group, sync_op, use_calc_stream)):
        return None
    return call.start(steps.broadcast, tensor, call.root("src", src))


def all_gather(
    tensor_or_tensor_list: Parts,
    tensor: Tensor,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task | None:
    """Makes the `tensor` of rank i part i, on every rank. An empty list is filled."""
    if not (call := _call("all_gather", tensor, group, sync_op, use_calc_stream)):
        return None
    sends = [whole(place, tensor) for place in range(call.group.nranks)]
    return call.start(steps.exchange, sends, call.pieces(tensor_or_tensor_list, fills=True))


def gather(
    tensor: Tensor,
    gather_list: list[Tensor] | None = None,
    dst: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task | None:
    """Makes the `tensor` of rank i item i of the list of rank `dst`. An empty list is filled."""
    if not (call := _call("gather", tensor, group, sync_op, use_calc_stream)):
        return None
    root = call.root("dst", dst)
    receives = call.pieces(gather_list, fills=True) if root == call.group.rank else []
    return call.start(steps.exchange, [whole(root, tensor)], receives)


def scatter(
    tensor: Tensor,
    tensor_or_tensor_list: Parts | None = None,
    src: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task | None:
    """Gives the `tensor` of rank i part i of rank `src`."""
    if not (call := _call("scatter", tensor, group, sync_op, use_calc_stream)):
        return None
    root = call.root("src", src)
    sends = call.pieces(tensor_or_tensor_list) if root == call.group.rank else []
    return call.start(steps.exchange, sends, [whole(root, tensor)])


def _all_to_all(call: _Call, sends: list[Piece], receives: list[Piece]) -> Task:
    if (given := sends[call.group.rank][3]) != (taken := receives[call.group.rank][3]):
        raise ValueError(f"{call.name}: this rank sends itself {given} elements, but takes {taken}")
    call.words = [re.sub(r"\[.*]", "", call.words[0])]  # The sizes are for each pair to agree on.

    def checked(group: Group, backend: Backend) -> Steps:
        sent, expected = (
            [(place, f"{count} elements in {call.name}") for place, _, _, count in pieces]
            for pieces in (sends, receives)
        )
        yield from group._compare_pieces(sent, expected)
        yield from steps.exchange(group, backend, sends, receives)

    return call.start(checked)


def alltoall(
    out_tensor_or_tensor_list: Parts,
    in_tensor_or_tensor_list: Parts,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task | None:
    """Makes part j of the input of rank i part i of the output of rank j."""
    outputs, inputs = out_tensor_or_tensor_list, in_tensor_or_tensor_list
    if isinstance(outputs, Tensor) and isinstance(inputs, Tensor):
        return alltoall_single(outputs, inputs, None, None, group, sync_op, use_calc_stream)
    if not (isinstance(outputs, list) and isinstance(inputs, list | tuple) and inputs):
        raise RuntimeError("alltoall: takes two tensors, or two lists and some input")
    if not (call := _call("alltoall", inputs[0], group, sync_op, use_calc_stream)):
        return None
    sends = call.pieces(inputs, is_even=False)
    outputs += [] if outputs else map(_empty_like, inputs)
    return _all_to_all(call, sends, call.pieces(outputs, is_even=False))


def alltoall_single(
    out_tensor: Tensor,
    in_tensor: Tensor,
    out_split_sizes: Sequence[int] | None = None,
    in_split_sizes: Sequence[int] | None = None,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task | None:
    """`alltoall`, whose parts are runs of rows of these lengths, or else of equal ones."""
    if not (call := _call("alltoall_single", in_tensor, group, sync_op, use_calc_stream)):
        return None
    call.check(out_tensor)
    count = call.group.nranks

    def rows(x: Tensor, sizes: Sequence[int] | None) -> list[Piece]:
        length, *rest = x.shape or [1]
        lengths = [int(size) for size in sizes or [length // count] * count]
        if len(lengths) != count or sum(lengths) != length or min(lengths) < 0:
            raise ValueError(
                f"alltoall_single: cannot cut {length} rows into {count} parts of sizes {sizes}"
            )
        return cut(x, [size * math.prod(rest) for size in lengths])

    return _all_to_all(call, rows(in_tensor, in_split_sizes), rows(out_tensor, out_split_sizes))


def _between_two(
    transfers: Sequence[tuple[str, Tensor, int]],
    group: Group | None,
    sync_op: bool,
    use_calc_stream: bool = False,
) -> Task | None:
    """One task for some transfers, each of which is "send" or "recv", a tensor and the peer."""
    if not (call := _call(*transfers[0][:2], group, sync_op, use_calc_stream)):
        return None
    pieces: dict[str, list[Piece]] = {"send": [], "recv": []}
    for name, x, peer in transfers:
        pieces[name].append(whole(call.group._peer_of(name, peer), x))
    sent, expected = (
        [(place, _described(name, x, call.group)) for place, x, _, _ in pieces[name]]
        for name in pieces
    )
    work = steps.exchange(call.group, call.backend, pieces["send"], pieces["recv"], BETWEEN_TWO)
    return call.group._between_two(sent, expected, work, call.waits)


def send(
    tensor: Tensor,
    dst: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task | None:
    """Sends `tensor` to rank `dst`. It is done once that rank has called `recv`."""
    return _between_two([("send", tensor, dst)], group, sync_op, use_calc_stream)


def recv(
    tensor: Tensor,
    src: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task | None:
    """Replaces `tensor` by the next that rank `src` sends, which has the same dtype and shape."""
    return _between_two([("recv", tensor, src)], group, sync_op, use_calc_stream)
