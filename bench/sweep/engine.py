"""An engine's side of the sweep: it reads calls from stdin, and answers with times and checks."""

import contextlib
import dataclasses
import os
import pickle
import signal
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

PATIENCE = 10  # seconds; a call that hangs then ends the process, and run.py starts another
#: Signs and orders are arbitrary, so sorted magnitudes are compared, and gradients are of squares.
SIGNLESS = ("linalg.svd", "linalg.eig", "linalg.eigvals", "linalg.eigh", "linalg.qr")


@dataclasses.dataclass
class Operand:
    data: np.ndarray
    grad: bool = False


@dataclasses.dataclass
class Call:
    name: str
    args: tuple
    kwargs: dict
    is_random: bool
    has_gradient: bool


@dataclasses.dataclass
class Staged:
    """A spelling that first builds something, untimed. `prepare` returns what is timed."""

    prepare: Callable[..., Callable[[], object]]


def mapped(function: Callable, kinds: Any, tree: Any) -> Any:
    if isinstance(tree, kinds):
        return function(tree)
    if isinstance(tree, dict):
        return {key: mapped(function, kinds, item) for key, item in tree.items()}
    if isinstance(tree, (list, tuple)):
        return type(tree)(mapped(function, kinds, item) for item in tree)
    return tree


def flattened(tree: Any) -> list:
    if isinstance(tree, (list, tuple)):
        return [leaf for item in tree for leaf in flattened(item)]
    return [] if tree is None else [tree]


def summary(array: np.ndarray, call: Call) -> list[float]:
    """A few numbers that every element moves. Of random results, only the mean size counts."""
    values = array.ravel()
    if call.name in SIGNLESS:
        values = np.sort(abs(values))
    values = (values.real + 2 * values.imag if np.iscomplexobj(values) else values).astype("f4")
    values[~np.isfinite(values)] = 1
    if call.is_random:
        return [values.size]
    weighted = values * weights_like(values)
    return [values.size, float(abs(weighted).sum()), float(weighted.sum())]


def weights_like(array: np.ndarray) -> np.ndarray:
    pattern = np.random.default_rng(1).standard_normal(min(array.size, 4099) or 1)
    return np.resize(pattern.astype(array.dtype), array.shape)


def timed(step: Callable[[], object], seconds: float) -> float:
    """The best of batches of about half a millisecond: noise only ever adds."""
    best, batch, samples = float("inf"), 1, 0
    stop = time.perf_counter() + seconds
    while (start := time.perf_counter()) < stop or samples < (3 if best < 4 * seconds else 1):
        for _ in range(batch):
            step()
        best = min(best, (time.perf_counter() - start) / batch)
        batch, samples = max(1, int(5e-4 / best)), samples + 1
    return best


@dataclasses.dataclass
class Engine:
    spelling: Callable[[str], Any]
    tensor: Callable[[np.ndarray, bool], Any]
    array: Callable[[Any], np.ndarray]
    is_tracked: Callable[[Any], bool]
    grad: Callable
    inference: Callable = contextlib.nullcontext

    def bound(self, call: Call, tracked: list | None = None) -> Callable[[], object]:
        def make(operand: Operand) -> object:
            tensor = self.tensor(operand.data, operand.grad and tracked is not None)
            if operand.grad and tracked is not None:
                tracked.append(tensor)
            return tensor

        function = self.spelling(call.name)
        args, kwargs = mapped(make, Operand, (call.args, call.kwargs))
        if isinstance(function, Staged):
            return function.prepare(*args, **kwargs)
        return (lambda: function(*args, **kwargs)) if kwargs else lambda: function(*args)

    def backward(self, call: Call) -> Callable[[], object]:
        inputs: list = []
        outs = [out for out in flattened(self.bound(call, inputs)()) if self.is_tracked(out)]
        arrays = [self.array(out) for out in outs]
        weights = [
            weights_like(x) * x if call.name in SIGNLESS else weights_like(x) for x in arrays
        ]
        given = [self.tensor(np.asarray(x), False) for x in weights]
        return lambda: self.grad(outs, inputs, given, retain_graph=True, allow_unused=True)

    def measure(self, call: Call, direction: str, seconds: float) -> dict:
        is_forward = direction == "forward"
        with self.inference() if is_forward else contextlib.nullcontext():
            step = self.bound(call) if is_forward else self.backward(call)
            check = [summary(self.array(out), call) for out in flattened(step())]
            return {"check": check, "seconds": timed(step, seconds)}

    def serve(self) -> None:
        answers = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # Some kernels print.
        while sys.stdin.buffer.peek(1):
            request = pickle.load(sys.stdin.buffer)
            signal.alarm(PATIENCE)
            try:
                answer = self.measure(*request)
            except Exception as error:
                answer = {"error": " ".join(f"{type(error).__name__}: {error}".split())[:160]}
            signal.alarm(0)
            pickle.dump(answer, answers)
            answers.flush()
