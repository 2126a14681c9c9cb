"""Data parallelism: each rank has a copy of the model, and all use the mean of their gradients."""

from __future__ import annotations

import contextlib
import types
from collections.abc import Iterator
from typing import Any

from proa import _core, distributed
from proa.distributed.buckets import broadcast_all
from proa.distributed.reducer import Reducer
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
    """Gives `layers` the first rank's weights, and averages its gradients during `backward()`.

    Small gradients travel together, in messages of `comm_buffer_size` MB, and the last of
    `last_comm_buffer_size`. With `find_unused_parameters`, a parameter may get a gradient on only
    some ranks. `strategy` is a relic, whose settings come from the launcher.
    """

    def __init__(
        self,
        layers: Layer,
        strategy: object = None,
        comm_buffer_size: float = 25,
        last_comm_buffer_size: float = 1,
        find_unused_parameters: bool = False,
        group: Any = None,
    ) -> None:
        super().__init__(layers)
        self.find_unused_parameters, self.grad_need_sync = find_unused_parameters, True
        self._reducer = None
        if distributed.get_world_size(group) > 1:
            if not distributed.is_initialized():
                raise AssertionError("DataParallel: call distributed.init_parallel_env() first")
            sync_params_buffers(layers, group, group.ranks[0] if group else 0)
            params = {k: p for k, p in layers.named_parameters() if not getattr(p, "no_sync", 0)}
            limits = [last_comm_buffer_size * 2**20, comm_buffer_size * 2**20]
            self._reducer = Reducer(params, group, limits, find_unused_parameters)

    def forward(self, *inputs: Any, **keywords: Any) -> Any:
        if self._reducer and _core.grad_enabled():
            self._reducer.prepare(self.grad_need_sync)
        return self._layers(*inputs, **keywords)

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """The gradients of calls within it add up on each rank, until those of one outside it."""
        before, self.grad_need_sync = self.grad_need_sync, False
        try:
            yield
        finally:
            self.grad_need_sync = before
