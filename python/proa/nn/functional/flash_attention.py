"""Attention under many kinds of mask, over `scaled_dot_product_attention`.

Tensors are [batch, steps, heads, features]. With sequences of varying length they are [steps,
heads, features], and `cu_seqlens` holds 0 and the end of each sequence. A query that may see no key
gives zeros.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import proa
from proa import Tensor
from proa.nn import functional as F
from proa.nn.functional import scaled_dot_product_attention
from proa.nn.layer.arguments import size_of

__all__ = [
    "flash_attention",
    "flash_attention_v3_varlen",
    "flash_attn_qkvpacked",
    "flash_attn_unpadded",
    "flash_attn_varlen_qkvpacked",
    "flashmask_attention",
    "scaled_dot_product_attention",
    "sparse_attention",
]

_BLOCK = 128


def _refuse(caller: str, **arguments: Any) -> None:
    for name, value in arguments.items():
        if isinstance(value, Tensor) or value:
            raise NotImplementedError(f"{caller}: {name} is not supported")


def _positions(x: Tensor, axis: int) -> Tensor:
    return proa.arange(size_of(x, axis), dtype="int64", device=x.place)


def _both(*masks: Tensor | None) -> Tensor | None:
    given = [mask for mask in masks if mask is not None]
    return functools.reduce(operator.and_, given) if given else None


def _band(lag: Tensor, causal: bool, left: int = -1, right: int = -1) -> Tensor | None:
    """Where a key is at most `left` steps before its query and `right` after. -1 is no limit."""
    right = 0 if causal else right
    return _both(lag <= left if left >= 0 else None, lag >= -right if right >= 0 else None)


def _for_each_head(x: Tensor, axis: int, query: Tensor) -> Tensor:
    return x if x.shape[axis] == 1 else x.repeat_interleave(query.shape[2] // x.shape[axis], axis)


def _scores(
    query: Tensor, key: Tensor, seen: Tensor | None, scale: float | None, softcap: float = 0
) -> Tensor:
    """[batch, heads, queries, keys], in float32 or wider."""
    wide = "float64" if query.dtype == proa.float64 else "float32"
    keys = _for_each_head(key, 2, query).astype(wide).transpose([0, 2, 3, 1])
    scores = query.astype(wide).transpose([0, 2, 1, 3]) @ keys
    scores = scores * (query.shape[-1] ** -0.5 if scale is None else scale)
    if softcap:
        scores = proa.tanh(scores / softcap) * softcap
    return scores if seen is None else scores.masked_fill(~seen, -math.inf)


def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    seen: Tensor | None,
    scale: float | None,
    dropout: float = 0,
    with_weights: bool = False,
    softcap: float = 0,
) -> tuple[Tensor, Any]:
    """The result, and the weights if they are wanted. `seen` is [batch, heads, queries, keys]."""
    weights = blind = None
    if seen is not None:
        blind = ~seen.any(-1, keepdim=True)
        seen = seen | blind
    if with_weights or softcap:
        weights = F.dropout(F.softmax(_scores(query, key, seen, scale, softcap)), dropout)
        weights = (weights if blind is None else weights.masked_fill(blind, 0)).astype(query.dtype)
        out = weights @ _for_each_head(value, 2, query).transpose([0, 2, 1, 3])
        return out.transpose([0, 2, 1, 3]), weights if with_weights else None
    out = scaled_dot_product_attention(query, key, value, seen, dropout, scale=scale)
    return out if blind is None else out.masked_fill(blind.transpose([0, 2, 1, 3]), 0), None


def _dropout(caller: str, chance: float, training: bool, seed_offset: Any, rng_name: str) -> float:
    if training and chance:
        _refuse(caller, fixed_seed_offset=seed_offset, rng_name=rng_name)
    return chance if training else 0


def _unpacked(qkv: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    return qkv[..., :-2, :, :].flatten(-3, -2), qkv[..., -2, :, :], qkv[..., -1, :, :]


def flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    *,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
    softmax_scale: float | None = None,
) -> tuple[Tensor, Any]:
    """Attention, and its weights or None. With `causal`, query i sees the keys up to i."""
    chance = _dropout("flash_attention", dropout, training, fixed_seed_offset, rng_name)
    if not return_softmax:
        options: dict[str, Any] = {"is_causal": causal, "scale": softmax_scale}
        return scaled_dot_product_attention(query, key, value, None, chance, **options), None
    seen = _band(_positions(query, 1).reshape([1, 1, -1, 1]) - _positions(key, 1), causal)
    return _attend(query, key, value, seen, softmax_scale, chance, True)


def flash_attn_qkvpacked(
    qkv: Tensor,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    *,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Any]:
    """`flash_attention` of [batch, steps, groups + 2, heads, features]: queries, key, value."""
    chance = _dropout("flash_attn_qkvpacked", dropout, training, fixed_seed_offset, rng_name)
    return flash_attention(*_unpacked(qkv), chance, causal, return_softmax)


class _Sequences:
    """For each step of `x`: its sequence, how many more steps that has, and whether it is used."""

    def __init__(self, x: Tensor, ends: Tensor, used: Tensor | None = None, room: int = 0) -> None:
        steps, ends = _positions(x, 0), ends.astype("int64")
        lengths = ends[1:] - ends[:-1] if used is None else used.astype("int64")
        self.number = steps // room if room else proa.searchsorted(ends[1:], steps, right=True)
        start = self.number * room if room else ends[self.number]
        self.left = F.pad(lengths, [0, 1])[self.number] - (steps - start)

    def seeing(self, keys: _Sequences, causal: bool, window: Sequence[int] = ()) -> Tensor | None:
        """The last query of a sequence stands level with its last key."""
        number, left = self.number.reshape([1, 1, -1, 1]), self.left.reshape([1, 1, -1, 1])
        together = (number == keys.number) & (left > 0) & (keys.left > 0)
        return _both(together, _band(keys.left - left, causal, *window))


def flash_attn_unpadded(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    scale: float,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
) -> tuple[Tensor, None]:
    """Attention within each of some sequences that lie end to end."""
    _refuse("flash_attn_unpadded", return_softmax=return_softmax)
    chance = _dropout("flash_attn_unpadded", dropout, training, fixed_seed_offset, rng_name)
    seen = _Sequences(query, cu_seqlens_q).seeing(_Sequences(key, cu_seqlens_k), causal)
    return _attend(query[None], key[None], value[None], seen, scale, chance)[0][0], None


def flash_attn_varlen_qkvpacked(
    qkv: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    scale: float,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    varlen_padded: bool = True,
    training: bool = True,
    name: str | None = None,
) -> tuple[Tensor, None]:
    """`flash_attn_unpadded`, packed. If `varlen_padded`, each sequence has `max_seqlen` steps."""
    _refuse("flash_attn_varlen_qkvpacked", return_softmax=return_softmax)
    chance = _dropout("flash_attn_varlen_qkvpacked", dropout, training, fixed_seed_offset, rng_name)
    queries = _Sequences(qkv, cu_seqlens_q, room=max_seqlen_q * varlen_padded)
    keys = _Sequences(qkv, cu_seqlens_k, room=max_seqlen_k * varlen_padded)
    return _attend(*_unpacked(qkv[None]), queries.seeing(keys, causal), scale, chance)[0][0], None


def flash_attention_v3_varlen(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    seqused_q: Tensor | None = None,
    seqused_k: Tensor | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    qv: Tensor | None = None,
    q_descale: Tensor | None = None,
    k_descale: Tensor | None = None,
    v_descale: Tensor | None = None,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    num_splits: int = 1,
    pack_gqa: bool | None = None,
    sm_margin: int = 0,
) -> tuple[Tensor, Tensor]:
    """`flash_attn_unpadded`, and the log-sum-exp of the scores as [heads, steps]."""
    scales = {"q_descale": q_descale, "k_descale": k_descale, "v_descale": v_descale}
    _refuse("flash_attention_v3_varlen", qv=qv, **scales)
    keys = _Sequences(key, cu_seqlens_k, seqused_k)
    seen = _Sequences(query, cu_seqlens_q, seqused_q).seeing(keys, causal, window_size)
    out, _ = _attend(query[None], key[None], value[None], seen, softmax_scale, softcap=softcap)
    scores = _scores(query[None].detach(), key[None].detach(), seen, softmax_scale, softcap)
    return out[0], scores.logsumexp(-1)[0]


def _outside_ranges(ranges: Tensor, row: Tensor, causal: bool) -> Tensor:
    edges = [row >= edge.unsqueeze(2) for edge in ranges.unbind(-1)]
    if len(edges) not in ((1, 2) if causal else (2, 4)):
        raise ValueError(
            f"flashmask_attention: startend_row_indices of shape {list(ranges.shape)} "
            f"does not suit causal={causal}"
        )
    if len(edges) == 4:
        return (~edges[0] | edges[1]) & (~edges[2] | edges[3])
    if len(edges) == 1:
        return ~edges[0]
    return ~edges[0] | edges[1] if causal else ~edges[0] & edges[1]


def flashmask_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    startend_row_indices: Tensor | None = None,
    *,
    dropout: float = 0.0,
    causal: bool = False,
    window_size: int | Sequence[int] | None = None,
    return_softmax_lse: bool = False,
    return_seed_offset: bool = False,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
    softmax_scale: float | None = None,
    block_mask: Tensor | None = None,
) -> Any:
    """Attention in which each key is hidden from ranges of queries.

    `startend_row_indices` is [batch, heads, keys, n]. If `causal`, it holds a start, or a start and
    an end. Otherwise it holds the start of a last range and the end of a first one, or the start
    and end of each of two. `block_mask` is 0 for each hidden block of 128 by 128.
    """
    _refuse("flashmask_attention", return_seed_offset=return_seed_offset)
    chance = _dropout("flashmask_attention", dropout, training, fixed_seed_offset, rng_name)
    row, column = _positions(query, 1).reshape([1, 1, -1, 1]), _positions(key, 1)
    window = [window_size] * 2 if isinstance(window_size, int) else window_size or ()
    seen = _band(row - column + (size_of(key, 1) - size_of(query, 1)), causal, *window)
    if startend_row_indices is not None:
        ranges = _for_each_head(startend_row_indices.astype("int64"), 1, query)
        seen = _both(seen, _outside_ranges(ranges, row, causal))
    if block_mask is not None:
        blocks = _for_each_head(block_mask, 1, query) != 0
        seen = _both(seen, blocks[:, :, row[0, 0] // _BLOCK, column // _BLOCK])
    out, _ = _attend(query, key, value, seen, softmax_scale, chance)
    if not return_softmax_lse:
        return out
    return [out, _scores(query.detach(), key.detach(), seen, softmax_scale).logsumexp(-1)]


def sparse_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    sparse_csr_offset: Tensor,
    sparse_csr_columns: Tensor,
    key_padding_mask: Tensor | None = None,
    attn_mask: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Attention over [batch, heads, steps, features], at the places of a CSR matrix for each head.

    A 0 in `key_padding_mask`, [batch, steps], or in `attn_mask`, [steps, steps], hides a key too.
    """
    columns, steps = sparse_csr_columns.astype("int64"), size_of(query, 2)
    entries = _positions(columns, 2).expand_as(columns)
    rows = proa.searchsorted(sparse_csr_offset[..., 1:].astype("int64"), entries, right=True)
    # A last row takes the entries that a head does not use.
    places = proa.where(rows < steps, rows * steps + columns, rows * steps)
    blank = F.pad(proa.zeros_like(query[..., :1], "int32").tile([1, 1, 1, steps]), [0, 0, 0, 1])
    listed = (
        blank.flatten(2).put_along_axis(places, 1, 2, broadcast=False).reshape(proa.shape(blank))
    )
    seen = _both(
        listed[:, :, :-1] != 0,
        None if key_padding_mask is None else key_padding_mask[:, None, None] != 0,
        None if attn_mask is None else attn_mask != 0,
    )
    query, key, value = (x.transpose([0, 2, 1, 3]) for x in (query, key, value))
    return _attend(query, key, value, seen, None)[0].transpose([0, 2, 1, 3])
