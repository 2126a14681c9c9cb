"""Writes the published weights as llama.cpp wants them, and the prompt."""

import generation
import gguf
import numpy as np
from generation import FOLDER, HEAD, HUB_NAME
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

# Repeated, so that the model is sure of each next token and rounding cannot change its choice.
PROMPT = 4 * (
    "The ferry leaves the north pier at seven, calls at two small islands, and reaches "
    "the old harbour before noon, where the crew unload flour, timber and the mail. "
)


def write_gguf(weights: dict[str, np.ndarray], kind: gguf.GGMLQuantizationType) -> None:
    file = gguf.GGUFWriter(FOLDER / f"{kind.name.lower()}.gguf", "llama")
    file.add_tokenizer_model("none")
    file.add_vocab_size(generation.VOCABULARY)
    file.add_context_length(generation.POSITIONS)
    file.add_embedding_length(generation.WIDTH)
    file.add_feed_forward_length(generation.HIDDEN)
    file.add_block_count(generation.LAYERS)
    file.add_head_count(generation.HEADS)
    file.add_head_count_kv(generation.KV_HEADS)
    file.add_layer_norm_rms_eps(generation.EPSILON)
    file.add_rope_freq_base(generation.THETA)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, generation.LAYERS)
    for name, w in weights.items():
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbours, not halves
            w = w.reshape(-1, 2, HEAD // 2, w.shape[1]).swapaxes(1, 2).reshape(w.shape)
        stored = kind if w.ndim == 2 else gguf.GGMLQuantizationType.F32
        file.add_tensor(
            names.get_name(name, [".weight"]), gguf.quantize(w, stored), raw_dtype=stored
        )
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()


for kind in ("F32", "BF16", "Q8_0"):
    if not (FOLDER / f"{kind.lower()}.gguf").exists():
        write_gguf(generation.published_weights(), gguf.GGMLQuantizationType[kind])
if not (FOLDER / "prompt.npy").exists():
    tokenizer = Tokenizer.from_file(hf_hub_download(HUB_NAME, "tokenizer.json"))
    np.save(FOLDER / "prompt.npy", tokenizer.encode(PROMPT).ids[:128])
