"""The same model on llama.cpp, built for this CPU."""

import generation
import llama_cpp
import numpy as np

import measure

options = measure.options()
kind = {"decode-bf16": "bf16", "decode-int8": "q8_0"}.get(options.case, "f32")

settings = llama_cpp.llama_context_default_params()
settings.n_ctx = generation.POSITIONS
settings.n_threads = settings.n_threads_batch = options.threads
if kind == "f32":  # the cache is float16 by default
    settings.type_k = settings.type_v = llama_cpp.GGML_TYPE_F32
if options.case == "decode":  # slower on a float32 cache, though faster for the prefill
    settings.flash_attn_type = llama_cpp.LLAMA_FLASH_ATTN_TYPE_DISABLED

llama_cpp.llama_backend_init()
model = llama_cpp.llama_model_load_from_file(
    bytes(generation.FOLDER / f"{kind}.gguf"), llama_cpp.llama_model_default_params()
)
context = llama_cpp.llama_init_from_model(model, settings)


def feed(tokens: list[int], start: int) -> np.ndarray:
    llama_cpp.llama_memory_seq_rm(llama_cpp.llama_get_memory(context), 0, start, -1)
    ids = (llama_cpp.llama_token * len(tokens))(*tokens)
    if llama_cpp.llama_decode(context, llama_cpp.llama_batch_get_one(ids, len(tokens))):
        raise RuntimeError("llama_decode failed")
    logits = llama_cpp.llama_get_logits_ith(context, -1)
    return np.ctypeslib.as_array(logits, [generation.VOCABULARY])


generation.report(feed, options)
