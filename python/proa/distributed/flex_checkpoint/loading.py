"""Filling tensors from a folder. Each rank reads what it needs by itself."""

from __future__ import annotations

import math
import os
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import proa
from proa import Tensor
from proa.distributed.flex_checkpoint import metadata, rules
from proa.distributed.flex_checkpoint.pieces import Piece, Value, box, runs_of
from proa.distributed.flex_checkpoint.safetensors_file import SafetensorsFile
from proa.distributed.flex_checkpoint.sharded_weight import (
    ShardedStateDict,
    ShardedWeight,
    as_shards,
    flatten_state_dict,
)
from proa.framework.bounded_reader import reading
from proa.framework.settings import capturing


def saved_ids(folder: str) -> list[int]:
    return sorted(int(n[:-9]) for n in os.listdir(folder) if re.fullmatch(r"\d+\.metadata", n))


def _described(path: str) -> dict[str, Value]:
    table, files = proa.load(path), {}
    with reading("load_state_dict", path):
        for index, name in table.storage_metadata.items():
            if not index.replica_id:
                file = os.path.join(os.path.dirname(path), os.path.basename(name))
                staged = file + os.path.basename(table.staging_suffix)
                where = index.tensor_key, index.global_offset, index.flattened_range
                files[where] = staged if os.path.exists(staged) else file
        return {
            key: Value.stored(
                key, [(p, files[key, p.global_offset, p.flattened_range]) for p in ps]
            )
            for key, ps in table.state_dict_metadata.items()
        }


def _stored(folder: str, unique_id: int | None, safetensors: bool) -> dict[str, Value]:
    if unique_id is not None or (ids := saved_ids(folder)):
        chosen = ids[-1] if unique_id is None else unique_id
        return _described(os.path.join(folder, f"{chosen}.metadata"))
    names = sorted(name for name in os.listdir(folder) if name.endswith(".safetensors"))
    if not (safetensors and names):
        hint = "; pass safetensors=True to read its safetensors files" if names else ""
        raise FileNotFoundError(f"load_state_dict: {folder} has no file ID.metadata{hint}")
    stored: dict[str, Value] = {}
    for path in (os.path.join(folder, name) for name in names):
        with reading("load_state_dict", path):
            for key, part in SafetensorsFile(path).parts.items():
                if key in stored:
                    raise ValueError(f"{stored[key].pieces[0].file} has {key} too")
                stored[key] = Value.stored(key, [(part, path)])
    return stored


def _copies(
    folder: str, key: str, value: Value, target: ShardedWeight
) -> Iterator[tuple[Piece, Tensor]]:
    """Each piece that `target` needs, and the view of it that the piece lies in."""
    part = metadata.describe(target)
    if value.shape != part.global_shape:
        raise ValueError(
            f"load_state_dict: {key} has shape {part.global_shape}, "
            f"not {value.shape} as in {folder}"
        )
    for run, offset, shape in runs_of(part):
        wanted, view = value, target.local_tensor.detach()
        for axis, (start, size) in enumerate(zip(offset, shape, strict=True)):
            wanted = wanted.narrowed(axis, start, size)
        if sum(math.prod(piece.shape) for piece in wanted.pieces) != math.prod(shape):
            raise ValueError(
                f"load_state_dict: the parts of {key} in {folder} do not make up its whole"
            )
        for piece in wanted.pieces:
            if piece.dtypes[-1] != part.dtype:
                raise ValueError(
                    f"load_state_dict: {key} has dtype {part.dtype}, not {piece.dtypes[-1]} as in "
                    f"{folder}; to cast it, "
                    f"add \"{key} -> {key}, dtype='{part.dtype}'\" to aoa_config"
                )
            yield piece, view if run is None else view[run].reshape(shape)


def _write(piece: Piece, stored: Any, view: Tensor) -> None:
    if piece.shape == tuple(view.shape):
        view.set_value(piece.read(stored))
    else:
        view[box(piece.offset, piece.shape)] = piece.read(stored).to(view.place)


@capturing(None)
def load_state_dict(
    state_dict: Mapping[str, Any],
    path: str | os.PathLike[str],
    process_group: object = None,
    coordinator_rank: int = 0,
    unique_id: int | None = None,
    offload: bool = False,
    mw_name_compatibility: bool = True,
    aoa_config: Mapping[str, Any] | None = None,
    safetensors: bool = False,
    worker_groups: object = None,
    comm_method: str = "broadcast",
) -> None:
    """Fills the tensors of `state_dict` from the folder `path`, however many ranks saved it.

    It takes the checkpoint `unique_id`, or else the last. With `safetensors`, the folder may
    instead hold a model from Hugging Face. The statements of `aoa_config` rename, turn, cast, cut
    and join what is stored. Nothing is sent, and all is read on the host, so the arguments that
    choose groups, a method and offloading have no work to do.
    """
    folder, targets = os.fspath(path), as_shards(flatten_state_dict(state_dict)[0])
    stored = _stored(folder, unique_id, safetensors)
    known, _ = rules.apply(aoa_config or {}, stored, targets)
    by_file: dict[str, list[tuple[Piece, Tensor]]] = defaultdict(list)
    missing = []
    for key, target in targets.items():
        stem, _, kind = key.rpartition(".")
        if kind.endswith("_0") and known.get(stem) is not stored.get(stem):  # Optimizer state.
            raise NotImplementedError(f"load_state_dict: aoa_config cannot make {key} from {stem}")
        name = key
        if mw_name_compatibility and key not in known:
            name = re.sub(r"master_weights\.(.*)", r"\1_fp32_master_0", key)
        if name not in known:
            missing.append(key)
        elif (value := known[name]) is not None:
            for piece, view in _copies(folder, key, value, target):
                by_file[piece.file].append((piece, view))
    if missing and aoa_config is not None:
        raise KeyError(f"load_state_dict: neither {folder} nor aoa_config gives {missing}")
    if missing:
        warnings.warn(f"load_state_dict: {folder} does not have {missing}", stacklevel=3)
    for file in by_file:
        with reading("load_state_dict", file):
            os.stat(file)  # Nothing is written unless all are there.
    for file, copies in by_file.items():
        with reading("load_state_dict", file):
            is_pickle = ".distcp" in os.path.basename(file)
            arrays = proa.load(file, return_numpy=True) if is_pickle else SafetensorsFile(file)
            for piece, view in copies:
                _write(piece, arrays[piece.key], view)
            del arrays


def full_param(
    sharded_state_dict: ShardedStateDict,
    aoa_config: Mapping[str, Any] | None = None,
    *,
    memory_growth_threshold: int = 0,
    **groups: Any,
) -> Iterator[tuple[str, Tensor]]:
    """The keys and tensors that `aoa_config` makes of a state, one at a time, on the host."""
    parts = {key: metadata.describe(shard) for key, shard in sharded_state_dict.items()}
    if any(groups.values()) or any(
        part.local_shape != part.global_shape for part in parts.values()
    ):
        raise NotImplementedError("full: cannot gather a split model; use save_state_dict")
    stored = {key: Value.stored(key, [(part, None)]) for key, part in parts.items()}
    known, unused = rules.apply(aoa_config or {}, stored, {})
    for key, value in known.items():
        if key in unused and value is not None:
            whole = proa.empty(value.shape, value.pieces[0].dtypes[-1], device="cpu")
            for piece in value.pieces:
                _write(piece, sharded_state_dict[piece.key].local_tensor.detach().cpu(), whole)
            yield key, whole
