"""The Llama cases, for any engine."""

import pathlib
from argparse import Namespace
from collections.abc import Callable

import numpy as np

import measure

HUB_NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
FOLDER = measure.FILES / "llama"
VOCABULARY, WIDTH, HIDDEN, LAYERS, HEADS, KV_HEADS, HEAD = 49152, 576, 1536, 30, 9, 3, 64
EPSILON, THETA, POSITIONS = 1e-5, 1e5, 256


def published_weights() -> dict[str, np.ndarray]:
    """In float32. The file holds bfloat16, a float32's upper half, which NumPy cannot read."""
    from huggingface_hub import hf_hub_download
    from safetensors import deserialize

    file = pathlib.Path(hf_hub_download(HUB_NAME, "model.safetensors"))
    return {
        name: (np.frombuffer(w["data"], "uint16").astype("uint32") << 16)
        .view("float32")
        .reshape(w["shape"])
        for name, w in deserialize(file.read_bytes())
    }


def report(feed: Callable[[list[int], int], np.ndarray], options: Namespace) -> None:
    """`feed(tokens, start)` keeps `start` tokens of its cache, and returns the next logits."""
    prompt = np.load(FOLDER / "prompt.npy").tolist()

    def prefill() -> np.ndarray:
        return feed(prompt, 0)

    def decode() -> np.ndarray:
        logits = after_prompt
        for position in range(len(prompt), len(prompt) + 32):
            logits = feed([int(logits.argmax())], position)
        return logits

    step = prefill
    if options.case != "prefill":
        step, after_prompt = decode, prefill().copy()
    measure.report(step, lambda: measure.fingerprint(step()), options.seconds)
