"""The same model from transformers."""

import generation
import numpy as np
import torch
import transformers

import measure
import predictors

options = measure.options()
torch.set_num_threads(options.threads)
dtype = torch.bfloat16 if options.case.endswith("bf16") else torch.float32
model = transformers.AutoModelForCausalLM.from_pretrained(generation.HUB_NAME, dtype=dtype)
predictors.pack_linears(model, rows=128 if options.case == "prefill" else 1)
cache = transformers.DynamicCache()


@torch.inference_mode()
def feed(tokens: list[int], start: int) -> np.ndarray:
    global cache
    if start == 0:
        cache = transformers.DynamicCache()
    elif start < cache.get_seq_length():
        cache.crop(start - cache.get_seq_length())
    output = model(torch.tensor([tokens]), past_key_values=cache, logits_to_keep=1)
    return output.logits.float().numpy()


generation.report(feed, options)
