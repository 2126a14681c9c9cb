"""The wrappers of a model whose gradients the distributed optimizer exchanges."""

from __future__ import annotations

from typing import Any

from proa import Tensor, distributed
from proa._modules import left_out_names
from proa.distributed.parallel import Wrapper, sync_params_buffers
from proa.nn import Layer

__getattr__ = left_out_names(__name__)


class ShardingParallel(Wrapper):
    """Gives each copy of the model the weights of the first."""

    def __init__(self, layers: Layer, hcg: Any, strategy: Any = None) -> None:
        super().__init__(layers)
        sync_params_buffers(layers, hcg._replica_group, hcg._replica_group.ranks[0])


class TensorParallel(ShardingParallel):
    """Also gives a tensor-parallel group the inputs, and the unsplit weights, of its first rank."""

    def __init__(self, layers: Layer, hcg: Any, strategy: Any = None) -> None:
        group = hcg.get_model_parallel_group()
        sync_params_buffers(layers, group, group.ranks[0], is_model_parallel=True)
        super().__init__(layers, hcg)
        shares = strategy is None or strategy.hybrid_configs["mp_configs"].need_broadcast_data
        self._input_group: Any = group if shares else None

    def forward(self, *inputs: Any, **keywords: Any) -> Any:
        for value in (*inputs, *keywords.values()) if (group := self._input_group) else ():
            if isinstance(value, Tensor):
                distributed.broadcast(value.detach(), group.ranks[0], group)
        return self._layers(*inputs, **keywords)
