"""This process's place among those of a job. Only jobs of one process can train."""

import os
import warnings

from proa._modules import lazy_names

__all__ = [
    "ParallelEnv",
    "get_rank",
    "get_world_size",
    "init_parallel_env",
    "is_available",
    "is_initialized",
]
_SHARDED = ["ShardedStateDict", "ShardedWeight", "build_sharded_state_dict", "shard_weight"]
__getattr__ = lazy_names(
    __name__,
    {
        **dict.fromkeys(_SHARDED, f"{__name__}.flex_checkpoint.sharded_weight"),
        "load_state_dict": f"{__name__}.flex_checkpoint.loading",
        "save_state_dict": f"{__name__}.flex_checkpoint.saving",
        "DataParallel": f"{__name__}.parallel",
        "in_auto_parallel_align_mode": f"{__name__}.parallel",
        "ParallelMode": f"{__name__}.fleet.topology",
    },
)


class ParallelEnv:
    """What the launcher's environment variables say."""

    def __init__(self) -> None:
        self.rank = self.local_rank = int(os.environ.get("PADDLE_TRAINER_ID", 0))
        self.world_size = self.nranks = int(os.environ.get("PADDLE_TRAINERS_NUM", 1))
        self.current_endpoint = os.environ.get("PADDLE_CURRENT_ENDPOINT", "")
        self.trainer_endpoints = os.environ.get("PADDLE_TRAINER_ENDPOINTS", "").split(",")
        self.device_id = self.dev_id = 0
        self.device_type = ""
        self.nrings = 1


def _environment(caller: str, group: object) -> ParallelEnv:
    if group is not None:
        raise NotImplementedError(f"{caller}: process groups are not supported, got {group!r}")
    return ParallelEnv()


def get_rank(group: object = None) -> int:
    """This process's number, from 0."""
    return _environment("get_rank", group).rank


def get_world_size(group: object = None) -> int:
    """The number of processes."""
    return _environment("get_world_size", group).world_size


def is_available() -> bool:
    """Whether this module can be used."""
    return True


def is_initialized() -> bool:
    """Whether processes have joined in a group. A single process never does, as in Paddle."""
    return False


def init_parallel_env(nccl_config: object = None) -> None:
    """Does nothing in a job of one process, and refuses any other."""
    if (count := get_world_size()) > 1:
        raise NotImplementedError(
            f"init_parallel_env: PADDLE_TRAINERS_NUM is {count}, but proa cannot yet exchange "
            "gradients between processes; run a single one"
        )
    warnings.warn("init_parallel_env: there is one process, so nothing to join", stacklevel=2)
