"""Losses of likelihoods, embeddings, margins and alignments."""

import itertools

import numpy as np
from harness import WIDE_FLOATS, Case, Op, Raises, T, paddle
from scipy import special
from table.nn_loss import reduced


def row(name, reference, *cases, bad, **options):
    """`bad` is a word of a ValueError, and the case that raises it."""
    path = name if "." in name else f"nn.functional.{name}"
    return Op(path, reference, cases, [Raises(ValueError, *bad)], **{"grad": 1} | options)


def ints(*values):
    return np.array(values, "int32")


def longs(*values):
    return np.array(values, "int64")


def ctc_loss(x, labels, frames, lengths, blank=0, reduction="mean", zero_infinity=False, **_):
    """Tries every path."""
    losses = np.zeros(len(labels))
    for n, (logs, label) in enumerate(
        zip(special.log_softmax(x, 2).swapaxes(0, 1), labels, strict=True)
    ):
        paths = [
            logs[np.arange(frames[n]), list(path)].sum()
            for path in itertools.product(range(x.shape[2]), repeat=frames[n])
            if [c for c, _ in itertools.groupby(path) if c != blank] == list(label[: lengths[n]])
        ]
        losses[n] = -special.logsumexp(paths) if paths else 0
    losses = np.where(np.isinf(losses) & zero_infinity, 0, losses)
    return reduced(losses / lengths if reduction == "mean" else losses, reduction)


def rnnt_loss(x, labels, frames, lengths, blank, fastemit_lambda, reduction="mean"):
    def onwards(n, t, u):
        if t == frames[n]:
            return 0 if u == lengths[n] else -np.inf
        label = x[n, t, u, labels[n, u]] + onwards(n, t, u + 1) if u < lengths[n] else -np.inf
        return np.logaddexp(label, x[n, t, u, blank] + onwards(n, t + 1, u))

    return reduced(-np.array([onwards(n, 0, 0) for n in range(len(x))]), reduction)


def gather_tree(ids, parents):
    out, beams = np.empty_like(ids), np.indices(ids.shape[1:])[1]
    for step in reversed(range(len(ids))):
        out[step], beams = (np.take_along_axis(x[step], beams, 1) for x in (ids, parents))
    return out


def distance(x, y, p=2, epsilon=1e-6, keepdim=False):
    return np.linalg.norm(x - y + epsilon, p, -1, keepdim)


def triplet(x, yes, no, margin=1, p=2, swap=False, reduction="mean"):
    far = np.minimum(distance(x, no, p), distance(yes, no, p) if swap else np.inf)
    return reduced(np.maximum(distance(x, yes, p) - far + margin, 0), reduction)


def cosine_embedding(a, b, y, margin=0, reduction="mean"):
    cosine = (a * b).sum(-1) / np.sqrt(((a * a).sum(-1) + 1e-11) * ((b * b).sum(-1) + 1e-11))
    return reduced(np.where(y == 1, 1 - cosine, np.maximum(cosine - margin, 0)), reduction)


def npair(a, b, y, l2_reg=0.002):
    alike = y[:, None] == y
    entropy = -(alike * special.log_softmax(a @ b.T, 1)).sum(1) / alike.sum(1)
    return entropy.mean() + l2_reg / 4 * (a * a + b * b).sum(1).mean()


def dice(x, label):
    x, y = x.reshape(len(x), -1), (label == np.arange(x.shape[-1])).reshape(len(x), -1)
    return np.mean(1 - 2 * (x * y).sum(1) / ((x + y).sum(1) + 1e-5))


def multi_margin(x, y, p=1, margin=1, weight=None, reduction="mean"):
    costs = np.maximum(margin - x[np.arange(len(x)), y, None] + x, 0) ** p
    losses = (costs.sum(1) - margin**p) / x.shape[1]
    return reduced(losses if weight is None else losses * weight[y], reduction)


def multi_label_margin(x, label, reduction):
    lists = [list(itertools.takewhile(lambda c: c >= 0, y)) for y in label]
    costs = [
        np.maximum(1 - s[y, None] + np.delete(s, y), 0).sum() for s, y in zip(x, lists, strict=True)
    ]
    return reduced(np.array(costs) / x.shape[1], reduction)


def hsigmoid(x, label, classes, weight, bias=None, nodes=None, turns=None):
    if nodes is None:
        above = (label[:, None] + classes) >> np.arange((classes - 1).bit_length())
        nodes, turns = above // 2 - 1, above % 2
    logits = (weight[nodes] * x[:, None]).sum(2) + (0 if bias is None else bias[nodes, 0])
    logits = np.where(nodes < 0, 0, logits)
    return (np.logaddexp(0, logits) - turns * logits).sum(1, keepdims=True)


