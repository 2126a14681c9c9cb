"""A count of a network's multiplications, by Paddle's rules for each kind of layer."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import proa
from proa import Tensor, nn
from proa.framework.settings import capturing
from proa.hapi.model_summary import trial_run
from proa.utils import flatten

Hook = Callable[[Any, Any, Any], None]


def _per_output(cost: Callable[[Any, Tensor, Tensor], int], *kinds: type) -> dict[type, Hook]:
    def hook(layer: Any, inputs: Sequence[Tensor], output: Tensor) -> None:
        layer.total_ops += output.size * cost(layer, inputs[0], output)

    return dict.fromkeys(kinds, hook)


def _convolution(layer: Any, x: Tensor, y: Tensor) -> int:
    channels = x.shape[1 if layer._data_format.startswith("NC") else -1] // layer._groups
    return channels * math.prod(layer.weight.shape[2:]) + (layer.bias is not None)


def _adaptive_pool(layer: Any, x: Tensor, y: Tensor) -> int:
    return math.prod(a // b for a, b in zip(x.shape, y.shape, strict=True)) + 1


#: By a layer's exact type, a forward hook that adds to its `total_ops`.
register_hooks = {
    **_per_output(_convolution, nn.Conv1D, nn.Conv2D, nn.Conv3D),
    **_per_output(_convolution, nn.Conv1DTranspose, nn.Conv2DTranspose, nn.Conv3DTranspose),
    **_per_output(_adaptive_pool, nn.AdaptiveAvgPool1D, nn.AdaptiveAvgPool2D, nn.AdaptiveAvgPool3D),
    **_per_output(lambda layer, x, y: layer.weight.shape[0], nn.Linear),
    **_per_output(lambda *_: 2, nn.BatchNorm, nn.BatchNorm2D),
    **_per_output(lambda *_: 1, nn.LeakyReLU, nn.AvgPool1D, nn.AvgPool2D, nn.AvgPool3D),
    **_per_output(lambda *_: 0, nn.ReLU, nn.ReLU6, nn.Dropout),
}


def _announce(kind: type, custom_ops: dict[type, Hook]) -> None:
    name = str(kind).replace("'proa.", "'paddle.")
    if kind in custom_ops:
        print(f"Customize Function has been applied to {name}")
    elif kind in register_hooks:
        print(f"{name}'s flops has been counted")
    else:
        print(f"Cannot find suitable count function for {name}. Treat it as zero FLOPs.")


def _print_table(rows: list[list[Any]]) -> None:
    cells = [["Layer Name", "Input Shape", "Output Shape", "Params", "Flops"]]
    cells += [list(map(str, row)) for row in rows]
    widths = [max(map(len, column)) + 2 for column in zip(*cells, strict=True)]
    rule = "+".join(["", *("-" * width for width in widths), ""])
    head, *body = ("|".join(["", *map(str.center, row, widths), ""]) for row in cells)
    print(rule, head, rule, *body, rule, sep="\n")


@capturing(None)
def flops(
    net: nn.Layer,
    input_size: Sequence[int],
    custom_ops: dict[type, Hook] | None = None,
    print_detail: bool = False,
) -> int:
    """Runs `net` on one random input, and prints and returns the count of its innermost layers.

    `custom_ops` maps a type of layer to a function (layer, inputs, output) that adds to
    `layer.total_ops`.
    """
    if not isinstance(net, nn.Layer):
        raise NotImplementedError(f"flops: net must be a Layer, got a {type(net).__name__}")
    leaves = [x for x in net.sublayers(include_self=True) if not any(True for _ in x.children())]
    for kind in dict.fromkeys(map(type, leaves)):
        _announce(kind, custom_ops or {})
    shapes = {}

    def note(layer: nn.Layer, inputs: Any, output: Any) -> None:
        shapes[layer] = [list(flatten(each)[0].shape) for each in (inputs, output)]

    with trial_run(net) as undo:
        for layer in leaves:
            layer.register_buffer("total_ops", proa.zeros([1], "int64"), persistable=False)
            undo.callback(delattr, layer, "total_ops")
            for hook in filter(
                None, [(register_hooks | (custom_ops or {})).get(type(layer)), note]
            ):
                undo.callback(layer.register_forward_post_hook(hook).remove)
        net(proa.randn(input_size))
        rows: list[list[Any]] = [
            [x.full_name(), *shapes[x], sum(p.size for p in x.parameters()), int(x.total_ops)]
            for x in leaves
            if x in shapes
        ]
    if print_detail:
        _print_table(rows)
    parameters, total = (sum(row[column] for row in rows) for column in (3, 4))
    print(f"Total Flops: {total}     Total Params: {parameters}")
    return total
