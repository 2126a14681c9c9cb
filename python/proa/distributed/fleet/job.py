"""`fleet.init`, and the functions that fit a model and an optimizer to what it set up."""

from __future__ import annotations

import copy
import logging
from typing import Any

from proa import distributed
from proa.distributed.fleet.model import ShardingParallel, TensorParallel
from proa.distributed.fleet.optimizer import HybridParallelOptimizer
from proa.distributed.fleet.pipeline import NoPipelineParallel, PipelineLayer
from proa.distributed.fleet.random import model_parallel_random_seed
from proa.distributed.fleet.strategy import DistributedStrategy
from proa.distributed.fleet.topology import (
    AXES,
    CommunicateTopology,
    HybridCommunicateGroup,
    ParallelMode,
)
from proa.distributed.parallel import DataParallel
from proa.nn import Layer

logger = logging.getLogger("paddle.distributed.fleet")


def _topology(settings: Any) -> CommunicateTopology:
    order = list(settings["order"])
    if len(set(order)) < len(order) or not {"dp", "sharding", "mp"} <= set(order):
        raise ValueError(f"fleet.init: order must name dp, sharding and mp once each, got {order}")
    degrees = {name: max(settings[f"{name}_degree"], 1) for name in AXES}
    if settings["dp_degree"] < 0:
        degrees["dp"] = max(
            distributed.get_world_size() // (degrees["mp"] * degrees["sharding"]), 1
        )
    names = [name for name in dict.fromkeys([*order, *AXES]) if name in AXES]
    return CommunicateTopology([AXES[name] for name in names], [degrees[name] for name in names])


class Fleet:
    """A job's arrangement. Libraries tell whether `init` has run by whether it has `_hcg`."""

    _hcg: HybridCommunicateGroup
    _user_defined_strategy = DistributedStrategy()

    def init(
        self,
        role_maker: None = None,
        is_collective: bool = False,
        strategy: DistributedStrategy | None = None,
        log_level: int | str = "INFO",
    ) -> Fleet:
        """Joins the other ranks, and makes the groups that `strategy.hybrid_configs` asks for."""
        if role_maker is not None:
            raise NotImplementedError("fleet.init: there are no roles; leave role_maker out")
        logger.setLevel(log_level.upper() if isinstance(log_level, str) else log_level)
        strategy = self._user_defined_strategy = copy.deepcopy(strategy or DistributedStrategy())
        topology = _topology(strategy["hybrid_configs"])
        if distributed.get_world_size() > 1 and not distributed.is_initialized():
            distributed.init_parallel_env()
        self._hcg = HybridCommunicateGroup(topology)
        if topology.get_dim("model") > 1:
            seed = strategy["tensor_parallel_configs"]["tensor_init_seed"]
            model_parallel_random_seed(None if seed == -1 else seed)
        return self

    def get_hybrid_communicate_group(self) -> HybridCommunicateGroup:
        """This rank's place and groups."""
        if not hasattr(self, "_hcg"):
            raise AttributeError("fleet has no groups until fleet.init() is called")
        return self._hcg

    def distributed_model(self, model: Layer) -> Layer:
        """`model`, with the same weights wherever ranks hold copies, wrapped for the strategy."""
        strategy, wrapped = self._user_defined_strategy, model
        if distributed.get_world_size() > 1:
            hcg = self.get_hybrid_communicate_group()
            if hcg.get_parallel_mode() == ParallelMode.TENSOR_PARALLEL:
                wrapped = TensorParallel(model, hcg, strategy)
            elif hcg.get_parallel_mode() == ParallelMode.SHARDING_PARALLEL:
                wrapped = ShardingParallel(model, hcg, strategy)
            else:
                names = "fuse_grad_size_in_MB", "last_comm_group_size_MB", "find_unused_parameters"
                settings: list[Any] = [strategy[name] for name in names]
                wrapped = DataParallel(model, None, *settings)
        return (
            NoPipelineParallel(wrapped, strategy) if isinstance(model, PipelineLayer) else wrapped
        )

    def distributed_optimizer(
        self, optimizer: Any, strategy: DistributedStrategy | None = None
    ) -> Any:
        """`optimizer`, wrapped so that its steps are those of the whole model on all the data."""
        if strategy is not None:
            self._user_defined_strategy = copy.deepcopy(strategy)
        if distributed.get_world_size() == 1:
            return optimizer
        hcg = self.get_hybrid_communicate_group()
        if strategy is not None and _topology(strategy["hybrid_configs"])._dims != hcg._topo._dims:
            raise ValueError("distributed_optimizer: give the degrees to fleet.init instead")
        return HybridParallelOptimizer(optimizer, hcg, self._user_defined_strategy)

    def distributed_scaler(self, scaler: Any) -> Any:
        """`scaler` itself, since any scaler skips a distributed optimizer's step on all ranks."""
        return scaler

    def worker_index(self) -> int:
        """This process's rank."""
        return distributed.get_rank()

    def worker_num(self) -> int:
        """How many ranks the job has."""
        return distributed.get_world_size()

    def is_first_worker(self) -> bool:
        """Whether this is rank 0."""
        return distributed.get_rank() == 0

    def barrier_worker(self) -> None:
        """Waits for all ranks."""
        if distributed.get_world_size() > 1:
            distributed.barrier()


fleet = Fleet()
