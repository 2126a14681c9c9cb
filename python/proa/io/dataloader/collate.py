"""From samples to a batch, and from a batch's arrays to tensors."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import proa
from proa.device.place import placed


def default_collate_fn(batch: Sequence[Any]) -> Any:
    """Stacks samples field by field. Dicts stay dicts, and other containers become lists."""
    first = batch[0]
    if isinstance(first, np.ndarray):
        return np.stack(batch)
    if isinstance(first, proa.Tensor):
        return proa.stack(list(batch))
    if isinstance(first, numbers.Number | np.bool_):
        return np.array(batch)
    if isinstance(first, str | bytes):
        return batch
    if isinstance(first, Mapping):
        return {key: default_collate_fn([sample[key] for sample in batch]) for key in first}
    if isinstance(first, Sequence):
        if len(counts := {len(sample) for sample in batch}) > 1:
            raise RuntimeError(
                f"default_collate_fn: samples of one batch have {sorted(counts)} fields"
            )
        return [default_collate_fn(field) for field in map(list, zip(*batch, strict=True))]
    raise TypeError(
        "default_collate_fn: samples may hold tensors, arrays, numbers, strings, lists and dicts, "
        f"got a {type(first).__name__}; pass a collate_fn"
    )


def default_convert_fn(batch: Any) -> Any:
    """What stands in for `collate_fn` when `batch_size` is None."""
    return map_fields(lambda field: field, batch)


def map_fields(function: Callable[[Any], Any], batch: Any) -> Any:
    """Applies `function` inside containers, which become plain lists and dicts."""
    if isinstance(batch, list | tuple):
        return [map_fields(function, field) for field in batch]
    if isinstance(batch, Mapping):
        return {key: map_fields(function, field) for key, field in batch.items()}
    return function(batch)


def is_numeric_array(field: Any) -> bool:
    return isinstance(field, np.ndarray) and field.dtype.kind in "biufc"


def to_tensors(batch: Any, place: object) -> Any:
    def convert(field: Any) -> Any:
        if isinstance(field, proa.Tensor) and field.stop_gradient:
            return placed(field, place)
        is_data = isinstance(field, proa.Tensor) or is_numeric_array(field)
        return proa.to_tensor(field, place=place) if is_data else field

    return map_fields(convert, batch)