def margin_cross_entropy(
    x, y, m1=1, m2=0.5, m3=0, scale=64, return_softmax=False, reduction="mean"
):
    own = y[:, None] == np.arange(x.shape[1])
    logs = special.log_softmax(scale * np.where(own, np.cos(m1 * np.arccos(x) + m2) - m3, x), 1)
    loss = reduced(-logs[own][:, None], reduction or "none")
    return (loss, np.exp(logs)) if return_softmax else loss


def check_centers(outs, label, classes, samples):
    (sampled, places), present = outs, np.unique(label)
    assert len(set(sampled)) == len(sampled) == max(samples, len(present))
    assert list(sampled[: len(present)]) == list(present) and sampled.max() < classes
    np.testing.assert_array_equal(sampled[places], label)


def poisson(x, y, log_input=True, full=False, reduction="mean"):
    stirling = np.where(full & (y > 1), y * np.log(y) - y + np.log(2 * np.pi * y) / 2, 0)
    losses = np.exp(x) - y * x if log_input else x - y * np.log(x + 1e-8)
    return reduced(losses + stirling, reduction)


def gaussian(x, y, variance, full=False, epsilon=1e-6, reduction="mean"):
    v = np.maximum(variance if variance.ndim == x.ndim else variance[..., None], epsilon)
    return reduced((np.log(v) + (x - y) ** 2 / v + full * np.log(2 * np.pi)) / 2, reduction)


def multi_label_soft_margin(x, y, weight=1, reduction="mean"):
    return reduced(((np.logaddexp(0, x) - x * y) * weight).mean(-1), reduction)


X, CLASSES, SIGNS = T(3, 4), longs(2, 0, 3), T.of([1, -1, -1], grad=False)
TEXT = (ints([1, 1, 2], [2, 1, 0]), longs(4, 3), longs(3, 2))
# No labels, and too few steps for the labels.
ODD_TEXT = (TEXT[0][::-1].copy(), longs(2, 3), longs(0, 3))
NO_CLASS_1 = T.of(np.tile([0, -np.inf, 1], (4, 2, 1)))
SPOKEN = (ints([1, 2], [2, 1]), ints(3, 2), ints(2, 1))
BEAMS = longs([[0, 0], [1, 1]], [[1, 0], [1, 0]], [[0, 0], [0, 1]])
COSINES = T(3, 4, low=-0.9, high=0.9)

