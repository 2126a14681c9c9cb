"""Which ops run in which precision. The lists hold the names of Paddle's ops."""

from __future__ import annotations

from collections.abc import Set
from typing import Any

from proa import _core


def _names(text: str) -> set[str]:
    return set(text.split())


WHITE_LIST = _names(
    "conv2d einsum flash_attn fused_gemm_epilogue fused_rotary_position_embedding linear_v2 matmul "
    "matmul_v2 max_pool2d_with_index mul"
)
FP16_WHITE_LIST = WHITE_LIST | _names(
    "fake_quantize_dequantize_abs_max fake_quantize_dequantize_moving_average_abs_max "
    "fused_attention fused_feedforward"
)
BLACK_LIST = _names(
    "acos asin atanh cosh cross_entropy cumprod cumsum dist erfinv exp expm1 frobenius_norm "
    "group_norm hsigmoid_loss huber_loss layer_norm log log10 log2 log_loss log_softmax "
    "margin_cross_entropy mean nll_loss pow reciprocal reduce_mean reduce_prod reduce_sum renorm "
    "rsqrt sigmoid_cross_entropy_with_logits sinh softmax softmax_with_cross_entropy softmin "
    "softplus square tan tanh_shrink triplet_margin_loss"
)
#: These stay in float32 at O2 as well.
EXTRA_BLACK_LIST = _names(
    "bicubic_interp_v2 bilinear_interp_v2 linear_interp_v2 lookup_table_v2 nearest_interp_v2 "
    "scatter trilinear_interp_v2"
)

# The ops of proa that count as each of Paddle's. Any other goes by its own name. Where Paddle
# composes a function, it counts as the part that decides the dtype of its result.
_COUNT_AS = {
    "bicubic_interp_v2": "bicubic_interp",
    "bilinear_interp_v2": "bilinear_interp interpolate upsample",
    "conv2d": "conv1d",
    "conv2d_transpose": "conv1d_transpose",
    "elementwise_add": "add",
    "elementwise_div": "divide true_divide",
    "elementwise_max": "maximum",
    "elementwise_min": "minimum",
    "elementwise_mul": "multiply",
    "elementwise_sub": "subtract",
    "flash_attn": "flash_attention multi_head_attention ranged_attention "
    "scaled_dot_product_attention varlen_attention",
    "fused_gemm_epilogue": "fused_linear fused_matmul_bias",
    "huber_loss": "smooth_l1_loss",
    "linear_interp_v2": "linear_interp",
    "linear_v2": "linear",
    "lookup_table_v2": "embedding",
    "matmul_v2": "inner matmul mm tensordot",
    "nearest_interp_v2": "nearest_interp",
    "pool2d": "adaptive_avg_pool1d adaptive_avg_pool2d avg_pool1d avg_pool2d max_pool1d max_pool2d",
    "max_pool2d_with_index": "adaptive_max_pool1d adaptive_max_pool2d",
    "pow": "pow_operator",
    "reduce_max": "max",
    "reduce_mean": "binary_cross_entropy cosine_embedding_loss ctc_loss dice_loss "
    "gaussian_nll_loss hinge_embedding_loss kl_div l1_loss margin_ranking_loss mean mse_loss "
    "multi_label_margin_loss multi_label_soft_margin_loss multi_margin_loss npair_loss "
    "poisson_nll_loss soft_margin_loss triplet_hinge",
    "reduce_min": "min",
    "reduce_prod": "prod",
    "reduce_sum": "cosine_similarity nanmean nansum rnnt_loss sum vecdot",
    "sigmoid_cross_entropy_with_logits": "binary_cross_entropy_with_logits sigmoid_focal_loss",
    "softmax_with_cross_entropy": "cross_entropy cross_entropy_with_softmax",
    "square": "square_error_cost",
    "sum": "add_n",
    "tanh_shrink": "tanhshrink",
    "trilinear_interp_v2": "trilinear_interp",
}
_PADDLE_NAMES = {own: name for name, ops in _COUNT_AS.items() for own in ops.split()}

# These copy, convert or clip, or take only a dtype and a shape from their argument.
_UNCHANGED = _names(
    "add_squares assign cast clone empty_like full_like limit_norm new_full new_ones new_zeros "
    "ones_like rand_like randint_like randn_like zeros_like"
)
# Their weights and statistics neither decide the dtype, nor take it.
_FIRST_ONLY = _names("batch_norm layer_norm")
# Paths, or their starts, of the ops that take no half dtype.
_NEVER_HALF = ("fft.", "linalg.", "signal.", "complex", "inverse", "polar")


def white_list() -> dict[str, dict[str, set[str]]]:
    """The ops that run in the half dtype, by that dtype and by level."""
    by_dtype = {"float16": FP16_WHITE_LIST, "bfloat16": WHITE_LIST}
    return {dtype: dict.fromkeys(("OD", "O1", "O2"), ops) for dtype, ops in by_dtype.items()}


def black_list() -> dict[str, dict[str, set[str]]]:
    """The ops that run in float32, by the half dtype and by level."""
    by_level = {"OD": set(), "O1": BLACK_LIST | EXTRA_BLACK_LIST, "O2": EXTRA_BLACK_LIST}
    return dict.fromkeys(("float16", "bfloat16"), by_level)


def paddle_name(name: str) -> str:
    return _PADDLE_NAMES.get(name, name)


def rules(white: Set[str], black: Set[str], otherwise: Any) -> list[tuple[Any, bool]]:
    """For each op of the table: its precision, and whether that is for its first argument alone."""
    found = []
    for op in _core.op_table():
        own = op.paths[0].rpartition(".")[2]
        if op.is_view or own in _UNCHANGED:
            precision = _core.Precision.unchanged
        elif paddle_name(own) in black or op.paths[0].startswith(_NEVER_HALF):
            precision = _core.Precision.full
        else:
            precision = _core.Precision.half if paddle_name(own) in white else otherwise
        found.append((precision, own in _FIRST_ONLY))
    return found
