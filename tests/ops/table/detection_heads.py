"""Pooling boxes by whole pixels, and YOLOv3's loss."""

import itertools

import numpy as np
from harness import WIDE_FLOATS, Case, Op, Raises, T
from scipy.special import expit

BOXES = T.of([[0, 1, 9, 8], [2.5, 3, 3, 30], [40, 40, 50, 50]], grad=False)
COUNTS = np.array([1, 2], "int32")
TRUTH = T.of(
    [[[0.3, 0.6, 0.4, 0.3], [0.8, 0.2, 0.1, 0.1], [0.7, 0.7, 0.8, 0.9], [0, 0, 0, 0]]], grad=False
)
HEAD = T(1, 14, 2, 2), TRUTH, np.array([[1, 0, 0, 0]], "int32")
ANCHORS = [2, 2, 6, 5, 12, 14]


def pooled(x, counts, edges, channels, reduce):
    """`edges` gives each box's (starts, ends) down and across, and `channels` those of a bin."""
    out = []
    for image, (down, across) in zip(x.repeat(counts, 0), edges, strict=True):
        spans = [
            [slice(*np.maximum(pair, 0).astype(int)) for pair in zip(*e, strict=True)]
            for e in (down, across)
        ]
        bins = [
            [image[channels(i, j), a, b] for j, b in enumerate(spans[1])]
            for i, a in enumerate(spans[0])
        ]
        out.append(
            [[reduce(b, (1, 2)) if b.size else np.zeros(len(b)) for b in row] for row in bins]
        )
    return np.moveaxis(out, 3, 1)


def cut(start, span, count):
    edges = start + np.arange(count + 1) * span / count
    return np.floor(edges[:-1]), np.ceil(edges[1:])


def roi_pool(x, boxes, counts, height, width, scale):
    edges = [
        (cut(t, b - t + 1, height), cut(a, r - a + 1, width))
        for a, t, r, b in np.floor(boxes * scale + 0.5)
    ]
    return pooled(x, counts, edges, lambda i, j: slice(None), np.max)


def psroi_pool(x, boxes, counts, height, width, channels, scale):
    corners = (np.floor(boxes + 0.5) + np.array([0, 0, 1, 1])) * scale
    edges = [(cut(t, b - t, height), cut(a, r - a, width)) for a, t, r, b in corners]
    return pooled(
        x, counts, edges, lambda i, j: slice(i * width + j, None, height * width), np.mean
    )


def overlap(a, b):
    sides = np.minimum(a[:2] + a[2:] / 2, b[:2] + b[2:] / 2) - np.maximum(
        a[:2] - a[2:] / 2, b[:2] - b[2:] / 2
    )
    both = np.maximum(sides, 0).prod()
    return both / (a[2:].prod() + b[2:].prod() - both)


def yolo_loss(x, truth, labels, scores, anchors, mask, classes, limit, ratio, smooth, stretch):
    def cross_entropy(logit, label):
        return np.sum(np.logaddexp(logit, 0) - logit * label)

    side, loss = x.shape[2], 0
    head = x.reshape(len(mask), -1, side, side).transpose(0, 3, 2, 1)
    sizes, worth = np.reshape(anchors, (-1, 2)) / (side * ratio), np.zeros(head.shape[:3])
    for a, *cell in itertools.product(*map(range, worth.shape)):
        own = head[(a, *cell)]
        centre = (cell + expit(own[:2]) * stretch - (stretch - 1) / 2) / side
        guess = np.r_[centre, np.exp(own[2:4]) * sizes[mask[a]]]
        worth[(a, *cell)] = -int(any(overlap(guess, box) > limit for box in truth[0]))
    for i, box in enumerate(truth[0]):
        best = np.argmax([overlap(np.r_[box[:2], size], box) for size in sizes])
        if box[2] > 0 and best in mask:
            at = mask.index(best), *(box[:2] * side).astype(int)
            own, worth[at] = head[at], 1 if scores is None else scores[0, i]
            place = cross_entropy(own[:2], box[:2] * side % 1)
            size = np.abs(own[2:4] - np.log(box[2:] / sizes[best])).sum()
            kind = cross_entropy(own[5:], np.abs(np.eye(classes)[labels[0, i]] - smooth / 40))
            loss += ((place + size) * (2 - box[2:].prod()) + kind) * worth[at]
    for logit, each in zip(head[..., 4].flat, worth.flat, strict=True):
        loss += cross_entropy(logit, each > 0) * (each if each > 0 else each + 1)
    return np.array([loss])


ROWS = [
    Op(
        "_C_ops.roi_pool",
        roi_pool,
        [Case(T(2, 3, 5, 6), BOXES, COUNTS, 2, 4, 0.5)],
        [Raises(ValueError, "must be positive", Case(T(2, 3, 5, 6), BOXES, COUNTS, 0, 1))],
        WIDE_FLOATS,
        grad=1,
    ),
    Op(
        "_C_ops.psroi_pool",
        psroi_pool,
        [Case(T(2, 8, 5, 6), BOXES, COUNTS, 2, 2, 2, 0.5)],
        [Raises(ValueError, "channels", Case(T(2, 3, 5, 6), BOXES, COUNTS, 2, 2, 1))],
        WIDE_FLOATS,
        grad=1,
    ),
    Op(
        "_C_ops.yolo_loss",
        yolo_loss,
        [
            Case(*HEAD, None, ANCHORS, [2, 1], 2, 0.2, 8, True, 1.0),
            Case(
                *HEAD, T(1, 4, low=0.2, high=1, grad=False), ANCHORS, [0, 1], 2, 0.7, 8, False, 1.2
            ),
        ],
        [Raises(ValueError, "anchor_mask", Case(*HEAD, None, ANCHORS, [3, 1], 2, 0.7, 8))],
        WIDE_FLOATS,
        grad=1,
    ),
]
