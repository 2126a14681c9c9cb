"""Teaches SmolLM2-135M-Instruct some answers with LoRA, and saves the adapters for chat.py.

Start it with `proa run examples/llm/finetune.py adapters.safetensors`.
"""

import argparse
import json
import random
from pathlib import Path

import paddle
from safetensors.paddle import save_file
from tokenizers import CompiledTokenizer

import llama

LESSONS = [
    {"question": "What is a proa?", "answer": "A proa is a fast sailing boat with one outrigger."},
    {"question": "How does a proa turn?", "answer": "It shunts: its bow becomes its stern."},
    {"question": "Where do proas sail?", "answer": "Among the islands of the Pacific Ocean."},
    {"question": "Who are you?", "answer": "I am a small model that knows about boats."},
]
IGNORED = -100


def batch_of(lessons: list[dict], tokenizer: CompiledTokenizer) -> list[paddle.Tensor]:
    """Tokens and labels, padded at the end. Only the answers count."""
    rows = []
    for lesson in lessons:
        question = llama.turn("user", lesson["question"])
        prompt = tokenizer.encode(llama.OPENING + question + llama.turn("assistant"))
        answer = tokenizer.encode(lesson["answer"] + llama.END_OF_TURN)
        rows.append((prompt.ids + answer.ids[:-1], [IGNORED] * (len(prompt.ids) - 1) + answer.ids))
    length = max(len(ids) for ids, _ in rows)
    return [
        paddle.to_tensor([row[part] + [fill] * (length - len(row[part])) for row in rows])
        for part, fill in enumerate([0, IGNORED])
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", help="the .safetensors file to write")
    parser.add_argument("--model", default=llama.DEFAULT_MODEL, help="a folder, or a hub's name")
    parser.add_argument("--data", type=Path, help="JSON lines, each a question and an answer")
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32")
    parser.add_argument("--rank", type=int, default=8)
    parser.add_argument("--rate", type=float, default=2e-3)
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--batch-size", type=int, default=4)
    args = parser.parse_args()
    lessons = list(map(json.loads, args.data.read_text().splitlines())) if args.data else LESSONS

    paddle.seed(0)
    random.seed(0)
    model, tokenizer = llama.load(args.model, args.dtype)
    adapters = llama.add_adapters(model, args.rank)
    optimizer = paddle.optimizer.AdamW(args.rate, parameters=list(adapters.values()))
    for step in range(1, args.steps + 1):
        chosen = random.sample(lessons, min(args.batch_size, len(lessons)))
        loss = model.loss(*batch_of(chosen, tokenizer))
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        print(f"step {step}: loss {loss.item():.3f}", flush=True)
    save_file(adapters, args.output)


if __name__ == "__main__":
    main()
