"""DataLoader: its arguments, and what it iterates over."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from proa import Tensor, in_dynamic_mode
from proa.device.place import place_of
from proa.io.dataloader.batch_sampler import BatchSampler
from proa.io.dataloader.collate import default_collate_fn
from proa.io.dataloader.dataloader_iter import _DataLoaderIterBase
from proa.io.dataloader.dataset import IterableDataset

if TYPE_CHECKING:
    from proa.io.dataloader.pool import WorkerPool

__all__ = ["DataLoader", "default_collate_fn"]


def _check(ok: bool, problem: str, error: type[Exception] = AssertionError) -> None:
    if not ok:
        raise error(f"DataLoader: {problem}")


class DataLoader:
    """Yields batches of `dataset`, in which every array has become a tensor on `places`.

    `batch_size=None` yields single samples. With `num_workers`, that many processes each prepare
    `prefetch_factor` batches ahead, and the order stays the same. `timeout` is the most seconds to
    wait for one of them, if it is not 0.

    In static mode, `return_list=False` makes each batch a feed for the variables of `feed_list`.

    The options for buffers and shared memory only tune Paddle, and change nothing.

    >>> data = paddle.io.TensorDataset([paddle.arange(5)])
    >>> [batch.tolist() for (batch,) in paddle.io.DataLoader(data, batch_size=2)]
    [[0, 1], [2, 3], [4]]
    """

    def __init__(
        self,
        dataset: Any,
        feed_list: Sequence[Tensor] | None = None,
        places: Any = None,
        return_list: bool = True,
        batch_sampler: Iterable[Any] | None = None,
        batch_size: int | None = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        collate_fn: Callable[[Any], Any] | None = None,
        num_workers: int = 0,
        use_buffer_reader: bool = True,
        reader_buffer_size: int = 2,
        prefetch_factor: int = 2,
        use_shared_memory: bool = True,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        persistent_workers: bool = False,
    ) -> None:
        is_named = not return_list and not in_dynamic_mode()
        _check(bool(feed_list) or not is_named, "return_list=False needs a feed_list")
        places = list(map(place_of, places if isinstance(places, list | tuple) else [places]))
        _check(len(set(places)) == 1, f"places must name one device, got {places}", ValueError)
        _check(num_workers >= 0, f"num_workers must be at least 0, got {num_workers}")
        _check(prefetch_factor > 0, f"prefetch_factor must be positive, got {prefetch_factor}")
        _check(timeout >= 0, f"timeout must be at least 0, got {timeout}")
        _check(
            batch_size is None or batch_size > 0,
            f"batch_size must be positive or None, got {batch_size}",
        )
        if isinstance(dataset, IterableDataset):
            unordered = not shuffle and batch_sampler is None
            _check(unordered, "an IterableDataset takes no shuffle or batch_sampler", ValueError)
        elif batch_sampler is not None:
            alone = batch_size == 1 and not shuffle and not drop_last
            _check(alone, "with a batch_sampler, leave out batch_size, shuffle and drop_last")
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(dataset, None, shuffle, batch_size, drop_last)

        self.dataset = dataset
        self.places = places[:1]
        self.return_list = return_list
        self.feed_list = feed_list
        self._feed_names = [x.name for x in feed_list or () if is_named]
        self.batch_sampler = batch_sampler
        self.batch_size = batch_size
        self.shuffle = shuffle
        self.drop_last = drop_last
        self.auto_collate_batch = batch_sampler is not None or batch_size is not None
        self.collate_fn = collate_fn
        self.num_workers = num_workers
        self.use_buffer_reader = use_buffer_reader
        self.reader_buffer_size = reader_buffer_size
        self.prefetch_factor = prefetch_factor
        self.use_shared_memory = use_shared_memory
        self.timeout = timeout
        self.worker_init_fn = worker_init_fn
        self._persistent_workers = persistent_workers
        self._idle_pool: WorkerPool | None = None

    def __len__(self) -> int:
        # `list(loader)` asks for a length and carries on only after a TypeError.
        _check(
            not isinstance(self.dataset, IterableDataset),
            "an IterableDataset has no length",
            _NoLength,
        )
        return len(self.batch_sampler if self.auto_collate_batch else self.dataset)  # type: ignore[arg-type]

    def __iter__(self) -> _DataLoaderIterBase:
        return _DataLoaderIterBase(self)

    def __call__(self) -> _DataLoaderIterBase:
        return self.__iter__()


class _NoLength(ValueError, TypeError):
    pass
