"""Making, choosing and sampling boxes."""

import itertools
import math

import numpy as np
from harness import WIDE_FLOATS, Case, Op, Raises, T
from scipy import ndimage
from scipy.special import expit

RANDOM = np.random.default_rng(0)


def some_boxes(*shape, scale=8):
    """In eighths, which every dtype holds."""
    low, size = RANDOM.integers([[[0]], [[8]]], 8 * scale, (2, math.prod(shape), 2)) / 8
    return T.of(np.hstack([low, low + size]).reshape(*shape, 4), grad=False)


def some_scores(*shape):
    """All differ."""
    count = math.prod(shape)
    return T.of(RANDOM.permutation(count).reshape(shape) / count, grad=False)


def counts(*numbers):
    return np.array(numbers, "int32")


def overlap(a, b, extra):
    shared = np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])
    both = np.prod(shared + extra) if (shared >= 0).all() else 0
    return both and both / (np.prod(a[2:] - a[:2] + extra) + np.prod(b[2:] - b[:2] + extra) - both)


def best(items, score, count=-1):
    return sorted(items, key=lambda item: -score(item))[: None if count < 0 else count]


def greedy(boxes, order, threshold, extra=0, eta=1):
    kept = []
    for i in order:
        if all(overlap(boxes[i], boxes[j], extra) <= threshold for j in kept):
            kept.append(i)
            threshold *= eta if threshold > 0.5 else 1
    return kept


def nms(boxes, threshold=0.3, scores=None, category_idxs=None, categories=(0,), top_k=-1):
    worth = np.zeros(len(boxes)) if scores is None else scores
    kinds = np.zeros(len(boxes)) if category_idxs is None else category_idxs
    orders = [best(np.flatnonzero(kinds == kind), worth.item) for kind in categories]
    kept = [i for order in orders for i in greedy(boxes, order, threshold)]
    return np.array(best(kept, worth.item, top_k), "int64")


def detections(images):
    """From each image's list of (class, score, the box's row, box)."""
    found = [item for image in images for item in image]
    rows = np.reshape([[kind, score, *box] for kind, score, _, box in found], (-1, 6))
    return rows, counts(*(item[2] for item in found))[:, None], counts(*map(len, images))


def classes_of(bboxes, scores, rois_num, floor, top_k, background):
    """For each image, each class's best detections."""
    if scores.ndim == 3:
        rows = np.broadcast_to(
            np.arange(bboxes[..., 0].size).reshape(len(bboxes), 1, -1), scores.shape
        )
    else:
        ends = np.cumsum(rois_num)[:-1]
        rows = [part.T for part in np.split(np.arange(scores.size).reshape(scores.shape), ends)]
        scores = [part.T for part in np.split(scores, ends)]
    boxes = bboxes.reshape(-1, 4)
    for image in zip(scores, rows, strict=True):
        listed = [
            [(kind, s, row, boxes[row]) for s, row in zip(*pair, strict=True) if s > floor]
            for kind, pair in enumerate(zip(*image, strict=True))
            if kind != background
        ]
        yield [best(found, lambda item: item[1], top_k) for found in listed]


def multiclass_nms(
    bboxes, scores, rois_num, floor, top_k, keep, threshold, normalized, eta, background
):
    images = []
    for classes in classes_of(bboxes, scores, rois_num, floor, top_k, background):
        kept = [
            found[i]
            for found in classes
            for i in greedy(
                [d[3] for d in found], range(len(found)), threshold, 1 - normalized, eta
            )
        ]
        chosen = best(kept, lambda item: item[1], keep)
        images.append(sorted(chosen, key=lambda d: (d[0], d[2] if scores.ndim == 2 else 0)))
    return detections(images)


