"""Making a DenseTensor that holds sequences."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import proa
from proa.tensor.dense import DenseTensor, Lod


def create_lod_tensor(data: Any, recursive_seq_lens: Lod, place: object) -> DenseTensor:
    """`data`, cut into sequences of those lengths. A list of them gives a row for each item."""
    if isinstance(data, list):
        lengths = [len(sequence) for sequence in data]
        if [lengths] != recursive_seq_lens:
            raise AssertionError(
                f"create_lod_tensor: data has the lengths {[lengths]}, got {recursive_seq_lens}"
            )
        data = [[item] for sequence in data for item in sequence]
    elif not hasattr(data, "__array__"):
        raise TypeError(f"create_lod_tensor: data must be an array or a list, got {data!r}")
    dense = DenseTensor()
    dense.set(data, place)
    dense.set_recursive_sequence_lengths(recursive_seq_lens)
    return dense


def create_random_int_lodtensor(
    recursive_seq_lens: Lod, base_shape: Sequence[int], place: object, low: int, high: int
) -> DenseTensor:
    """Sequences of items of `base_shape`, drawn from `low` to `high`, both included."""
    data = proa.randint(low, high + 1, [sum(recursive_seq_lens[-1]), *base_shape])
    return create_lod_tensor(data, recursive_seq_lens, place)
