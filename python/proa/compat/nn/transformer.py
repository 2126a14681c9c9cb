"""Attention as a layer."""

from __future__ import annotations

from typing import Any

import proa
from proa import Tensor, nn
from proa.compat.nn.basic import Linear
from proa.compat.nn.functional import linear, scaled_dot_product_attention
from proa.nn import functional as F
from proa.nn.initializer import XavierNormal
from proa.nn.layer.arguments import refusal


class MultiheadAttention(nn.Layer):
    """Attention over [steps, batch, features], unless `batch_first`. A mask is True to hide."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(dtype=proa.get_default_dtype() if dtype is None else dtype)
        if num_heads <= 0 or embed_dim % num_heads:
            raise refusal(self, "num_heads", f"a divisor of {embed_dim}", num_heads)
        self.embed_dim, self.kdim, self.vdim = embed_dim, kdim or embed_dim, vdim or embed_dim
        self.num_heads, self.head_dim, self.dropout = num_heads, embed_dim // num_heads, dropout
        self.add_bias_kv, self.add_zero_attn = add_bias_kv, add_zero_attn
        self.batch_first = batch_first

        def made(wanted: bool, *shape: int, is_bias: bool = True, first: Any = None) -> Any:
            attr = None if wanted else False
            return self.create_parameter(shape, attr, dtype, is_bias, first, device)

        joint = self.kdim == self.vdim == embed_dim
        self.in_proj_weight = made(joint, 3 * embed_dim, embed_dim, is_bias=False)
        self.q_proj_weight, self.k_proj_weight, self.v_proj_weight = (
            made(not joint, embed_dim, width, is_bias=False)
            for width in (embed_dim, self.kdim, self.vdim)
        )
        self.in_proj_bias = made(joint and bias, 3 * embed_dim)
        self.q_proj_bias, self.k_proj_bias, self.v_proj_bias = (
            made(bias and not joint, embed_dim) for _ in "qkv"
        )
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        self.bias_k, self.bias_v = (
            made(add_bias_kv, 1, 1, embed_dim, first=XavierNormal()) for _ in "kv"
        )

    def _by_head(self, query: Tensor, key: Tensor, value: Tensor) -> list[Tensor]:
        weights = self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
        biases = self.q_proj_bias, self.k_proj_bias, self.v_proj_bias
        weights = weights if self.in_proj_weight is None else self.in_proj_weight.chunk(3)
        biases = biases if self.in_proj_bias is None else self.in_proj_bias.chunk(3)
        parts = list(map(linear, (query, key, value), weights, biases))
        for place, extra in ((1, self.bias_k), (2, self.bias_v)):
            if extra is not None:
                parts[place] = proa.concat([parts[place], extra.expand_as(parts[place][:, :1])], 1)
            if self.add_zero_attn:
                parts[place] = F.pad(parts[place], [0, 0, 0, 1, 0, 0])
        return [x.unflatten(2, [self.num_heads, self.head_dim]).swapaxes(1, 2) for x in parts]

    def _added_mask(self, masks: list[Tensor], dtype: Any) -> Tensor | None:
        total = None
        for mask in masks:
            if mask.dtype == proa.bool:
                mask = proa.zeros_like(mask, dtype).masked_fill(mask, proa.finfo(dtype).min)
            total = mask.astype(dtype) if total is None else total + mask.astype(dtype)
        extra = self.add_bias_kv + self.add_zero_attn
        return total if total is None else proa.compat.nn.functional.pad(total, [0, extra])

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        batched, batch_axis = query.ndim == 3, 0 if self.batch_first else 1
        query, key, value = (
            x.swapaxes(0, batch_axis) if batched else x.unsqueeze(0) for x in (query, key, value)
        )
        if attn_mask is None and is_causal:
            attn_mask = (proa.ones_like(query[0, :, :1]) * proa.ones_like(key[0, :, 0])).triu(
                1
            ) != 0
        masks = [] if key_padding_mask is None else [key_padding_mask.unsqueeze([-2, -3])]
        if attn_mask is not None:
            by_head = attn_mask.ndim == 3
            masks.append(attn_mask.unflatten(0, [-1, self.num_heads]) if by_head else attn_mask)
        q, k, v = self._by_head(query, key, value)
        mask, chance = self._added_mask(masks, q.dtype), self.dropout if self.training else 0.0
        weights = None
        if need_weights:
            scores = proa.matmul(q, k, transpose_y=True) * self.head_dim**-0.5
            weights = F.dropout(F.softmax(scores if mask is None else scores + mask), chance)
            out = weights @ v
            weights = weights.mean(1) if average_attn_weights else weights
            weights = weights if batched else weights[0]
        else:
            out = scaled_dot_product_attention(q, k, v, mask, chance)
        out = self.out_proj(out.swapaxes(1, 2).flatten(2))
        return out.swapaxes(0, batch_axis) if batched else out[0], weights