def matrix_nms(bboxes, scores, floor, top_k, keep, post, gaussian, sigma, background, normalized):
    images = []
    for classes in classes_of(bboxes, scores, None, floor, top_k, background):
        kept = []
        for found in classes:
            most = []
            for i, (kind, score, row, box) in enumerate(found):
                ious = np.array([overlap(box, other[3], 1 - normalized) for other in found[:i]])
                seen = np.array(most)
                decays = (
                    np.exp((seen**2 - ious**2) * sigma) if gaussian else (1 - ious) / (1 - seen)
                )
                kept.append((kind, score * decays.min(initial=1), row, box))
                most.append(ious.max(initial=0))
        images.append(best([d for d in kept if d[1] > post], lambda item: item[1], keep))
    return detections(images)


def decoded(priors, deltas, extra):
    size = priors[..., 2:] - priors[..., :2] + extra
    centre = priors[..., :2] + size * (0.5 + deltas[..., :2])
    half = np.exp(deltas[..., 2:]) * size / 2
    return np.concatenate([centre - half, centre + half - extra], -1)


def generate_proposals(
    scores, deltas, shapes, anchors, variances, pre, post, threshold, least, eta, extra
):
    images = []
    for worth, moves, shape in zip(scores, deltas, shapes, strict=True):
        worth, moves = worth.transpose(1, 2, 0).ravel(), moves.transpose(1, 2, 0).reshape(-1, 4)
        moves = np.minimum(moves * variances.reshape(-1, 4), [np.inf] * 2 + [np.log(62.5)] * 2)
        boxes = decoded(anchors.reshape(-1, 4), moves, extra).clip(
            0, np.tile(shape[::-1], 2) - extra
        )
        fits = (boxes[:, 2:] - boxes[:, :2] + extra >= max(least, 1)).all(1)
        order = [i for i in best(range(len(boxes)), worth.item, pre) if fits[i]]
        kept = greedy(boxes, order, threshold, extra, eta)[:post]
        images.append(np.column_stack([boxes, worth])[kept] if kept else np.zeros((1, 5)))
    return *np.split(np.vstack(images), [4], 1), counts(*map(len, images))


def distribute(rois, rois_num, low, high, refer_level, refer_scale, extra):
    side = np.sqrt(np.prod(rois[:, 2:] - rois[:, :2] + extra, 1))
    level = np.floor(np.log2(side / refer_scale + 1e-6) + refer_level).clip(low, high)
    masks = [level == each for each in range(low, high + 1)]
    by_image = [counts(*map(sum, np.split(mask, np.cumsum(rois_num)[:-1]))) for mask in masks]
    restore = level.argsort(kind="stable").argsort()
    return [rois[mask] for mask in masks], by_image, counts(*restore)[:, None]


def bilinear(planes, y, x, mode):
    at = np.broadcast_arrays(y, x)
    return np.array([ndimage.map_coordinates(plane, at, order=1, mode=mode) for plane in planes])


def roi_align(x, boxes, boxes_num, height, width, scale, ratio, aligned):
    out = np.zeros((len(boxes), x.shape[1], height, width))
    for i, (image, box) in enumerate(zip(np.repeat(x, boxes_num, 0), boxes * scale, strict=True)):
        size = np.maximum(box[2:] - box[:2], 0 if aligned else 1)
        grid = [ratio] * 2 if ratio > 0 else np.ceil(size / [width, height]).astype(int)
        xs, ys = (
            box[axis] - aligned / 2 + (np.arange(count) + 0.5) / count * size[axis]
            for axis, count in enumerate(np.multiply(grid, [width, height]))
        )
        inside = np.outer((ys >= -1) & (ys <= x.shape[2]), (xs >= -1) & (xs <= x.shape[3]))
        samples = bilinear(image, ys[:, None], xs, "nearest") * inside
        out[i] = samples.reshape(x.shape[1], height, grid[1], width, grid[0]).mean((2, 4))
    return out


