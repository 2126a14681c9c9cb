"""Attention under many kinds of mask, in memory that is in proportion to the length.

Tensors are [batch, steps, heads, features]. With sequences of varying length they are [steps,
heads, features], and `cu_seqlens` holds 0 and the end of each sequence. A query that may see no key
gives zeros.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import proa
from proa import Tensor, _C_ops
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


def _refuse(caller: str, **arguments: Any) -> None:
    for name, value in arguments.items():
        if isinstance(value, Tensor) or value:
            raise NotImplementedError(f"{caller}: {name} is not supported")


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
    options = {"causal": causal, "from_end": False, "scale": softmax_scale, "dropout_p": chance}
    return _C_ops.ranged_attention(query, key, value, **options, extra="weights")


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
    options: dict[str, Any] = {"right": 0 if causal else -1, "scale": scale, "dropout_p": chance}
    return _C_ops.varlen_attention(query, key, value, cu_seqlens_q, cu_seqlens_k, **options)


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
    options: dict[str, Any] = {"right": 0 if causal else -1, "scale": scale, "dropout_p": chance}
    if varlen_padded:
        options |= {"room_q": max_seqlen_q, "room_k": max_seqlen_k}
    return _C_ops.varlen_attention(*_unpacked(qkv), cu_seqlens_q, cu_seqlens_k, **options)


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
    lengths = cu_seqlens_q, cu_seqlens_k, seqused_q, seqused_k
    window: dict[str, Any] = {"left": window_size[0], "right": 0 if causal else window_size[1]}
    return _C_ops.varlen_attention(
        query, key, value, *lengths, **window, scale=softmax_scale, softcap=softcap, extra="lse"
    )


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
    left, right = [window_size] * 2 if isinstance(window_size, int) else window_size or (-1, -1)
    masks = startend_row_indices, block_mask, 128, causal, left, right
    extra = "lse" if return_softmax_lse else "none"
    out, lse = _C_ops.ranged_attention(
        query, key, value, *masks, scale=softmax_scale, dropout_p=chance, extra=extra
    )
    return [out, lse] if return_softmax_lse else out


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
    entries = proa.ones_like(columns).cumsum(2) - 1
    rows = proa.searchsorted(sparse_csr_offset[..., 1:].astype("int64"), entries, right=True)
    # A last row takes the entries that a head does not use.
    places = proa.where(rows < steps, rows * steps + columns, rows * steps)
    blank = F.pad(proa.zeros_like(query[..., :1], "int32").tile([1, 1, 1, steps]), [0, 0, 0, 1])
    listed = (
        blank.flatten(2).put_along_axis(places, 1, 2, broadcast=False).reshape(proa.shape(blank))
    )
    seen = listed[:, :, :-1] != 0
    if key_padding_mask is not None:
        seen &= key_padding_mask[:, None, None] != 0
    if attn_mask is not None:
        seen &= attn_mask != 0
    query, key, value = (x.transpose([0, 2, 1, 3]) for x in (query, key, value))
    return _C_ops.ranged_attention(query, key, value, None, seen, 1)[0].transpose([0, 2, 1, 3])
