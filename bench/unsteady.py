#!/usr/bin/env python
"""Times proa against itself on loops that give fusion and packed parameters little to reuse.

Each comparison takes turns in one process, so that both sides meet the same machine. The ratio is
that of the first side's time to the second's, as the median over the turns.
"""

import argparse
import itertools
import random
import statistics
import time
from collections.abc import Callable

import proa as paddle
import proa.nn.functional as F
from proa import nn

Step = Callable[[], object]
ACTIVATIONS = [F.relu, F.gelu, F.silu, paddle.tanh, paddle.sin, paddle.abs]


class Wanderer(nn.Layer):
    """Six blocks of a linear layer and the activations that `path` names."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.linears = nn.LayerList(nn.Linear(width, width) for _ in range(6))

    def forward(self, x: paddle.Tensor, path: list[list[Callable]]) -> paddle.Tensor:
        for linear, activations in zip(self.linears, path, strict=True):
            x = linear(x)
            for activation in activations:
                x = activation(x)
        return x


def training(model: nn.Layer, batches: list[tuple]) -> Step:
    optimizer = paddle.optimizer.Momentum(1e-6, parameters=model.parameters())
    turns = itertools.cycle(batches)

    def step() -> None:
        model(*next(turns)).mean().backward()
        optimizer.step()
        optimizer.clear_grad()

    return step


def fused_and_not(rows: range, most_activations: int) -> tuple[Step, Step]:
    """With one activation the path is fixed."""
    draw, data = random.Random(0), paddle.randn([rows.stop, 64])

    def block() -> list[Callable]:
        count = draw.randint(1, most_activations)
        return [F.gelu] if most_activations == 1 else draw.choices(ACTIVATIONS, k=count)

    model = Wanderer(64)

    def in_mode(mode: int) -> Step:
        batches = [(data[: draw.choice(rows)], [block() for _ in range(6)]) for _ in range(10000)]
        step = training(model, batches)

        def steps() -> None:
            paddle.set_flags({"FLAGS_fusion": mode})
            for _ in range(20):
                step()

        return steps

    return in_mode(1), in_mode(0)


def in_turn_and_apart(build: Callable[[], nn.Layer], x: paddle.Tensor) -> tuple[Step, Step]:
    """Training steps and calls under no_grad: in turn, and in two long runs."""

    def in_runs(length: int) -> Step:
        model = build()
        train, infer = training(model, [(x,)]), paddle.no_grad()(lambda: model(x))
        order = ([train] * length + [infer] * length) * (40 // length)

        def steps() -> None:
            for step in order:
                step()

        return steps

    return in_runs(1), in_runs(40)


def dense() -> nn.Layer:
    return nn.Sequential(*(nn.Sequential(nn.Linear(512, 512), nn.ReLU()) for _ in range(4)))


def convolutional() -> nn.Layer:
    return nn.Sequential(
        *(nn.Sequential(nn.Conv2D(128, 128, 3, padding=1), nn.ReLU()) for _ in range(4))
    )


CASES: dict[str, Callable[[], tuple[Step, Step]]] = {
    "sizes": lambda: fused_and_not(range(64, 256), 1),
    "paths": lambda: fused_and_not(range(64, 65), 4),
    "both": lambda: fused_and_not(range(64, 256), 4),
    "many-sizes": lambda: fused_and_not(range(64, 2000), 1),
    "turns-dense": lambda: in_turn_and_apart(dense, paddle.randn([32, 512])),
    "turns-conv": lambda: in_turn_and_apart(convolutional, paddle.randn([4, 128, 8, 8])),
}


def seconds_of(step: Step) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--seconds", type=float, default=2.0, help="for each case")
    options = parser.parse_args()
    for case in options.cases:
        first, second = CASES[case]()
        ratios, stop = [], time.perf_counter() + options.seconds
        while time.perf_counter() < stop:
            a, b, c, d = map(seconds_of, (first, second, second, first))
            ratios.append((a + d) / (b + c))
        print(f"{case:12} {statistics.median(ratios):.3f}", flush=True)
