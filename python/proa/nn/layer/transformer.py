"""The Transformer's encoder and decoder."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import proa
from proa import Tensor
from proa.nn import functional as F
from proa.nn.layer.arguments import refusal
from proa.nn.layer.attention import MultiHeadAttention, _convert_attention_mask
from proa.nn.layer.common import Linear
from proa.nn.layer.container import LayerList
from proa.nn.layer.dropout import Dropout
from proa.nn.layer.layers import Layer
from proa.nn.layer.norm import LayerNorm
from proa.nn.param_attr import AttrLike, ParamAttr

__all__ = [
    "Transformer",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
]

# One setting for all of a layer's blocks, or one for each.
Attrs: TypeAlias = AttrLike | Sequence[AttrLike]


def _convert_param_attr_to_list(param_attr: Attrs, n: int) -> list[Any]:
    """One ParamAttr, or False, for each of `n` blocks. A shared name is numbered."""
    if isinstance(param_attr, list | tuple):
        if len(param_attr) != n:
            raise AssertionError(f"expected {n} parameter attributes, got {len(param_attr)}")
        return ParamAttr._to_attr(param_attr)
    attr = ParamAttr._to_attr(param_attr)
    if attr is False:
        return [False] * n
    names = [attr.name and f"{attr.name}_{i}" for i in range(n)]
    return [ParamAttr(**vars(attr) | {"name": name}) for name in names]


class _TransformerLayer(Layer):
    """Residual blocks: those of `_attentions`, then a feed-forward one.

    Block i, from 1, has `norm{i}` before or after it, and `dropout{i}` on its result.
    """

    _attentions: Sequence[str]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: Attrs = None,
        bias_attr: Attrs = None,
        layer_norm_eps: float = 1e-5,
    ) -> None:
        arguments = {k: v for k, v in locals().items() if k not in ("self", "__class__")}
        super().__init__()
        if dim_feedforward <= 0:
            raise AssertionError(
                f"{type(self).__name__}: dim_feedforward must be positive, got {dim_feedforward}"
            )
        if not hasattr(F, activation):
            raise refusal(self, "activation", "the name of an activation", activation)
        # A stack builds its other layers from these.
        self._config = arguments
        self.normalize_before = normalize_before
        self.activation = getattr(F, activation)

        blocks = len(self._attentions) + 1
        weights = _convert_param_attr_to_list(weight_attr, blocks)
        biases = _convert_param_attr_to_list(bias_attr, blocks)
        rate = dropout if attn_dropout is None else attn_dropout
        for name, weight, bias in zip(self._attentions, weights, biases, strict=False):
            attention = MultiHeadAttention(d_model, nhead, rate, weight_attr=weight, bias_attr=bias)
            self.add_sublayer(name, attention)
        self.linear1 = Linear(d_model, dim_feedforward, weights[-1], biases[-1])
        self.dropout = Dropout(dropout if act_dropout is None else act_dropout)
        self.linear2 = Linear(dim_feedforward, d_model, weights[-1], biases[-1])
        for block in range(1, blocks + 1):
            self.add_sublayer(f"norm{block}", LayerNorm(d_model, layer_norm_eps))
        for block in range(1, blocks + 1):
            self.add_sublayer(f"dropout{block}", Dropout(dropout))

    def _before(self, norm: Layer, x: Tensor) -> Tensor:
        return norm(x) if self.normalize_before else x

    def _after(self, norm: Layer, x: Tensor) -> Tensor:
        return x if self.normalize_before else norm(x)

    def _attend(
        self,
        attention: Layer,
        norm: Layer,
        dropout: Layer,
        x: Tensor,
        memory: Tensor | None,
        mask: Tensor | None,
        cache: Any,
    ) -> tuple[Tensor, Any]:
        query = self._before(norm, x)
        source = query if memory is None else memory
        if cache is None:
            update = attention(query, source, source, mask)
        else:
            update, cache = attention(query, source, source, mask, cache)
        # Once nothing refers to the projection, its kernel can add the residual too.
        update = x + dropout(update)
        return self._after(norm, update), cache

    def _feed_forward(self, norm: Layer, dropout: Layer, x: Tensor) -> Tensor:
        hidden = self.dropout(self.activation(self.linear1(self._before(norm, x))))
        return self._after(norm, x + dropout(self.linear2(hidden)))


class TransformerEncoderLayer(_TransformerLayer):
    """Self-attention and a feed-forward block. Given a cache, it returns the new one too."""

    _attentions = ("self_attn",)

    def forward(self, src: Tensor, src_mask: Tensor | None = None, cache: Any = None) -> Any:
        x, cache = self._attend(
            self.self_attn, self.norm1, self.dropout1, src, None, src_mask, cache
        )
        x = self._feed_forward(self.norm2, self.dropout2, x)
        return x if cache is None else (x, cache)

    def gen_cache(self, src: Tensor) -> Any:
        return self.self_attn.gen_cache(src, type=self.self_attn.Cache)


class TransformerDecoderLayer(_TransformerLayer):
    """Self-attention, attention to `memory`, and a feed-forward block. Its cache is a pair."""

    _attentions = ("self_attn", "cross_attn")

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        past, fixed = (None, None) if cache is None else cache
        x, past = self._attend(self.self_attn, self.norm1, self.dropout1, tgt, None, tgt_mask, past)
        x, fixed = self._attend(
            self.cross_attn, self.norm2, self.dropout2, x, memory, memory_mask, fixed
        )
        x = self._feed_forward(self.norm3, self.dropout3, x)
        return x if cache is None else (x, (past, fixed))

    def gen_cache(self, memory: Tensor) -> tuple[Any, Any]:
        past = self.self_attn.gen_cache(memory, type=self.self_attn.Cache)
        return past, self.cross_attn.gen_cache(memory, memory, type=self.cross_attn.StaticCache)


class _TransformerStack(Layer):
    """A layer, more like it with fresh parameters, and perhaps a last norm."""

    def __init__(self, first: Layer, num_layers: int, norm: Layer | None) -> None:
        super().__init__()
        self.layers = LayerList(
            [type(first)(**first._config) if i else first for i in range(num_layers)]
        )
        self.num_layers = num_layers
        self.norm = norm

    def _run(self, x: Tensor, cache: Any, *memory: Tensor, **masks: Tensor | None) -> Any:
        new_cache = []
        for i, layer in enumerate(self.layers):
            if cache is None:
                x = layer(x, *memory, **masks)
            else:
                x, extended = layer(x, *memory, **masks, cache=cache[i])
                new_cache.append(extended)
        if self.norm is not None:
            x = self.norm(x)
        return x if cache is None else (x, new_cache)


class TransformerEncoder(_TransformerStack):
    """A stack of encoder layers. Its cache is a list, with an item for each.

    >>> block = nn.TransformerEncoderLayer(d_model=16, nhead=2, dim_feedforward=32)
    >>> nn.TransformerEncoder(block, num_layers=2)(paddle.ones([3, 7, 16])).shape
    paddle.Size([3, 7, 16])
    """

    def __init__(self, encoder_layer: Layer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def forward(self, src: Tensor, src_mask: Tensor | None = None, cache: Any = None) -> Any:
        src_mask = _convert_attention_mask(src_mask, src.dtype)
        return self._run(src, cache, src_mask=src_mask)

    def gen_cache(self, src: Tensor) -> list[Any]:
        return [layer.gen_cache(src) for layer in self.layers]


class TransformerDecoder(_TransformerStack):
    """A stack of decoder layers. Its cache is a list, with an item for each."""

    def __init__(self, decoder_layer: Layer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        tgt_mask = _convert_attention_mask(tgt_mask, tgt.dtype)
        memory_mask = _convert_attention_mask(memory_mask, memory.dtype)
        return self._run(tgt, cache, memory, tgt_mask=tgt_mask, memory_mask=memory_mask)

    def gen_cache(self, memory: Tensor, do_zip: bool = False) -> list[Any]:
        """With `do_zip`, the list holds all the growing caches, and then all the static ones."""
        cache = [layer.gen_cache(memory) for layer in self.layers]
        return list(zip(*cache, strict=True)) if do_zip else cache


def _attrs_of_both(attr: Attrs) -> tuple[Attrs, Attrs]:
    """A list's first item is for self-attention and its last for the feed-forward block."""
    if not isinstance(attr, list | tuple):
        return attr, attr
    if not 1 <= len(attr) <= 3:
        raise ValueError(f"Transformer: a list of attributes has 1 to 3 items, got {len(attr)}")
    cross_attention = attr[1] if len(attr) == 3 else attr[0]
    return [attr[0], attr[-1]], [attr[0], cross_attention, attr[-1]]


