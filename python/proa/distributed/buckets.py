"""Exchanging many tensors in few messages."""

from __future__ import annotations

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


def coalesced(
    tensors: Iterable[Tensor],
    exchange: Callable[[Tensor], object],
    limit: float = 2**25,
    write: bool = True,
) -> None:
    """Lets `exchange` overwrite flat copies of the tensors, and with `write` copies those back."""
    for bucket in in_buckets((each.detach() for each in tensors), iter(lambda: limit, None)):
        exchange(flat := proa.concat([each.flatten() for each in bucket]))
        parts = flat.split([each.size for each in bucket]) if write else ()
        for each, part in zip(bucket, parts, strict=write):
            each.set_value(part.reshape(each.shape))


def broadcast_all(tensors: Iterable[Tensor], src: int, group: Any) -> None:
    is_source = distributed.get_rank() == src
    coalesced(tensors, lambda flat: distributed.broadcast(flat, src, group), write=not is_source)


def on_any_rank(flags: Sequence[bool], group: Any) -> list[bool]:
    counts = proa.to_tensor(flags, "int32")
    if flags and distributed.get_world_size(group) > 1:
        distributed.all_reduce(counts, group=group)
    return list(map(bool, counts.tolist()))
