"""Norms that add a bias and a residual first, and may round to int8 afterwards."""

from __future__ import annotations

from typing import Any

import proa
from proa import Tensor
from proa.nn import functional as F


def _summed(x: Tensor, bias: Tensor | None, residual: Tensor | None, alpha: float = 1) -> Tensor:
    if residual is not None:
        x = x + (residual if alpha == 1 else residual * alpha)
    return x if bias is None else x + bias


def _quantized(x: Tensor, scale: float, round_type: int, most: float, least: float) -> Tensor:
    if scale <= 0:
        return x
    x = x.astype("float32") * (scale * most)
    levels = x.round() if round_type == 0 else x.sign() * (x.abs() + 0.5).floor()
    return levels.clip(least, most).astype("int8")


def fused_layer_norm(
    x: Tensor,
    norm_weight: Tensor | None,
    norm_bias: Tensor | None,
    epsilon: float,
    residual_alpha: float = 1.0,
    begin_norm_axis: int = 1,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    quant_scale: float = -1,
    quant_round_type: int = 0,
    quant_max_bound: float = 0,
    quant_min_bound: float = 0,
) -> tuple[Tensor, Any, Tensor, Tensor]:
    """`layer_norm` of x + bias + residual_alpha * residual, unless it has no weight and no bias.

    Also returns that sum if there is a residual, and each row's mean and inverse deviation.
    """
    out = total = _summed(x, bias, residual, residual_alpha)
    if norm_weight is not None or norm_bias is not None:
        out = F.layer_norm(total, x.shape[begin_norm_axis:], norm_weight, norm_bias, epsilon)
    rows = total.detach().flatten(begin_norm_axis).astype("float32")
    return (
        _quantized(out, quant_scale, quant_round_type, quant_max_bound, quant_min_bound),
        None if residual is None else total,
        rows.mean(-1).flatten(),
        proa.rsqrt(rows.var(-1, unbiased=False) + epsilon).flatten(),
    )


def fused_rms_norm(
    x: Tensor,
    norm_weight: Tensor,
    norm_bias: Tensor | None,
    epsilon: float,
    begin_norm_axis: int = 1,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    quant_scale: float = -1,
    quant_round_type: int = 0,
    quant_max_bound: float = 0,
    quant_min_bound: float = 0,
) -> tuple[Tensor, Any]:
    """`rms_norm` of x + bias + residual, plus `norm_bias`; and that sum if there is a residual."""
    total, shape = _summed(x, bias, residual), x.shape[begin_norm_axis:]
    out, _ = F.rms_norm(total, shape, norm_weight, epsilon)
    if norm_bias is not None:
        out = out + norm_bias.reshape(shape).astype(out.dtype)
    out = _quantized(out, quant_scale, quant_round_type, quant_max_bound, quant_min_bound)
    return out, None if residual is None else total
