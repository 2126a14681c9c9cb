"""The calls on Python objects, which travel as pickles.

A pickle can run code. So it is signed with the job's secret, and in a job without one it may hold
only what a checkpoint may.
"""

from __future__ import annotations

import ctypes
import hmac
import io
import pickle
from collections.abc import Iterator, Sequence
from typing import Any

from proa.distributed.backend import Steps
from proa.distributed.communication import group as groups
from proa.distributed.communication.group import AMONG_ALL, BETWEEN_TWO, Group, block_of, member_of
from proa.framework import safe_pickle
from proa.framework.bounded_reader import BoundedReader

_SIGNATURE_BYTES = 32


def _signature(data: bytes) -> bytes:
    return hmac.digest(groups._job.secret.encode() if groups._job else b"", data, "sha256")


def _packed(value: object) -> ctypes.Array[ctypes.c_char]:
    data = pickle.dumps(value, protocol=4)
    return ctypes.create_string_buffer(_signature(data) + data, _SIGNATURE_BYTES + len(data))


def _unpacked(caller: str, packed: bytes) -> Any:
    data = packed[_SIGNATURE_BYTES:]
    if not hmac.compare_digest(packed[:_SIGNATURE_BYTES], _signature(data)):
        raise pickle.UnpicklingError(f"{caller}: an object does not carry this job's signature")
    if groups._job is None or groups._job.secret:
        return pickle.loads(data)
    try:
        return safe_pickle.load(BoundedReader(io.BytesIO(data)))
    except pickle.UnpicklingError as error:
        raise pickle.UnpicklingError(
            f"{caller}: ranks without a secret exchange only plain data and NumPy arrays; "
            "set PROA_DIST_SECRET to the same private value for all"
        ) from error


def _transfer(
    caller: str, group: Group, sends: list[tuple[int, Any]], sources: Sequence[int], tag: int
) -> tuple[Steps, Iterator[Any]]:
    """The steps, and the objects of `sources`, which are there once the steps are taken."""
    pickles = {id(value): value for _, value in sends}
    pickles = {key: _packed(value) for key, value in pickles.items()}
    received: list[ctypes.Array[ctypes.c_char]] = []

    def exchange(given: list[Any], taken: list[Any]) -> Steps:
        return group._host.exchange(
            [(place, block_of(data)) for (place, _), data in zip(sends, given, strict=True)],
            [(place, block_of(data)) for place, data in zip(sources, taken, strict=True)],
            tag,
        )

    def steps() -> Steps:
        given = [pickles[id(value)] for _, value in sends]
        sizes, their_sizes = (
            [ctypes.c_int64(len(d)) for d in given],
            [ctypes.c_int64() for _ in sources],
        )
        yield from exchange(sizes, their_sizes)
        received.extend(ctypes.create_string_buffer(size.value) for size in their_sizes)
        yield from exchange(given, received)

    return steps(), (_unpacked(caller, data.raw) for data in received)


def _collective(
    caller: str,
    group: Group,
    sends: list[tuple[int, Any]],
    sources: Sequence[int],
    src: object = "",
) -> list[Any]:
    steps, objects = _transfer(caller, group, sends, sources, AMONG_ALL)
    group._collective(f"{caller}({src})", steps)
    return list(objects)


def _replace(caller: str, object_list: list[Any], objects: list[Any]) -> None:
    if len(objects) != len(object_list):
        raise ValueError(f"{caller}: the list holds {len(object_list)}, but {len(objects)} came")
    object_list[:] = objects


def all_gather_object(object_list: list[Any], obj: object, group: Group | None = None) -> None:
    """Appends each rank's `obj` to the list."""
    if group := member_of(caller := "all_gather_object", group):
        places = range(group.nranks)
        object_list += _collective(caller, group, [(place, obj) for place in places], places)


def broadcast_object_list(object_list: list[Any], src: int, group: Group | None = None) -> None:
    """Replaces the items of the list by those of rank `src`, which has as many."""
    if group := member_of(caller := "broadcast_object_list", group):
        root = group._place_of(caller, "src", src)
        sends = [(place, object_list) for place in range(group.nranks) if root == group.rank]
        _replace(caller, object_list, *_collective(caller, group, sends, [root], f"src={src}"))


def scatter_object_list(
    out_object_list: list[Any],
    in_object_list: list[Any] | None = None,
    src: int = 0,
    group: Group | None = None,
) -> None:
    """Makes item i of the input of rank `src` the only item of the output of rank i."""
    if group := member_of(caller := "scatter_object_list", group):
        root = group._place_of(caller, "src", src)
        sends = list(enumerate(in_object_list or [])) if root == group.rank else []
        if root == group.rank and len(sends) != group.nranks:
            raise ValueError(f"{caller}: expected {group.nranks} objects, got {len(sends)}")
        out_object_list[:] = _collective(caller, group, sends, [root], f"src={src}")


def _peer(
    caller: str, group: Group, objects: list[Any], rank: int | None, place: int | None
) -> int:
    if not objects:
        raise ValueError(f"{caller}: object_list must not be empty")
    if rank is not None and place is not None:
        raise ValueError(f"{caller}: give the peer's rank in the job or in the group, not both")
    return group._peer_of(caller, (rank or 0) if place is None else group.ranks[place])


def send_object_list(
    object_list: list[Any],
    dst: int | None = None,
    group: Group | None = None,
    dst_in_group: int | None = None,
) -> None:
    """Sends the items of the list to rank `dst`."""
    if group := member_of(caller := "send_object_list", group):
        place = _peer(caller, group, object_list, dst, dst_in_group)
        steps, _ = _transfer(caller, group, [(place, list(object_list))], [], BETWEEN_TWO)
        group._between_two([(place, f"{len(object_list)} objects")], [], steps)


def recv_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: Group | None = None,
    src_in_group: int | None = None,
) -> None:
    """Replaces the items of the list by as many that rank `src` sends."""
    if group := member_of(caller := "recv_object_list", group):
        place = _peer(caller, group, object_list, src, src_in_group)
        steps, objects = _transfer(caller, group, [], [place], BETWEEN_TWO)
        group._between_two([], [(place, f"{len(object_list)} objects")], steps)
        object_list[:] = next(objects)
