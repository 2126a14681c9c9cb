"""A Llama on Paddle's fused ops, which reads Hugging Face's files, and low-rank adapters for it."""

import json
from pathlib import Path
from types import SimpleNamespace

import paddle
from huggingface_hub import snapshot_download
from paddle import Tensor, nn
from paddle.incubate.nn.functional import fused_rms_norm_ext, fused_rotary_position_embedding
from paddle.nn import functional as F
from safetensors.paddle import load_file
from tokenizers import CompiledTokenizer, Tokenizer

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
END_OF_TURN = "<|im_end|>"


class RMSNorm(nn.Layer):
    def __init__(self, config: SimpleNamespace) -> None:
        super().__init__()
        self.weight = self.create_parameter([config.hidden_size])
        self.epsilon = config.rms_norm_eps

    def forward(self, x: Tensor) -> Tensor:
        return fused_rms_norm_ext(x, self.weight, self.epsilon)[0]


class Attention(nn.Layer):
    def __init__(self, config: SimpleNamespace) -> None:
        super().__init__()
        width = config.hidden_size
        self.head = width // config.num_attention_heads
        self.q_proj, self.o_proj = (nn.Linear(width, width, bias_attr=False) for _ in range(2))
        shared = self.head * config.num_key_value_heads
        self.k_proj, self.v_proj = (nn.Linear(width, shared, bias_attr=False) for _ in range(2))
        self.rotation = {"use_neox_rotary_style": False, "rotary_emb_base": config.rope_theta}

    def forward(self, x: Tensor, positions: Tensor, cache: dict | None) -> Tensor:
        q, k, v = (
            f(x).reshape([0, 0, -1, self.head]) for f in (self.q_proj, self.k_proj, self.v_proj)
        )
        q, k, _ = fused_rotary_position_embedding(q, k, position_ids=positions, **self.rotation)
        if cache is not None:
            if self in cache:
                k, v = (paddle.concat(pair, 1) for pair in zip(cache[self], (k, v), strict=True))
            cache[self] = k, v
        # Unlike `is_causal`, this puts the last query level with the last key.
        return self.o_proj(F.flashmask_attention(q, k, v, causal=True).flatten(2))


class MLP(nn.Layer):
    def __init__(self, config: SimpleNamespace) -> None:
        super().__init__()
        width, inner = config.hidden_size, config.intermediate_size
        self.gate_proj, self.up_proj = (nn.Linear(width, inner, bias_attr=False) for _ in range(2))
        self.down_proj = nn.Linear(inner, width, bias_attr=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.down_proj(F.swiglu(self.gate_proj(x), self.up_proj(x)))


class Block(nn.Layer):
    def __init__(self, config: SimpleNamespace) -> None:
        super().__init__()
        self.input_layernorm, self.self_attn = RMSNorm(config), Attention(config)
        self.post_attention_layernorm, self.mlp = RMSNorm(config), MLP(config)

    def forward(self, x: Tensor, positions: Tensor, cache: dict | None) -> Tensor:
        x = x + self.self_attn(self.input_layernorm(x), positions, cache)
        return x + self.mlp(self.post_attention_layernorm(x))


class Llama(nn.Layer):
    """Maps token numbers to states, which `logits` turns into scores of the next token."""

    def __init__(self, config: SimpleNamespace) -> None:
        super().__init__()
        self.embed_tokens = nn.Embedding(config.vocab_size, config.hidden_size)
        self.layers = nn.LayerList([Block(config) for _ in range(config.num_hidden_layers)])
        self.norm = RMSNorm(config)

    def forward(self, ids: Tensor, cache: dict | None = None) -> Tensor:
        """`cache` starts empty, and grows by the keys and values of each call's tokens."""
        start = next(iter(cache.values()))[0].shape[1] if cache else 0
        positions = paddle.arange(start, start + ids.shape[1]).expand(ids.shape)
        x = self.embed_tokens(ids)
        for layer in self.layers:
            x = layer(x, positions, cache)
        return self.norm(x)

    def logits(self, states: Tensor) -> Tensor:
        return paddle.matmul(states, self.embed_tokens.weight, transpose_y=True)

    def loss(self, ids: Tensor, labels: Tensor) -> Tensor:
        """`labels` holds the token after each of `ids`, or -100 where that does not count."""
        return F.cross_entropy(self.logits(self(ids)).astype("float32"), labels)


def load(name: str, dtype: str) -> tuple[Llama, CompiledTokenizer]:
    """From a folder, or from the Hugging Face hub."""
    files = ["config.json", "tokenizer.json", "model.safetensors"]
    folder = Path(name if Path(name).is_dir() else snapshot_download(name, allow_patterns=files))
    config = SimpleNamespace(**json.loads((folder / files[0]).read_text()))
    if config.model_type != "llama" or not config.tie_word_embeddings or config.rope_scaling:
        raise ValueError(f"{name} is not a Llama with tied embeddings and plain rotation")
    with paddle.LazyGuard():
        model = Llama(config).to(dtype=dtype)
    weights = load_file(folder / files[2])
    for key, parameter in model.named_parameters():
        weight = weights[f"model.{key}"].astype(dtype)
        parameter.set_value(weight.T if key.endswith("proj.weight") else weight)
    return model, Tokenizer.from_file(str(folder / files[1])).compile()


def turn(role: str, text: str | None = None) -> str:
    """One turn of a chat as the model reads it, or with no text the start of one."""
    return f"<|im_start|>{role}\n" + ("" if text is None else f"{text}{END_OF_TURN}\n")


#: What the model was trained to find at the start of a chat.
OPENING = turn("system", "You are a helpful AI assistant named SmolLM, trained by Hugging Face")


class LoRA(nn.Layer):
    """A frozen dense layer, plus a product of two thin matrices that starts at zero."""

    def __init__(self, base: nn.Linear, rank: int) -> None:
        super().__init__(dtype="float32")
        inputs, outputs = base.weight.shape
        self.base = base
        self.down = self.create_parameter([inputs, rank])
        self.up = self.create_parameter([rank, outputs], is_bias=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.base(x) + x @ self.down.astype(x.dtype) @ self.up.astype(x.dtype)


def add_adapters(model: Llama, rank: int) -> dict[str, Tensor]:
    """Freezes the model, and gives each dense layer an adapter. Returns the new parameters."""
    for parameter in model.parameters():
        parameter.stop_gradient = True
    for parent in model.sublayers():
        for name, child in list(parent.named_children()):
            if isinstance(child, nn.Linear):
                setattr(parent, name, LoRA(child, rank))
    return {key: p for key, p in model.named_parameters() if not p.stop_gradient}


def merge_adapters(model: Llama, adapters: dict[str, Tensor]) -> None:
    """Adds saved adapters into the weights, after which they cost nothing."""
    weights = dict(model.named_parameters())
    for name in (key.removesuffix(".down") for key in adapters if key.endswith(".down")):
        weight = weights[f"{name}.weight"]
        total = weight.astype("float32") + adapters[f"{name}.down"] @ adapters[f"{name}.up"]
        weight.set_value(total.astype(weight.dtype))
