"""Multi-head attention, and its caches for decoding."""

from __future__ import annotations

from typing import Any, NamedTuple

import proa
from proa import Tensor, _C_ops
from proa.nn import functional as F
from proa.nn.layer.arguments import check_rank, size_of
from proa.nn.layer.common import Linear
from proa.nn.layer.layers import Layer
from proa.nn.param_attr import AttrLike

__all__ = ["MultiHeadAttention"]


def _convert_attention_mask(attn_mask: Tensor | None, dtype: Any) -> Any:
    """The mask as amounts to add to the scores: false and 0 become very negative."""
    if attn_mask is None:
        return None
    amounts = attn_mask.astype(dtype)
    return amounts if attn_mask.is_floating_point() else (amounts - 1.0) * 1e9


class MultiHeadAttention(Layer):
    """Attention over inputs of shape [batch, length, width].

    It returns the output alone, or a tuple that goes on with the weights if `need_weights`, and
    with the new cache if it was given one.

    >>> queries, memory = paddle.ones([2, 5, 32]), paddle.ones([2, 9, 32])
    >>> nn.MultiHeadAttention(32, num_heads=4)(queries, memory, memory).shape
    paddle.Size([2, 5, 32])
    """

    class Cache(NamedTuple):
        """The keys and values of earlier steps, which each call extends."""

        k: Tensor
        v: Tensor

    class StaticCache(NamedTuple):
        """The keys and values of a fixed memory, which take the place of a call's own."""

        k: Tensor
        v: Tensor

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        kdim: int | None = None,
        vdim: int | None = None,
        need_weights: bool = False,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
    ) -> None:
        super().__init__()
        if embed_dim <= 0 or num_heads <= 0 or embed_dim % num_heads:
            raise AssertionError(
                "MultiHeadAttention: embed_dim must be a positive multiple of num_heads, "
                f"got {embed_dim} and {num_heads}"
            )
        self.embed_dim = embed_dim
        self.kdim = embed_dim if kdim is None else kdim
        self.vdim = embed_dim if vdim is None else vdim
        self.num_heads = num_heads
        self.head_dim = embed_dim // num_heads
        self.dropout = dropout
        self.need_weights = need_weights
        self.q_proj = Linear(embed_dim, embed_dim, weight_attr, bias_attr)
        self.k_proj = Linear(self.kdim, embed_dim, weight_attr, bias_attr)
        self.v_proj = Linear(self.vdim, embed_dim, weight_attr, bias_attr)
        self.out_proj = Linear(embed_dim, embed_dim, weight_attr, bias_attr)

    def _split_heads(self, x: Tensor) -> Tensor:
        check_rank(self, x, 3)
        return x.unflatten(2, [self.num_heads, self.head_dim]).transpose([0, 2, 1, 3])

    def compute_kv(self, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """The projected keys and values, as [batch, heads, length, head_dim]."""
        return self._split_heads(self.k_proj(key)), self._split_heads(self.v_proj(value))

    def _prepare_qkv(
        self, query: Tensor, key: Tensor, value: Tensor, cache: Any = None
    ) -> tuple[Any, ...]:
        q = self._split_heads(self.q_proj(query))
        k, v = cache if isinstance(cache, self.StaticCache) else self.compute_kv(key, value)
        if isinstance(cache, self.Cache):
            k, v = cache = self.Cache(proa.concat([cache.k, k], 2), proa.concat([cache.v, v], 2))
        return (q, k, v) if cache is None else (q, k, v, cache)

    def gen_cache(self, key: Tensor, value: Tensor | None = None, type: Any = Cache) -> Any:
        """A StaticCache of the projections; or a Cache, which is empty if there is no `value`."""
        if type is self.StaticCache:
            return self.StaticCache(*self.compute_kv(key, key if value is None else value))
        if value is None:
            shape = [size_of(key, 0), self.num_heads, 0, self.head_dim]
            key = value = proa.zeros(shape, key.dtype, device=key.place)
        return self.Cache(key, value)

    def _is_plain(self) -> bool:
        """Whether nothing sees the heads or the weights, so that one op can do all."""
        own = vars(MultiHeadAttention)
        return not self.need_weights and all(
            getattr(getattr(self, name), "__func__", None) is own[name]
            for name in ("_prepare_qkv", "compute_kv")
        )

    def forward(
        self,
        query: Tensor,
        key: Tensor | None = None,
        value: Tensor | None = None,
        attn_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        key = query if key is None else key
        value = query if value is None else value
        if cache is None and self._is_plain():
            heads = self.q_proj(query), self.k_proj(key), self.v_proj(value)
            mask = _convert_attention_mask(attn_mask, query.dtype)
            # Only a call that drops weights draws from the generator.
            dropout = (self.dropout, True) if self.dropout and self.training else ()
            return self.out_proj(
                _C_ops.multi_head_attention(*heads, mask, self.num_heads, self.head_dim, *dropout)
            )
        q, k, v, *new_cache = self._prepare_qkv(query, key, value, cache)
        scores = proa.matmul(q * self.head_dim**-0.5, k, transpose_y=True)
        if attn_mask is not None:
            scores = scores + _convert_attention_mask(attn_mask, scores.dtype)
        weights = F.softmax(scores)
        if self.dropout and self.training:
            weights = F.dropout(weights, self.dropout)
        output = self.out_proj(proa.matmul(weights, v).transpose([0, 2, 1, 3]).flatten(2))
        extras = [weights, *new_cache] if self.need_weights else new_cache
        return (output, *extras) if extras else output
