"""The file `ID.metadata`, which says what part of which tensor each rank's file holds."""

from __future__ import annotations

import dataclasses
import pickle
from typing import Any

from proa._types import dtype
from proa.distributed.flex_checkpoint.sharded_weight import ShardedWeight
from proa.framework import atomic_file, safe_pickle
from proa.framework.bounded_reader import BoundedReader

# Where Paddle has these classes, and where it had them until 3.1.
_MODULES = (
    "paddle.distributed.flex_checkpoint.dcp.metadata",
    "paddle.distributed.checkpoint.metadata",
)


@dataclasses.dataclass(frozen=True)
class LocalTensorMetadata:
    global_offset: tuple[int, ...]
    local_shape: tuple[int, ...]
    dtype: str
    global_shape: tuple[int, ...] | None = None
    is_flattened: bool = False
    flattened_range: tuple[int, int] | None = None


@dataclasses.dataclass(frozen=True)
class LocalTensorIndex:
    tensor_key: str
    global_offset: tuple[int, ...]
    is_flattened: bool = False
    flattened_range: tuple[int, int] | None = None
    replica_id: int | None = None
    local_shape: tuple[int, ...] | None = None


@dataclasses.dataclass
class Metadata:
    state_dict_metadata: Any = None
    storage_metadata: Any = None
    flat_mapping: Any = None
    #: What ends the files' names until the save that wrote them has renamed them. Paddle has none.
    staging_suffix: str = ""


_RECORDS = (LocalTensorMetadata, LocalTensorIndex, Metadata)


def name_of(kind: dtype) -> str:
    return kind.name.lower()


def describe(shard: ShardedWeight) -> LocalTensorMetadata:
    span = shard.flattened_range if shard.is_flattened else None
    return LocalTensorMetadata(
        tuple(shard.global_offset),
        tuple(shard.local_shape),
        name_of(shard.local_tensor.dtype),
        tuple(shard.global_shape),
        shard.is_flattened,
        None if span is None else (span.start, span.stop),
    )


class _Pickler(pickle._Pickler):
    def save_global(self, obj: Any, name: str | None = None) -> None:
        assert obj in _RECORDS
        self.write(pickle.GLOBAL + f"{_MODULES[0]}\n{obj.__name__}\n".encode())  # type: ignore[attr-defined]
        self.memoize(obj)  # type: ignore[attr-defined]


def write(metadata: Metadata, path: str) -> None:
    with atomic_file.replacing(path) as file:
        _Pickler(file, 4).dump(metadata)


def read(path: str) -> Metadata:
    records = {f"{module}.{kind.__name__}": kind for module in _MODULES for kind in _RECORDS}
    with open(path, "rb") as file:
        return safe_pickle.load(BoundedReader(file), records)
