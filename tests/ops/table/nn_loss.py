"""Losses."""

import numpy as np
from harness import Case, Op, Raises, T
from scipy import special


def reduced(losses, reduction, weights=None):
    if reduction in ("none", "sum"):
        return losses if reduction == "none" else losses.sum()
    count = losses.size if weights is None else weights.sum() or losses.size
    if reduction == "batchmean":
        count = len(losses)
    return losses.sum() / np.float64(count)


def cross_entropy(
    x, label, weight=None, ignore_index=-100, reduction="mean", soft_label=False, axis=-1, **options
):
    logs = special.log_softmax(x, axis) if options.get("use_softmax", True) else np.log(x)
    logs, smoothing = np.moveaxis(logs, axis, -1), options.get("label_smoothing", 0)
    if soft_label:
        target, kept = np.moveaxis(label, axis, -1), np.ones((*logs.shape[:-1], 1))
    else:
        index = label.reshape(*logs.shape[:-1], 1)
        target, kept = index == np.arange(logs.shape[-1]), index != ignore_index
    target = (target * (1 - smoothing) + smoothing / logs.shape[-1]) * kept
    weights = kept if weight is None else (target * weight).sum(-1, keepdims=True)
    losses = -np.where(target == 0, 0, target * logs).sum(-1, keepdims=True) * weights
    losses = np.moveaxis(losses, -1, axis)
    shaped = losses if soft_label or smoothing else losses.reshape(label.shape)
    return reduced(shaped, reduction, weights)


def softmax_with_cross_entropy(x, label, return_softmax=False, axis=-1, **options):
    loss = cross_entropy(x, label, reduction="none", axis=axis, **options)
    return (loss, special.softmax(x, axis)) if return_softmax else loss


def nll_loss(x, label, *args, **kwargs):
    return cross_entropy(np.exp(x), label, *args, axis=1, use_softmax=False, **kwargs)


def smooth_l1_loss(x, y, reduction="mean", delta=1.0, is_huber=True):
    return reduced(special.huber(delta, x - y) / (1 if is_huber else delta), reduction)


def kl_div(x, y, reduction="mean", log_target=False):
    y = np.exp(y) if log_target else y
    return reduced(np.where(y <= 0, 0, y * (np.log(y) - x)), reduction)


def binary_cross_entropy(x, y, weight=1, reduction="mean"):
    yes, no = np.maximum(np.log([x, 1 - x]), -100)
    return reduced(-(y * yes + (1 - y) * no) * weight, reduction)


def with_logits(x, y, weight=1, reduction="mean", pos_weight=1):
    losses = pos_weight * y * np.logaddexp(0, -x) + (1 - y) * np.logaddexp(0, x)
    return reduced(np.where(y == -100, 0, losses) * weight, reduction)


def focal_loss(x, y, normalizer=1, alpha=0.25, gamma=2.0, reduction="sum"):
    miss = y * special.expit(-x) + (1 - y) * special.expit(x)
    share = alpha * y + (1 - alpha) * (1 - y)
    return reduced(
        share * miss**gamma * with_logits(x, y, reduction="none") / normalizer, reduction
    )


def row(name, reference, cases, errors=(), **fields):
    args = cases[0].args
    bad = Raises(ValueError, "reduction", Case(*args, reduction="median"))
    return Op(f"nn.functional.{name}", reference, cases, [bad, *errors], **fields)


X, CHANCES = T(4, 19), T(4, 19, low=0.05, high=0.95)
TARGET, FIXED = T(4, 19, low=0.05, high=0.95, grad=False), T(4, 19, grad=False)
LABELS, WEIGHT = np.array([3, 0, 18, 3]), T(19, low=0.5)
PIXEL_LABELS = np.arange(24).reshape(2, 3, 4) % 5
OTHER_SHAPE = Raises(ValueError, "input's shape", Case(X, T(19)))
MASKED = T.of([[1000, 999, -np.inf], [5, -95, -495]])
OTHER_NUMBERS = [Case(T(3), T(3), "sum").using(dtypes=("complex128", "int64", "int32"))]

