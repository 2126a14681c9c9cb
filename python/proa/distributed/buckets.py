"""Exchanging many tensors in few messages."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import proa
from proa import Tensor, _core, distributed


def in_buckets(tensors: Iterable[Tensor], limits: Iterator[float]) -> list[list[Tensor]]:
    """Lists of one dtype and device, each of which ends once it has the next of `limits` bytes."""
    buckets: list[list[Tensor]] = []
    filling: dict[Any, tuple[list[Tensor], float]] = {}
    for tensor in tensors:
        kind = tensor.dtype, _core.device_of(tensor).name
        bucket, room = filling.get(kind, ([], 0))
        if room <= 0:
            buckets.append(bucket := [])
            room = next(limits)
        bucket.append(tensor)
        filling[kind] = bucket, room - tensor.size * tensor.element_size()
    return buckets


def views_of(flat: Tensor, tensors: Sequence[Tensor]) -> list[Tensor]:
    """A stretch of `flat` for each of the tensors, in its shape."""
    ends = itertools.accumulate(each.size for each in tensors)
    return [flat[end - x.size : end].reshape(x.shape) for x, end in zip(tensors, ends, strict=True)]


def coalesced(
    tensors: Iterable[Tensor],
    exchange: Callable[[Tensor], object],
    limit: float = 2**25,
    read: bool = True,
    write: bool = True,
) -> None:
    """Gives `exchange` flat tensors: `read` from these before it, and to `write` back after."""
    for bucket in in_buckets((each.detach() for each in tensors), itertools.repeat(limit)):
        first = bucket[0]
        flat = proa.empty([sum(each.size for each in bucket)], first.dtype, device=first.place)
        pairs = list(zip(bucket, views_of(flat, bucket), strict=True))
        for each, view in pairs if read else ():
            view.set_value(each)
        exchange(flat)
        for each, view in pairs if write else ():
            each.set_value(view)


def broadcast_all(tensors: Iterable[Tensor], src: int, group: Any) -> None:
    is_source = distributed.get_rank() == src
    coalesced(
        tensors,
        lambda flat: distributed.broadcast(flat, src, group),
        read=is_source,
        write=not is_source,
    )


def on_any_rank(flags: Sequence[bool], group: Any) -> list[bool]:
    counts = proa.to_tensor(flags, "int32")
    distributed.all_reduce(counts, group=group)
    return list(map(bool, counts.tolist()))
