"""Metrics that a program computes."""

from __future__ import annotations

import proa
from proa import Tensor


def auc(
    input: Tensor,
    label: Tensor,
    curve: str = "ROC",
    num_thresholds: int = 4095,
    topk: int = 1,
    slide_steps: int = 1,
    ins_tag_weight: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """The area under a batch's ROC curve, then its counts of positives and of negatives by score.

    The last column of `input` is the probability of label 1. A batch whose `ins_tag_weight` starts
    with 0 is padding, and counts nothing. As in Paddle 3, no count lasts from run to run, whatever
    `slide_steps` is; `metric.Auc` keeps them.
    """
    if curve != "ROC" or topk != 1:
        raise NotImplementedError(f"auc: curve must be 'ROC' and topk 1, got {curve!r} and {topk}")
    bins, truth = (input[:, -1] * num_thresholds).astype("int64"), label.flatten()
    is_real = True if ins_tag_weight is None else ins_tag_weight.flatten()[0] != 0
    positives, negatives = (
        proa.zeros([num_thresholds + 1], "float64").scatter(
            bins, (chosen & is_real).astype("float64"), overwrite=False
        )
        for chosen in (truth > 0, truth == 0)
    )
    # The chance that a positive sample outscores a negative one, with ties counting half.
    wins = (positives * (negatives.cumsum() - negatives / 2)).sum()
    area = wins / (positives.sum() * negatives.sum()).clip(1)
    return area, positives.astype("int64")[None], negatives.astype("int64")[None]
