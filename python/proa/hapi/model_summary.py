"""A table of a network's layers."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

import proa
from proa import nn
from proa.framework.settings import capturing
from proa.jit import static_function
from proa.static.input import InputSpec
from proa.utils import flatten


@contextlib.contextmanager
def trial_run(net: nn.Layer) -> Iterator[contextlib.ExitStack]:
    """Eval mode without gradients. Gives a stack for whatever else must be undone afterwards."""
    with contextlib.ExitStack() as undo, proa.no_grad():
        for layer in net.sublayers(include_self=True):
            undo.callback(setattr, layer, "training", layer.training)
        net.eval()
        # A captured program would not call the layers.
        undo.callback(static_function.enable_to_static, static_function._is_enabled)
        static_function.enable_to_static(False)
        yield undo


def _example(size: Any, dtype: Any) -> Any:
    """Tensors, nested as the shapes in `size` are."""
    if isinstance(size, InputSpec):
        size, dtype = size.shape, dtype or size.dtype
    shape = [size] if isinstance(size, int) else size
    dtypes = dtype if isinstance(dtype, list | tuple) else [dtype] * len(shape)
    if any(isinstance(item, list | tuple | InputSpec) for item in shape):
        return [_example(*each) for each in zip(shape, dtypes, strict=True)]
    unknown = [item for item in shape if item is None or item <= 0]
    if unknown not in ([], [None], [-1]):
        raise ValueError(f"summary: sizes must be positive, but for one None or -1, got {size}")
    sizes = [1 if item in unknown else item for item in shape]
    return proa.rand(sizes).astype(dtypes[0] or "float32")


def _shapes(value: Any, of_other: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_shapes(item, of_other) for item in value]
    return list(value.shape) if hasattr(value, "shape") else of_other


def _megabytes(nest: Any) -> float:
    """Of float32."""
    return sum(math.prod(x.shape) for x in flatten(nest) if hasattr(x, "shape")) * 4 / 2**20


@capturing(None)
def summary(
    net: nn.Layer, input_size: Any = None, dtypes: Any = None, input: Any = None
) -> dict[str, Any]:
    """Runs `net` once, prints each layer's shapes and parameters, and returns their counts.

    It runs on `input`, or on random tensors: `input_size` is a shape or an InputSpec, or a list
    with one for each argument.
    """
    if input is not None:
        arguments = [input]
    elif input_size is not None:
        sizes = input_size if isinstance(input_size, list) else [input_size]
        arguments = _example([[n] if isinstance(n, int) else n for n in sizes], dtypes)
    else:
        raise ValueError("summary: give input_size or input")
    seen: dict[nn.Layer, tuple[Any, Any, float]] = {}

    def note(layer: nn.Layer, inputs: Any, output: Any) -> None:
        seen[layer] = _shapes(inputs, None), _shapes(output, []), _megabytes(output)

    with trial_run(net) as undo:
        for layer in net.sublayers() or [net]:
            is_recurrent = isinstance(layer, nn.SimpleRNN | nn.LSTM | nn.GRU)
            if is_recurrent or not isinstance(layer, nn.Sequential | nn.LayerList):
                undo.callback(layer.register_forward_post_hook(note).remove)
        net(*arguments)

    rows = [["Layer (type)", "Input Shape", "Output Shape", "Param #"]]
    total = trainable = np.int64(0)
    for layer, (inputs, outputs, _) in seen.items():
        own = layer.parameters(include_sublayers=False)
        total += (count := sum(each.size for each in own))
        trainable += sum(each.size for each in own if not each.stop_gradient)
        number = layer.full_name().rpartition("_")[2]
        name = f"{type(layer).__name__}-{int(number) + 1 if number.isdigit() else len(rows)}"
        rows.append([name, str(inputs), str(outputs), f"{count:,}"])
    widths = [max(n, *(len(row[i]) for row in rows)) for i, n in enumerate((15, 20, 20, 15))]
    head, *body = (" ".join(map("{:^{}}".format, row, widths)) for row in rows)
    thin, thick = (mark * (sum(widths) + 5) for mark in "-=")
    memory = {
        "Input size": _megabytes(arguments),
        "Forward/backward pass size": 2 * sum(size for _, _, size in seen.values()),
        "Params size": total * 4 / 2**20,
    }
    memory["Estimated Total Size"] = sum(memory.values())
    counts = {"Total": total, "Trainable": trainable, "Non-trainable": total - trainable}
    lines = [thin, head, thick, *body, thick]
    lines += [f"{kind} params: {count:,}" for kind, count in counts.items()]
    lines += [thin, *(f"{what} (MB): {size:.2f}" for what, size in memory.items()), thin]
    print(*lines, "", sep="\n")
    return {"total_params": total, "trainable_params": trainable}
