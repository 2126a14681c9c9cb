"""Batch normalization by the statistics of all ranks' batches."""

from __future__ import annotations

from typing import Any

import proa
from proa import Tensor, distributed
from proa.distributed.fleet.mp_ops import exchanged, summed
from proa.framework.settings import casting


@casting(None)
def normalize_across_ranks(layer: Any, input: Tensor) -> Tensor:
    """A `SyncBatchNorm`'s result in training. The ranks' batches may be of any sizes."""
    axis = input.ndim - 1 if layer._data_format.endswith("C") else 1
    if input.shape[axis] != layer._num_features:
        raise ValueError(
            f"SyncBatchNorm: input must have {layer._num_features} channels, got shape "
            f"{list(input.shape)} in the format {layer._data_format}"
        )
    others = [each for each in range(input.ndim) if each != axis]
    shape = [-1 if each == axis else 1 for each in range(input.ndim)]
    x, count = input.astype(layer._mean.dtype), input.size // layer._num_features

    # Squares are summed about this rank's mean, and moved in float64, so that nothing cancels.
    total = x.sum(others)
    center = total.detach() / max(count, 1)
    squares = (x - center.reshape(shape)).square().sum(others)
    total, center, squares = total.double(), center.double(), squares.double()
    squares = squares + center * (2 * total - count * center)
    sums = proa.stack([proa.full_like(total, count), total, squares])
    counts, total, squares = exchanged(sums, summed, summed, distributed.get_group())
    mean = total / counts
    mean, variance = (each.astype(x.dtype) for each in (mean, squares / counts - mean.square()))

    with proa.no_grad():
        layer._mean.lerp_(mean, 1 - layer._momentum)
        layer._variance.lerp_(variance, 1 - layer._momentum)
    scale = layer.weight * (variance.clip(0) + layer._epsilon).rsqrt()
    result = (x - mean.reshape(shape)) * scale.reshape(shape) + layer.bias.reshape(shape)
    return result.astype(input.dtype)
