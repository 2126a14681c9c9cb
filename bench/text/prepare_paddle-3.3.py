"""Gives the Paddle model its published weights, and exports it with real Paddle."""

from huggingface_hub import hf_hub_download
from on_paddle import MiniLM
from safetensors.numpy import load_file
from sentences import HUB_NAME, STEM

import predictors

PUBLISHED_NAMES = {
    "words": "embeddings.word_embeddings",
    "positions": "embeddings.position_embeddings",
    "segments": "embeddings.token_type_embeddings",
    "norm.": "embeddings.LayerNorm.",
    "layers": "layer",
    "self_attn.q_proj": "attention.self.query",
    "self_attn.k_proj": "attention.self.key",
    "self_attn.v_proj": "attention.self.value",
    "self_attn.out_proj": "attention.output.dense",
    "norm1": "attention.output.LayerNorm",
    "linear1": "intermediate.dense",
    "linear2": "output.dense",
    "norm2": "output.LayerNorm",
}

if not STEM.with_suffix(".json").exists():
    weights = load_file(hf_hub_download(HUB_NAME, "model.safetensors"))
    model = MiniLM()
    for name, parameter in model.named_parameters():
        for ours, theirs in PUBLISHED_NAMES.items():
            name = name.replace(ours, theirs)
        parameter.set_value(weights[name].T if name.startswith("encoder") else weights[name])
    predictors.export(model, [None, None], "int64", STEM)
