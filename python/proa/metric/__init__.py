"""Scores that add up over batches."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any

import numpy as np

import proa
from proa import Tensor

__all__ = ["Accuracy", "Auc", "Metric", "Precision", "Recall", "accuracy"]


class Metric(abc.ABC):
    """`update` takes what `compute` makes of a batch, and `accumulate` gives the score so far."""

    def __init__(self) -> None:  # noqa: B027
        pass

    @abc.abstractmethod
    def reset(self) -> None: ...

    @abc.abstractmethod
    def update(self, *args: Any, **kwargs: Any) -> Any: ...

    @abc.abstractmethod
    def accumulate(self) -> Any: ...

    @abc.abstractmethod
    def name(self) -> Any: ...

    def compute(self, *args: Any, **kwargs: Any) -> Any:
        return args


def _hits(scores: Tensor, label: Tensor, k: int) -> Tensor:
    """Whether each of the `k` best classes, best first, is the label."""
    if label.ndim < scores.ndim:
        label = label.unsqueeze(-1)
    elif label.shape[-1] != 1:
        label = label.argmax(axis=-1, keepdim=True)
    if proa.in_dynamic_mode() and label.shape[:-1] != scores.shape[:-1]:
        raise ValueError(
            f"accuracy: labels of shape {list(label.shape)} do not fit "
            f"scores of shape {list(scores.shape)}"
        )
    return scores.detach().topk(k)[1] == label.astype("int64")


def accuracy(
    input: Tensor,
    label: Tensor,
    k: int = 1,
    correct: Tensor | None = None,
    total: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The share of rows whose label is among the `k` best. `correct` and `total` get the counts."""
    hit = _hits(input, label, k).any(axis=-1)
    right = hit.sum()
    if correct is not None:
        correct.set_value(right.astype(correct.dtype).reshape(correct.shape))
    if total is not None:
        total.set_value(proa.full_like(total, hit.size))
    return right.astype("float32") / hit.numel().clip(1)


class Accuracy(Metric):
    """The share of samples whose label is among the k best classes, for each k of `topk`.

    >>> accuracy = paddle.metric.Accuracy()
    >>> scores, labels = paddle.to_tensor([[0.1, 0.9], [0.8, 0.2]]), paddle.to_tensor([[1], [1]])
    >>> _ = accuracy.update(accuracy.compute(scores, labels))
    >>> float(accuracy.accumulate())
    0.5
    """

    def __init__(
        self, topk: Sequence[int] = (1,), name: str | None = None, *args: Any, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self.topk = topk
        self.maxk = max(topk)
        name = name or "acc"
        self._name = [name] if self.maxk == 1 else [f"{name}_top{k}" for k in topk]
        self.reset()

    def compute(self, pred: Tensor, label: Tensor, *args: Any) -> Tensor:
        """1 where the label is, among each sample's best classes. Labels may be one-hot."""
        return _hits(pred, label, min(self.maxk, pred.shape[-1])).astype("float32")

    def update(self, correct: Tensor | np.ndarray, *args: Any) -> Any:
        """Counts what `compute` gave, and returns the accuracy of that batch."""
        hits = np.asarray(correct)
        samples = np.prod(hits.shape[:-1], dtype=np.int64)
        shares = []
        for i, k in enumerate(self.topk):
            right = float(hits[..., :k].sum(dtype=np.float64))
            self.total[i] += right
            self.count[i] += samples
            shares.append(right / np.maximum(samples, 1))
        return shares[0] if len(shares) == 1 else shares

    def reset(self) -> None:
        self.total = [0.0] * len(self.topk)
        self.count: list[Any] = [0] * len(self.topk)

    def accumulate(self) -> Any:
        shares = [
            total / max(count, 1) for total, count in zip(self.total, self.count, strict=True)
        ]
        return shares[0] if len(shares) == 1 else shares

    def name(self) -> list[str]:
        return self._name


class _Binary(Metric):
    def __init__(self, name: str, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._name = name
        self.reset()

    def name(self) -> str:
        return self._name

    def _read(
        self, preds: Any, labels: Any, column: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """One score and one label for each sample."""
        me = type(self).__name__
        for name, given in ("preds", preds), ("labels", labels):
            if not isinstance(given, Tensor | np.ndarray):
                raise ValueError(f"{me}: {name} must be a tensor or an array, got {given!r}")
        scores, truth = np.asarray(preds), np.ravel(np.asarray(labels))
        scores = np.ravel(scores if column is None else scores[:, column])
        if len(scores) != len(truth):
            raise ValueError(f"{me}: got {len(scores)} preds for {len(truth)} labels")
        return scores, truth


class Precision(_Binary):
    """Of the samples whose score rounds to 1, the share whose label is 1."""

    def __init__(self, name: str = "precision", *args: Any, **kwargs: Any) -> None:
        super().__init__(name, *args, **kwargs)

    def reset(self) -> None:
        self.tp = self.fp = 0

    def update(self, preds: Any, labels: Any) -> None:
        scores, truth = self._read(preds, labels)
        chosen = truth[np.floor(scores + 0.5) == 1]
        self.tp += int((chosen == 1).sum())
        self.fp += int((chosen != 1).sum())

    def accumulate(self) -> float:
        return self.tp / max(self.tp + self.fp, 1)


class Recall(_Binary):
    """Of the samples whose label is 1, the share whose score rounds to 1."""

    def __init__(self, name: str = "recall", *args: Any, **kwargs: Any) -> None:
        super().__init__(name, *args, **kwargs)

    def reset(self) -> None:
        self.tp = self.fn = 0

    def update(self, preds: Any, labels: Any) -> None:
        scores, truth = self._read(preds, labels)
        found = np.rint(scores[truth == 1]) == 1
        self.tp += int(found.sum())
        self.fn += int((~found).sum())

    def accumulate(self) -> float:
        return self.tp / max(self.tp + self.fn, 1)


class Auc(_Binary):
    """The area under the ROC curve, with scores counted in `num_thresholds` + 1 bins."""

    def __init__(
        self,
        curve: str = "ROC",
        num_thresholds: int = 4095,
        name: str = "auc",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        if curve != "ROC":
            raise NotImplementedError(f"Auc: curve must be 'ROC', got {curve!r}")
        self._num_thresholds = num_thresholds
        super().__init__(name, *args, **kwargs)

    def reset(self) -> None:
        self._stat_pos = np.zeros(self._num_thresholds + 1)
        self._stat_neg = np.zeros(self._num_thresholds + 1)

    def update(self, preds: Any, labels: Any) -> None:
        """`preds` has two columns, the second being the probability of label 1."""
        scores, truth = self._read(preds, labels, column=1)
        if (outside := scores[~((scores >= 0) & (scores <= 1))]).size:
            raise AssertionError(f"Auc: preds must be probabilities, got {outside[0]}")
        bins = (scores * self._num_thresholds).astype(np.int64)
        self._stat_pos += np.bincount(bins[truth != 0], minlength=len(self._stat_pos))
        self._stat_neg += np.bincount(bins[truth == 0], minlength=len(self._stat_neg))

    def accumulate(self) -> float:
        # The chance that a positive sample outscores a negative one, with ties counting half.
        pairs = self._stat_pos.sum() * self._stat_neg.sum()
        beaten = self._stat_neg.cumsum() - self._stat_neg / 2
        return (self._stat_pos * beaten).sum() / pairs if pairs else 0.0
