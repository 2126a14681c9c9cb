"""The examples of examples/llm, on a tiny model with random weights."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file
from tokenizers import Tokenizer

EXAMPLES = Path(__file__).parents[2] / "examples/llm"
WIDTH, INNER, SHARED = 32, 48, 16
SHAPES = {
    "input_layernorm": [WIDTH],
    "post_attention_layernorm": [WIDTH],
    **{f"self_attn.{name}_proj": [WIDTH, WIDTH] for name in "qo"},
    **{f"self_attn.{name}_proj": [SHARED, WIDTH] for name in "kv"},
    **{f"mlp.{name}_proj": [INNER, WIDTH] for name in ("gate", "up")},
    "mlp.down_proj": [WIDTH, INNER],
}


@pytest.fixture
def model(tmp_path):
    # One token for each byte. Those that do not print have letters from 256 on.
    printing = [*range(33, 127), *range(161, 173), *range(174, 256)]
    letters = map(chr, [*printing, *range(256, 512 - len(printing))])
    by_bytes = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    vocabulary = {letter: number for number, letter in enumerate(letters)}
    bpe = {"type": "BPE", "vocab": vocabulary, "merges": []}
    parts = {"version": "1.0", "model": bpe, "pre_tokenizer": by_bytes, "decoder": by_bytes}
    tokenizer = Tokenizer.from_str(json.dumps(parts))
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    config = {"model_type": "llama", "tie_word_embeddings": True, "vocab_size": 258}
    config |= {"hidden_size": WIDTH, "intermediate_size": INNER, "num_hidden_layers": 2}
    config |= {"num_attention_heads": 4, "num_key_value_heads": 2, "rms_norm_eps": 1e-5}
    config |= {"rope_theta": 10000, "rope_scaling": None}
    (tmp_path / "config.json").write_text(json.dumps(config))
    shapes = {f"layers.{n}.{name}": shape for n in range(2) for name, shape in SHAPES.items()}
    shapes |= {"embed_tokens": [258, WIDTH], "norm": [WIDTH]}
    random = np.random.default_rng(0)
    weights = {
        f"model.{name}.weight": random.standard_normal(shape, "float32") * 0.2 + (len(shape) == 1)
        for name, shape in shapes.items()
    }
    save_file(weights, tmp_path / "model.safetensors")
    return tmp_path


def run(script, *arguments, lines=""):
    command = [sys.executable, "-m", "proa_launcher", "run", EXAMPLES / script, *arguments]
    done = subprocess.run(command, input=lines, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_chat_gives_the_answers_that_fine_tuning_taught(model, dtype):
    lessons = {"Hull?": "Vaka.", "Float?": "Ama, to windward."}
    data, adapters = model / "data.jsonl", model / "adapters.safetensors"
    data.write_text("\n".join(json.dumps({"question": q, "answer": a}) for q, a in lessons.items()))
    options = f"--model={model}", f"--dtype={dtype}"
    run("finetune.py", adapters, *options, f"--data={data}", "--steps=150", "--rate=0.01")
    options += f"--adapters={adapters}", "--temperature=0", "--most-tokens=20"
    for question, answer in lessons.items():
        said = run("chat.py", *options, lines=f"{question}\nAnd?\n")
        assert said.startswith(answer + "\n") and said.count("\n") >= 2
