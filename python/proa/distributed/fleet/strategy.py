"""The settings of a job. Each is honoured, is only a hint about speed, or refuses to change."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple


class _Fixed(NamedTuple):
    value: Any


def _off(names: str) -> dict[str, _Fixed]:
    return dict.fromkeys(names.split(), _Fixed(False))


def _hints(names: str) -> dict[str, bool]:
    return dict.fromkeys(names.split(), False)


# Each has settings of its own, which mean nothing while it is off.
_SWITCHES = """amp recompute sharding gradient_merge lamb lars dgc localsgd adaptive_localsgd qat"""

_DEFAULTS = {
    "hybrid_configs": {
        "dp_degree": -1,
        "mp_degree": 1,
        "sharding_degree": 1,
        "order": ["dp", "pp", "sharding", "sep", "cp", "mp"],
        **{
            f"{x}_degree": _Fixed(1)
            for x in ["pp", "sep", "cp", "ep", "moe_sharding", "cp_sharding"]
        },
        **_hints("split_norm_comm"),
        "mp_configs": {
            "need_broadcast_data": True,
            **_off("sync_param sync_grad sync_moment"),
            **_hints("mp_async_allreduce mp_skip_c_identity mp_fused_linear_param_grad_add"),
            **_hints("sp_async_reduce_scatter recompute_allgather"),
        },
        "pp_configs": {
            **_off("delay_scale_loss use_dualpipev enable_timer"),
            **_hints("dp_comm_overlap sharding_comm_overlap release_gradients"),
        },
        "sharding_configs": {
            "accumulate_steps": 1,
            "comm_buffer_size_MB": 256,
            **_hints("split_param comm_group_call_opt enable_fuse_optimizer_states"),
            **_hints("tensor_fusion comm_overlap use_reduce_avg fuse_optimizer release_gradients"),
        },
    },
    "tensor_parallel_configs": {"tensor_init_seed": -1, "tensor_parallel_degree": _Fixed(1)},
    "pipeline_configs": {
        "accumulate_steps": 1,
        "micro_batch_size": 1,
        "schedule_mode": "1F1B",
        **_hints("p2p_cache_shape enable_partial_send_recv"),
    },
    "gradient_scale_configs": {"scale_strategy": _Fixed("avg")},
    "find_unused_parameters": False,
    "fuse_grad_size_in_MB": 32,
    "last_comm_group_size_MB": 1.0,
    "nccl_comm_num": 1,
    "conv_workspace_size_limit": 512,
    **_hints("fuse_all_reduce_ops sync_nccl_allreduce use_hierarchical_allreduce"),
    **_hints("without_graph_optimization cudnn_exhaustive_search"),
    **_hints("cudnn_batchnorm_spatial_persistent"),
    **_off(_SWITCHES + " a_sync asp auto semi_auto elastic fp16_allreduce heter_ccl_mode"),
    **_off("pipeline sync_batch_norm tensor_parallel"),
    **{f"{name}_configs": {} for name in _SWITCHES.split()},
}


class _Settings(Mapping[str, Any]):
    """Read and written by key or by attribute. A dict that is assigned is merged into the old."""

    def __init__(self, defaults: Mapping[str, Any]) -> None:
        vars(self)["_fixed"] = {name for name, x in defaults.items() if isinstance(x, _Fixed)}
        for name, value in copy.deepcopy(defaults).items():
            is_table = isinstance(value, dict) and value
            vars(self)[name] = _Settings(value) if is_table else getattr(value, "value", value)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self:
            raise NotImplementedError(f"DistributedStrategy: {name} is not among {list(self)}")
        if isinstance(self[name], _Settings):
            for key, item in value.items():
                self[name][key] = item
        elif name in vars(self)["_fixed"] and value != self[name]:
            raise NotImplementedError(f"DistributedStrategy: {name}={value!r} is not supported")
        else:
            vars(self)[name] = value

    __setitem__ = __setattr__

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __iter__(self) -> Any:
        return (name for name in vars(self) if name != "_fixed")

    def __len__(self) -> int:
        return len(vars(self)) - 1

    def __repr__(self) -> str:
        return repr(dict(self))


class DistributedStrategy(_Settings):
    """How `fleet.init` arranges the ranks. See docs/parallel-training.md for the settings."""

    def __init__(self) -> None:
        super().__init__(_DEFAULTS)