ROWS = [
    row(
        "cross_entropy",
        cross_entropy,
        [
            Case(X, LABELS),
            Case(X, LABELS, WEIGHT, 3),
            Case(X, TARGET, WEIGHT, soft_label=True),
            Case(X, LABELS[:, None].astype("int32"), reduction="none"),
            Case(X, np.array([3, -100, 1, -100])),
            Case(X, np.array([7, 7, 7, 7]), ignore_index=7),
            Case(T(2, 5, 3, 4), PIXEL_LABELS, T(5, low=0.5), 2, "none", axis=1),
            Case(T(2, 5, 3, 4), PIXEL_LABELS[:, None], reduction="sum", axis=1),
            Case(T(5), np.array(2)),
            Case(X, TARGET, reduction="none", soft_label=True, label_smoothing=0.2),
            Case(X, LABELS, WEIGHT, reduction="none", label_smoothing=0.1),
            Case(X, np.array([3, -100, 1, 0]), label_smoothing=0.1),
            Case(CHANCES, LABELS, use_softmax=False),
            Case(CHANCES, TARGET, soft_label=True, use_softmax=False),
            Case(MASKED, np.array([1, 2]), reduction="none").using(grad=0),
            Case(MASKED, T.of([[0.5, 0.5, 0], [0, 0, 1]]), soft_label=True).using(grad=0),
        ],
        [
            Raises(IndexError, "holds 19", Case(X, LABELS + 1)),
            Raises(IndexError, "holds -1", Case(X, LABELS - 1)),
            Raises(ValueError, "label must have", Case(X, LABELS[:3])),
            Raises(ValueError, "soft label", Case(X, LABELS, soft_label=True)),
            Raises(ValueError, "19 classes", Case(X, LABELS, T(4))),
        ],
    ),
    Op(
        "nn.functional.softmax_with_cross_entropy",
        softmax_with_cross_entropy,
        cases=[
            Case(X, LABELS[:, None], ignore_index=0, return_softmax=True),
            Case(X, TARGET, soft_label=True, axis=0),
        ],
        errors=[Raises(IndexError, "holds 19", Case(X, LABELS[:, None] + 1))],
    ),
    row(
        "nll_loss",
        nll_loss,
        [
            Case(X, LABELS),
            Case(X, LABELS, WEIGHT, 3),
            Case(T(2, 5, 3, 4), PIXEL_LABELS, ignore_index=1, reduction="none"),
        ],
        [Raises(ValueError, "holds 19", Case(X, LABELS + 1))],
    ),
    row(
        "mse_loss",
        lambda x, y, reduction="mean": reduced((x - y) ** 2, reduction),
        [Case(X, X), Case(T(4, 1), T(4), "none"), Case(X, X, "sum"), *OTHER_NUMBERS],
        [Raises(TypeError, "int64", Case(X, T(4, 19, dtype="int64")))],
        any_shape=True,
    ),
    Op(
        "nn.functional.square_error_cost",
        lambda x, y: (x - y) ** 2,
        cases=[Case(X, X)],
        errors=[Raises(ValueError, "broadcast", Case(X, T(4)))],
        kernels=1,
        any_shape=True,
    ),
    row(
        "l1_loss",
        lambda x, y, reduction="mean": reduced(abs(x - y), reduction),
        [Case(X, X), Case(X, T(19), "none"), *OTHER_NUMBERS],
        any_shape=True,
    ),
    row(
        "smooth_l1_loss",
        smooth_l1_loss,
        [Case(X, X), Case(X, X, "none", 0.5), Case(X, X, "sum", 2.0, False)],
        [OTHER_SHAPE],
        any_shape=True,
    ),
    row(
        "kl_div",
        kl_div,
        [Case(X, TARGET), Case(X, FIXED, "batchmean", True), Case(X, FIXED, "none")],
        [OTHER_SHAPE],
    ),
    row(
        "binary_cross_entropy",
        binary_cross_entropy,
        [
            Case(CHANCES, TARGET),
            Case(CHANCES, TARGET, WEIGHT, "none"),
            Case(T.of([0, 1, 0, 1]), T.of([1, 0, 0, 1]), reduction="none").using(grad=0),
        ],
        [Raises(ValueError, "from 0 to 1, got 1.5", Case(T.of([1.5]), T(1))), OTHER_SHAPE],
    ),
    row(
        "binary_cross_entropy_with_logits",
        with_logits,
        [
            Case(X, TARGET),
            Case(X, TARGET, WEIGHT, "none", T(19, low=0.5, grad=False)),
            Case(T.of([-500, 0, 500, 1]), T.of([1, 1, 0, -100], grad=False), reduction="none"),
        ],
        [OTHER_SHAPE],
        any_shape=True,
    ),
    row(
        "sigmoid_focal_loss",
        focal_loss,
        [
            Case(X, TARGET),
            Case(X, TARGET, T(1, low=1), 0.4, 1.5, "none"),
            Case(T.of([-900, 900]), T.of([0, 1], grad=False), gamma=0.5),
        ],
    ),
    row(
        "margin_ranking_loss",
        lambda x, y, label, margin=0, reduction="mean": reduced(
            np.maximum(margin - label * (x - y), 0), reduction
        ),
        [Case(T(4), T(4), T.of([1, -1, -1, 1])), Case(X, X, X, 0.5, "none")],
    ),
    Op(
        "nn.functional.log_loss",
        lambda x, y, e=1e-4: -y * np.log(x + e) - (1 - y) * np.log(1 - x + e),
        cases=[Case(CHANCES, TARGET), Case(T(9, 1, high=1), T(9, 1, grad=False), 0.1)],
        errors=[OTHER_SHAPE],
        kernels=1,
    ),
]
