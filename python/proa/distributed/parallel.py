"""Data parallelism: each rank has a copy of the model, and all use the mean of their gradients."""

from __future__ import annotations

import contextlib
import types
from typing import Any

from proa import distributed
from proa.distributed.buckets import broadcast_all
from proa.nn import Layer

parallel_helper = types.SimpleNamespace(_is_parallel_ctx_initialized=distributed.is_initialized)


def in_auto_parallel_align_mode() -> bool:
    """False: there is no automatic parallelism to align with."""
    return False


def sync_params_buffers(
    model: Layer,
    comm_group: Any = None,
    src_rank: int = 0,
    is_model_parallel: bool = False,
    fuse_params: bool = True,
    is_moe_sharding_parallel: bool = False,
) -> None:
    """Gives each rank the parameters and buffers of `src_rank`, but for those marked `no_sync`.

    `is_model_parallel` also skips those that are split; `is_moe_sharding_parallel` takes experts.
    """

    def is_shared(tensor: Any) -> bool:
        is_expert = is_moe_sharding_parallel and getattr(tensor, "expert", False)
        is_own = getattr(tensor, "no_sync", False) and not is_expert
        return not is_own and not (is_model_parallel and getattr(tensor, "is_distributed", False))

    if distributed.get_world_size(comm_group) > 1:
        broadcast_all(filter(is_shared, model.parameters() + model.buffers()), src_rank, comm_group)


class Wrapper(Layer):
    """Calls `layers`, whose checkpoints keep their keys."""

    def __init__(self, layers: Layer) -> None:
        super().__init__()
        self._layers = layers

    def forward(self, *inputs: Any, **keywords: Any) -> Any:
        return self._layers(*inputs, **keywords)

    def state_dict(self, *args: Any, **keywords: Any) -> Any:
        return self._layers.state_dict(*args, **keywords)

    def sharded_state_dict(self, structured_name_prefix: str = "") -> dict[str, Any]:
        return self._layers.sharded_state_dict(structured_name_prefix)

    def set_state_dict(self, *args: Any, **keywords: Any) -> Any:
        return self._layers.set_state_dict(*args, **keywords)

    set_dict = load_dict = set_state_dict


class DataParallel(Wrapper):
    """Wraps `layers`, whose checkpoints keep their keys. A job of several processes is refused."""

    def __init__(
        self,
        layers: Layer,
        strategy: object = None,
        comm_buffer_size: int = 25,
        last_comm_buffer_size: int = 1,
        find_unused_parameters: bool = False,
        group: object = None,
    ) -> None:
        super().__init__(layers)
        if (count := distributed.get_world_size(group)) > 1:
            raise NotImplementedError(
                f"DataParallel: proa cannot exchange gradients between {count} processes"
            )
        self.find_unused_parameters = find_unused_parameters

    def no_sync(self) -> contextlib.AbstractContextManager[None]:
        """Keeps gradients in this process, where they stay in any case."""
        return contextlib.nullcontext()
