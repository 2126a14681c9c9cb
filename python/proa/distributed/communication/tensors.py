"""The calls on tensors as `paddle.distributed` spells them. Those of `stream` do the work."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from proa import Tensor, _core
from proa.distributed.backend import ReduceOp
from proa.distributed.communication import stream
from proa.distributed.communication.group import Group, _get_global_group
from proa.distributed.job import Task


def reduce_scatter(
    tensor: Tensor,
    tensor_list: stream.Parts,
    op: int = ReduceOp.SUM,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task | None:
    """Gives the `tensor` of rank i the ranks' items i, combined."""
    return stream.reduce_scatter(tensor, tensor_list, op, group, sync_op)


def all_gather(
    tensor_list: stream.Parts, tensor: Tensor, group: Group | None = None, sync_op: bool = True
) -> Task | None:
    """Makes the `tensor` of rank i item i of the list, on every rank. An empty list is filled."""
    return stream.all_gather(tensor_list, tensor, group, sync_op)


def scatter(
    tensor: Tensor,
    tensor_list: stream.Parts | None = None,
    src: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task | None:
    """Gives the `tensor` of rank i item i of the list of rank `src`."""
    return stream.scatter(tensor, tensor_list, src, group, sync_op)


def alltoall(
    out_tensor_list: stream.Parts,
    in_tensor_list: stream.Parts,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task | None:
    """Makes item j of the input of rank i item i of the output of rank j."""
    return stream.alltoall(out_tensor_list, in_tensor_list, group, sync_op)


def alltoall_single(
    out_tensor: Tensor,
    in_tensor: Tensor,
    in_split_sizes: Sequence[int] | None = None,
    out_split_sizes: Sequence[int] | None = None,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task | None:
    """`alltoall`, whose items are runs of rows of these lengths, or else of equal ones."""
    sizes = out_split_sizes, in_split_sizes
    return stream.alltoall_single(out_tensor, in_tensor, *sizes, group, sync_op)


def isend(tensor: Tensor, dst: int, group: Group | None = None) -> Task | None:
    """`send`, which returns at once."""
    return stream.send(tensor, dst, group, sync_op=False)


def irecv(tensor: Tensor, src: int | None = None, group: Group | None = None) -> Task | None:
    """`recv`, which returns at once."""
    return stream.recv(tensor, src, group, sync_op=False)  # type: ignore[arg-type]


class P2POp:
    """An `isend` or `irecv` for `batch_isend_irecv` to start."""

    def __init__(
        self, op: Callable[..., Task | None], tensor: Tensor, peer: int, group: Group | None = None
    ) -> None:
        if op not in (isend, irecv):
            raise RuntimeError(f"P2POp: op must be isend or irecv, got {op!r}")
        self.op, self.tensor, self.peer = op, tensor, peer
        self.group = group or _get_global_group()


def batch_isend_irecv(p2p_op_list: list[P2POp]) -> list[Task]:
    """Starts the transfers so that none waits for another, which on GPUs needs this call."""
    if not all(isinstance(each, P2POp) for each in p2p_op_list):
        raise RuntimeError(f"batch_isend_irecv: expected a list of P2POp, got {p2p_op_list!r}")
    batches: dict[object, tuple[Group, list[tuple[str, Tensor, int]]]] = {}
    for each in p2p_op_list:
        by_nccl = each.group._backend_for(_core.device_of(each.tensor)) is each.group._gpu
        key = each.group if by_nccl else object()
        transfer = "send" if each.op is isend else "recv", each.tensor, each.peer
        batches.setdefault(key, (each.group, []))[1].append(transfer)
    tasks = [stream._between_two(batch, group, False) for group, batch in batches.values()]
    return [task for task in tasks if task]
