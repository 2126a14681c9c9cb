"""Losses that take a function, or nested lists of weights."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import proa
from proa import Tensor, _C_ops
from proa.nn import functional as F


def triplet_margin_with_distance_loss(
    input: Tensor,
    positive: Tensor,
    negative: Tensor,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """`triplet_margin_loss`, by any distance that is not negative."""
    if distance_function is None:
        return F.triplet_margin_loss(
            input, positive, negative, margin, swap=swap, reduction=reduction
        )
    near, far = distance_function(input, positive), distance_function(input, negative)
    if swap:
        far = proa.minimum(far, distance_function(positive, negative))
    return _C_ops.triplet_hinge(near, far, margin, reduction)


def adaptive_log_softmax_with_loss(
    input: Tensor,
    label: Tensor,
    head_weight: Tensor,
    tail_weights: Any,
    cutoffs: Sequence[int],
    head_bias: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """Each label's log-probability, and minus their mean.

    The head scores the classes below the first cutoff, and a cluster up to each further one. A
    cluster scores its own classes by its two `tail_weights`, only for the rows that need it.
    """
    if label.ndim > 1 or input.ndim != label.ndim + 1:
        raise ValueError(
            "adaptive_log_softmax_with_loss: input and label must be [batch, features] and "
            f"[batch], or lack the batch, got {list(input.shape)} and {list(label.shape)}"
        )
    x, classes = proa.atleast_2d(input), label.flatten()
    in_head, losses = classes, proa.zeros_like(classes, x.dtype)
    for cluster, (low, high) in enumerate(itertools.pairwise(cutoffs)):
        inside = (classes >= low) & (classes < high)
        rows = inside.nonzero().flatten()
        narrow, widen = tail_weights[cluster]
        logits = x.index_select(rows) @ narrow @ widen
        own = F.cross_entropy(logits, classes.index_select(rows) - low, reduction="none")
        losses = losses.index_add(rows, 0, own)
        in_head = in_head.masked_fill(inside, cutoffs[0] + cluster)
    # A label past the last cutoff must not pass for a cluster: this makes the head refuse it.
    in_head = proa.where(classes < cutoffs[-1], in_head, classes + len(cutoffs))
    logits = F.linear(x, head_weight, head_bias)
    losses = losses + F.cross_entropy(logits, in_head, reduction="none")
    return -losses if label.ndim else -losses[0], losses.mean()