def deformable_conv(x, offset, weight, mask, strides, paddings, dilations, parts, groups, _step):
    taps, space = weight.shape[2:], offset.shape[2:]
    offset = offset.reshape(len(x), parts, *taps, 2, *space)
    mask = (
        np.ones_like(offset[..., 0, :, :])
        if mask is None
        else mask.reshape(len(x), parts, *taps, *space)
    )
    plain = np.indices(taps + space)
    plain = [plain[2 + i] * strides[i] + plain[i] * dilations[i] - paddings[i] for i in (0, 1)]
    patches = [
        mask[n, part]
        * bilinear(planes, *(plain[i] + offset[n, part, :, :, i] for i in (0, 1)), "grid-constant")
        for n in range(len(x))
        for part, planes in enumerate(np.split(x[n], parts))
    ]
    patches = np.reshape(patches, (len(x), groups, weight.shape[1], *taps, *space))
    out = np.einsum("ngcijhw,gocij->ngohw", patches, np.array(np.split(weight, groups)))
    return out.reshape(len(x), len(weight), *space)


def box_coder(priors, each, target, code_type, normalized, axis, shared):
    scales, extra = np.ones_like(priors) * (shared or 1 if each is None else each), 1 - normalized
    if code_type == "decode_center_size":
        return decoded(np.expand_dims(priors, axis), target * np.expand_dims(scales, axis), extra)
    size, low, high = (
        priors[:, 2:] - priors[:, :2] + extra,
        target[:, None, :2],
        target[:, None, 2:],
    )
    shift = ((low + high) / 2 - priors[:, :2]) / size - 0.5
    return np.concatenate([shift, np.log((high - low + extra) / size)], -1) / scales


def prior_box(
    x, image, least, most, ratios, variances, flip, clip, step_w, step_h, offset, max_second
):
    ratios = dict.fromkeys([1, *(r for ratio in ratios for r in [ratio, 1 / ratio][: 1 + flip])])
    sizes = []
    for small, large in itertools.zip_longest(least, most):
        own = [(small * ratio**0.5, small / ratio**0.5) for ratio in ratios]
        if large:
            own.insert(1 if max_second else len(own), ((small * large) ** 0.5,) * 2)
        sizes += own
    whole = np.array(image.shape[:1:-1])
    step = [step_w, step_h] if step_w else whole / x.shape[:1:-1]
    centre = (np.indices(x.shape[2:])[::-1].transpose(1, 2, 0)[:, :, None] + offset) * step
    boxes = np.concatenate(
        [(centre + np.multiply(sizes, half)) / whole for half in (-0.5, 0.5)], -1
    )
    return boxes.clip(0, 1) if clip else boxes, np.broadcast_to(variances, boxes.shape)


def yolo_box(x, sizes, anchors, classes, floor, ratio, clip, scale, iou_aware, factor):
    (n, _, h, w), count = x.shape, len(anchors) // 2
    raw = np.moveaxis(x[:, count * iou_aware :].reshape(n, count, 5 + classes, h, w), 2, -1)
    confidence = expit(raw[..., 4:5])
    if iou_aware:
        confidence = confidence ** (1 - factor) * expit(x[:, :count, ..., None]) ** factor
    image, cell = sizes[:, None, None, None, ::-1], np.indices((h, w))[::-1].transpose(1, 2, 0)
    centre = (cell + (expit(raw[..., :2]) - 0.5) * scale + 0.5) / [w, h] * image
    half = np.exp(raw[..., 2:4]) * np.reshape(anchors, (-1, 1, 1, 2)) / [w, h] / ratio * image / 2
    low, high = centre - half, centre + half
    boxes = np.concatenate([low.clip(0), np.minimum(high, image - 1)] if clip else [low, high], -1)
    results = boxes, confidence * expit(raw[..., 5:])
    return [(r * (confidence >= floor)).reshape(n, count * h * w, r.shape[-1]) for r in results]


