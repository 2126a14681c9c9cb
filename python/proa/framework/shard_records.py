"""The records in a sharded checkpoint's metadata. They have no code, so any file may hold them."""

from __future__ import annotations

import dataclasses
from typing import Any

#: The modules that files name for them: Paddle 3.3's, an older one, and this.
HOMES = (
    "paddle.distributed.flex_checkpoint.dcp.metadata",
    "paddle.distributed.checkpoint.metadata",
    __name__,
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


KINDS = (LocalTensorMetadata, LocalTensorIndex, Metadata)
