"""Training with the data, the optimizer's state or the layers split between ranks."""

from proa._modules import lazy_names
from proa.distributed.fleet import topology
from proa.distributed.fleet.job import Fleet, fleet
from proa.distributed.fleet.strategy import DistributedStrategy
from proa.distributed.fleet.topology import CommunicateTopology, HybridCommunicateGroup

__all__ = [
    "CommunicateTopology",
    "DistributedStrategy",
    "Fleet",
    "HybridCommunicateGroup",
    "topology",
]
__getattr__ = lazy_names(__name__)

init = fleet.init
get_hybrid_communicate_group = fleet.get_hybrid_communicate_group
distributed_model = fleet.distributed_model
distributed_optimizer = fleet.distributed_optimizer
distributed_scaler = fleet.distributed_scaler
worker_index = rank = fleet.worker_index
worker_num = nranks = world_size = fleet.worker_num
is_first_worker = fleet.is_first_worker
barrier_worker = fleet.barrier_worker
