"""Variants of pooling, dropout, padding and dense layers; quantised weights; experts."""

import numpy as np
from harness import WIDE_FLOATS, Case, T, paddle
from scipy import special
from table.nn_dense import check_alpha_dropout
from table.nn_margin import ints, row
from table.saved import drawn, saved

F = paddle.nn.functional


def lp_pool(x, p, size):
    """For windows that tile the image."""
    shape = [*x.shape[:2], *(n for whole in x.shape[2:] for n in (whole // size, size))]
    windows, axes = x.reshape(shape), tuple(range(3, len(shape), 2))
    return windows.max(axes) if p == np.inf else (windows**p).sum(axes) ** (1 / p)


def fractional(*windows):
    """The windows of each axis are those that real Paddle takes."""

    def reference(x, *_):
        for axis, spans in enumerate(windows, 2):
            x = np.stack([x.take(range(*span), axis).max(axis) for span in spans], axis)
        return x

    return reference


def unpool(x, places, size, output_size=None):
    space = output_size or [n * size for n in x.shape[2:]]
    out = np.zeros((*x.shape[:2], np.prod(space)))
    np.put_along_axis(out, places.reshape(1, 2, -1), x.reshape(1, 2, -1), 2)
    return out.reshape(1, 2, *space)


def unpool_row(rank):
    ones = (1,) * (rank - 1)
    given = T(1, 2, *ones, 2), ints(0, 3, 1, 2).reshape(1, 2, *ones, 2)
    cases = Case(*given, 2), Case(*given, 2, output_size=[*(2,) * (rank - 1), 5])
    bad = "indices", Case(T(1, 2, *ones, 3), given[1], 2)
    return row(f"max_unpool{rank}d", unpool, *cases[: 2 if rank == 2 else 1], bad=bad)


def check_channels(out, x, p):
    kept = (out != 0).any(-1, keepdims=True)
    np.testing.assert_allclose(out, kept * x / (1 - p), rtol=2e-2)
    assert abs(kept.mean() - (1 - p)) < 0.1 and (kept != kept[:1]).any()


def check_alpha_channels(out, x, p):
    check_alpha_dropout(out, x, p)
    assert abs((out[..., 0] == out[..., 1]).mean() - p) < 0.06


def check_rrelu(out, x, lower, upper, training=True):
    np.testing.assert_array_equal(out[x >= 0], x[x >= 0])
    slopes, reach = out[x < 0] / x[x < 0], (upper - lower) / 2 * training
    np.testing.assert_allclose(
        [slopes.min() + reach, slopes.max() - reach], (lower + upper) / 2, atol=0.02
    )


def pad_from_last(x, pad, mode="constant", value=0):
    pairs = [(0, 0)] * (x.ndim - len(pad) // 2) + np.reshape(pad, (-1, 2))[::-1].tolist()
    return np.pad(x, pairs, mode, **{"constant_values": value} if mode == "constant" else {})


def linear_gradients(x, dout, dweight=None, dbias=None, multi_precision=True, has_bias=True):
    of_weight = np.einsum("abi,abo->io", x, dout)
    return [dweight + of_weight, dbias + dout.sum((0, 1))] * 2 if has_bias else of_weight


def packed(levels, bits, arch):
    """Where each level goes, element by element."""
    (rows, columns), run = levels.shape, 16 // bits
    k, n = np.indices(levels.shape)
    if arch == 70:
        place = k * columns + n - n % (2 * run) + n % 2 * run + n // 2 % run
    else:
        within = k % 64 - k % (8 * run) + k % 8 * run + k // 8 % run
        place = ((n // run * (rows // 64) + k // 64) * run + n % run) * 64 + within
    fields = np.empty(levels.size, "int64")
    fields[place] = levels + 2 ** (bits - 1)
    return (
        (fields if bits == 8 else fields[::2] + 16 * fields[1::2]).astype("int8").reshape(-1, rows)
    )


def quantized(bits, arch=80, groups=1):
    """A weight that its levels hold exactly; those as they are stored; and their scales."""
    highest = 2 ** (bits - 1) - 1
    levels = np.random.default_rng(bits).integers(-highest, highest, (128, 16))
    levels[::64] = highest
    scale = 2.0 ** -(np.arange(16 * groups) % 3 + bits).reshape(groups, 16)
    weight = levels * scale.repeat(128 // groups, 0)
    return weight, packed(levels, bits, arch), scale if groups > 1 else scale[0]


def quantize_case(bits, arch, groups):
    weight, *results = quantized(bits, arch, groups)
    case = Case(T.of(weight), f"weight_only_int{bits}", arch, 64 if groups > 1 else -1)
    return case.using(reference=lambda *_: results)


def llm_int8_linear(x, weight, bias, scale, threshold):
    large = abs(x) > threshold
    step = np.where(large, 0, abs(x)).max(-1, keepdims=True) / 127
    return np.where(large.any(0), x, np.round(x / step) * step) @ weight.T * scale + bias


def permuted(x, scale, routes, chances, *_, return_expert_indices=False, override_buffer_size=6):
    sources = np.array([0, -1, 1, 2, 0, -1] + [-1] * (override_buffer_size - 6))
    experts = np.where(sources < 0, -1, np.arange(len(sources)) // 2)
    shares = ((routes[sources] == experts[:, None]) * chances[sources]).sum(1) * (sources >= 0)
    rows = [
        None if each is None else each[sources] * (sources >= 0)[:, None] for each in (x, scale)
    ]
    return (
        rows[0],
        ROW_MAP,
        shares,
        rows[1],
        experts.astype("int32") if return_expert_indices else None,
    )


def unpermuted(x, rows, routes, chances, tokens, experts, mixed=True, weighted=False):
    own, sent = np.take_along_axis(rows, routes, 1), routes >= 0
    return (x[own] * (sent * chances[own] ** weighted)[..., None]).sum(1), chances[own] * sent


W8, STORED8, SCALE8 = quantized(8)
W4, STORED4, SCALE4 = quantized(4, 80, 2)
PLAIN = np.arange(-6, 6, dtype="int8").reshape(3, 4)
ROUTES, ROW_MAP = ints([0, 2], [1, -1], [-1, 1]), ints([0, -1, 4], [-1, 2, -1], [-1, 3, -1])
TOUCHING, APART = [(0, 2), (2, 5), (5, 8), (8, 11)], [(0, 2), (3, 5), (6, 8), (9, 11)]
VOLUME = [T(1, 2, 1, 1, 2), ints(0, 3, 1, 2).reshape(1, 2, 1, 1, 2), [2] * 3, [2] * 3, [0] * 3]

ROWS = [
    row(
        "lp_pool1d",
        lp_pool,
        Case(T(2, 3, 4, low=0.1), 3, 2),
        Case(T(2, 3, 4), np.inf, 2),
        bad=("norm_type", Case(T(2, 3, 4), 0, 2)),
    ),
    row(
        "lp_pool2d",
        lp_pool,
        Case(T(1, 2, 4, 6), 2, 2),
        bad=("norm_type", Case(T(1, 2, 4, 6), 0, 2)),
    ),
    saved(
        "lp_pool2d",
        lambda x, *_: F.lp_pool2d(x, 2, 2, 1, 1),
        [
            T(1, 2, 3, 3),
            [2, 2],
            [1, 1],
            [1, 1],
            False,
            True,
            "NCHW",
            "lp",
            False,
            False,
            "EXPLICIT",
            2.0,
        ],
        bad=(11, 0.0, "norm_type"),
    ),
    row(
        "fractional_max_pool2d",
        fractional(TOUCHING, TOUCHING),
        Case(T(1, 2, 11, 11), 4, None, 0.8),
        Case(T(1, 2, 11, 11), 4, 2, 0.8).using(reference=fractional(APART, APART)),
        bad=("do not fit", Case(T(1, 2, 3, 3), 4)),
    ),
    row(
        "fractional_max_pool3d",
        fractional([(0, 2), (2, 4)], [(0, 2), (1, 3)], APART),
        Case(T(1, 1, 4, 3, 11), [2, 2, 4], 2, 0.8),
        bad=("random_u", Case(T(1, 1, 4, 4, 4), 2, None, 1.5)),
        dtypes=WIDE_FLOATS,
    ),
    *map(unpool_row, (1, 2, 3)),
    saved(
        "unpool3d",
        lambda x, places, *_: F.max_unpool3d(x, places, 2),
        [*VOLUME, [2, 2, 4], "NCDHW"],
        bad=(6, "NDHWC", "data_format"),
    ),
    row(
        "dropout1d",
        None,
        Case(T(20, 20, 3), 0.3),
        bad=("axes|rank", Case(T(3))),
        check=check_channels,
        random=True,
    ),
    row(
        "feature_alpha_dropout",
        None,
        Case(T(30, 30, 2), 0.3),
        bad=("axes|rank", Case(T(3))),
        check=check_alpha_channels,
        random=True,
    ),
    row(
        "rrelu",
        None,
        Case(T(2, 200), 0.1, 0.5),
        Case(T(20), 0.1, 0.5, False),
        bad=("lower", Case(T(3), 0.5, 0.1)),
        check=check_rrelu,
        random=True,
    ),
    drawn(
        "rrelu",
        lambda x, lower, upper, _: F.rrelu(x, lower, upper),
        [T(20), 0.1, 0.5, False],
        (1, 0.9, "lower"),
    ),
    row(
        "zeropad2d",
        pad_from_last,
        Case(T(1, 2, 2, 3), [1, 0, 2, 1]),
        bad=("padding", Case(T(1, 2, 2, 3), [1, 2])),
    ),
    row(
        "compat.nn.functional.pad",
        pad_from_last,
        Case(T(2, 3), [1, 0, 2, 1], value=1.5),
        Case(T(2, 3), [1, 2], "reflect"),
        bad=("axes|rank", Case(T(3), [1, 1], "reflect")),
    ),
    row(
        "incubate.softmax_mask_fuse",
        lambda x, mask: special.softmax(x + mask, -1),
        Case(T(2, 2, 3, 4), T(2, 1, 3, 4)),
        bad=("shape", Case(T(2, 2, 3, 4), T(2, 1, 3, 3))),
    ),
    row(
        "incubate.softmax_mask_fuse_upper_triangle",
        lambda x: special.softmax(np.where(np.tri(*x.shape[2:]), x, -np.inf), -1),
        Case(T(1, 2, 3, 3)),
        bad=("axes|rank", Case(T(3, 3))),
    ),
    row(
        "incubate.nn.functional.fused_linear",
        lambda x, weight, bias, _: x @ weight.T + bias,
        Case(T(2, 3), T(4, 3), T(4), True),
        bad=("weight", Case(T(2, 3), T(4, 3))),
    ),
    saved(
        "fused_gemm_epilogue",
        lambda x, y, bias, *_: x @ y.T + bias,
        [T(2, 3), T(4, 3), T(4), False, True, "none"],
        bad=(5, "tanh", "activation"),
    ),
    row(
        "_C_ops.fused_linear_param_grad_add",
        linear_gradients,
        Case(T(2, 3, 4), T(2, 3, 5), T(4, 5), T(5)),
        Case(T(2, 3, 4), T(2, 3, 5), has_bias=False).using(
            updates=(), dtypes=("float16",), result="float32"
        ),
        bad=("so far", Case(T(2, 3, 4), T(2, 3, 5), T(5, 4), T(5))),
        updates=(2, 3),
        grad=0,
    ),
    row(
        "nn.quant.weight_quantize",
        lambda *_: [STORED8, SCALE8],
        Case(T.of(W8), "weight_only_int8", 80),
        quantize_case(4, 90, 2),
        quantize_case(8, 70, 2),
        quantize_case(4, 70, 1),
        bad=("multiples", Case(T(6, 4), arch=80)),
        dtypes=("float16", "float32"),
        grad=0,
    ),
    row(
        "nn.quant.weight_dequantize",
        lambda *_: W8,
        Case(STORED8, T.of(SCALE8)),
        Case(STORED4, T.of(SCALE4), "weight_only_int4", "float16", 64).using(
            reference=lambda *_: W4
        ),
        bad=("scale", Case(STORED8, T(3))),
        dtypes=("float16", "float32"),
        grad=0,
    ),
    row(
        "nn.quant.weight_only_linear",
        lambda x, weight, bias, *_: x @ W4 + bias,
        Case(T(2, 128), STORED4, T.of(np.arange(16)), T.of(SCALE4, grad=False), "int4", 80, 64),
        bad=("weight_scale", Case(T(2, 128), STORED8)),
    ),
    row(
        "nn.quant.llm_int8_linear",
        llm_int8_linear,
        Case(
            T.of([[0.3, 3, -1, 0.7], [0.9, 0.2, 0.1, -0.4]]),
            PLAIN,
            T.of([1, 2, 3]),
            T.of([1, 2, 4]),
            2.0,
        ),
        bad=("int8", Case(T(2, 4), T(3, 4), None, T(3))),
        grad=0,
    ),
    row(
        "moe_permute",
        permuted,
        Case(T(3, 4), None, ROUTES, T(3, 2), 3, [1, 2, 1], 2),
        Case(
            T(3, 4),
            T(3, 1),
            ROUTES,
            T(3, 2),
            3,
            [],
            2,
            return_expert_indices=True,
            override_buffer_size=8,
        ),
        bad=("tokens_per_expert", Case(T(3, 4), None, ROUTES, T(3, 2), 3, [1, 1, 1], 1)),
        dtypes=("float32", "float64", "bfloat16"),
    ),
    row(
        "moe_unpermute",
        unpermuted,
        Case(T(6, 4), ROW_MAP, ROUTES, T(6), 3, 3),
        Case(T(6, 4), ROW_MAP, ROUTES, T(6), 3, 3, True, True),
        bad=("rowmap", Case(T(4, 4), ROW_MAP, ROUTES, T(4), 3, 3)),
        dtypes=("float32", "float64", "bfloat16"),
    ),
]
