"""The parts of DataLoader, under the paths that Paddle gives them."""

from proa.io.dataloader.batch_sampler import BatchSampler, DistributedBatchSampler
from proa.io.dataloader.dataset import Dataset, IterableDataset
from proa.io.dataloader.sampler import Sampler
from proa.io.dataloader.worker import get_worker_info

__all__ = [
    "BatchSampler",
    "Dataset",
    "DistributedBatchSampler",
    "IterableDataset",
    "Sampler",
    "get_worker_info",
]
