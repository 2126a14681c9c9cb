"""Convolution, pooling and patches."""

import itertools

import numpy as np
from harness import Case, Op, Raises, T

FORMATS = {1: "NCL", 2: "NCHW", 3: "NCDHW"}


def in_any_format(function):
    """Lets a reference for channels-first images take a `data_format`."""

    def wrapped(x, *args, data_format="NC", **kwargs):
        axis = data_format.index("C")
        out = function(np.moveaxis(x, axis, 1), *args, **kwargs)
        return out if axis == 1 else np.moveaxis(out, 1, axis)

    return wrapped


def per_axis(numbers, x):
    return np.broadcast_to(numbers, x.ndim - 2)


def margins(padding, x, kernel, stride):
    """One (before, after) row for each spatial axis."""
    rank, space = x.ndim - 2, np.array(x.shape[2:])
    if padding == "SAME":
        total = np.maximum((-(-space // stride) - 1) * stride + kernel - space, 0)
        return np.stack([total // 2, total - total // 2], 1)
    padding = np.array(0 if padding == "valid" else padding)
    if padding.ndim == 2:
        return padding[2:] if not padding[1].any() else padding[1:-1]
    if padding.size == 2 * rank:
        return padding.reshape(rank, 2)
    return np.stack([per_axis(padding, x)] * 2, 1)


def strided(tap, counts, stride, dilation):
    spans = zip(np.multiply(tap, dilation), counts, stride, strict=True)
    return (..., *(slice(start, start + count * step, step) for start, count, step in spans))


@in_any_format
def conv(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    kernel, stride = np.array(weight.shape[2:]), per_axis(stride, x)
    dilation = per_axis(1 if padding == "SAME" else dilation, x)
    x = np.pad(x, [(0, 0), (0, 0), *margins(padding, x, kernel, stride)])
    counts = ((x.shape[2:] - (kernel - 1) * dilation - 1) / stride).astype(int) + 1
    x = np.pad(x, [(0, 0), (0, 0), *((0, step) for step in stride)])
    out = np.zeros([len(x), len(weight), *counts])
    for xs, ws, outs in zip(
        np.split(x, groups, 1), np.split(weight, groups), np.split(out, groups, 1), strict=True
    ):
        for tap in np.ndindex(*kernel):
            taken = xs[strided(tap, counts, stride, dilation)]
            outs += np.einsum("nc...,oc->no...", taken, ws[(..., *tap)])
    return out if bias is None else out + bias.reshape([-1] + [1] * len(kernel))


@in_any_format
def conv_transpose(
    x, weight, bias=None, stride=1, padding=0, output_padding=0, *, dilation=1, groups=1, **sizes
):
    kernel, stride, dilation = (
        np.array(weight.shape[2:]),
        per_axis(stride, x),
        per_axis(dilation, x),
    )
    before, after = margins(padding, x, kernel, stride).T
    full = (np.array(x.shape[2:]) - 1) * stride + (kernel - 1) * dilation + 1
    space = per_axis(sizes.get("output_size", full - before - after + output_padding), x)
    out = np.zeros([len(x), weight.shape[1] * groups, *(full + stride + dilation)])
    for xs, ws, outs in zip(
        np.split(x, groups, 1), np.split(weight, groups), np.split(out, groups, 1), strict=True
    ):
        for tap in np.ndindex(*kernel):
            added = np.einsum("nc...,co->no...", xs, ws[(..., *tap)])
            outs[strided(tap, x.shape[2:], stride, dilation)] += added
    out = out[(..., *map(slice, before, before + space))]
    return out if bias is None else out + bias.reshape([-1] + [1] * len(kernel))


def sliding_spans(x, kernel, stride, padding, ceil_mode):
    """For each axis and window: its range of pixels, and its length with the padding."""
    kernel = per_axis(kernel, x)
    stride = kernel if stride is None else per_axis(stride, x)
    spans = []
    for size, k, step, (before, after) in zip(
        x.shape[2:], kernel, stride, margins(padding, x, kernel, stride), strict=True
    ):
        count = int((size + before + after - k + (step - 1) * ceil_mode) / step) + 1
        starts = np.arange(count) * step - before
        spans.append(
            [(range(max(s, 0), min(s + k, size)), min(k, size + before - s)) for s in starts]
        )
    return spans


def adaptive_spans(x, output_size):
    counts = [n or size for n, size in zip(per_axis(output_size, x), x.shape[2:], strict=True)]
    return [
        [(range(i * size // n, -(-(i + 1) * size // n)), None) for i in range(n)]
        for size, n in zip(x.shape[2:], counts, strict=True)
    ]


def pooled(x, spans, function):
    """Maps each window's values, their pixel numbers and its padded size to [n, c] results."""
    numbers = np.arange(np.prod(x.shape[2:])).reshape(x.shape[2:])
    flat = x.reshape(*x.shape[:2], numbers.size)
    results = []
    for window in itertools.product(*spans):
        ranges, lengths = zip(*window, strict=True)
        taken = numbers[np.ix_(*ranges)].ravel()
        results.append(function(flat[..., taken], taken, lengths))
    return np.stack(results, -1).reshape(*x.shape[:2], *map(len, spans))


def maxima(x, spans, return_mask):
    out = pooled(x, spans, lambda values, *_: values.max(-1))
    mask = pooled(x, spans, lambda values, numbers, _: numbers[values.argmax(-1)])
    return (out, mask.astype("int32")) if return_mask else out


@in_any_format
def max_pool(x, kernel, stride=None, padding=0, return_mask=False, ceil_mode=False):
    return maxima(x, sliding_spans(x, kernel, stride, padding, ceil_mode), return_mask)


@in_any_format
def avg_pool(x, kernel, stride=None, padding=0, *, ceil_mode=False, exclusive=True, **divisor):
    def mean(values, numbers, lengths):
        return values.sum(-1) / max(len(numbers) if exclusive else np.prod(lengths), 1)

    size = per_axis(kernel, x).prod()
    out = pooled(x, sliding_spans(x, kernel, stride, padding, ceil_mode), mean)
    return out * size / divisor.get("divisor_override", size)


@in_any_format
def adaptive_avg_pool(x, output_size):
    return pooled(x, adaptive_spans(x, output_size), lambda values, *_: values.mean(-1))


def adaptive_max_pool(x, output_size, return_mask=False):
    return maxima(x, adaptive_spans(x, output_size), return_mask)


def unfold(x, kernel, strides=1, paddings=0, dilations=1):
    kernel, strides, dilations = (per_axis(n, x) for n in (kernel, strides, dilations))
    top, left, bottom, right = np.resize(paddings, 4)
    x = np.pad(x, [(0, 0), (0, 0), (top, bottom), (left, right)])
    counts = (x.shape[2:] - (kernel - 1) * dilations - 1) // strides + 1
    taps = [x[strided(tap, counts, strides, dilations)] for tap in np.ndindex(*kernel)]
    return np.stack(taps, 2).reshape(len(x), x.shape[1] * len(taps), counts.prod())


def fold(x, sizes, kernel, *args):
    count = x.shape[1] // np.resize(kernel, 2).prod() * np.prod(sizes)
    numbers = unfold(np.arange(1, count + 1).reshape(1, -1, *sizes), kernel, *args)[0]
    out = np.zeros([len(x), count + 1])
    np.add.at(out, (slice(None), numbers), x)
    return out[:, 1:].reshape(len(x), count // np.prod(sizes), *sizes)


def row(name, reference, cases, errors=(), **fields):
    flat = Raises(ValueError, "axes", Case(T(2, 3), *cases[0].args[1:], **cases[0].kwargs))
    return Op(f"nn.functional.{name}", reference, cases, [flat, *errors], **fields)


X1, X2, X3 = T(2, 4, 9), T(2, 4, 7, 9), T(2, 4, 5, 6, 7)
W2 = T(6, 4, 3, 2)
TIES = T.of(np.arange(42).reshape(1, 1, 6, 7) % 3)
NOT_FINITE = T.of([[[[-np.inf, -np.inf, 1, np.nan], [-np.inf, -np.inf, 2, 3]]]])

ROWS = [
    row(
        "conv1d",
        conv,
        [
            Case(X1, T(6, 4, 3), T(6), 2, 1),
            Case(T(2, 9, 4), T(6, 2, 2), None, 1, [2, 1], 3, 2, data_format="NLC"),
        ],
    ),
    row(
        "conv2d",
        conv,
        [
            Case(X2, W2, T(6), padding=1),
            Case(X2, T(4, 1, 3, 3), T(4), 2, 1, groups=4),
            Case(X2, T(6, 2, 3, 2), None, [1, 2], [1, 0, 2, 3], [2, 1], 2),
            Case(X2, T(8, 1, 3, 3), groups=4, padding="valid"),
            Case(X2, W2, stride=2, padding="SAME"),
            Case(X2, W2, padding="SAME", dilation=2),
            Case(X2, W2, padding=[[0, 0], [0, 0], [1, 2], [0, 1]]),
            Case(T(2, 7, 9, 4), W2, padding=[[0, 0], [1, 2], [0, 1], [0, 0]], data_format="NHWC"),
            Case(T(1, 1, 1, 1), T(1, 1, 1, 1), T(1)),
        ],
        [
            Raises(ValueError, "4 channels", Case(X2, T(6, 3, 3, 3))),
            Raises(ValueError, "groups", Case(X2, T(5, 2, 3, 3), groups=2)),
            Raises(ValueError, "bias", Case(X2, W2, T(5))),
            Raises(ValueError, "stride", Case(X2, W2, stride=0)),
            Raises(ValueError, "negative", Case(X2, W2, padding=-1)),
            Raises(ValueError, "padding", Case(X2, W2, padding=[1, 2, 3])),
            Raises(ValueError, "padding", Case(X2, W2, padding="full")),
            Raises(ValueError, "batch", Case(X2, W2, padding=[[1, 0], [0, 0], [0, 0], [0, 0]])),
            Raises(ValueError, "data_format", Case(X2, W2, data_format="NCL")),
            Raises(ValueError, "longer", Case(X2, T(6, 4, 9, 2))),
        ],
        tol=2,
    ),
    row(
        "conv3d",
        conv,
        [
            Case(X3, T(3, 4, 2, 3, 2), T(3), [1, 2, 1], [1, 0, 1]),
            Case(T(1, 4, 5, 6, 4), T(2, 2, 2, 2, 2), groups=2, dilation=2, data_format="NDHWC"),
        ],
        tol=2,
    ),
    row(
        "conv1d_transpose",
        conv_transpose,
        [
            Case(X1, T(4, 3, 3), T(3), 2, 1, 1),
            Case(T(2, 9, 4), T(4, 3, 2), groups=2, dilation=3, data_format="NLC"),
        ],
    ),
    row(
        "conv2d_transpose",
        conv_transpose,
        [
            Case(X2, T(4, 3, 4, 4), T(3), 2, 1),
            Case(X2, T(4, 1, 3, 3), None, [2, 3], [1, 0, 2, 1], [1, 2], groups=4),
            Case(X2, T(4, 3, 3, 2), stride=2, output_size=[16, 19], dilation=[1, 2], groups=2),
            Case(T(2, 7, 8, 4), T(4, 3, 3, 3), stride=2, padding="SAME", data_format="NHWC"),
        ],
        [
            Raises(ValueError, "4 channels", Case(X2, W2)),
            Raises(ValueError, "output_padding", Case(X2, T(4, 3, 2, 2), output_padding=1)),
            Raises(ValueError, "from 8 to 8", Case(X2, T(4, 3, 2, 2), output_size=[9, 10])),
            Raises(ValueError, "negative size", Case(X2, T(4, 3, 2, 2), padding=5)),
        ],
        tol=2,
    ),
    row(
        "conv3d_transpose",
        conv_transpose,
        [Case(X3, T(4, 2, 2, 3, 2), T(4), [1, 2, 2], [0, 1, 0], groups=2)],
    ),
    row("max_pool1d", max_pool, [Case(X1, 3, 2, 1), Case(X1, 2, None, 0, True, True)]),
    row(
        "max_pool2d",
        max_pool,
        [
            Case(X2, 3, 2, 1),
            Case(X2, 2),
            Case(X2, [3, 2], [1, 2], [1, 0], True, True),
            Case(T(2, 7, 9, 4), 2, 2, "SAME", data_format="NHWC"),
            Case(T(1, 2, 2, 2), 3),
            Case(T(1, 2, 18, 19), 17, 1),
            Case(X2, 1 << 24),
            Case(TIES, 3, 2, 1, True).using(grad=0),
            Case(NOT_FINITE, 2, 1, 1, True).using(grad=0),
        ],
        [
            Raises(ValueError, "kernel_size", Case(X2, 0)),
            Raises(ValueError, "ceil_mode", Case(X2, 2, padding="valid", ceil_mode=True)),
            Raises(ValueError, "return_mask", Case(X2, 2, return_mask=True, data_format="NHWC")),
            Raises(ValueError, "longer", Case(X2, 9, 1)),
        ],
        kernels=1,
    ),
    row("max_pool3d", max_pool, [Case(X3, 2), Case(X3, [2, 3, 3], 2, [0, 1, 1], True)]),
    row(
        "avg_pool1d",
        avg_pool,
        [Case(X1, 3, 2, 1), Case(X1, 4, 2, 1, exclusive=False, ceil_mode=True)],
    ),
    row(
        "avg_pool2d",
        avg_pool,
        [
            Case(X2, 2),
            Case(X2, 3, 2, 1),
            Case(X2, [2, 3], 2, [0, 1], exclusive=False, ceil_mode=True),
            Case(X2, 3, 1, [0, 2, 1, 0], exclusive=False),
            Case(X2, 3, 2, 1, divisor_override=5),
            Case(T(2, 7, 9, 4), 2, 2, "SAME", data_format="NHWC"),
            Case(T(1, 2, 2, 2), 3),
            Case(T(1, 2, 2, 3), 9, 9, [2, 0, 1, 1], exclusive=False),
        ],
        [Raises(ValueError, "divisor_override", Case(X2, 2, divisor_override=0))],
        kernels=1,
    ),
    row("avg_pool3d", avg_pool, [Case(X3, 2, ceil_mode=True), Case(X3, 3, 2, 1, exclusive=False)]),
    row("adaptive_avg_pool1d", adaptive_avg_pool, [Case(X1, 4), Case(X1, 1), Case(X1, 11)]),
    row(
        "adaptive_avg_pool2d",
        adaptive_avg_pool,
        [
            Case(X2, 1),
            Case(T(2, 9, 7, 10), [3, 4]),
            Case(T(2, 7, 9, 4), [None, 3], data_format="NHWC"),
            Case(T.of([[[[np.inf, 1, 2, 3]]]]), [1, 2]).using(grad=0),
        ],
        [Raises(ValueError, "output_size", Case(X2, [1, -2]))],
    ),
    row("adaptive_avg_pool3d", adaptive_avg_pool, [Case(X3, [2, 4, 3]), Case(X3, 1)]),
    row("adaptive_max_pool1d", adaptive_max_pool, [Case(X1, 4), Case(X1, 1, True)]),
    row(
        "adaptive_max_pool2d",
        adaptive_max_pool,
        [
            Case(T(2, 9, 7, 10), [3, 4], True),
            Case(X2, 1),
            Case(TIES, [None, 2], True).using(grad=0),
        ],
    ),
    row("adaptive_max_pool3d", adaptive_max_pool, [Case(X3, [2, 4, 3], True)]),
    row(
        "unfold",
        unfold,
        [Case(X2, 3), Case(X2, [2, 3], [2, 1], [1, 0, 2, 3], [1, 2]), Case(X2, 2, 2, [0, 1])],
        [Raises(ValueError, "do not fit", Case(X2, 8))],
    ),
    row(
        "fold",
        fold,
        [
            Case(T(2, 12, 12), [4, 5], 2),
            Case(T(2, 12, 12), [4, 5], [2, 3], [2, 1], [1, 0, 2, 3], [1, 2]),
        ],
        [Raises(ValueError, "for these patches", Case(T(2, 12, 11), [4, 5], 2))],
    ),
]