class Transformer(Layer):
    """An encoder, and a decoder that attends to its output."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: Attrs = None,
        bias_attr: Attrs = None,
        custom_encoder: Layer | None = None,
        custom_decoder: Layer | None = None,
    ) -> None:
        super().__init__()
        self.d_model = d_model
        self.nhead = nhead
        rates = attn_dropout, act_dropout
        shared = d_model, nhead, dim_feedforward, dropout, activation, *rates, normalize_before
        encoder_weight, decoder_weight = _attrs_of_both(weight_attr)
        encoder_bias, decoder_bias = _attrs_of_both(bias_attr)
        if custom_encoder is None:
            encoding = TransformerEncoderLayer(*shared, encoder_weight, encoder_bias)
            custom_encoder = TransformerEncoder(encoding, num_encoder_layers, LayerNorm(d_model))
        if custom_decoder is None:
            decoding = TransformerDecoderLayer(*shared, decoder_weight, decoder_bias)
            custom_decoder = TransformerDecoder(decoding, num_decoder_layers, LayerNorm(d_model))
        self.encoder = custom_encoder
        self.decoder = custom_decoder

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Tensor | None = None,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
    ) -> Tensor:
        memory = self.encoder(src, src_mask=src_mask)
        return self.decoder(tgt, memory, tgt_mask=tgt_mask, memory_mask=memory_mask)

    def generate_square_subsequent_mask(self, length: int) -> Tensor:
        """Hides later positions: minus infinity above the diagonal, and zero elsewhere."""
        return proa.triu(proa.full([length, length], -math.inf), 1)
