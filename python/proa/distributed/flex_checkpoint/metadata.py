"""The file `ID.metadata`, which says what part of which tensor each rank's file holds."""

from __future__ import annotations

import pickle
from typing import Any

from proa._types import dtype_name
from proa.distributed.flex_checkpoint.sharded_weight import ShardedWeight
from proa.framework import atomic_file
from proa.framework.shard_records import HOMES, KINDS, LocalTensorMetadata, Metadata
from proa.framework.shard_records import LocalTensorIndex as LocalTensorIndex


def describe(shard: ShardedWeight) -> LocalTensorMetadata:
    span = shard.flattened_range if shard.is_flattened else None
    return LocalTensorMetadata(
        tuple(shard.global_offset),
        tuple(shard.local_shape),
        dtype_name(shard.local_tensor.dtype),
        tuple(shard.global_shape),
        shard.is_flattened,
        None if span is None else (span.start, span.stop),
    )


class _Pickler(pickle._Pickler):
    """Names Paddle's classes. It cannot do so in `save_global`, which importing dill bypasses."""

    write: Any

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        if isinstance(obj, type) and obj in KINDS:
            self.write(pickle.GLOBAL + f"{HOMES[0]}\n{obj.__name__}\n".encode())
        else:
            super().save(obj)  # type: ignore[misc]


def write(metadata: Metadata, path: str) -> None:
    with atomic_file.replacing(path) as file:
        _Pickler(file, 4).dump(metadata)
