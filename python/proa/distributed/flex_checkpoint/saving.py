"""Writing a checkpoint from all ranks, so that the folder always holds a whole one.

Each rank writes its file under a staging name. The new metadata, which knows those names, then
replaces the old in one step; only after that do the files take the places of the old ones.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

import proa
from proa import distributed
from proa.distributed.flex_checkpoint import metadata, safetensors_file
from proa.distributed.flex_checkpoint.loading import saved_ids
from proa.distributed.flex_checkpoint.sharded_weight import as_shards, flatten_state_dict
from proa.framework.settings import capturing


def _gathered(mine: Any, group: Any) -> list[Any]:
    everyone: list[Any] = []
    distributed.all_gather_object(everyone, mine, group)
    return everyone


def _plan(holdings: Mapping[str, Mapping[str, metadata.LocalTensorMetadata]]) -> metadata.Metadata:
    """Each part goes into one file: that of whichever of its holders has the fewest so far."""
    holders: dict[tuple[str, metadata.LocalTensorMetadata], list[str]] = {}
    for name, parts in holdings.items():
        for item in parts.items():
            holders.setdefault(item, []).append(name)
    table, counts = metadata.Metadata({}, {}, {}), dict.fromkeys(holdings, 0)
    for (key, part), names in holders.items():
        others = table.state_dict_metadata.setdefault(key, [])
        if others and (others[0].global_shape, others[0].dtype) != (part.global_shape, part.dtype):
            raise ValueError(f"save_state_dict: the ranks disagree on {key}: {others[0]}, {part}")
        others.append(part)
        index = metadata.LocalTensorIndex(
            key, part.global_offset, part.is_flattened, part.flattened_range, None, part.local_shape
        )
        table.storage_metadata[index] = name = min(names, key=counts.__getitem__)
        counts[name] += 1
    return table


def _sync(folder: str) -> None:
    """Makes the renames so far last through a loss of power."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


def _commit(folder: str, unique_id: int, table: metadata.Metadata, names: list[str]) -> None:
    paths = [os.path.join(folder, name) for name in names]
    if unseen := [path for path in paths if not os.path.exists(path + table.staging_suffix)]:
        raise FileNotFoundError(f"save_state_dict: all ranks must share the folder of {unseen[0]}")
    _sync(folder)
    metadata.write(table, os.path.join(folder, f"{unique_id}.metadata"))
    _sync(folder)
    for path in paths:
        os.replace(path + table.staging_suffix, path)
    stale = rf"\d+_{unique_id}\.(distcp|safetensors)(\.staged-\w+)?"
    for name in os.listdir(folder):
        if re.fullmatch(stale, name) and name not in names:
            os.unlink(os.path.join(folder, name))


@capturing(None)
def save_state_dict(
    state_dict: Mapping[str, Any],
    path: str | os.PathLike[str],
    process_group: Any = None,
    coordinator_rank: int = 0,
    unique_id: int | None = None,
    async_save: bool = False,
    safetensors: bool = False,
    save_replicas: bool = False,
) -> None:
    """Writes the tensors, or the parts of tensors, of all ranks to a folder that they share.

    It replaces the checkpoint `unique_id`, or else the folder's last. It is complete when it
    returns, even with `async_save`.
    """
    if save_replicas:
        raise NotImplementedError("save_state_dict: save_replicas=True is not supported")
    if unique_id is not None and unique_id < 0:
        raise AssertionError(f"save_state_dict: unique_id must not be negative, got {unique_id}")
    flat, paths = flatten_state_dict(state_dict)
    shards, folder, me = as_shards(flat), os.fspath(path), distributed.get_rank()
    os.makedirs(folder, exist_ok=True)
    if distributed.get_world_size() > 1 and not distributed.is_initialized():
        distributed.init_parallel_env()
    if unique_id is None:
        unique_id = max(saved_ids(folder), default=0)
    name = f"{me}_{unique_id}.{'safetensors' if safetensors else 'distcp'}"
    parts = {key: metadata.describe(shard) for key, shard in shards.items()}
    mine = me, unique_id, name, parts, paths, f".staged-{os.urandom(8).hex()}"
    ranks, ids, names, holdings, mappings, suffixes = zip(
        *_gathered(mine, process_group), strict=True
    )
    if len(set(ids)) > 1:
        raise ValueError(f"save_state_dict: the ranks must agree on unique_id, got {list(ids)}")
    table = _plan(dict(zip(names, holdings, strict=True)))
    table.flat_mapping = {key: path for mapping in mappings for key, path in mapping.items()}
    table.staging_suffix = suffixes[0]

    keys = [index.tensor_key for index, file in table.storage_metadata.items() if file == name]
    tensors = {key: shards[key].local_tensor for key in keys}
    with open(os.path.join(folder, name + table.staging_suffix), "xb") as file:
        (safetensors_file.write if safetensors else proa.save)(tensors, file)
        file.flush()
        os.fsync(file.fileno())
    _gathered(None, process_group)
    if me == (coordinator_rank if coordinator_rank in ranks else ranks[0]):
        _commit(folder, unique_id, table, list(names))
    _gathered(None, process_group)
