"""Chats with SmolLM2-135M-Instruct: reads a line, and prints each token of the answer as it comes.

Start it with `proa run examples/llm/chat.py`, and end it with Ctrl-D.
"""

import argparse
import sys
from collections.abc import Iterator

import paddle
from safetensors.paddle import load_file

import llama


@paddle.no_grad()
def continuation(
    model: llama.Llama, tokens: list[int], cache: dict, temperature: float
) -> Iterator[int]:
    """The tokens that follow these, without end. The cache holds all but the last that it gave."""
    while True:
        logits = model.logits(model(paddle.to_tensor([tokens]), cache)[0, -1]).astype("float32")
        if temperature > 0:
            tokens = paddle.multinomial((logits / temperature).softmax(-1)).tolist()
        else:
            tokens = [logits.argmax().item()]
        yield tokens[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=llama.DEFAULT_MODEL, help="a folder, or a hub's name")
    parser.add_argument("--adapters", help="a file that finetune.py wrote")
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32")
    parser.add_argument("--temperature", type=float, default=0.2, help="0 takes the likeliest")
    parser.add_argument("--most-tokens", type=int, default=256, help="in each answer")
    args = parser.parse_args()
    model, tokenizer = llama.load(args.model, args.dtype)
    if args.adapters:
        llama.merge_adapters(model, load_file(args.adapters))

    end, cache, unread = tokenizer.token_to_id(llama.END_OF_TURN), {}, llama.OPENING
    print("> ", end="", file=sys.stderr, flush=True)
    for line in sys.stdin:
        prompt = tokenizer.encode(
            unread + llama.turn("user", line.strip()) + llama.turn("assistant")
        )
        stream = tokenizer.decode_stream()
        for count, token in enumerate(continuation(model, prompt.ids, cache, args.temperature)):
            if token == end or count == args.most_tokens:
                break
            print(stream.step(token) or "", end="", flush=True)
        unread = llama.END_OF_TURN + "\n"
        print(flush=True)
        print("> ", end="", file=sys.stderr, flush=True)


if __name__ == "__main__":
    main()
