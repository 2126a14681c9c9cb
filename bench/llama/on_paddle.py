"""Llama from unfused ops, with a KV cache that grows by `concat`, as PaddleNLP runs it on a CPU."""

import generation
import numpy as np
import paddle
from generation import EPSILON, HEAD, HEADS, HIDDEN, KV_HEADS, LAYERS, POSITIONS, THETA, WIDTH
from paddle import Tensor, nn
from paddle.nn import functional as F

import measure

Pair = tuple[Tensor, Tensor]


def linear(source: int, width: int) -> nn.Linear:
    return nn.Linear(source, width, bias_attr=False)


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    return x * cos + paddle.concat([-x[..., HEAD // 2 :], x[..., : HEAD // 2]], axis=-1) * sin


def per_query_head(x: Tensor) -> Tensor:
    batch, length = x.shape[:2]
    repeated = x.unsqueeze(-2).tile([1, 1, 1, HEADS // KV_HEADS, 1])
    return repeated.reshape([batch, length, HEADS, HEAD]).transpose([0, 2, 1, 3])


class RMSNorm(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.weight = self.create_parameter([WIDTH])

    def forward(self, x: Tensor) -> Tensor:
        x = x.astype("float32")
        x = x * paddle.rsqrt(x.pow(2).mean(-1, keepdim=True) + EPSILON)
        return x.astype(self.weight.dtype) * self.weight


class Attention(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.q_proj, self.o_proj = linear(WIDTH, WIDTH), linear(WIDTH, WIDTH)
        self.k_proj, self.v_proj = linear(WIDTH, KV_HEADS * HEAD), linear(WIDTH, KV_HEADS * HEAD)

    def forward(
        self, x: Tensor, turn: Pair, mask: Tensor, past: Pair | None
    ) -> tuple[Tensor, Pair]:
        q = rotate(self.q_proj(x).reshape([0, 0, HEADS, HEAD]), *turn)
        k = rotate(self.k_proj(x).reshape([0, 0, KV_HEADS, HEAD]), *turn)
        v = self.v_proj(x).reshape([0, 0, KV_HEADS, HEAD])
        if past is not None:
            k, v = paddle.concat([past[0], k], axis=1), paddle.concat([past[1], v], axis=1)
        scores = paddle.matmul(
            q.transpose([0, 2, 1, 3]) / HEAD**0.5, per_query_head(k).transpose([0, 1, 3, 2])
        )
        weights = F.softmax(scores + mask, axis=-1, dtype="float32").astype(x.dtype)
        mixed = paddle.matmul(weights, per_query_head(v)).transpose([0, 2, 1, 3])
        return self.o_proj(mixed.reshape([0, 0, WIDTH])), (k, v)


class MLP(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.gate_proj, self.up_proj = linear(WIDTH, HIDDEN), linear(WIDTH, HIDDEN)
        self.down_proj = linear(HIDDEN, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        return self.down_proj(F.silu(self.gate_proj(x)) * self.up_proj(x))


class Block(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.input_layernorm, self.self_attn = RMSNorm(), Attention()
        self.post_attention_layernorm, self.mlp = RMSNorm(), MLP()

    def forward(
        self, x: Tensor, turn: Pair, mask: Tensor, past: Pair | None
    ) -> tuple[Tensor, Pair]:
        attended, present = self.self_attn(self.input_layernorm(x), turn, mask, past)
        x = x + attended
        return x + self.mlp(self.post_attention_layernorm(x)), present


class Llama(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.embed_tokens = nn.Embedding(generation.VOCABULARY, WIDTH)
        self.layers = nn.LayerList([Block() for _ in range(LAYERS)])
        self.norm = RMSNorm()
        rates = THETA ** (-np.arange(0, HEAD, 2) / HEAD)
        angles = paddle.to_tensor(np.outer(range(POSITIONS), np.tile(rates, 2)), "float32")
        self.cos, self.sin = angles.cos(), angles.sin()

    def forward(self, ids: Tensor, cache: list[Pair] | None = None) -> tuple[Tensor, list[Pair]]:
        x = self.embed_tokens(ids)
        start = cache[0][0].shape[1] if cache else 0
        stop = start + ids.shape[1]
        positions = paddle.arange(start, stop).unsqueeze(0)
        turn = tuple(t[positions].unsqueeze(2).astype(x.dtype) for t in (self.cos, self.sin))
        mask = paddle.triu(paddle.full([stop - start, stop], -1e9), start + 1).astype(x.dtype)
        grown = []
        # Paddle cannot export a `zip` with `strict`.
        for layer, past in zip(self.layers, cache or [None] * LAYERS):  # noqa: B905
            x, present = layer(x, turn, mask, past)
            grown.append(present)
        return self.logits(self.norm(x[:, -1])), grown

    def logits(self, x: Tensor) -> Tensor:
        return paddle.matmul(x, self.embed_tokens.weight, transpose_y=True)


class Int8Linear(nn.Layer):
    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.levels, self.scale = nn.quant.weight_quantize(weight)

    def forward(self, x: Tensor) -> Tensor:
        return nn.quant.weight_only_linear(x, self.levels, weight_scale=self.scale)


def quantize(model: Llama) -> Llama:
    """Every matrix that is multiplied by, as in llama.cpp's Q8_0."""
    for layer in model.sublayers():
        for name, child in list(layer.named_children()):
            if isinstance(child, nn.Linear):
                setattr(layer, name, Int8Linear(child.weight))
    model.logits = Int8Linear(model.embed_tokens.weight.T).forward
    return model


def load(dtype: str) -> Llama:
    if dtype == "int8":
        return quantize(load("float32"))
    paddle.set_default_dtype(dtype)
    model = Llama()
    paddle.set_default_dtype("float32")
    weights = np.load(generation.FOLDER / "paddle.npz")
    for name, parameter in model.named_parameters():
        parameter.set_value(paddle.to_tensor(weights[name]).astype(dtype))
    model.eval()
    return model


@paddle.no_grad()
def feed(tokens: list[int], start: int) -> np.ndarray:
    global cache
    if start == 0:
        cache = None
    elif start < cache[0][0].shape[1]:
        cache = [(k[:, :start], v[:, :start]) for k, v in cache]
    logits, cache = model(paddle.to_tensor([tokens]), cache)
    return logits.astype("float32").numpy()


if __name__ == "__main__":
    options = measure.options()
    dtype = {"decode-bf16": "bfloat16", "decode-int8": "int8"}.get(options.case, "float32")
    model, cache = load(dtype), None
    generation.report(feed, options)
