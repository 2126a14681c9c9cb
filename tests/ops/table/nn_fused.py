"""The fused functions of language models, and attention under masks from indices."""

import numpy as np
from harness import WIDE_FLOATS, Case, T
from scipy import special
from table.nn_dense import attention
from table.nn_margin import ints, row

FUSED = "incubate.nn.functional."
QKV = T(2, 3, 4, 5), T(2, 6, 2, 5), T(2, 6, 2, 7)
PACKED = T(5, 4, 3), T(6, 2, 3), T(6, 2, 7), ints(0, 2, 5), ints(0, 4, 6)


def mean_of(x):
    return x.sum(-1, keepdims=True) / max(x.shape[-1], 1)


def inverse_root(x, epsilon):
    return (mean_of(x * x) + epsilon) ** -0.5


def rms_norm(x, weight, shift, epsilon, axis, bias, residual):
    total = x + bias + residual
    return total * inverse_root(total, epsilon) * weight + shift, total


def layer_norm(x, weight, shift, epsilon, alpha, axis, bias, residual):
    total = x + bias + alpha * residual
    mean = mean_of(total)
    inverse = inverse_root(total - mean, epsilon)
    return (total - mean) * inverse * weight + shift, total, mean.ravel(), inverse.ravel()


def bias_act(x, bias=None, act_method="gelu"):
    x = x if bias is None else x + bias
    gate, other = (x, 1) if act_method == "gelu" else np.split(x, 2, -1)
    return gate * (special.expit if act_method == "swiglu" else special.ndtr)(gate) * other


def ranged(q, k, v, starts=None, causal=False, left=-1):
    rows, columns = np.indices((q.shape[1], k.shape[1]))
    lag = rows + k.shape[1] - q.shape[1] - columns
    seen = ((lag >= 0) | (not causal)) & ((lag <= left) | (left < 0))
    if starts is not None:
        seen = seen & (rows < starts.swapaxes(2, 3))
    return attention(q, k, v, seen), None


def varlen(q, k, v, query_ends, key_ends):
    queries, keys = (
        np.searchsorted(ends, range(len(x)), "right")
        for ends, x in ((query_ends, q), (key_ends, k))
    )
    return attention(q, k, v, queries[:, None] == keys), None


ROWS = [
    row(
        FUSED + "fused_rms_norm_ext",
        lambda x, scale, e: (x * inverse_root(x, e) * scale, inverse_root(x, e).ravel()),
        Case(T(2, 3, 19), T(19), 0.1),
        bad=("19 values", Case(T(2, 19), T(18))),
        dtypes=WIDE_FLOATS,
    ),
    row(
        FUSED + "fused_rms_norm",
        rms_norm,
        Case(T(2, 3, 5), T(5), T(5), 0.1, 2, T(5), T(2, 3, 5)),
        bad=("residual", Case(T(2, 5), T(5), None, 0.1, residual=T(5))),
    ),
    row(
        FUSED + "fused_layer_norm",
        layer_norm,
        Case(T(2, 3, 5), T(5), T(5), 0.1, 2.0, 2, T(5), T(2, 3, 5)),
        bad=("bias", Case(T(2, 5), T(5), None, 0.1, bias=T(4))),
        dtypes=WIDE_FLOATS,
    ),
    row(
        FUSED + "fused_matmul_bias",
        lambda x, y, bias, transpose_x: x.T @ y + bias,
        Case(T(3, 2), T(3, 4), T(4), transpose_x=True),
        bad=("3", Case(T(2, 3), T(2, 4))),
    ),
    row(
        FUSED + "fused_bias_act",
        bias_act,
        Case(T(3, 8), T(8), act_method="swiglu"),
        Case(T(3, 8), act_method="geglu"),
        Case(T(3, 5), T(5)),
        bad=("act_method", Case(T(3, 8), act_method="tanh")),
    ),
    row(
        FUSED + "fused_dropout_add",
        lambda x, y, p, *_: x * (1 - p) + y,
        Case(T(3, 4), T(3, 4), 0.25, False, "downscale_in_infer"),
        bad=("from 0 to 1", Case(T(3), T(3), 1.5)),
    ),
    row(
        "_C_ops.ranged_attention",
        ranged,
        Case(*QKV, causal=True, left=2),
        Case(*QKV, np.tile(ints(3, 1, 2, 3, 0, 3), (2, 1, 1))[..., None], causal=True),
        bad=("startend_row_indices", Case(*QKV, np.zeros((2, 1, 5, 2), "int32"))),
    ),
    row(
        "_C_ops.varlen_attention",
        varlen,
        Case(*PACKED),
        bad=("cu_seqlens_k holds 9", Case(*PACKED[:4], ints(0, 4, 9))),
    ),
]
