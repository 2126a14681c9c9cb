"""Metrics."""

import numpy as np
import pytest

import proa as paddle
from proa import metric

SCORES = [[0.1, 0.2, 0.7], [0.5, 0.3, 0.2], [0.2, 0.3, 0.5], [0.6, 0.3, 0.1]]
LABELS = np.array([2, 1, 0, 0])


@pytest.mark.parametrize("labels", [LABELS, LABELS[:, None].astype("int32"), np.eye(3)[LABELS]])
def test_accuracy_adds_up_batches(labels):
    scores, labels = paddle.to_tensor(SCORES), paddle.to_tensor(labels)
    accuracy = metric.Accuracy(topk=(1, 2, 5))
    assert accuracy.update(accuracy.compute(scores[:1], labels[:1])) == [1, 1, 1]
    accuracy.update(accuracy.compute(scores[1:], labels[1:]))
    accuracy.update(accuracy.compute(scores[:0], labels[:0]))
    assert accuracy.accumulate() == [0.5, 0.75, 1]
    assert accuracy.name() == ["acc_top1", "acc_top2", "acc_top5"]
    accuracy.reset()
    assert accuracy.accumulate() == [0, 0, 0]


def test_accuracy_function():
    correct, total = paddle.zeros([1], "int32"), paddle.zeros([1], "int32")
    share = metric.accuracy(paddle.to_tensor(SCORES), paddle.to_tensor(LABELS), 2, correct, total)
    assert (share.shape, share.item(), correct.item(), total.item()) == ([], 0.75, 3, 4)
    with pytest.raises(ValueError, match=r"labels of shape \[1, 1\]"):
        metric.accuracy(paddle.to_tensor(SCORES), paddle.to_tensor([[1]]))


def test_precision_and_recall():
    scores, labels = (
        np.array([0.9, 0.8, 0.1, 0.2, 0.3]),
        paddle.to_tensor([[1], [0], [1], [1], [1]]),
    )
    for measure, expected in (metric.Precision(), 0.5), (metric.Recall(), 0.25):
        assert measure.accumulate() == 0
        measure.update(scores, labels)
        assert measure.accumulate() == expected


def test_auc_is_the_share_of_pairs_in_order():
    rng = np.random.default_rng(0)
    scores, labels = rng.integers(9, size=200) / 8, rng.integers(2, size=200)
    auc = metric.Auc()
    auc.update(np.stack([1 - scores, scores], axis=1), labels)
    margins = scores[labels == 1, None] - scores[labels == 0]
    assert auc.accumulate() == pytest.approx(np.mean((np.sign(margins) + 1) / 2))
    with pytest.raises(AssertionError, match=r"probabilities, got -2"):
        auc.update(np.array([[3.0, -2.0]]), np.array([1]))
