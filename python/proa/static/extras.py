"""Calls of Python from a static program, and guards that only label its parts."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import proa
from proa import _core
from proa._core import Tensor
from proa.device import cuda
from proa.device.place import CUDAPlace, Place, place_of
from proa.static.capture import current_graph
from proa.utils.nest import leaves


def Print(
    input: Tensor,
    first_n: int = -1,
    message: str | None = None,
    summarize: int = 20,
    print_tensor_name: bool = True,
    print_tensor_type: bool = True,
    print_tensor_shape: bool = True,
    print_tensor_layout: bool = True,
    print_tensor_lod: bool = True,
    print_phase: str = "both",
) -> Tensor:
    """`input`, of which the `first_n` runs print `summarize` elements; -1 stands for all."""
    name = input.name

    def printer(title: str) -> Callable[[Tensor], None]:
        runs = itertools.count()

        def show(x: Tensor) -> None:
            if 0 <= first_n <= next(runs):
                return
            facts = [
                ("message", message, message),
                ("lod", _core.lod(x), print_tensor_lod),
                ("shape", list(x.shape), print_tensor_shape),
                ("layout", x.layout, print_tensor_layout),
                ("dtype", x.dtype, print_tensor_type),
                ("data", x.flatten()[: summarize if summarize >= 0 else None].tolist(), True),
            ]
            lines = [f"  - {key}: {value}" for key, value, wanted in facts if wanted]
            print(*[f"Variable: {title}"][:print_tensor_name], *lines, sep="\n")

        return show

    forward, backward = printer(name), printer(f"{name}@GRAD")
    result = input.clone()
    if print_phase != "backward":
        current_graph("Print").call("Print", lambda given: forward(given[0]), [result])
    if print_phase != "forward":
        result.register_hook(backward)
    return result


def py_func(
    func: Callable[..., Any],
    x: Any,
    out: Any,
    backward_func: Callable[..., Any] | None = None,
    skip_vars_in_backward_input: Any = None,
) -> Any:
    """Has the program assign `func` of the arrays of `x` to the variables of `out`.

    `backward_func` gets those of `x` and `out` that are not skipped, then the gradients of `out`.
    """
    operands, results, skipped = (
        [] if given is None else leaves(given) for given in (x, out, skip_vars_in_backward_input)
    )
    kept = [all(each is not other for other in skipped) for each in operands + results]

    def on_arrays(function: Callable[..., Any], tensors: Sequence[Tensor]) -> list[Any]:
        returned = function(*(each.numpy() for each in tensors))
        items = returned if isinstance(returned, list | tuple) else [returned]
        return [None if item is None else proa.to_tensor(item) for item in items]

    class Call(proa.autograd.PyLayer):
        @staticmethod
        def forward(ctx: Any, *given: Tensor) -> Any:
            made = on_arrays(func, given)
            ctx.save_for_backward(*itertools.compress([*given, *made], kept))
            return made

        @staticmethod
        def backward(ctx: Any, *gradients: Tensor) -> Any:
            return on_arrays(backward_func, [*ctx.saved_tensor(), *gradients])  # type: ignore[arg-type]

    def call(given: list[Tensor]) -> list[Tensor]:
        return list(Call.apply(*given)) if backward_func else on_arrays(func, given)[: len(results)]

    current_graph("py_func").call("py_func", call, operands, results)
    for result in results:
        Tensor.stop_gradient.__set__(result, backward_func is None)  # type: ignore[attr-defined]
    return out


@contextlib.contextmanager
def name_scope(prefix: str | None = None) -> Iterator[None]:
    """Groups ops for a viewer. Here each instruction is labelled with its line instead."""
    yield


@contextlib.contextmanager
def device_guard(device: str | None = None) -> Iterator[None]:
    """Checks that `device` is there. A program runs wholly on its executor's place."""
    place_of(device)
    yield


def cuda_places(device_ids: Sequence[int] | None = None) -> list[Place]:
    """Those GPUs; by default, all."""
    return [CUDAPlace(index) for index in device_ids or range(max(cuda.device_count(), 1))]
