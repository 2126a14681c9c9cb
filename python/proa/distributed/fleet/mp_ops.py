"""Collectives with gradients. The gradient of each is another of them, in the same group."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import proa
from proa import Tensor, distributed
from proa.autograd import PyLayer

Exchange = Callable[[Tensor, Any, int], Tensor]


def kept(x: Tensor, group: Any, axis: int) -> Tensor:
    return x


def summed(x: Tensor, group: Any, axis: int) -> Tensor:
    distributed.all_reduce(total := x.detach().clone(), group=group)
    return total


def gathered(x: Tensor, group: Any, axis: int) -> Tensor:
    parts: list[Tensor] = []
    distributed.all_gather(parts, x.detach(), group)
    return proa.concat(parts, axis)


def own_part(x: Tensor, group: Any, axis: int) -> Tensor:
    return x.split(group.nranks, axis)[group.rank].clone()


def own_part_of_sum(x: Tensor, group: Any, axis: int) -> Tensor:
    parts = x.detach().split(group.nranks, axis)
    distributed.reduce_scatter(total := proa.empty_like(parts[0]), parts, group=group)
    return total


class _Exchanged(PyLayer):
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        x, there, ctx.back, *ctx.where = arguments
        return there(x, *ctx.where)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return ctx.back(grad, *ctx.where)


def exchanged(x: Tensor, there: Exchange, back: Exchange, group: Any, axis: int = -1) -> Tensor:
    """`there` of `x`, whose gradient is `back` of the result's. None is this rank alone."""
    if group is None or group.nranks == 1:
        return x
    return _Exchanged.apply(x, there, back, group, axis)


def _or_world(group: Any) -> Any:
    return distributed.get_group() if group is None and distributed.get_world_size() > 1 else group


def _c_identity(tensor: Tensor, group: Any = None, skip_c_identity_dynamic: bool = False) -> Tensor:
    """`tensor`, with a gradient that is summed over the ranks."""
    return exchanged(tensor, kept, summed, _or_world(group))


def _c_concat(tensor: Tensor, group: Any = None) -> Tensor:
    """The tensors of all ranks, joined along the last axis."""
    return exchanged(tensor, gathered, own_part, _or_world(group))


def _c_split(tensor: Tensor, group: Any = None) -> Tensor:
    """This rank's share of the last axis."""
    return exchanged(tensor, own_part, gathered, _or_world(group))


def _mp_allreduce(
    tensor: Tensor,
    op: Any = 0,
    group: Any = None,
    use_calc_stream: bool = True,
    use_model_parallel: bool = True,
    skip_c_identity_dynamic: bool = False,
) -> Tensor:
    """The sum over the ranks, whose gradient each rank has whole."""
    if op != 0:
        raise AssertionError(f"_mp_allreduce: op must be ReduceOp.SUM, got {op!r}")
    return exchanged(tensor, summed, kept, _or_world(group))