BOXES, PRIORS, ANCHORS = some_boxes(24), some_boxes(3), some_boxes(3, 4, 2)
SHARED, SCORES = some_boxes(2, 20), some_scores(2, 3, 20)
TIED = T.of(RANDOM.integers(0, 4, (2, 3, 20)) / 4)
PROPOSING = (
    some_scores(2, 2, 3, 4),
    T(2, 8, 3, 4),
    T.of([[12, 14], [9, 16]]),
    ANCHORS,
    T(3, 4, 2, 4, low=0.2, high=0.6),
)
DEFORMING = T(2, 4, 5, 6), T(2, 16, 3, 4), T(6, 2, 2, 2)
IMAGE_SIZES = counts([40, 60], [50, 30])
VARIANCES = [0.125, 0.125, 0.25, 0.25]
CHOOSING = {"dtypes": WIDE_FLOATS, "grad": 0}

ROWS = [
    Op(
        "_C_ops.nms",
        nms,
        cases=[Case(BOXES, 0.3), Case(T(0, 4), 0.3), Case(T.of([[1, 1, 1, 1]] * 2), 0.3)],
        errors=[Raises(ValueError, "4 numbers for each box", Case(T(3, 5), 0.3))],
        grad=0,
    ),
    Op(
        "vision.ops.nms",
        nms,
        cases=[
            Case(BOXES, 0.2, some_scores(24), RANDOM.integers(0, 4, 24), [0, 1, 3], 9),
            Case(BOXES, 0.2, some_scores(24)),
            Case(BOXES),
        ],
        errors=[Raises(AssertionError, "needs categories", Case(BOXES, 0.2, T(24), np.arange(24)))],
        **CHOOSING,
    ),
    Op(
        "_C_ops.multiclass_nms3",
        multiclass_nms,
        cases=[
            Case(SHARED, SCORES, None, 0.21, 12, 9, 0.3, True, 1.0, 1),
            Case(SHARED, TIED, None, 0.1, -1, 11, 0.7, False, 0.9, -1),
            Case(SHARED, SCORES, None, 2.0, -1, -1, 0.3, True, 1.0, -1),
            Case(
                some_boxes(20, 3),
                some_scores(20, 3),
                counts(8, 0, 12),
                0.21,
                -1,
                7,
                0.3,
                True,
                1.0,
                2,
            ),
        ],
        errors=[
            Raises(ValueError, "do not go with", Case(SHARED, T(2, 3, 7), None, 0.1, 5, 5)),
            Raises(
                ValueError,
                "adds up to 1, and there are 2",
                Case(SHARED, T(2, 20), counts(1), 0.1, 5, 5),
            ),
        ],
        **CHOOSING,
    ),
    Op(
        "_C_ops.matrix_nms",
        matrix_nms,
        cases=[
            Case(SHARED, SCORES, 0.21, 12, 9, 0.31, False, 2.0, 1, True),
            Case(SHARED, SCORES, 0.51, -1, -1, 0.0, True, 0.5, -1, False),
            Case(SHARED, SCORES, 2.0, 5, 5, 0.0, False, 2.0, 0, True),
        ],
        errors=[Raises(ValueError, "scores", Case(SHARED, T(2, 20), 0.1, 5, 5))],
        **CHOOSING,
    ),
    Op(
        "_C_ops.generate_proposals",
        generate_proposals,
        cases=[
            Case(*PROPOSING, 20, 6, 0.3, 2.0, 1.0, False),
            Case(*PROPOSING, -1, 99, 0.7, 0.1, 0.8, True),
            Case(*PROPOSING, 20, 6, 0.3, 99.0, 1.0, False),
        ],
        errors=[
            Raises(
                ValueError,
                "bbox_deltas must have shape",
                Case(T(2, 1, 3, 4), *PROPOSING[1:], 5, 5, 0.5, 1.0, 1.0),
            )
        ],
        **CHOOSING,
    ),
    Op(
        "_C_ops.distribute_fpn_proposals",
        distribute,
        cases=[
            Case(BOXES, counts(9, 0, 15), 2, 5, 4, 6, False),
            Case(BOXES, counts(24), 2, 3, 3, 5, True),
        ],
        errors=[Raises(ValueError, "min_level", Case(BOXES, counts(24), 3, 2, 3, 5, True))],
        **CHOOSING,
    ),
    Op(
        "_C_ops.roi_align",
        roi_align,
        cases=[
            Case(T(2, 3, 5, 6), some_boxes(4), counts(1, 3), 2, 3, 0.5, -1, False),
            Case(T(2, 9, 5, 6), some_boxes(4), counts(4, 0), 1, 2, 1.0, 2, True),
            Case(T(1, 2, 3, 3), T(0, 4, grad=False), counts(0), 2, 2, 1.0, -1, True),
        ],
        errors=[
            Raises(ValueError, "holds -1", Case(T(2, 1, 3, 3), PRIORS, counts(-1, 3), 2, 2)),
            Raises(
                ValueError,
                "too large",
                Case(T(1, 1, 3, 3), T.of([[0, 0, 1e30, 1]]), counts(1), 2, 2),
            ),
        ],
    ),
    Op(
        "_C_ops.deformable_conv",
        deformable_conv,
        cases=[
            Case(*DEFORMING, T(2, 8, 3, 4), [2, 1], [1, 0], [1, 2], 2, 2, 1),
            Case(
                T(1, 2, 3, 3), T(1, 2, 3, 3), T(3, 2, 1, 1), None, [1, 1], [0, 0], [1, 1], 1, 1, 1
            ),
        ],
        errors=[
            Raises(
                ValueError,
                "offset must have shape",
                Case(*DEFORMING, None, [1, 1], [0, 0], [1, 1], 2, 2, 1),
            )
        ],
        grad=1,
    ),
    Op(
        "_C_ops.box_coder",
        box_coder,
        cases=[
            Case(PRIORS, T(3, 4, low=0.5), BOXES, "encode_center_size", False, 0, []),
            Case(PRIORS, None, T(5, 3, 4), "decode_center_size", True, 0, VARIANCES),
            Case(PRIORS, T(3, 4, high=1), T(3, 2, 4), "decode_center_size", False, 1, []),
        ],
        errors=[
            Raises(
                ValueError, "each of 3 priors", Case(PRIORS, None, T(3, 2, 4), "decode_center_size")
            )
        ],
        grad=0,
    ),
    Op(
        "_C_ops.prior_box",
        prior_box,
        cases=[
            Case(
                T(1, 2, 3, 4),
                T(1, 2, 9, 16),
                [2.0, 4.0],
                [8.0, 16.0],
                [4.0, 0.25],
                VARIANCES,
                True,
                True,
                0,
                0,
                0.5,
                False,
            ),
            Case(
                T(1, 2, 1, 2),
                T(1, 2, 9, 16),
                [2.0],
                [3.0],
                [4.0],
                VARIANCES,
                False,
                False,
                4,
                3,
                0.25,
                True,
            ),
        ],
        errors=[
            Raises(
                ValueError,
                "must exceed",
                Case(T(1, 2, 3, 4), T(1, 2, 9, 16), [2.0], [1.0], [], VARIANCES),
            )
        ],
        grad=0,
    ),
    Op(
        "_C_ops.yolo_box",
        yolo_box,
        cases=[
            Case(T(2, 16, 3, 4), IMAGE_SIZES, [4, 6, 9, 5], 3, 0.4, 8, True, 1.25, False, 0.5),
            Case(T(2, 7, 1, 2), IMAGE_SIZES, [4, 6], 1, 0.01, 32, False, 1.0, True, 0.25),
        ],
        errors=[
            Raises(ValueError, "must have 6 channels", Case(T(2, 7, 1, 2), IMAGE_SIZES, [4, 6], 1))
        ],
        grad=0,
    ),
]
