"""A rank's part of a tensor, and state dicts of such parts."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from proa import Tensor, distributed


@dataclasses.dataclass(eq=False)
class ShardedWeight:
    """The box of `local_shape` at `global_offset` in a tensor of `global_shape`.

    With `is_flattened`, `local_tensor` holds only that box's elements in `flattened_range`.
    """

    key: str
    local_tensor: Tensor
    local_shape: tuple[int, ...]
    global_shape: tuple[int, ...]
    global_offset: tuple[int, ...]
    is_flattened: bool = False
    flattened_range: slice | None = None


ShardedStateDict = dict[str, ShardedWeight]


def make_replicated_sharded_weight(key: str, tensor: Tensor) -> ShardedWeight:
    """A tensor that this rank holds whole."""
    return ShardedWeight(key, tensor, tuple(tensor.shape), tuple(tensor.shape), (0,) * tensor.ndim)


def shard_weight(key: str, weight: Tensor, axis: int, group: Any) -> ShardedWeight:
    """A tensor of which each rank of `group` holds an equal part along `axis`."""
    if not 0 <= axis < weight.ndim:
        raise ValueError(f"shard_weight: {key} of shape {list(weight.shape)} has no axis {axis}")
    whole, offset = list(weight.shape), [0] * weight.ndim
    whole[axis], offset[axis] = whole[axis] * group.nranks, whole[axis] * group.rank
    return ShardedWeight(key, weight, tuple(weight.shape), tuple(whole), tuple(offset))


def sharded_like(key: str, tensor: Tensor, weight: ShardedWeight | None) -> ShardedWeight:
    """Split as `weight` is if its shape ends in that weight's, and otherwise whole."""
    shape = tuple(tensor.shape)
    lead = shape[: len(shape) - len(weight.local_shape)] if weight else ()
    if weight is None or shape != (*lead, *weight.local_shape):
        return make_replicated_sharded_weight(key, tensor)
    offset = (0,) * len(lead) + tuple(weight.global_offset)
    return ShardedWeight(key, tensor, shape, (*lead, *weight.global_shape), offset)


def create_sharded_weight_with_new_local(
    new_key: str, new_local_tensor: Tensor, reference_tensor: ShardedWeight
) -> ShardedWeight:
    """Another tensor in the place of `reference_tensor`."""
    if (shape := tuple(new_local_tensor.shape)) != tuple(reference_tensor.local_shape):
        raise ValueError(f"{new_key} must have shape {reference_tensor.local_shape}, got {shape}")
    return sharded_like(new_key, new_local_tensor, reference_tensor)


def build_sharded_state_dict(
    state_dict: Mapping[str, Tensor], shard_rules: Mapping[str, int] | None = None, prefix: str = ""
) -> ShardedStateDict:
    """`shard_rules` gives the axis of each tensor that fleet's tensor-parallel group splits."""

    def describe(key: str, tensor: Tensor) -> ShardedWeight:
        axis = (shard_rules or {}).get(key)
        if axis is not None and (group := distributed.fleet.topology.model_group()):
            return shard_weight(prefix + key, tensor, axis, group)
        return make_replicated_sharded_weight(prefix + key, tensor)

    return {prefix + key: describe(key, tensor) for key, tensor in state_dict.items()}


def flatten_state_dict(
    state_dict: Mapping[str, Any], path: tuple[str, ...] = ()
) -> tuple[dict[str, Any], dict[str, tuple[str, ...]]]:
    """The values of nested dicts under dotted keys, and the path that each key stands for."""
    flat: dict[str, Any] = {}
    paths: dict[str, tuple[str, ...]] = {}
    for name, value in state_dict.items():
        key = ".".join((*path, name))
        if isinstance(value, Mapping):
            inner, inner_paths = flatten_state_dict(value, (*path, name))
        elif isinstance(value, Tensor | ShardedWeight):
            inner, inner_paths = {key: value}, {key: (*path, name)}
        else:
            raise ValueError(
                f"a sharded checkpoint holds only tensors, but {key} is {value!r}; "
                "write that with paddle.save"
            )
        if repeated := flat.keys() & inner:
            raise ValueError(f"two entries of the state dict have the key {repeated.pop()}")
        flat |= inner
        paths |= inner_paths
    return flat, paths


def as_shards(flat: Mapping[str, Tensor | ShardedWeight]) -> ShardedStateDict:
    return {
        key: make_replicated_sharded_weight(key, value) if isinstance(value, Tensor) else value
        for key, value in flat.items()
    }
