"""The functions of layers, with PyTorch's arguments and layouts."""

from __future__ import annotations

from typing import TYPE_CHECKING

from proa import Tensor, _C_ops, softmax
from proa._modules import expose_ops
from proa.nn import functional as F
from proa.nn.layer.arguments import Sizes

if TYPE_CHECKING:
    from proa._stubs.compat_nn_functional import pad

expose_ops(__name__)
__all__ = ["linear", "pad", "scaled_dot_product_attention", "softmax", "unfold"]


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input @ weight.T + bias."""
    return _C_ops.linear_v2(input, weight, bias, True)


def unfold(
    input: Tensor, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
) -> Tensor:
    """The patches of images, as columns."""
    return F.unfold(input, kernel_size, stride, padding, dilation)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Attention over [batch, heads, steps, features]."""
    query, key, value = (x.swapaxes(-3, -2) for x in (query, key, value))
    return F.scaled_dot_product_attention(
        query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
    ).swapaxes(-3, -2)