ROWS = [
    row(
        "ctc_loss",
        ctc_loss,
        Case(T(4, 2, 3), *TEXT),
        Case(T(4, 2, 3), *ODD_TEXT, reduction="none"),
        Case(T(4, 2, 4), *TEXT, 3, "sum", norm_by_times=True).using(grad=0),
        Case(NO_CLASS_1, *TEXT, reduction="none").using(grad=0),
        Case(NO_CLASS_1, *TEXT, zero_infinity=True).using(grad=0),
        bad=("input_lengths", Case(T(3, 2, 3), *TEXT)),
    ),
    row(
        "_C_ops.warpctc",
        lambda *given: ctc_loss(*given[:5], "none")[:, None],
        Case(T(4, 2, 3), *TEXT, 0, False),
        bad=("blank", Case(T(4, 2, 3), *TEXT, 3, False)),
        dtypes=("float32",),
    ),
    row(
        "rnnt_loss",
        rnnt_loss,
        Case(T(2, 3, 3, 4), *SPOKEN, 0, 0.0),
        Case(T(2, 3, 3, 4), *SPOKEN, 3, 0.5, "none").using(grad=0),
        bad=("labels", Case(T(2, 3, 3, 2), *SPOKEN)),
        dtypes=WIDE_FLOATS,
    ),
    row(
        "_C_ops.warprnnt",
        lambda *given: rnnt_loss(*given, "none"),
        Case(T(2, 3, 3, 4), *SPOKEN, 0, 0.0),
        bad=("blank", Case(T(2, 3, 3, 4), *SPOKEN, 4, 0.0)),
        dtypes=("float32",),
        grad=0,
    ),
    row(
        "gather_tree",
        gather_tree,
        Case(np.arange(12).reshape(3, 2, 2), BEAMS),
        bad=("parents", Case(BEAMS, BEAMS + 1)),
        dtypes=("int64",),
        grad=0,
    ),
    row(
        "pairwise_distance",
        distance,
        Case(X, T(4)),
        Case(X, X, 1.5, 0.1, True),
        bad=("shape", Case(X, T(3))),
    ),
    row(
        "_C_ops.triplet_hinge",
        lambda near, far, margin, how: reduced(np.maximum(near - far + margin, 0), how),
        Case(T(5, low=0), T(5, low=0), 0.5, "none"),
        bad=("negative", Case(T(2, low=-2, high=-1), T(2), 0.5, "none")),
    ),
    row(
        "triplet_margin_loss",
        triplet,
        Case(X, X, X),
        Case(X, X, X, 2.0, 1, swap=True, reduction="none"),
        bad=("margin", Case(X, X, X, -1.0)),
    ),
    row(
        "hinge_embedding_loss",
        lambda x, y, margin: np.where(y == 1, x, np.maximum(margin - x, 0)).mean(),
        Case(T(3), SIGNS, 0.5),
        bad=("reduction", Case(T(3), SIGNS, reduction="all")),
    ),
    row(
        "cosine_embedding_loss",
        cosine_embedding,
        Case(X, X, longs(1, -1, -1), -0.5, "none"),
        bad=("input2", Case(X, T(3, 5), CLASSES)),
    ),
    row("npair_loss", npair, Case(X, X, longs(1, 0, 1), 0.1), bad=("labels", Case(X, X, longs(1)))),
    row(
        "dice_loss",
        dice,
        Case(T(2, 3, 4, low=0), longs([[0], [3], [1]], [[2], [2], [0]])),
        bad=("label", Case(X, CLASSES[:, None] + 1)),
    ),
    row(
        "multi_margin_loss",
        multi_margin,
        Case(X, CLASSES),
        Case(X, CLASSES, 2, 0.5, T(4), "none"),
        bad=("label", Case(X, CLASSES + 1)),
    ),
    row(
        "multi_label_margin_loss",
        multi_label_margin,
        Case(X, longs([3, 0, -1, 1], [-1, 0, 0, 0], [1, 1, 2, -1]), "none"),
        bad=("label", Case(X, np.full((3, 4), 4))),
    ),
    row(
        "hsigmoid_loss",
        hsigmoid,
        Case(X, longs(0, 4, 2), 5, T(4, 4), T(4, 1)),
        Case(
            X,
            CLASSES,
            5,
            T(4, 4),
            None,
            longs([0, 2], [3, -1], [1, 2]),
            longs([1, 0], [1, 0], [0, 1]),
        ),
        bad=("num_classes", Case(X, CLASSES, 1, T(4, 4))),
    ),
    row(
        "margin_cross_entropy",
        margin_cross_entropy,
        Case(COSINES, CLASSES, 1.2, 0.3, 0.1, 4.0),
        Case(COSINES, CLASSES, return_softmax=True, reduction=None).using(tol=4),
        bad=("label", Case(COSINES, CLASSES + 1)),
    ),
    row(
        "class_center_sample",
        None,
        Case(longs(11, 5, 1, 5), 40, 12),
        Case(ints(11, 5, 1, 5), 20, 2),
        bad=("num_samples", Case(CLASSES, 4, 5)),
        check=check_centers,
        # The sample goes first, as the result that is random.
        call=lambda *given: paddle.nn.functional.class_center_sample(*given)[::-1],
        random=True,
        dtypes=("int64",),
        grad=0,
    ),
    row(
        "soft_margin_loss",
        lambda x, y: np.logaddexp(0, -x * y).mean(),
        Case(T(3), longs(1, -1, 1)),
        bad=("shape", Case(X, SIGNS)),
    ),
    row(
        "multi_label_soft_margin_loss",
        multi_label_soft_margin,
        Case(X, T(3, 4, low=0, high=1), T(4), "none"),
        bad=("shape", Case(X, SIGNS)),
    ),
    row(
        "poisson_nll_loss",
        poisson,
        Case(X, T(3, 4, low=0.1)),
        Case(T(3, 4, low=0.1), T(3, 4, low=0.1), False, True, reduction="none"),
        bad=("epsilon", Case(X, X, epsilon=0.0)),
    ),
    row(
        "gaussian_nll_loss",
        gaussian,
        Case(X, X, T(3, 4, low=0.5)),
        Case(X, X, T.of([0, 2, 0.7]), True, 0.5, "none").using(grad=0),
        bad=("variance", Case(X, X, T.of([1, -1, 1]))),
    ),
]
